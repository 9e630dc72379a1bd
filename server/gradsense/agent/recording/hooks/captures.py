"""Where torch cannot do without Dynamo: `torch.cond` and the other higher-order operators, and export."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType, ModuleType
from typing import Any

import torch

from ...compilation import compiling
from ...hooks import when_imported
from ..core.recording import Recording

_OPERATORS = ("torch._higher_order_ops.", "torch.nn.attention.flex_attention")


class Captures:
    def __init__(self, run: Recording) -> None:
        self._run = run

    def install(self) -> None:
        self._run.around(torch, "compile", self._compile)
        for module, name, observer in (
            ("torch.export._trace", "_export", self._export),
            ("torch.export._trace", "_export_for_training", self._export),
            ("torch._dynamo", "export", self._prepare_export),
            ("torch._dynamo", "explain", self._prepare_export),
            ("torch._dynamo.decorators", "_set_stance", _stay_eager),
        ):
            when_imported(module, functools.partial(self._patch, name, observer))

    def _patch(self, name: str, observer: Callable[..., Any], module: ModuleType) -> None:
        if self._run.active:
            self._run.around(module, name, observer)

    def _compile(self, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        """Lets a higher-order operator really compile, which it does to find the parameters that it uses."""
        if not frame.f_globals.get("__name__", "").startswith(_OPERATORS) or "fullgraph" not in kwargs:
            return original(*args, **kwargs)
        with self._capturing():
            compiled = torch.compile(*args, **kwargs)

        def operate(*args: Any, **kwargs: Any) -> Any:
            run = self._run
            with run.without_mode() as was_recording:
                if not was_recording:
                    return self.higher_order(compiled, *args, **kwargs)
                return run.mode.__torch_function__(self.higher_order, (), (compiled, *args), kwargs)

        return operate

    def higher_order(self, compiled: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs a compiled operator. The recorder sees it as one operation of this name."""
        with self._capturing():
            return compiled(*args, **kwargs)

    def _export(self, original: Any, _: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        with self._capturing():
            return original(*args, **kwargs)

    def _prepare_export(self, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        prepared = self._export(original, frame, *args, **kwargs)
        return functools.partial(self._export, prepared, frame) if inspect.isfunction(prepared) else prepared

    @contextmanager
    def _capturing(self) -> Iterator[None]:
        """Takes the recorder away and lets Dynamo run, which would otherwise trace the recorder too."""
        run = self._run
        with run.without_mode(), run.pause(), run.patches.lifted(), compiling():
            noting = torch.compile  # a probe wraps it, to report that it was switched off
            torch.compile = inspect.unwrap(noting)
            try:
                yield
            finally:
                torch.compile = noting


def _stay_eager(original: Any, _: FrameType, stance: Any) -> Any:
    """Turns any `set_stance` into "force_eager", so that Dynamo never traces the recorder."""
    return original(type(stance)("force_eager"))
