"""What a baseline leaves for its trials: the actions to take at each operation of the step."""

from __future__ import annotations

from _io import FileIO  # the guard has replaced the one in `io`
from io import BufferedReader, BufferedWriter
from typing import Any, NamedTuple, Union

import torch
from torch import Tensor

from ..protocol import Scratch
from .orders import tape_path

# The segment, the user's position, the operation, and how often those have come together before.
Key = tuple[int, object, str, int]


class MoveLeaf(NamedTuple):
    """Before the operation, set this operand to its value in the baseline, plus the trial's step."""

    position: int
    leaf: int
    value: Tensor


class HoldOperand(NamedTuple):
    """Give the operation this value in place of an operand."""

    position: int | None  # None for the second argument, which is a Python number
    stop: int
    value: Any
    feeds: tuple[int, ...] = ()  # the trips and overwrites that its result goes into
    is_new_leaf: bool = False  # the stopped value has been made to require grad


class HoldResult(NamedTuple):
    """Keep a discrete result, such as an index, a mask or a rounded value, so that the loss cannot jump."""

    position: int
    value: Tensor


class HoldSides(NamedTuple):
    """Keep each element of a ReLU on its side of the kink."""

    is_positive: Tensor
    negative_slope: float


class WatchInput(NamedTuple):
    """Report a checksum of a layer's input that has no graph, to show where a released value comes back."""

    leaf: int  # the layer's weight


class HoldChange(NamedTuple):
    """Make a write that autograd does not see add what it added in the baseline."""

    stop: int
    change: Tensor


class WeighTensor(NamedTuple):
    """Add the product of a tensor and a gradient to one side of the balance of a backward or a hook."""

    position: int
    stop: int
    gradient: Tensor
    is_result: bool
    is_claim: bool  # the gradient is one that the code returned, and not one that it was given


Action = Union[MoveLeaf, HoldOperand, HoldResult, HoldSides, HoldChange, WatchInput, WeighTensor]


class Tape(NamedTuple):
    first: int  # segment
    last: int  # the one that ends in the backward
    actions: dict[Key, list[Action]]
    directions: dict[str, list[Tensor]]  # for each leaf
    upstream: list[Tensor]  # the gradients that the backward starts from
    batches: dict[int, Any]  # those from a DataLoader's workers, by the segment that they end

    def save(self, scratch: Scratch) -> None:
        with BufferedWriter(FileIO(tape_path(scratch), "w")) as file:
            torch.save(self, file)

    @staticmethod
    def load(scratch: Scratch) -> Tape:
        with BufferedReader(FileIO(tape_path(scratch))) as file:
            tape: Tape = torch.load(file, weights_only=False)
        return tape


def kept(tensor: Tensor) -> Tensor:
    """A copy for the tape, which takes none of a GPU's memory."""
    tensor = tensor.detach()
    return (tensor.to_dense() if tensor.is_sparse else tensor).to("cpu", copy=True)


def dot(one: Tensor, other: Tensor) -> float:
    """In double precision, since the trials take differences of it."""
    kind = torch.complex128 if one.is_complex() or other.is_complex() else torch.float64
    first, second = (tensor.detach().cpu().to(kind).flatten() for tensor in (one, other))
    return float(torch.vdot(first, second).real)
