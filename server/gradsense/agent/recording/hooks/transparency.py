"""Keeps the recorder out of the way of the parts of torch that would otherwise notice it."""

from __future__ import annotations

import importlib
import sys
import threading
import warnings
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from ...protocol import AGENT_FOLDER
from ..core.calls import THIN
from ..core.recording import Recording
from ..core.sites import outwards


class Transparency:
    def __init__(self, run: Recording) -> None:
        self._run = run

    def install(self) -> None:
        run = self._run
        run.around(torch.overrides, "has_torch_function", self._has_torch_function)
        run.around(torch.utils, "swap_tensors", self._swap)
        run.around(importlib.import_module("torch.jit._script"), "_script_impl", self._script)
        run.around(warnings, "_showwarnmsg", self._show_warning)
        run.around(threading.Thread, "run", self._run_thread)
        run.after(torch.autograd.graph.saved_tensors_hooks, "__enter__", self._hooks_entered)

    def _has_torch_function(self, original: Any, frame: FrameType, arguments: Any) -> Any:
        """Hides our mode from torch's own layers."""
        # Attention has a fast path with other results, which it leaves whenever a function mode is on.
        if not frame.f_globals.get("__name__", "").startswith("torch.nn.modules."):
            return original(arguments)
        with self._run.pause():
            return original(arguments)

    def _swap(self, original: Any, _: FrameType, /, *args: Tensor, **kwargs: Tensor) -> None:
        with self._run.notes.released(*args, *kwargs.values()), self._run.pause():
            original(*args, **kwargs)

    def _script(self, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        """Runs TorchScript's compiler with our patches lifted."""
        # TorchScript compiles the source of `no_grad` and the like, so it must find torch's own.
        if "_frames_up" in kwargs:  # it counts frames to find the names that a class uses
            kwargs["_frames_up"] += list(outwards(sys._getframe())).index(frame)
        with self._run.patches.lifted(), self._run.pause():
            return original(*args, **kwargs)

    def _run_thread(self, original: Any, _: FrameType, thread: threading.Thread) -> None:
        """Records a new thread, unless it is one of torch's own, such as the one that pins memory."""
        module = getattr(getattr(thread, "_target", None), "__module__", None) or ""
        with self._run.recording(not module.startswith("torch.utils")):
            original(thread)

    def _show_warning(self, original: Any, frame: FrameType, warning: Any) -> None:
        """Moves a warning from our frames to the line that it would name without the recorder."""
        frames = list(outwards(frame))
        ours = [
            index for index, outer in enumerate(frames) if outer.f_code.co_filename.startswith(AGENT_FOLDER)
        ]
        if ours and _is_in_between(warning.filename):
            caller = next((f for f in frames[ours[0] :] if not _is_in_between(f.f_code.co_filename)), frame)
            warning.filename, warning.lineno = caller.f_code.co_filename, caller.f_lineno
        original(warning)

    def _hooks_entered(self, *_: Any) -> None:
        self._run.saved_tensor_hooks = True


def _is_in_between(path: str) -> bool:
    return path.startswith(AGENT_FOLDER) or path in THIN
