"""Following one attempt to run a model: how far it gets, and which guess each tensor comes from."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import sysconfig
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from ..protocol import AGENT_FOLDER
from .outputs import tensors_in
from .values import Route

_LIBRARIES = ("torch", "numpy", "einops", "scipy", "sympy")
_LAZY = (torch.nn.UninitializedParameter, torch.nn.UninitializedBuffer)


class Overrun(BaseException):
    """Ends an attempt that takes too long or too much, past the model's own handlers."""


@functools.cache
def is_model_code(path: str) -> bool:
    _, installed, rest = path.rpartition(f"-packages{os.sep}")
    if installed:
        return not rest.startswith(tuple(name + os.sep for name in _LIBRARIES))
    return not path.startswith(("<", AGENT_FOLDER, sysconfig.get_path("stdlib"), *torch.__path__))


class Watcher(TorchFunctionMode):
    def __init__(self, deadline: float, most_elements: float) -> None:
        super().__init__()
        self.reached: set[object] = set()  # lines, operations and layers
        self.elements = 0  # of all results: a measure of cost that is the same in every run
        self.operations = 0
        self.operands: list[torch.Tensor] = []  # of the operation that failed
        self.holders: dict[int, tuple[Route, Any]] = {}
        self._sources: Any = WeakIdKeyDictionary()
        self._deadline, self._most_elements = deadline, most_elements
        self._frame: FrameType | None = None

    def tag(self, route: Route, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            self._sources[value] = frozenset([route])
        else:
            self.holders[id(value)] = route, value
        return value

    def sources(self, value: object) -> frozenset[Route]:
        return frozenset().union(*(self._sources.get(tensor, ()) for tensor in tensors_in(value, 2)))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = list(tensors_in([*args, *(kwargs or {}).values()], 2))
        try:
            result = function(*args, **(kwargs or {}))
        except Exception:
            self.operands = operands
            raise
        if isinstance(result, (torch.Tensor, tuple)):
            sources = self.sources(operands)
            self.operations += 1
            for tensor in tensors_in(result, 1):
                self._sources[tensor] = sources
                is_new = not (tensor.is_meta or tensor._is_view() or isinstance(tensor, _LAZY))
                self.elements += tensor.numel() if is_new and tensor.layout == torch.strided else 0
            if self._frame:
                self.reached.add((self._frame.f_code, self._frame.f_lasti, None))
        return result

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        previous = sys.gettrace()
        hook = torch.nn.modules.module.register_module_forward_hook(self._returned)
        sys.settrace(self._entered)
        try:
            yield
        finally:
            sys.settrace(previous)
            hook.remove()
            self._frame = None

    def _returned(self, module: torch.nn.Module, args: object, output: object) -> None:
        # Like layers count once, or a deep model would seem to get further than a shallow one.
        line = self._frame and (self._frame.f_code, self._frame.f_lineno)
        self.reached.add((type(module), line, output.shape if type(output) is torch.Tensor else None))
        if self.elements > self._most_elements:
            raise Overrun("it needs too much memory")

    def _entered(self, frame: FrameType, event: str, argument: object) -> Any:
        return self._stepped if is_model_code(frame.f_code.co_filename) else None

    def _stepped(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            self._frame = frame
            self.reached.add((frame.f_code, frame.f_lineno))
            if time.monotonic() > self._deadline:
                raise Overrun("it takes too long")
        elif event == "return":
            self._frame = frame.f_back
        return self._stepped
