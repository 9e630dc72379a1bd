"""Finds a loss on the margin between a model's output and the same output, computed again without grad."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from ...counting import SETTLED, counted
from ..core import graphs, optable, tensors
from ..core.calls import OperationCall
from ..core.cuts import CutRecord, Cuts
from ..core.graphs import Graph, Stamp
from ..core.leaves import LeafRecord
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite

_LOGISTIC = optable.words("log_sigmoid sigmoid softplus binary_cross_entropy_with_logits")
# At zero these are a penalty that is at rest, which is no fault.
_WITH_OFFSET = optable.words("relu pow square")
MARGIN_LOSSES = _LOGISTIC | _WITH_OFFSET


class _Margin:
    """The input of one such loss."""

    def __init__(self, stamp: Stamp, reference: CallSite | None, leaves: list[LeafRecord]) -> None:
        self.stamp, self.reference, self.leaves = stamp, reference, leaves
        self.extremes: list[Tensor] = []  # left on their device until the end
        self.steps: set[int] = set()


class SelfComparisons:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._margins: dict[CallSite | None, _Margin | None] = {}
        self._samples = Schedule(first=8)

    def computed(self, call: OperationCall, stamp: Stamp) -> None:
        """Samples the input of one of `MARGIN_LOSSES`, whose result has a graph and came through a cut."""
        if not call.direct or not tensors.may_compute():
            return
        if call.site not in self._margins:
            self._margins[call.site] = self._margin(call.live[0], stamp)
        margin = self._margins[call.site]
        if margin is not None and self._samples.due(call.site):
            margin.extremes += tensors.extremes(call.live[0])
            margin.steps.add(self._run.steps)

    def _margin(self, given: Tensor, stamp: Stamp) -> _Margin | None:
        cuts = [cut for cut in self._cuts.among(stamp.taint) if cut.switch is not None]
        graph = Graph([graphs.node_of(given)] if cuts else [])
        leaves = [leaf for leaf in self._run.leaves(graph.variables) if leaf.is_parameter]
        for cut in cuts if leaves else ():
            if cut.own.issuperset(leaves) and _is_subtracted(graph, cut):
                return _Margin(stamp, cut.computed_at.get(leaves[0], cut.site), leaves)
        return None

    def facts(self, _: bool) -> Iterator[FactMessage]:
        for site, margin in self._margins.items():
            if margin is None or len(margin.steps) < SETTLED or not margin.stamp.differentiated:
                continue
            values = set(tensors.numbers(margin.extremes))
            is_fixed = len(values) == 1 and (values == {0}) == (margin.stamp.operation in _LOGISTIC)
            if is_fixed and any(leaf.health.moved for leaf in margin.leaves):
                measured = (
                    f"every element of the loss's input was {values.pop() or 0:.4g} "
                    f"in all {counted(len(margin.steps), 'sampled step')}, while the weights moved"
                )
                yield FactMessage("SelfComparison", margin.reference, measured, loss=site)


def _is_subtracted(graph: Graph, cut: CutRecord) -> bool:
    """Whether the cut's value enters only by subtraction, and is made into no ratio."""
    # A ratio that is always one is the usual way to write a policy gradient.
    mixed = {node for node, stamp in graph.stamps.items() if (stamp.taint | stamp.terms) & cut.bit}
    entries = {graphs.kind(node) for node in mixed if mixed.isdisjoint(graphs.children(node))}
    return entries == {"sub"} and all(graphs.kind(node) != "exp" for node in mixed)
