"""Reads the terms of a loss off its graph, through sums and constant factors."""

from typing import NamedTuple

from gradsense.flow.graph import OPAQUE, Node, ancestors
from gradsense.flow.library.operations import REDUCTIONS
from gradsense.flow.values import Data

SUMS = frozenset({"add", "sub", "stack", "cat", "outputs"})
SUMMING_UP = REDUCTIONS | {"cosine_similarity", "pairwise_distance"}
LINEAR = SUMS | {"neg", "sum", "mean", "clone", "join", "squeeze", "unsqueeze", "view", "reshape", "copy"}
_SCALING = LINEAR | {"cut", "no-grad", "mul", "div", "sqrt", "pow", "abs", "leaf"}


class IdleSummands(NamedTuple):
    nodes: list[tuple[Node, bool]]  # each with whether it is still to be averaged
    other_cuts: int  # those in the rest of the loss


def carrying(node: Node) -> list[Node]:
    """The parents that a sum or a product by a constant hands its gradient to."""
    if node.op in LINEAR:
        return list(node.parents)
    if node.op in ("mul", "div"):
        live = [parent for parent in node.parents if parent.live > OPAQUE or parent.sure]
        live = live or [parent for parent in node.parents if parent.cuts] or list(node.parents)
        return live if len(live) == 1 else []
    return []


def idle_summands(root: Node, leaves: int) -> IdleSummands:
    """The summands that have come through a cut, and reach none of these leaves."""
    found, other_cuts = [], 0
    seen = {root}
    stack = [(root, False)]
    while stack:
        node, averaged = stack.pop()
        parents = carrying(node)
        other_cuts |= 0 if parents else node.cuts
        for parent in parents:
            if parent.cuts and parent not in seen:
                seen.add(parent)
                inside = averaged or (
                    node.op in REDUCTIONS and not all(p.op == "stack" for p in node.parents)
                )
                if parent.live & leaves:
                    stack.append((parent, inside))
                elif _is_reference(parent, node, leaves):
                    continue
                elif (node.op in SUMS and node.op != "outputs") or (node is not root and _has_setting(node)):
                    found.append((parent, inside))
    return IdleSummands(found, other_cuts)


def _is_reference(term: Node, difference: Node, leaves: int) -> bool:
    """Both sides are computed from one fixed target, as its entropy and a cross-entropy are in a KL."""
    others = (other for other in difference.parents if other.live & leaves)
    return difference.op == "sub" and any(not term.cuts & ~other.cuts for other in others)


def _has_setting(node: Node) -> bool:
    """Whether it is a product by a bare unknown, such as `args.weight`."""
    return node.op == "mul" and any(
        type(o) is Data and o.kind == "unknown" and not o.node.parents for o in node.operands
    )


def unweighted(term: Node) -> Node:
    """The term without its constant factors: `aux` for `0.1 * aux`."""
    while term.op in ("mul", "div", "neg") and len(parents := carrying(term)) == 1:
        term = parents[0]
    return term


def is_reduced(term: Node, before_the_cut: bool = True) -> bool:
    """Whether it sums up a tensor."""
    behind = ancestors(term, lambda child, _: child.op in _SCALING and (before_the_cut or not child.cut))
    return any(node.op in SUMMING_UP or node.reduces for node in behind)
