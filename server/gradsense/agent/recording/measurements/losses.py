"""What each term of each loss does for each parameter, on a sample of the backward calls."""

from __future__ import annotations

import math
from collections import Counter, deque
from operator import attrgetter
from types import FrameType
from typing import NamedTuple

from torch import Tensor

from ..core import tensors
from ..core.cuts import CutRecord, Cuts
from ..core.graphs import UNKNOWN, Graph
from ..core.health import is_faint
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sites import CallSite, Stack
from ..hooks.uses import UntrackedUse, Uses
from . import term_norms
from .tensor_names import name_in
from .term_norms import Taps
from .terms import GraphSummand, Key, terms_of

_is_next_due = attrgetter("is_next_due")
_EVERY = 64  # backward calls at one place, after the first few and the powers of two
_MOST_MEASURED = 16  # terms, each of which costs a backward
_MOST_TERMS = 64
_MOST_SAMPLES = 48


class NormSample(NamedTuple):
    step: int
    norm: float
    is_faint: bool


class TermRecord:
    weight: float | None = 1.0  # None if its summands have several
    is_constant = True
    has_data = False  # a tensor that needs no gradient goes into it
    is_per_sample = False
    unmeasured = ""  # why it has no norms

    def __init__(self) -> None:
        self.reached: dict[LeafRecord, list[NormSample]] = {}
        self.passed_over: set[LeafRecord] = set()  # by `inputs=`
        self.frozen: set[LeafRecord] = set()
        self.without_grad: set[LeafRecord] = set()  # it was computed from them while grad mode was off
        self.cuts: dict[CutRecord, None] = {}

    @property
    def stops(self) -> list[CutRecord]:
        return [cut for cut in list(self.cuts) if cut.is_on_route]

    def behind(self, cut: CutRecord) -> set[LeafRecord]:
        """The leaves behind a cut. Of the models in a `no_grad` block, only those that this term uses."""
        is_known = cut.switch is not None and not cut.own.isdisjoint(self.without_grad)
        return cut.leaves - (cut.own - self.without_grad) if is_known else set(cut.leaves)


class Loss:
    """All the backward calls from one place."""

    calls = 0
    is_next_due = True
    is_rough = False  # its only sample could not be split into terms

    def __init__(self) -> None:
        self.terms: dict[Key, TermRecord] = {}
        self.sizes: set[int] = set()  # of the graphs that were sampled
        self.optimizers: set[OptimizerRecord] = set()  # of the leaves that it reaches
        self.stepped_by: dict[OptimizerRecord, None] = {}


class TermReading(NamedTuple):
    """The structure and norms of one term in one backward."""

    key: Key
    summands: list[GraphSummand]
    graph: Graph
    leaves: list[LeafRecord]
    variables: list[Tensor]
    norms: list[float | None]


class Sampling(NamedTuple):
    loss: Loss
    readings: list[TermReading]
    taps: Taps | None  # for a sole term, which the program's own backward measures
    unmeasured: str


class Losses:
    def __init__(self, run: Recording, cuts: Cuts, uses: Uses) -> None:
        self._run, self._cuts, self._uses = run, cuts, uses
        self.by_caller: dict[Stack, Loss] = {}  # a helper that calls backward serves several losses
        self._by_graph: dict[object, Loss] = {}
        self._new_sizes = Schedule(first=8)
        self._recent: deque[Loss] = deque(maxlen=8)
        self._unstepped: dict[OptimizerRecord, dict[Loss, None]] = {}

    def starting(self, current: Pass, frame: FrameType) -> Sampling | None:
        if current.site is None:
            return None
        caller = current.visit.stack[:3]
        size = len(current.graph.stamps)  # a new one may mean a term that only some steps have
        loss = self.by_caller.get(caller) or self.by_caller.setdefault(caller, self._loss_for(current, size))
        is_due = self._is_due(loss, current, size)
        if is_due:
            loss.sizes.add(size)
            loss.optimizers = {record for leaf in current.leaves for record in leaf.optimizers[-2:]}
        for record in loss.optimizers:
            if self._run.timeline.dirty.isdisjoint(record.leaves):
                self._unstepped.pop(record, None)  # the earlier gradients were cleared
            self._unstepped.setdefault(record, {})[loss] = None
        if is_due and tensors.may_compute():
            with self._run.shield():  # a failure here must not cost the other observations
                return self._sample(loss, current, frame)
        return None

    def _loss_for(self, current: Pass, size: int) -> Loss:
        """The record for a new caller, which is an earlier caller's if they have the same graph."""
        origins = frozenset(stamp.site for stamp in current.graph.stamps.values())
        return self._by_graph.setdefault((current.site, size, origins, frozenset(current.leaves)), Loss())

    def _is_due(self, loss: Loss, current: Pass, size: int) -> bool:
        """Counts a call, and says whether to sample it."""
        # Sums are noted only ahead of a sample, so one that comes unforeseen waits for the next call.
        run = self._run
        is_due = loss.is_next_due or (size not in loss.sizes and self._new_sizes.due(loss))
        made = next(iter(current.graph.stamps.values()), UNKNOWN).clock or run.clock
        is_noted = run.sums_since is not None and run.sums_since <= made
        loss.calls += 1
        following = loss.calls + 1
        loss.is_next_due = following <= 4 or following & loss.calls == 0 or following % _EVERY == 0
        self._recent.append(loss)
        if is_due and not is_noted:
            run.want_terms()
            loss.is_next_due = loss.is_next_due or size in loss.sizes or not loss.terms
        elif run.backwards < run.sums_until or any(map(_is_next_due, self._recent)):
            run.sums_since = run.clock if run.sums_since is None else run.sums_since
        else:
            run.sums_since = None
        if is_due and loss.is_rough:
            loss.terms.clear()
        if is_due and (is_noted or not loss.terms):  # a loss in one piece is better than none
            loss.is_rough = not is_noted
            return True
        return False

    def stopped_at(self) -> dict[LeafRecord, CallSite]:
        """For each leaf that a term depends on through a cut, one such cut."""
        stops = [(term, cut) for _, term in self._terms() for cut in term.stops]
        return {leaf: cut.site for term, cut in reversed(stops) for leaf in term.behind(cut)}

    def term_counts(self) -> Counter[LeafRecord]:
        """How many terms reach each leaf."""
        arrivals = {(key, leaf) for key, term in self._terms() for leaf in list(term.reached)}
        return Counter(leaf for _, leaf in arrivals)

    def _terms(self) -> list[tuple[Key, TermRecord]]:
        return [term for loss in list(self.by_caller.values()) for term in list(loss.terms.items())]

    def stepped(self, _: object, record: OptimizerRecord) -> None:
        for loss in self._unstepped.pop(record, ()):
            if len(loss.stepped_by) < _MOST_TERMS:
                loss.stepped_by[record.part_of or record] = None

    def _sample(self, loss: Loss, current: Pass, frame: FrameType) -> Sampling:
        run = self._run
        current.named_terms = terms_of(current, [name_in(run, frame, output) for output in current.outputs])
        terms = list(current.named_terms.items())[:_MOST_TERMS]
        readings = [self._structure(current, *term) for term in terms]
        live = [reading for reading in readings if reading.graph.consumers]
        if len(live) == 1:
            return Sampling(loss, readings, Taps(live[0].variables), "")
        unmeasured = "too many terms" if len(live) > _MOST_MEASURED else term_norms.obstacle(run, current)
        for reading in () if unmeasured else live:
            if reading.variables:
                reading.norms[:] = term_norms.norms_of(run, reading.summands, reading.variables)
        return Sampling(loss, readings, None, unmeasured)

    def _structure(self, current: Pass, key: Key, summands: list[GraphSummand]) -> TermReading:
        graph = Graph(summand.node for summand in summands)
        found = dict(zip(self._run.leaves(graph.variables), graph.variables))
        for leaf in (leaf for stamp in graph.stamps.values() for leaf in stamp.recomputed):
            if (tensor := leaf.note.tensor) is not None:
                found.setdefault(leaf, tensor)
        found = {
            leaf: t
            for leaf, t in found.items()
            if t.requires_grad and (leaf.is_parameter or leaf.optimizers or leaf.key)
        }
        return TermReading(key, summands, graph, list(found), list(found.values()), [None] * len(found))

    def finished(self, current: Pass, sampling: Sampling) -> None:
        """Keeps what was sampled of a backward that has succeeded."""
        loss, readings, taps, unmeasured = sampling
        for reading in readings:
            if reading.key not in loss.terms and len(loss.terms) >= _MOST_TERMS:
                continue
            term = loss.terms.setdefault(reading.key, TermRecord())
            term.unmeasured = unmeasured
            self._note_structure(term, reading)
            norms = taps.norms() if taps and reading.leaves else reading.norms
            self._note_norms(current, term, reading.leaves, norms)

    def _note_structure(self, term: TermRecord, reading: TermReading) -> None:
        weights: Counter[object] = Counter()  # a value may be added more than once
        for index, summand in enumerate(reading.summands):
            weights[(summand.node, summand.output) if summand.node else index] += summand.weight  # type: ignore[assignment]
        least, most = min(weights.values()), max(weights.values())
        term.weight = most if math.isclose(least, most, rel_tol=1e-6) else None
        term.is_constant = term.is_constant and not reading.graph.consumers
        term.is_per_sample = any(summand.size > 1 for summand in reading.summands)
        term.has_data = term.has_data or any(stamp.has_data for stamp in reading.graph.stamps.values())
        taint = sources = 0
        for summand in reading.summands:
            taint, sources = taint | summand.taint, sources | summand.sources
        for stamp in reading.graph.stamps.values():
            taint, sources = taint | stamp.taint | stamp.terms, sources | stamp.sources
        term.cuts.update(dict.fromkeys(self._cuts.among(taint)))
        for source in self._uses.among(sources):
            if isinstance(source, UntrackedUse):
                (term.frozen if source.is_frozen else term.without_grad).add(source.leaf)
            else:
                term.cuts[source] = None

    def _note_norms(
        self, current: Pass, term: TermRecord, leaves: list[LeafRecord], norms: list[float | None]
    ) -> None:
        run, scale = self._run, current.scale
        if scale != 1 and not all(map(math.isfinite, filter(None, norms))):
            norms = [None] * len(norms)  # a scaler's overflow is routine
        largest = max(filter(math.isfinite, filter(None, norms)), default=0.0) / scale
        asked = set(current.leaves) if current.inputs else None
        steps = [record.steps for leaf in leaves[:1] for record in leaf.optimizers[-1:]]
        step = next(iter(steps), run.steps) if run.registry.optimizers else run.backwards
        for leaf, norm in zip(leaves, norms):
            if asked is not None and leaf not in asked:
                term.passed_over.add(leaf)
                continue
            history = term.reached.setdefault(leaf, [])
            if norm is not None:
                if history and history[-1].step == step:  # of several micro-batches, the last
                    history.pop()
                history.append(NormSample(step, norm / scale, is_faint(norm / scale, largest)))
                if len(history) > _MOST_SAMPLES:
                    del history[-2:0:-2]
