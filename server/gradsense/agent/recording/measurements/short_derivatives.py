"""Derivatives that end at a computed value, while the input that was marked for them gets no gradient."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import graphs, tensors
from ..core.graphs import Graph
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite


class ShortDerivatives:
    """Only the author knows whether one is meant, as it is in Grad-CAM, so it is shown and is no finding."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        # For the first call at each place: where it ends, and the inputs beyond that.
        self._calls: dict[CallSite, tuple[CallSite | None, list[LeafRecord]]] = {}

    def returned(self, current: Pass) -> None:
        if current.site is None or not current.direct or current.site in self._calls:
            return
        ends = [node for node in map(graphs.node_of, tensors.tensors_in(current.inputs)) if node is not None]
        beyond = Graph(ends)
        is_computed = any(graphs.kind(node) not in graphs.REARRANGING for node in beyond.stamps)
        inputs = [leaf for leaf in self._run.leaves(beyond.variables) if not leaf.is_parameter]
        self._calls[current.site] = (graphs.stamp_of(ends[0]).site, inputs) if is_computed else (None, [])

    def as_json(self) -> Iterator[Json]:
        for site, (end, inputs) in list(self._calls.items()):
            marked = [leaf.marked_at or leaf.site for leaf in inputs]
            is_wanted = any(leaf.used or leaf.reached or leaf.optimizers for leaf in inputs)
            if end and any(marked) and not is_wanted:
                yield {"site": span(site), "end": span(end), "marked": span(next(filter(None, marked)))}
