"""Gradients that are zero only because a trainable factor starts at zero, as in a fresh adapter."""

from __future__ import annotations

from collections.abc import Iterator

from torch import Tensor

from ..core import graphs, tensors
from ..core.graphs import Graph, Node
from ..hooks.graph_nodes import NodeGradients

# The input of each kind of node that is added, and so holds nothing back.
_SHIFTS = {"addmm": 0, "baddbmm": 0, "addcmul": 0, "convolution": 2}


def held_back(graph: Graph, gradients_by_node: list[NodeGradients]) -> list[Tensor]:
    """The leaves behind such a factor. A node that a gradient has come to answers for its own zeros."""
    queue = list(_silenced(graph, gradients_by_node))
    seen = {at_node.node for at_node in gradients_by_node if any(at_node.received)}
    leaves = []
    for node in queue:
        if node not in seen:
            seen.add(node)
            queue += graphs.children(node)
            leaves += [node.variable] if hasattr(node, "variable") else []
    return leaves


def _silenced(graph: Graph, gradients_by_node: list[NodeGradients]) -> Iterator[Node]:
    """The nodes that get zeros from an operation whose other factor trains weights that are zero."""
    zeros = {id(v) for v, norm in zip(graph.variables, tensors.norms(graph.variables)) if norm == 0}
    if not zeros:
        return
    waking = {node for node in graph.consumers if id(getattr(node, "variable", None)) in zeros}
    for node, _, passed, _ in reversed(gradients_by_node):  # each after all that lie beneath it
        edges = [(edge, size) for (edge, _), size in zip(node.next_functions, passed)]
        learning = {index for index, (edge, size) in enumerate(edges) if size and edge in waking}
        if learning:
            waking.add(node)
        kind = graphs.kind(node)
        if learning - {2 if kind.endswith("norm") else _SHIFTS.get(kind)}:
            yield from (edge for edge, size in edges if size == 0 and edge is not None)
