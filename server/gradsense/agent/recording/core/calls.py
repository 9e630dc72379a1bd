"""One call of a torch operation, as the observers see it."""

from __future__ import annotations

import os
from operator import attrgetter
from types import CodeType, FrameType
from typing import Any

import torch
from torch import Tensor

from .optable import OperationInfo
from .recording import Recording
from .tensors import tensors_in

_TORCH = os.path.dirname(torch.__file__) + os.sep
# Calling into these is calling an operation: they only forward to it.
THIN = frozenset(
    os.path.join(_TORCH, *name.split("/"))
    for name in ("_tensor.py", "overrides.py", "functional.py", "nn/functional.py", "nn/init.py")
)
_requires_grad = attrgetter("requires_grad")


class OperationCall:
    """The arguments, stack and time of one operation. Made before an in-place one, and after any other."""

    __slots__ = (
        "_entry",
        "args",
        "clock",
        "direct",
        "frame",
        "inputs",
        "kwargs",
        "live",
        "op",
        "site",
        "stack",
    )

    def __init__(
        self, run: Recording, op: OperationInfo, args: Any, kwargs: dict[str, Any], frame: FrameType
    ) -> None:
        self.op, self.args = op, args
        self.kwargs, self.frame = kwargs, frame
        run.clock = self.clock = clock = run.clock + 1
        stack, entry = run.locator.trace(frame)
        self.stack, self._entry = stack, entry
        self.inputs = inputs = tensors_in((*args, *kwargs.values()) if kwargs else args)[op.operands]
        self.live = list(filter(_requires_grad, inputs))
        for outer in stack:
            outer.last_run = clock
        self.site = stack[0] if stack else None
        self.direct = False  # the user's code called it
        if stack and (entry is None or entry.co_filename in THIN):
            self.direct = True
            if not stack[0].operation:
                stack[0].operation = op.name

    @property
    def entered(self) -> str:
        """The function that the user called."""
        return self._entry.co_name if self._entry is not None else ""

    @property
    def entry(self) -> str:
        """The function of torch, such as `sample`, that the user called and that called this operation."""
        return self._entry.co_name if self._entry is not None and is_torch(self._entry) else ""

    @property
    def written(self) -> list[Tensor]:
        out = self.kwargs.get("out")
        return tensors_in([out] if out is not None else self.args[:1]) or self.inputs[:1]


def is_torch(code: CodeType) -> bool:
    return code.co_filename.startswith(_TORCH)
