"""A backward that is run for the gradient of an input, and leaves one on the parameters too."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from typing import NamedTuple

from ..core import syntax
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, Place
from ..core.sites import Stack

_TWICE = 2
_KEPT = 256


class Contribution(NamedTuple):
    stack: Stack
    leaves: list[LeafRecord]
    is_no_loss: bool


class Strays:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._pending: list[Contribution] = []  # neither cleared nor stepped yet
        self._times: Counter[Place] = Counter()

    def starting(self, current: Pass) -> None:
        if not self._run.registry.reads_inputs:
            return
        self._forget_cleared()
        if current.site is not None and len(self._pending) < _KEPT:
            self._pending.append(Contribution(current.visit.stack, current.leaves, _is_no_loss(current)))

    def _forget_cleared(self) -> None:
        dirty = self._run.timeline.dirty
        self._pending = [
            c for c in self._pending if any(leaf.optimizers and leaf in dirty for leaf in c.leaves)
        ]

    def stepped(self, _: object, record: OptimizerRecord) -> None:
        if len(self._pending) > 1:
            self._forget_cleared()
            for site, fact in {fact.site: fact for fact in map(self._stray, self._pending) if fact}.items():
                self._times[site] += 1
                if self._times[site] == _TWICE:
                    self._run.sender.send(fact)
        self._pending = []

    def _stray(self, suspect: Contribution) -> FactMessage | None:
        """Training on a clean loss and then on its attack is meant. There, both calls stand side by side."""
        site = suspect.stack[0]
        read = next((leaf.read_at for leaf in suspect.leaves if leaf.read_at and not leaf.is_parameter), None)
        held = [leaf for leaf in suspect.leaves if leaf.optimizers and leaf.is_parameter]
        if read is None or not held or any(leaf.assigned or not leaf.last_step for leaf in held):
            return None
        others = [c for c in self._pending if c.stack[0] is not site and not c.is_no_loss]
        own = next((other for other in others if set(held) <= set(other.leaves)), None)
        if own is None:
            return None
        is_helper = all(syntax.scope(site.node) is not syntax.scope(outer.node) for outer in own.stack)
        is_repeated = sum(c.stack[0] is site for c in self._pending) > len(others)
        if not (suspect.is_no_loss or is_helper or is_repeated):
            return None
        names, measured = self._run.registry.names(held), "nothing cleared them before the step"
        return FactMessage("StrayBackward", site, measured, names=names, read=read, step=held[0].stepped_at)


def _is_no_loss(current: Pass) -> bool:
    """Its root is a network's whole output, or just the sum of that."""
    top = [stamp.operation for stamp in islice(current.graph.stamps.values(), 2)]
    return top == ["sum", "linear"] or any(output.numel() > 1 for output in current.outputs)
