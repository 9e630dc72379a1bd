"""A loss term that a cut leaves with only parameters which that loss does not train.

A generator's adversarial term on a detached sample is the usual one: it has a graph, through the critic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ...counting import SETTLED
from ..core import graphs, optable
from ..core.graphs import Graph, Node
from ..core.leaves import LeafRecord
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage, counted
from ..core.sites import CallSite
from ..hooks.cuts import CutRecord, Cuts
from . import blame

_DETACHING = ("detach", "data-read", "no-grad", "numpy", "constructor", "rewrap")
_SUMMING = ("add", "sub", "neg", "mean", "sum", "stack", "tocopy")
_MAX_TERMS = 16
_Use = tuple[CutRecord, "CallSite | None"]  # a cut, in the loss of one backward call


class Misdirected:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._schedule = Schedule(first=8)
        self._waiting: list[tuple[_Use, list[LeafRecord], int]] = []
        self._wasted: Counter[_Use] = Counter()
        self._useful: set[_Use] = set()

    def starting(self, current: Pass) -> None:
        self._settle()
        if not current.taint:
            return
        suspects = {
            cut for cut in self._cuts.among(current.taint) if cut.how in _DETACHING and cut.of_activation
        }
        if not suspects or not self._schedule.due(current.site):
            return
        for term in list(_terms(current.graph))[:_MAX_TERMS]:
            cuts = suspects.intersection(self._cuts.among(current.graph.stamps[term].taint))
            leaves = self._run.leaves(Graph([term]).variables) if cuts else []
            optimizers = {record for leaf in leaves for record in leaf.optimizers}
            for cut in cuts:
                is_apart = not any(record in optimizers for leaf in cut.leaves for record in leaf.optimizers)
                if is_apart and all(leaf.is_parameter for leaf in leaves):
                    self._waiting.append(((cut, current.site), leaves, current.visit.clock))
                else:
                    self._useful.add((cut, current.site))

    def _settle(self) -> None:
        """Since that backward, what was cut off has been stepped. Has what the term did reach?"""
        while self._waiting:
            use, reached, clock = self._waiting.pop()
            if any(leaf.last_step > clock or leaf.used or leaf.updated for leaf in reached):
                self._useful.add(use)
            elif any(leaf.last_step > clock for leaf in use[0].leaves):
                self._wasted[use] += 1

    def facts(self, _: bool) -> Iterator[FactMessage]:
        wasted = {
            use[0]: times
            for use, times in self._wasted.items()
            if times >= SETTLED and use not in self._useful
        }
        cut = blame.likeliest(wasted)
        if cut is not None and not any(leaf.blamed for leaf in cut.leaves):
            measured = f"in {counted(wasted[cut], 'step')}, this term reached nothing that was stepped"
            yield blame.fact(self._run, cut, "term", (), measured)


def _terms(graph: Graph) -> Iterator[Node]:
    """The nodes that the loss is a weighted sum of."""
    pending = [node for node, user in graph.consumers.items() if user is None and node in graph.stamps]
    seen = set(pending)
    while pending:
        node = pending.pop()
        below = graphs.children(node)
        is_linear = graph.stamps[node].operation in optable.LINEAR
        splits = is_linear and (graphs.kind(node) in _SUMMING or len(below) == 1)
        if splits and all(child in graph.stamps for child in below):
            pending += [child for child in below if child not in seen]
            seen.update(below)
        else:
            yield node
