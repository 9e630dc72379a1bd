"""The short way for most operations: those that only extend a graph, at a place that needs nothing more."""

from __future__ import annotations

from types import FrameType
from typing import Any

from torch import Tensor
from torch.nn import Parameter

from ..core import graphs, optable, tensors
from ..core.calls import OperationCall
from ..core.cuts import Cuts
from ..core.graphs import Stamp
from ..core.recording import Recording
from ..core.sites import CallSite, Stack
from ..measurements.retention import Retention
from .sums import Sums
from .uses import Uses

MEASURED = optable.SCALING | optable.SINGULAR | optable.SATURATING  # their stamps tell of their values
_MOST_PLACES = 65536


class FastPath:
    def __init__(self, run: Recording, cuts: Cuts, uses: Uses, retention: Retention) -> None:
        self._run, self._cuts, self._uses, self._retention = run, cuts, uses, retention
        self._names: set[str] = set()  # of the operations that are routine at some place
        self._places: set[tuple[str, Stack]] = set()

    def admit(self, call: OperationCall) -> None:
        """Opens the fast path to this place, whose call needed only its stamp and has had its first look."""
        op = call.op
        if op.name not in MEASURED and op.operands == slice(None) and len(self._places) < _MOST_PLACES:
            self._names.add(op.name)
            self._places.add((op.name, call.stack))

    def stamped(self, name: str, arguments: Any, output: Any, frame: FrameType) -> bool:
        """Record an operation as `ResultHooks.computed` would. False, with nothing done, if it needs more."""
        run = self._run
        if name not in self._names or type(output) is not Tensor or not output.requires_grad:
            return False
        if run.thread.invocation is not None or (run.sums_since is not None and name in Sums.OPERATIONS):
            return False
        notes, has_data, is_live = run.notes.by_id, False, False
        for value in arguments:
            kind = type(value)
            if kind is Parameter or kind is Tensor:
                note = notes.get(id(value))
                if value is output or not (note.is_plain(value) if note else kind is Tensor):
                    return False
                if value.requires_grad:
                    is_live = True
                elif value.numel() > 1:
                    has_data = True
            elif kind not in tensors.ATOMS and not (
                kind is tuple and tensors.ATOMS.issuperset(map(type, value))
            ):
                return False
        stack, entry = run.locator.trace(frame)
        node = graphs.node_of(output)
        if node is None or not is_live or (name, stack) not in self._places:
            return False
        if (self._cuts.escaped or self._uses.escaped) and takes_numbers(stack[0], self._cuts, self._uses):
            return False
        run.clock = clock = run.clock + 1
        for site in stack:
            site.last_run = clock
        stamp = Stamp(stack, name, clock)
        if has_data:
            stamp.has_data = True
        if entry is not None and entry.co_name in optable.DENSITIES:
            stamp.entry = entry.co_name
        graphs.stamp(node, stamp)
        self._retention.graph_built(stack, frame)
        return True


def takes_numbers(site: CallSite, cuts: Cuts, uses: Uses) -> bool:
    """Whether the text leads a value that left torch back into this call."""
    return bool(cuts.entering(site) or (uses.escaped and site.node in uses.escaped))
