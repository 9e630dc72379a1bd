"""Copies the top of a graph, from its root down to the last layers, so that the graph itself can die."""

from __future__ import annotations

from typing import NamedTuple

from ...counting import MOST_OPERATIONS
from ..core import graphs
from ..core.graphs import Graph, Node, Stamp
from ..core.leaves import LeafRecord
from ..core.optable import words
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sites import CallSite, Stack

_LAYERS = words(
    """linear bilinear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d embedding
    embedding_bag lstm gru rnn_tanh rnn_relu layer_norm batch_norm group_norm matmul rmatmul mm bmm mv addmm
    baddbmm multi_head_attention_forward"""
)
_NAMES = {
    **{form + name: name for name in ("add", "sub", "mul", "div") for form in "ri"},
    **dict.fromkeys(words("truediv rtruediv itruediv true_divide"), "div"),
    **dict.fromkeys(_LAYERS, "layer"),
    "getitem": "index",
    "grad": "gradient",
}
_MOST_PLACES = 32


class OperationRecord(NamedTuple):
    name: str
    stamp: Stamp
    operands: list[int]
    leaves: list[LeafRecord]  # where the copy ends


class LossGraphRecord(NamedTuple):
    site: CallSite
    operations: list[OperationRecord]
    leaves: frozenset[LeafRecord]
    next_event: int  # in the timeline


class LossGraphs:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self.by_caller: dict[Stack, LossGraphRecord] = {}

    def finished(self, current: Pass) -> None:
        """Copies the top of a backward's graph, the first time that one from its place succeeds."""
        run, caller = self._run, current.visit.stack[:2]
        root = graphs.node_of(current.outputs[0]) if len(current.outputs) == 1 else None
        if caller and root and caller not in self.by_caller and len(self.by_caller) < _MOST_PLACES:
            top, leaves = top_of(run, current.graph, root), frozenset(current.leaves)
            self.by_caller[caller] = LossGraphRecord(caller[0], top, leaves, len(run.timeline))


def top_of(run: Recording, graph: Graph, root: Node) -> list[OperationRecord]:
    """One record for each call, however many nodes it has made. The root's is the first."""
    behind = _Behind(run, graph)
    found: list[OperationRecord] = []
    queue, positions = [root], {root: 0}
    for node in queue:
        stamp = graph.stamps.get(node, graphs.UNKNOWN)
        name = stamp.entry or _NAMES.get(stamp.operation, stamp.operation) if node in graph.stamps else "leaf"
        if name not in ("layer", "leaf", "") and len(queue) < MOST_OPERATIONS:
            operands = _operands(graph, node)
            for operand in operands:
                if operand not in positions:
                    positions[operand] = len(queue)
                    queue.append(operand)
            found.append(OperationRecord(name, stamp, [positions[operand] for operand in operands], []))
        else:
            name = name if name in ("layer", "leaf") else "unknown"
            found.append(OperationRecord(name, stamp, [], behind.leaves(node)))
    return found


def _operands(graph: Graph, output: Node) -> list[Node]:
    """The nodes that the call which made `output` was given."""
    stamp, own = graph.stamps[output], [output]
    operands: dict[Node, None] = {}
    seen = {output}
    for node in own:
        for child in graphs.children(node):
            inner = graph.stamps.get(child, graphs.UNKNOWN)
            if not (inner is stamp or (stamp.entry and inner.entry and inner.stack == stamp.stack)):
                operands[child] = None
            elif child not in seen:
                seen.add(child)
                own.append(child)
    return list(operands)


class _Behind:
    """The leaves behind the nodes of one graph. However many are asked for, each node is visited once."""

    def __init__(self, run: Recording, graph: Graph) -> None:
        self._leaves = run.leaves(graph.variables)
        self._bits = {id(variable): 1 << index for index, variable in enumerate(graph.variables)}
        self._flattened = sum({self._bits[id(variable)] for variable in graph.flattened})
        self._masks: dict[Node, int] = {}

    def leaves(self, top: Node) -> list[LeafRecord]:
        masks, stack = self._masks, [top]
        while stack:
            below = graphs.children(stack[-1])
            if waiting := [child for child in below if child not in masks]:
                stack += waiting
                continue
            node = stack.pop()
            is_leaf = not below and hasattr(node, "variable")
            masks[node] = self._bits.get(id(node.variable), self._flattened) if is_leaf else 0
            for child in below:
                masks[node] |= masks[child]
        return [leaf for index, leaf in enumerate(self._leaves) if masks[top] >> index & 1]
