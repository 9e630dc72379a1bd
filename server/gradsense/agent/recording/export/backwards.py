"""The backward calls of a run with the stops in them, and the steps that follow them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..core.cuts import CutRecord
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import Disconnection, Incident, span
from ..core.sites import CallSite
from ..measurements.losses import Loss, TermRecord
from ..measurements.sinks import Sink
from .numbering import RunNumbering
from .stops import StopExport


class BackwardExport:
    """What the verdicts need of a backward and its terms, beyond what the map shows."""

    def __init__(self, run: Recording, numbering: RunNumbering, stops: StopExport) -> None:
        self._run, self._numbering, self._stops = run, numbering, stops
        self._sinks: list[list[Sink]] = []  # by the position of their backward
        self._outside = stops.outside_graphs()

    def backward(self, site: CallSite, sinks: list[Sink], loss: Loss | None) -> Json:
        """The fields of one `Backward`. Call it once for each, in their order in the trace."""
        self._sinks.append(sinks)
        stops, (taint, terms) = self._stops, _cuts_of(sinks)
        accumulates = all(sink.accumulates for sink in sinks)
        routes = [
            stops.route(cut, is_direct=accumulates and bool(cut.bit & taint), is_penalised=cut.is_penalised)
            for cut in stops.among(taint | terms)
        ]
        split = list(loss.terms.values()) if loss else []
        reached = {leaf for sink in sinks for leaf in sink.leaves}
        reached.update(leaf for term in split for leaf in list(term.reached))
        shown = {cut for term in split if term.is_constant for cut in list(term.cuts)}
        inside = [cut for cut in stops.among(terms & ~taint) if cut not in shown and cut.is_on_route]
        consumed = self._consumed(sinks, loss)
        new_leaves = [cut.new_leaf for cut in stops.among(taint) if cut.new_leaf and cut.new_leaf.reached]
        return {
            "calls": sum(sink.calls for sink in sinks),
            "routes": routes + self._outside,
            "reaches": sorted({*self._numbering.of(new_leaves), *stops.parameters(reached)}),
            "consumed": consumed,
            "summands": list(self._summands(site, inside)),
            "accumulates": accumulates,
        }

    def _consumed(self, sinks: list[Sink], loss: Loss | None, siblings: Iterable[Sink] = ()) -> list[int]:
        """The parameters that are stepped or read after these calls, except by the `siblings`' optimizers."""
        optimizers = set(list(loss.stepped_by) if loss else ())
        optimizers.difference_update(*(list(sink.followed_by) for sink in siblings))
        optimizers.update(*(list(sink.followed_by) for sink in sinks))
        reached = [list(term.reached) for term in list(loss.terms.values())] if loss else []
        leaves = reached or [sink.leaves for sink in sinks]
        by_hand = {leaf for some in leaves for leaf in some if leaf.used or leaf.updated}
        return self._numbering.of(by_hand.union(*(record.leaves for record in optimizers)))

    def _summands(self, site: CallSite, cuts: list[CutRecord]) -> Iterator[Json]:
        """One constant summand for all these cuts, since values alone do not tell which belong together."""
        if cuts:
            yield {
                "name": "",
                "site": span(site),
                "constant": True,
                "routes": [self._stops.route_in_term(cut, cut.leaves, is_shared=False) for cut in cuts],
                "is_reduced": True,
                "is_per_sample": any(cut.is_per_sample for cut in cuts),
            }

    def term(self, sinks: list[Sink], loss: Loss, site: CallSite, term: TermRecord) -> Json:
        taint, terms = _cuts_of(sinks)
        cuts = [cut for cut in self._stops.among(taint | terms) if cut in term.cuts and cut.is_on_route]
        own = [sink for sink in sinks if all(cut.bit & (sink.taint | sink.terms) for cut in cuts)]
        siblings = [sink for sink in sinks if sink not in own]
        others = [other for other in list(loss.terms.values()) if other is not term]
        live = {cut for other in others if not other.is_constant for cut in list(other.cuts)}
        return {
            "routes": [
                self._stops.route_in_term(cut, term.behind(cut), cut in live, is_bare=cut.site is site)
                for cut in cuts
                if cut.leaves or term.is_constant
            ],
            "reaches": self._numbering.of(list(term.reached)),
            "consumed": self._consumed(own, loss, siblings) if own and siblings else [],
            "is_reduced": True,
            "is_per_sample": term.is_per_sample,
            "is_penalty": not term.has_data and any(other.has_data for other in others),
        }

    def disconnected(self, incidents: Iterable[Incident]) -> Iterator[Json]:
        """The backward calls that found no graph. They come last, and no step follows them."""
        for failure in (incident for incident in incidents if isinstance(incident, Disconnection)):
            yield {
                "site": span(failure.site),
                "terms": [],
                "calls": 1,
                "routes": [self._whole_route(cut) for cut in self._stops.among(failure.taint)],
                "asked": self._numbering.of(failure.asked),
                "accumulates": not failure.asked,
                "is_disconnected": True,
                "is_awaited": failure.is_awaited,
            }

    def _whole_route(self, cut: CutRecord) -> Json:
        self._numbering.of(cut.leaves)
        return self._stops.route(cut)

    def steps(self) -> Iterator[Json]:
        for records in list(self._numbering.optimizers.values()):
            leaves = [leaf for leaf in records[0].leaves if _requires_grad(leaf) and not leaf.updated]
            if times := sum(record.steps for record in records):
                yield {
                    "parameters": self._numbering.of(leaves),
                    "backwards": self._before(records),
                    "times": times,
                    "is_empty": not any(leaf.last_step or leaf.assigned for leaf in records[0].leaves),
                }
        missed = [
            leaf
            for leaf in list(self._run.registry.leaves)
            if leaf.missed and _requires_grad(leaf)
            if not (leaf.optimizers or leaf.reached or leaf.passed_over or leaf.updated)
        ]
        if missed:
            backwards = list(range(len(self._sinks)))[::-1]
            yield {
                "parameters": self._numbering.of(missed),
                "backwards": backwards,
                "only_reads": True,
                "times": 1,
            }

    def _before(self, records: list[OptimizerRecord]) -> list[int]:
        return [
            number
            for number, sinks in enumerate(self._sinks)
            if any(record in sink.followed_by for sink in sinks for record in records)
        ][::-1]


def _cuts_of(sinks: list[Sink]) -> tuple[int, int]:
    taint = terms = 0
    for sink in sinks:
        taint, terms = taint | sink.taint, terms | sink.terms
    return taint, terms


def _requires_grad(leaf: LeafRecord) -> bool:
    tensor = leaf.note.tensor
    return leaf.trainable if tensor is None else tensor.requires_grad
