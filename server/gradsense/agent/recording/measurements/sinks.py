"""Which cuts have fed each backward, and which optimizers have stepped after it."""

from __future__ import annotations

from ..core.cuts import Cuts
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sites import Stack

_MOST_OPTIMIZERS = 64


class Sink:
    """All the backward calls from one caller that the same cuts have fed."""

    calls = 0

    def __init__(self, current: Pass) -> None:
        self.accumulates = current.accumulates
        self.taint = current.taint  # the cuts whose values have shaped its gradient
        self.terms = current.terms if current.accumulates else 0  # those that were only added to its loss
        self.leaves: list[LeafRecord] = []  # that the latest reached
        self.followed_by: dict[OptimizerRecord, None] = {}


class Sinks:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self.by_caller: dict[Stack, dict[tuple[int, int], Sink]] = {}
        self._recent: dict[Sink, None] = {}  # those that no step came between
        self._has_stepped = False

    def reached(self, current: Pass) -> None:
        for cut in self._cuts.among(current.taint | current.terms):
            is_term = bool(cut.bit & current.terms)
            cut.alive += not is_term
            cut.dead += is_term and current.accumulates
            if current.accumulates or not is_term:
                cut.sink = cut.sink or current.site
        if caller := current.visit.stack[:3]:
            sinks, key = self.by_caller.setdefault(caller, {}), (current.taint, current.terms)
            sink = sinks.get(key) or sinks.setdefault(key, Sink(current))
            sink.calls, sink.leaves = sink.calls + 1, current.leaves
            if self._has_stepped:
                self._recent, self._has_stepped = {}, False
            self._recent[sink] = None

    def stepped(self, _: object, record: OptimizerRecord) -> None:
        self._has_stepped = True
        for sink in self._recent:
            if len(sink.followed_by) < _MOST_OPTIMIZERS:
                sink.followed_by[record.part_of or record] = None
