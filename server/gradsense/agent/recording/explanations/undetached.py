"""Shapes of graph that mean a missing `detach`, in reinforcement learning and distillation."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import graphs
from ..core.graphs import Graph, Node
from ..core.leaves import LeafRecord
from ..core.optable import words
from ..core.recording import Recording
from ..core.sender import FactMessage

_MOVING = words(
    """view reshape unsafeview squeeze unsqueeze select slice index gather unbind stack cat clone tocopy
    expand flip copyslices copy indexput"""
)
_ARITHMETIC = words("add sub rsub neg mul div sum mean")
_LOGARITHMS = words("log logsoftmax nllloss")
_LAYERS = words("addmm mm mv")
_DISTRIBUTING = _MOVING | words("exp log softmax logsoftmax div mul")
_SOFT, _LOG = (["softmax"], ["exp", "logsoftmax"]), (["logsoftmax"], ["log", "softmax"])
_SUPERVISED = words("nllloss nllloss2d")
_BUDGET = 200


def facts(run: Recording, graph: Graph) -> Iterator[FactMessage]:
    for role, found, user, partner in _suspects(graph):
        # A bootstrap's two sides are one network. Otherwise it takes parameters that only this side has.
        leaves = _trained(run, found) - (set() if role == "bootstrap" else _trained(run, partner))
        if leaves:
            fields = {"role": role, "names": run.registry.names(leaves), "used_at": graph.stamps[user].site}
            yield FactMessage(
                "UndetachedTarget", graph.stamps[found].site, "the backward went through it", **fields
            )


def _suspects(graph: Graph) -> Iterator[tuple[str, Node, Node, Node]]:
    """The role, the node that lacks a detach, the node that uses it, and that one's other operand."""
    pairs = [(node, below) for node in graph.stamps if len(below := graphs.children(node)) == 2]
    lessons: dict[tuple[Node, Node], tuple[Node, Node, Node]] = {}
    for node, below in pairs:
        kind = graphs.kind(node)
        for one, other in (below, below[::-1]):
            if kind in graphs.DIFFERENCES and (found := _bootstrap(one, other)):
                yield "bootstrap", found, node, one
            elif kind == "mul" and (found := _advantage(graph, one, other)):
                yield "advantage", found, node, one
            elif kind == "mul" and (teacher := _logits(other, _SOFT)) and (student := _logits(one, _LOG)):
                lessons[teacher, student] = other, node, one
    supervised = {_logits(graphs.children(n)[0], _LOG) for n in graph.stamps if graphs.kind(n) in _SUPERVISED}
    for (teacher, student), nodes in lessons.items():
        if teacher in supervised and (student, teacher) not in lessons:  # peers teach each other
            yield ("teacher", *nodes)


def _logits(top: Node, spellings: tuple[list[str], ...]) -> Node:
    """What a distribution is computed from, whatever its temperature."""
    kinds = []
    while len(below := graphs.children(top)) == 1 and (kind := graphs.kind(top)) in _DISTRIBUTING:
        kinds += [kind] if kind in ("exp", "log", "softmax", "logsoftmax") else []
        top = below[0]
    return top if kinds in spellings else None


def _trained(run: Recording, node: Node) -> set[LeafRecord]:
    return {leaf for leaf in run.leaves(Graph([node]).variables) if leaf.optimizers}


def _descend(top: Node, through: frozenset[str]) -> list[Node]:
    """The nodes down to, and with, the first on each route that is of another kind."""
    found = [top]
    for node in found:
        if graphs.kind(node) in through and len(found) < _BUDGET:
            found += (child for child in graphs.children(node) if child not in found)
    return found


def _layers(top: Node, through: frozenset[str]) -> list[Node]:
    """The last layers that `top` is made of, unless it is made of anything else too."""
    ends = [node for node in _descend(top, through) if graphs.kind(node) not in through]
    return ends if all(graphs.kind(node) in _LAYERS for node in ends) else []


def _advantage(graph: Graph, score: Node, weight: Node) -> Node:
    """`log_prob * (returns - value)`, with a gradient to the value."""
    through = _MOVING | _ARITHMETIC
    sums = [node for node in _descend(weight, through) if graphs.kind(node) in ("add", "sub", "rsub")]
    differences = [node for node in sums if graphs.kind(node) != "add"]
    has_reward = any(len(graphs.children(node)) == 1 for node in sums)
    if not (differences and has_reward and _layers(differences[-1], through)):
        return None
    parts = _descend(score, through | {"exp", "clamp"})  # the last two: PPO's ratio
    is_score = any(graphs.kind(n) in _LOGARITHMS or graphs.stamp_of(n).entry == "log_prob" for n in parts)
    # Below a normalisation of the advantages lies the difference that made them.
    return min(differences, key=lambda node: graph.stamps[node].clock) if is_score else None


def _bootstrap(estimate: Node, target: Node) -> Node:
    """`value(s)` against `reward + gamma * value(t)`, with a gradient to both."""
    total = _descend(target, _MOVING)[-1]
    below = graphs.children(total)
    if (
        graphs.kind(total) != "add"
        or len(below) != 1
        or graphs.kind(_descend(below[0], _MOVING)[-1]) != "mul"
    ):
        return None
    now, later = _layers(estimate, _MOVING), _layers(below[0], _MOVING | {"mul", "max", "amax"})
    is_same_network = now and later and _weights(now[0]) & _weights(later[0])
    return total if is_same_network else None


def _weights(layer: Node) -> set[Node]:
    below = [node for child in graphs.children(layer) for node in _descend(child, words("t"))]
    return {node for node in below if hasattr(node, "variable")}
