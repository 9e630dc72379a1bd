"""The function mode through which every torch operation of the user's program passes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..core import graphs, optable
from ..core.calls import OperationCall
from ..core.optable import OperationInfo
from ..core.recording import Recording
from .gradients import Gradients
from .origins import Origins
from .results import ResultHooks
from .writes import Writes

_Unseen = torch._C.DisableTorchFunction
_is_tracing = torch._C._is_tracing  # a trace would record even a look at a shape


class Operations(TorchFunctionMode):
    def __init__(
        self, run: Recording, results: ResultHooks, writes: Writes, gradients: Gradients, origins: Origins
    ) -> None:
        super().__init__()
        self._run, self._results, self._writes = run, results, writes
        self._known: dict[Any, OperationInfo] = {}
        self._accessors: dict[str, Callable[[OperationCall, Any], None]] = {
            "get grad": gradients.got,
            "set grad": gradients.assigned,
            "set requires_grad": origins.flag_set,
            "hook": _note_hook,
        }

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        run, kwargs = self._run, kwargs or {}
        op = self._known.get(func)
        if op is None:
            op = self._known[func] = optable.classify(func)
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
                call = OperationCall(run, op, args, kwargs, sys._getframe(1))
                self._accessors.get(op.role, self._results.computed)(call, result)
        except Exception as error:
            run.failed(error)
        return result

    def _failed(self, call: OperationCall, error: RuntimeError) -> None:
        self._writes.failed(call, error)
        self._results.failed(call, error)

    def _change(self, op: OperationInfo, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """An operation that changes a tensor is looked at first, while its inputs are as they were."""
        run, write = self._run, None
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


def _note_hook(call: OperationCall, _: Any) -> None:
    node = graphs.node_of(call.args[0])
    if node is not None:
        graphs.stamp(node, graphs.Stamp(call.stack, "", 0))
        graphs.stamp_of(node).hooked = True
