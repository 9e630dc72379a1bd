"""Finds accumulated losses that are each a mean over their own, and very different, number of elements."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from ...counting import SETTLED
from ..core import graphs, optable, tensors
from ..core.graphs import Node
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import Stack

_STEPS = 8  # that are watched, from the first
_MOST_PASSES = 1024
_MOST_NODES = 32  # between a loss and its means
_UNEVEN = 1.5  # the largest count of a step over the smallest
_MEAN = 1  # torch's number for that reduction
_LINEAR = optable.words("add sub mul div neg tocopy")
_BY_ELEMENT = graphs.REARRANGING | optable.words("mul neg sum mean index nllloss nllloss2d logsoftmax")


class _Mean:
    """One mean in one backward."""

    weight: Tensor | None = None  # its gradient

    def __init__(self, count: Tensor | float, rows: int) -> None:
        self.count, self.rows = count, rows

    def received(self, gradients: Sequence[Any]) -> None:
        # The map's own backward calls come before the program's, so the last one counts.
        self.weight = None if gradients[0] is None else gradients[0].detach()


class MicroBatches:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._passes = 0
        # By the mean's stack and what else makes passes alike; then by step.
        self._means: dict[tuple[Stack, object], dict[int, list[_Mean]]] = {}

    def starting(self, current: Pass) -> None:
        run = self._run
        self._passes += 1
        if run.steps >= _STEPS or self._passes > _MOST_PASSES or not tensors.may_compute():
            return
        nodes = [graphs.node_of(output) for output in current.outputs if output.numel() == 1]
        for node in nodes:
            if node not in current.graph.stamps or node in current.graph.marks:
                continue
            count = self._count(node)
            if count is not None and (rows := _rows(node)) > 1:
                mean = _Mean(count, rows)
                node.register_prehook(mean.received)
                # Tasks with heads or calls of their own are no parts of one batch.
                key = current.graph.stamps[node].stack, (current.visit.stack, frozenset(current.leaves))
                self._means.setdefault(key, {}).setdefault(run.steps, []).append(mean)
            elif graphs.kind(node) in _LINEAR and len(nodes) < _MOST_NODES:
                nodes += [child for child in graphs.children(node) if child not in nodes]

    def _count(self, node: Node) -> Tensor | float | None:
        """What the node divides a sum by, if it is a mean that may leave padding out."""
        kind, below = graphs.kind(node), _operand(node)
        if kind in ("nllloss", "nllloss2d"):
            # To read what a hook has packed could rerun a checkpoint.
            is_packed = graphs.is_packed(node._raw_saved_total_weight, self._run.saved_tensor_hooks)
            is_known = node._saved_reduction == _MEAN and not is_packed
            return node._saved_total_weight.detach() if is_known else None
        if graphs.kind(below) == "neg":
            below = _operand(below)
        if kind == "mean" and graphs.kind(below) == "index":
            return getattr(node, "_saved_self_sym_numel", None)
        return graphs.stamp_of(node).divisor if kind == "div" and graphs.kind(below) == "sum" else None

    def facts(self, _: bool) -> Iterator[FactMessage]:
        for (stack, _alike), by_step in self._means.items():
            steps = [means for step, means in by_step.items() if step < self._run.steps and len(means) > 1]
            uneven = list(filter(None, map(_uneven_counts, steps)))
            if stack and len(steps) >= SETTLED and 2 * len(uneven) > len(steps):
                counts = max(uneven, key=lambda counts: max(counts) / min(counts))
                measured = (
                    f"the counts were uneven in {len(uneven)} of {len(steps)} steps; in one they ran from "
                    f"{min(counts)} to {max(counts)}, so one element weighed "
                    f"{max(counts) / min(counts):.1f} times as much as another"
                )
                yield FactMessage("UnevenAccumulation", stack[0], measured)


def _rows(node: Node) -> int:
    """How many sequences a mean pools, by the first shape beneath it that shows them. 0 if none does."""
    dimensions = 2
    node = _operand(node) if graphs.kind(node) == "div" else node
    while graphs.kind(node) in _BY_ELEMENT:
        dimensions += graphs.kind(node) == "logsoftmax"  # the classes
        shape: Sequence[int] = getattr(node, "_saved_self_sym_sizes", ())
        if len(shape) >= dimensions:
            return shape[0] if shape[1] > 1 else 0
        node = _operand(node)
    return 0


def _operand(node: Node) -> Node:
    return next(iter(graphs.children(node)), None)


def _uneven_counts(means: list[_Mean]) -> list[int] | None:
    """The counts of one step, if they are uneven while the means have the same rows and the same weight."""
    if len({mean.rows for mean in means}) > 1:
        return None
    counts, weights = [_number(mean.count) for mean in means], [_number(mean.weight) for mean in means]
    are_counts = all(math.isfinite(n) and n >= means[0].rows and abs(n - round(n)) < 1e-3 for n in counts)
    are_alike = all(weight and math.isclose(weight, weights[0], rel_tol=0.01) for weight in weights)
    is_uneven = are_counts and are_alike and max(counts) >= _UNEVEN * min(counts)
    return list(map(round, counts)) if is_uneven else None


def _number(value: Tensor | float | None) -> float:
    return (tensors.numbers([value.reshape(())])[0] if isinstance(value, Tensor) else value) or 0.0
