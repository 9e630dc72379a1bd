"""Notes the sums and constant factors that a loss may be made of, while their operands have names."""

from __future__ import annotations

import ast
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from torch import Tensor

from ..core import graphs, optable, syntax
from ..core.calls import OperationCall, is_torch
from ..core.cuts import Cuts
from ..core.optable import words
from ..core.recording import Recording
from ..core.sites import CallSite, Stack, outwards
from ..measurements.tensor_names import name_in

_JOINING = words("stack cat")
REDUCING = words("mean sum")
_MOST_NAMES = 4096
_DEEPEST = 6  # or a running total for the log would keep all of its history
_MOST_TURNS = 64


class Operand(NamedTuple):
    name: str  # the user's; "" if it has none
    factor: float
    size: int
    is_running_total: bool  # the result takes over its name
    edge: int | None  # in the node's `next_functions`. The rest is for a constant, which has none.
    stack: Stack = ()
    taint: int = 0
    sources: int = 0
    sum: Sum | None = None


class Sum(NamedTuple):
    """A result that is linear in its operands: a single number, or one for each sample."""

    operation: str
    stack: Stack
    is_direct: bool  # the user wrote it, and no library
    size: int
    operands: list[Operand]
    scale: Tensor | None = None  # a constant factor of them all, or for a division its inverse
    taint: int = 0  # of the factor
    depth: int = 0  # of the sums among its constants

    @property
    def joins(self) -> bool:
        return self.operation in _JOINING


class Sums:
    OPERATIONS = optable.LINEAR | _JOINING

    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._names: dict[object, str] = {}
        self._turns: Counter[object] = Counter()  # since the last backward
        self._backwards = 0

    def computed(self, call: OperationCall, output: Tensor) -> None:
        size, name = output.numel(), call.op.name
        if call.site is None or not call.inputs or (size != 1 and size not in output.shape):
            return
        node = graphs.node_of(output)
        if node is None and (size != 1 or self._run.thread.invocation is not None):
            return
        if name in _JOINING and size != len(call.inputs):
            return
        edges = [i for i, (child, _) in enumerate(node.next_functions) if child is not None] if node else []
        found = self._linear(call) if not node or len(edges) == len(call.live) else None
        if found is None:
            return
        summands, scale, taint = found
        operands = []
        for value, factor in summands:
            if edges and any(value is tensor for tensor in call.live):
                edge = edges.pop(0)
                label = self._name(call, value, graphs.stamp_of(node.next_functions[edge][0]).stack)
                is_total = bool(label) and _is_accumulating(call.site, label)
                operands.append(Operand(label, factor, value.numel(), is_total, edge))
            elif constant := self._constant(call, value, factor):
                operands.append(constant)
        depth = max((operand.sum.depth + 1 for operand in operands if operand.sum), default=0)
        total = Sum(name, call.stack, call.direct, size, operands, scale, taint, depth)
        if node is None:
            self._run.notes.of(output).sum = total
        elif (stamp := graphs.stamp_of(node)).clock == call.clock:
            stamp.sum = total

    def _linear(self, call: OperationCall) -> tuple[list[tuple[Any, float]], Tensor | None, int] | None:
        """The summands with their factors, a tensor that scales them, and the taint of the factor."""
        name, args = call.op.name, call.args
        if name in _JOINING:
            return [(tensor, 1.0) for tensor in call.inputs], None, 0
        if name not in optable.ADDING and name not in optable.SCALING:
            return [(call.inputs[0], -1.0 if name == "neg" else 1.0)], None, 0
        if len(args) != 2 or call.kwargs.keys() - {"alpha"} or not isinstance(args[0], Tensor):
            return None
        first, second = args
        if name in optable.ADDING:
            alpha = call.kwargs.get("alpha", 1.0) * (-1 if name in ("sub", "isub") else 1)
            return [(first, -1.0 if name == "rsub" else 1.0), (second, alpha)], None, 0
        if not isinstance(second, Tensor):
            if not isinstance(second, (int, float)) or ("div" in name and not second):
                return None
            factor = 1 / second if "div" in name else second
            return [(first, float(factor))], None, self._cuts.entering(call.site)
        if "mul" in name and call.live and call.live[0] is second:
            first, second = second, first
        if len(call.live) != 1 or call.live[0] is not first or second.numel() != 1:
            return None
        return [(first, 1.0)], second, self._run.notes.taint(second)

    def _constant(self, call: OperationCall, value: Any, factor: float) -> Operand | None:
        """The operand for a summand without a graph. None for a literal, or a running total's first zero."""
        assert call.site is not None
        if not isinstance(value, Tensor):
            taint = self._cuts.entering(call.site)
            if not taint or not value:
                return None
            sides = (getattr(call.site.node, side, None) for side in ("right", "value", "left"))
            text = next((ast.unparse(side) for side in sides if side in self._cuts.escaped), "")
            return Operand(text, factor, 1, False, None, call.stack, taint) if text else None
        note = self._run.notes.of(value)
        stack, taint = note.computed_at or call.stack, note.taint | note.terms
        label = self._name(call, value, stack)
        is_total = call.op.name in optable.ADDING and value is call.args[0]
        if is_total and not (taint or note.sources or note.sum) and _is_accumulating(call.site, label):
            return None
        inner = note.sum if note.sum and note.sum.depth < _DEEPEST else None
        return Operand(label, factor, value.numel(), False, None, stack, taint, note.sources, inner)

    def _name(self, call: OperationCall, tensor: Tensor, origin: Stack) -> str:
        """The user's name for an operand, looked up once for each turn at each place."""
        # A program makes its operations in the same order at each step.
        if self._backwards != self._run.backwards or len(self._turns) > _MOST_NAMES:
            self._backwards = self._run.backwards
            self._turns.clear()
        # All that a library computes has one stack of the user's.
        caller = next((frame for frame in outwards(call.frame) if not is_torch(frame.f_code)), call.frame)
        place = call.stack[:2], origin[:2], caller.f_code, caller.f_lineno
        turn = self._turns[place] = self._turns[place] + 1
        key = place, min(turn, _MOST_TURNS)
        if key not in self._names and len(self._names) < _MOST_NAMES:
            self._names[key] = name_in(self._run, call.frame, tensor)
        return self._names.get(key, "")


@lru_cache(maxsize=1024)
def _is_accumulating(site: CallSite, name: str) -> bool:
    return not name or name in map(syntax.name_of, syntax.targets(site.statement))
