"""One trial: repeats the recorded step on moved weights, reports the loss, and ends its process."""

from __future__ import annotations

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor

from ..protocol import Scratch
from .following import BackwardRoots, FollowedCall, Following, aside, plain_tensors
from .orders import Order
from .tape import (
    Action,
    HoldChange,
    HoldOperand,
    HoldResult,
    HoldSides,
    MoveLeaf,
    Tape,
    WatchInput,
    WeighTensor,
    dot,
)


class Replay:
    def __init__(self, following: Following, scratch: Scratch, order: Order, tape: Tape) -> None:
        self._following, self._scratch, self._order, self._tape = following, scratch, order, tape
        self._leaves = set(order.leaves)
        self._moved: set[int] = set()  # the stops whose values would have changed
        self._inputs: dict[int, float] = defaultdict(float)
        self._sums: dict[bool, dict[int, float]] = {True: defaultdict(float), False: defaultdict(float)}

    def operation(self, operation: FollowedCall) -> Any:
        actions = self._tape.actions.get(operation.key)
        if not actions:
            return operation.run(*operation.args, **operation.kwargs)
        args, kwargs, operands = list(operation.args), operation.kwargs, list(operation.operands)
        try:
            with aside():
                for action in actions:
                    self._before(action, args, operands)
                changes = [a for a in actions if isinstance(a, HoldChange) and self._holds(a.stop)]
                written = [operands[0] + held.change.to(operands[0].device) for held in changes]
        except (IndexError, RuntimeError):
            self._diverge()
        swaps = {id(old): new for old, new in zip(operation.operands, operands) if old is not new}
        if sides := next((action for action in actions if isinstance(action, HoldSides)), None):
            result = self._rectified(operation, operands[0], sides)
        else:
            result = operation.run(
                *_swapped(args, swaps), **{k: _swapped(v, swaps) for k, v in kwargs.items()}
            )
        try:
            with aside():
                for action in actions:
                    self._after(action, plain_tensors([result]))
                for value in written:
                    operands[0].data.copy_(value)
        except (IndexError, RuntimeError):
            self._diverge()
        return result

    def _rectified(self, operation: FollowedCall, operand: Tensor, sides: HoldSides) -> Tensor:
        if operand.shape != sides.is_positive.shape:
            self._diverge()
        slopes = torch.full_like(operand, sides.negative_slope).masked_fill_(
            sides.is_positive.to(operand.device), 1
        )
        return (
            operand.mul_(slopes)
            if operation.info.writes or operation.kwargs.get("inplace")
            else operand * slopes
        )

    def _before(self, action: Action, args: list[Any], operands: list[Tensor]) -> None:
        order = self._order
        if isinstance(action, MoveLeaf):
            value = action.value
            if action.leaf in self._leaves:
                value = value.add(self._tape.directions[order.direction][action.leaf], alpha=order.step)
            operands[action.position].data.copy_(value)
        elif isinstance(action, WatchInput):
            self._inputs[action.leaf] += dot(operands[0], operands[0] + 1)
        elif isinstance(action, WeighTensor) and not action.is_result:
            self._sums[action.is_claim][action.stop] += dot(action.gradient, operands[action.position])
        elif isinstance(action, HoldOperand) and not set(action.feeds) & set(order.fed):
            if action.position is None:
                args[1] = action.value if self._holds(action.stop) else args[1]
                return
            operand = operands[action.position]
            value = action.value.to(operand.device)
            if not torch.equal(value, operand) and self._holds(action.stop):
                if action.is_new_leaf:
                    operand.data = value.clone()  # the program may ask for this very leaf's gradient
                else:
                    operands[action.position] = value.clone()

    def _after(self, action: Action, results: list[Tensor]) -> None:
        if isinstance(action, HoldResult):
            result = results[action.position]
            if not torch.equal(result.cpu(), action.value):  # an expanded one could not be written
                result.data.copy_(action.value)
        elif isinstance(action, WeighTensor) and action.is_result:
            self._sums[action.is_claim][action.stop] += dot(action.gradient, results[action.position])

    def _holds(self, stop: int) -> bool:
        self._moved.add(stop)
        return stop not in self._order.released

    def backward(self, loss: BackwardRoots, run: Callable[[], None]) -> None:
        if self._following.segment < self._tape.last:
            run()
            return
        if [root.numel() for root in loss.roots] != [given.numel() for given in self._tape.upstream]:
            self._diverge()
        with aside():
            value = sum(map(dot, self._tape.upstream, loss.roots))
        claimed, given = (list(self._sums[side].items()) for side in (True, False))
        self._end(
            loss=value,
            claimed=claimed,
            given=given,
            moved=list(self._moved),
            inputs=list(self._inputs.items()),
        )

    def batch_from_worker(self, fetch: Callable[[], Any], is_first: bool) -> Any:
        batches, segment = self._tape.batches, self._following.segment
        return batches[segment] if segment in batches else fetch()

    def next_segment(self) -> None:
        if self._following.segment > self._tape.last:
            self._diverge()

    def _diverge(self) -> NoReturn:
        """The program has not done what it did in the baseline."""
        self._end(loss=None)

    def _end(self, **reading: object) -> NoReturn:
        self._scratch.send("reading", **reading)
        if sys.platform == "win32":  # which finds a process's children only while it lives
            threading.Event().wait()
        os._exit(0)


def _swapped(value: Any, swaps: dict[int, Tensor]) -> Any:
    if swaps and type(value) in (list, tuple):
        return type(value)(_swapped(item, swaps) for item in value)
    return swaps.get(id(value), value)
