"""The function mode through which every torch operation of the user's program passes."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ...devices.stand_in import REQUESTS, gpu
from ..core import graphs, optable
from ..core.calls import OperationCall
from ..core.optable import OperationInfo
from ..core.recording import Recording
from .gradients import Gradients
from .origins import Origins
from .results import ResultHooks
from .writes import Writes

_C: Any = torch._C
_TORCH_LAYERS_FOLDER = os.path.dirname(torch.nn.modules.__file__)
_Unseen = torch._C.DisableTorchFunction
_is_tracing = torch._C._is_tracing  # a trace would record even a look at a shape


class Operations(TorchFunctionMode):
    def __init__(
        self, run: Recording, results: ResultHooks, writes: Writes, gradients: Gradients, origins: Origins
    ) -> None:
        super().__init__()
        self._run, self._results, self._writes = run, results, writes
        self._fast_path = results.fast_path
        self._known: dict[Any, OperationInfo] = {}
        self._accessors: dict[str, Callable[[OperationCall, Any], None]] = {
            "get grad": gradients.got,
            "set grad": gradients.assigned,
            "set requires_grad": origins.flag_set,
            "hook": _note_hook,
        }

    def install(self) -> None:
        for module in (torch.nn.functional, torch._tensor):
            self._run.patches.wrap(module, "handle_torch_function", self._shortcut)
        for name in ("__enter__", "__exit__"):
            self._run.patches.wrap(torch.autograd.profiler.record_function, name, self._bypass)

    def _bypass(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Keeps the profiler's marks around each step out of our mode."""
        # They are slow to pass through one, and tell us nothing.

        def mark(*args: Any) -> Any:
            if _C._len_torch_function_stack() != 1 or _C._get_function_stack_at(0) is not self:
                return original(*args)
            with _Unseen():
                return original(*args)

        return mark

    def _shortcut(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """Calls our mode directly from torch's Python functions."""
        # torch's own way there costs more than a small operation does.

        def dispatch(func: Any, relevant: Any, /, *args: Any, **kwargs: Any) -> Any:
            depth = _C._len_torch_function_stack()
            if (
                depth
                and _C._get_function_stack_at(depth - 1) is self
                and _C._is_torch_function_mode_enabled()
            ):
                _C._pop_torch_function_stack()
                try:
                    result = self.__torch_function__(func, (), args, kwargs)
                finally:
                    _C._push_on_torch_function_stack(self)
                if result is not NotImplemented:
                    return result
            return original(func, relevant, *args, **kwargs)

        return dispatch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, kwargs = self._run, kwargs or {}
        op = self._known.get(func) or self._known.setdefault(func, optable.classify(func))
        if kwargs or func in REQUESTS:
            gpu.notice(func, args, kwargs)
        if op.role == "ignored" or run.thread.paused or not run.active or _is_tracing():
            return func(*args, **kwargs)
        if op.writes or (kwargs and (kwargs.get("inplace") is True or kwargs.get("out") is not None)):
            return self._change(op, func, args, kwargs)
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            with run.shield():
                self._failed(OperationCall(run, op, args, kwargs, sys._getframe(1)), error)
            raise
        try:  # as `run.shield()` does, but this is the hottest path
            with _Unseen():
                frame, arguments = sys._getframe(1), (*args, *kwargs.values()) if kwargs else args
                if op.role != "compute" or not self._fast_path.stamped(op.name, arguments, result, frame):
                    call = OperationCall(run, op, args, kwargs, frame)
                    self._accessors.get(op.role, self._results.computed)(call, result)
        except Exception as error:
            run.failed(error)
        return result

    def _failed(self, call: OperationCall, error: RuntimeError) -> None:
        self._writes.failed(call, error)
        self._results.failed(call, error)

    def _change(self, op: OperationInfo, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Runs an operation that changes a tensor, after a look at its inputs as they were."""
        run, write = self._run, None
        if op.name == "add" and _is_counting(args, sys._getframe(2)):
            return func(*args, **kwargs)
        with run.shield():
            call = OperationCall(run, op, args, kwargs, sys._getframe(2))
            if op.role in self._accessors:
                self._accessors[op.role](call, None)
            else:
                write = self._writes.before(call)
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            with run.shield():
                self._failed(call, error)
            raise
        if write is not None:
            with run.shield():
                self._writes.after(call, write)
        return result


def _is_counting(args: Any, caller: FrameType) -> bool:
    """Whether one of torch's layers adds a whole number to a tensor, as a norm does to count its batches."""
    return (
        len(args) == 2 and type(args[1]) is int and caller.f_code.co_filename.startswith(_TORCH_LAYERS_FOLDER)
    )


def _note_hook(call: OperationCall, _: Any) -> None:
    node = graphs.node_of(call.args[0])
    if node is not None:
        graphs.stamp(node, graphs.Stamp(call.stack, "", 0))
        graphs.stamp_of(node).hooked = True
