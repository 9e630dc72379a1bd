"""Differences of a tensor and its own copy, through which no gradient can pass."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import graphs
from ..core.cuts import Cuts, is_straight_through
from ..core.graphs import Graph, Node, Stamp

_Edge = tuple[Node, int]


def dead_terms(graph: Graph, cuts: Cuts) -> Iterator[Stamp]:
    """The cancelling differences that a loss is computed from."""
    # A loop over pairs also meets each tensor's own, so all at one place must cancel.
    differences: dict[object, list[Node]] = {}
    measured: set[Node] = set()
    for node, stamp in graph.stamps.items():
        kind = graphs.kind(node)
        if kind in graphs.DIFFERENCES and len(node.next_functions) == 2:
            differences.setdefault(stamp if stamp.entry else stamp.site, []).append(node)
        if kind not in ("add", "sub"):
            measured.update(graphs.children(node), [node] if kind in graphs.DIFFERENCES else [])
    for nodes in differences.values():
        if not measured.isdisjoint(nodes) and all(_cancels(node, cuts) for node in nodes):
            yield graph.stamps[nodes[0]]


def _cancels(node: Node, cuts: Cuts) -> bool:
    left, right = (_original(edge, cuts) for edge in node.next_functions)
    return left[0] is not None and left == right


def _original(edge: _Edge, cuts: Cuts) -> _Edge:
    """The edge behind any `clone` and `x + (y - x).detach()`."""
    while edge[0] is not None:
        below, kind = [e for e in edge[0].next_functions if e[0] is not None], graphs.kind(edge[0])
        added = cuts.among(graphs.stamp_of(edge[0]).terms) if kind == "add" else []
        if len(below) != 1 or not (kind == "clone" or any(map(is_straight_through, added))):
            break
        edge = below[0]
    return edge
