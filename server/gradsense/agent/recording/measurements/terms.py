"""Reads the terms of a loss off its graph, through sums and constant factors."""

from __future__ import annotations

import ast
from typing import NamedTuple

from torch import Tensor, nn

from ..core import graphs, syntax, tensors
from ..core.graphs import Graph, Node
from ..core.optable import ADDING, LOSSES
from ..core.passes import Pass
from ..core.sites import CallSite, Stack
from ..hooks.sums import REDUCING, Operand, Sum

_MOST_VISITS = 5000
_LONGEST_NAME = 40


class GraphSummand(NamedTuple):
    """A value in the loss. A loop may compute many for one term."""

    node: Node  # None for a constant
    output: int  # which of the node's
    name: str
    stack: Stack  # where it is computed
    seen_from: Stack  # where it is used, and has that name
    weight: float
    seed: float | Tensor  # the gradient of the loss for each of its elements
    size: int = 1
    taint: int = 0  # the cuts that it came through, and that its graph does not show
    sources: int = 0
    sum: Sum | None = None
    is_running_total: bool = False


Key = tuple[str, CallSite]


def terms_of(current: Pass, names: list[str]) -> dict[Key, list[GraphSummand]]:
    """The summands by name and place, in the order of the sum. `names` are those of the outputs."""
    terms: dict[Key, list[GraphSummand]] = {}
    for output, seed, name in zip(current.outputs, current.seeds, names):
        node, stack = graphs.node_of(output), current.visit.stack
        stamp = graphs.stamp_of(node)
        if node is None or seed is None:
            continue
        number = tensors.numbers([seed.detach().reshape(())])[0] if seed.numel() == 1 else None
        is_number = isinstance(number, float)
        weight = (number or 0.0) / current.scale if is_number else 1.0
        root = GraphSummand(
            node, output.output_nr, name, stamp.stack, stack, weight, (number or 0.0) if is_number else seed
        )
        for summand in _split(current, root._replace(sum=stamp.sum if is_number else None)):
            site = (summand.stack or current.visit.stack)[0]
            terms.setdefault((summand.name or _description(summand, site), site), []).append(summand)
    return terms


def _split(current: Pass, root: GraphSummand) -> list[GraphSummand]:
    """The summands of a loss, depth first."""
    # It does not recurse, since a running total may be thousands of sums deep.
    found: list[GraphSummand] = []
    # A value, with what stands for it if it is a single term; or, once its parts are found, where they begin.
    pending: list[tuple[GraphSummand | int, GraphSummand]] = [(root, root)]
    visits = 0
    while pending:
        value, best = pending.pop()
        if isinstance(value, int):
            if _are_one(found[value:]):
                found[value:] = [best]
            continue
        visits += 1
        parts = _parts(current, value) if visits < _MOST_VISITS else []
        is_per_sample = value.size > 1 and value.sum is not None and not value.sum.joins
        if len(parts) == 1:
            assert value.sum is not None
            pending.append((parts[0], parts[0] if _is_better(parts[0], best, value.sum) else best))
        elif not parts or (is_per_sample and not _are_losses(current, parts)):
            found.append(best)
        else:
            if not best.is_running_total and (best.name or len(best.stack) > len(best.seen_from)):
                pending.append((len(found), best))
            pending += [(part, part) for part in reversed(parts)]
    return found


def _are_one(parts: list[GraphSummand]) -> bool:
    """Whether summands are one term: they have no names and one weight, and share a line or train alike."""
    if any(part.name or part.node is None for part in parts) or len({abs(part.weight) for part in parts}) > 1:
        return False
    if len({part.stack for part in parts}) == 1:
        return True
    reached = (_trained_by(part) for part in parts)
    first = next(reached)
    return all(others == first for others in reached)


def _trained_by(value: GraphSummand) -> frozenset[int]:
    """The ids of the parameters behind a value; if it has none, of the inputs that require grad."""
    variables = Graph([value.node]).variables
    return frozenset(map(id, [v for v in variables if isinstance(v, nn.Parameter)] or variables))


def _are_losses(current: Pass, parts: list[GraphSummand]) -> bool:
    """Whether the parts of a per-sample sum are terms: all have names, or one is a whole batch's loss."""
    has_loss = any(_is_batch_loss(current, part) for part in parts)
    return has_loss or all(_is_named(current, part) for part in parts)


def _is_batch_loss(current: Pass, value: GraphSummand) -> bool:
    while value.size == 1 and len(parts := _parts(current, value)) == 1:  # through its weight
        value = parts[0]
    return value.size == 1 and graphs.stamp_of(value.node).operation in LOSSES


def _is_named(current: Pass, value: GraphSummand, depth: int = 8) -> bool:
    parts = _parts(current, value) if depth and not value.name else []
    return bool(value.name) or (bool(parts) and all(_is_named(current, part, depth - 1) for part in parts))


def _is_better(inner: GraphSummand, outer: GraphSummand, via: Sum) -> bool:
    """Whether the operand names a term better than the result does, as `kl` does for `0.1 * kl`."""
    # It is not better if it is what `kl` itself is computed from, or what a helper calls it.
    if via.operation in REDUCING and not inner.name:
        return False
    if outer.is_running_total:
        return True
    if not outer.name and inner.seen_from[1:] != outer.seen_from[1:]:  # a helper's intermediate says little
        return bool(inner.name) and inner.size == 1
    if not outer.name:
        return bool(inner.name) or (inner.size == 1 and bool(inner.stack))
    is_same_function = via.is_direct and inner.seen_from[1:] == outer.seen_from[1:]
    return bool(inner.name) and inner.size == 1 and is_same_function


def _parts(current: Pass, value: GraphSummand) -> list[GraphSummand]:
    total = value.sum
    if total is None or isinstance(value.seed, Tensor):
        return []
    if not all(operand.size for operand in total.operands):
        return []  # an empty selection has no elements to share the gradient
    # A sum for each sample that another function returns is a prediction, and no loss.
    if total.size > 1 and not total.joins and total.stack[1:] != value.seen_from[1:]:
        return []
    scale = 1.0
    if total.scale is not None:
        number = tensors.numbers([total.scale.reshape(())])[0]
        if not isinstance(number, (int, float)) or ("div" in total.operation and not number):
            return []
        scale = 1 / number if "div" in total.operation else number
    return [_part(current, value, total, operand, scale * operand.factor) for operand in total.operands]


def _part(current: Pass, whole: GraphSummand, total: Sum, operand: Operand, factor: float) -> GraphSummand:
    node, output, stack, inner = None, 0, operand.stack, operand.sum
    if operand.edge is not None:
        node, output = whole.node.next_functions[operand.edge]
        stack, inner = current.graph.stamps.get(node, graphs.UNKNOWN).stack, graphs.stamp_of(node).sum
    weight, seed = whole.weight * factor, whole.seed * factor
    if total.operation == "mean":
        seed = seed * total.size / operand.size
        weight /= operand.size if inner is not None and inner.joins else 1
    elif total.operation not in REDUCING and not total.joins:
        seed = seed * total.size / operand.size  # it may have been broadcast
    taint = operand.taint | total.taint | (whole.taint if whole.node is not None else 0)
    return GraphSummand(
        node, output, operand.name, stack or total.stack, total.stack, weight, seed, operand.size, taint,
        operand.sources, inner, operand.is_running_total and inner is not None and inner.operation in ADDING,
    )  # fmt: skip


def _description(summand: GraphSummand, site: CallSite) -> str:
    """A name for a term without one: what it is assigned to, or else its text, where it is used."""
    depth = len(summand.stack) - len(summand.seen_from)
    is_nested = depth > 0 and summand.stack[depth + 1 :] == summand.seen_from[1:]
    places = [summand.stack[depth], site] if is_nested else [site]
    for place in places:
        assigned = syntax.targets(place.statement)
        if (
            isinstance(place.statement, ast.Assign)
            and place.statement.value is place.node
            and len(assigned) == 1
        ):
            return syntax.name_of(assigned[0])
    is_hidden_loop = places[0] is summand.seen_from[0] and len(places) > 1  # as in `trainer.fit(model)`
    node = site.node if is_hidden_loop else places[0].node
    text = "output" if isinstance(node, ast.ClassDef) else ast.unparse(node)  # where a made-up loop stands
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
