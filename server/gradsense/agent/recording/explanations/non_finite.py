"""Measures the gradients of each backward, and finds the operation that made one NaN or infinite."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from ...counting import listing
from ..core import graphs, optable, tensors
from ..core.graphs import Graph, Node
from ..core.notes import SCALED
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite, Stack
from ..hooks.graph_nodes import NodeHooks
from ..measurements import updates
from .dead_routes import DeadRoutes
from .zeros import Zeros

_MASKS = ("relu", "threshold", "where", "maskedfill")
_SOFTMAXES = ("softmax", "logsoftmax", "logsumexp")
_SELECTIONS = optable.words("select slice index indexselect gather maskedselect maskedfill nantonum unbind")
_is_nonzero = attrgetter("nonzero")
_OFTEN = 16  # every node is watched in the first so many backward calls; then one in so many is measured
_SCALER_PATIENCE = 20  # halvings after which the scale cannot be what overflows, and backward calls


class Numerics:
    def __init__(self, run: Recording, zeros: Zeros, dead_routes: DeadRoutes) -> None:
        self._run, self._zeros, self._dead_routes = run, zeros, dead_routes
        self._passes: Counter[CallSite | None] = Counter()
        self._bad_streak: Counter[CallSite | None] = Counter()
        self._patience = 1  # backward calls in a row with a bad gradient, before one is a fault
        self._rescales: dict[CallSite | None, int] = {}  # how many had been, at the last sound backward
        self._weights_are_nan = False  # NaN has reached the weights, so all later ones are consequences
        self._callers: set[Stack] = set()

    def watch(self, current: Pass, is_spoiled: bool) -> NodeHooks | None:
        """Hooks the nodes of this backward, if it is one to be measured."""
        if not current.nested:
            self._patience = _SCALER_PATIENCE if current.taint & SCALED else 1
        self._zeros.seeded(current)
        number = self._passes[current.site] = self._passes[current.site] + 1
        is_new = number <= _OFTEN and current.visit.stack[:2] not in self._callers  # a helper serves many
        if is_new:
            self._callers.add(current.visit.stack[:2])
        is_new = is_new or (self._run.is_thorough and self._run.backwards < _OFTEN)
        thorough = not is_spoiled and (is_new or (number == 4 and self._zeros.any_zero))
        is_due = number <= _OFTEN or number % _OFTEN == 0
        if not thorough and not current.accumulates:
            return None
        examines = thorough or self._dead_routes.wants(current, is_due)
        if not (is_due or examines or current.graph.singular) and all(map(_is_nonzero, current.leaves)):
            return None
        if not tensors.may_compute():
            return None
        return NodeHooks(current.graph, number <= _OFTEN or examines, thorough, is_due, examines)

    def judge(self, current: Pass, watch: NodeHooks, variables: list[Tensor], gradients: list[Any]) -> None:
        """Records the gradients of a finished backward, and has NaN, zeros and dead routes looked for."""
        if not watch.is_due and not watch.queued:
            # Nothing here can make a NaN out of finite numbers. Only a first gradient must not be missed.
            waiting = [index for index, v in enumerate(variables) if not self._run.leaf(v).nonzero]
            variables, gradients = [variables[i] for i in waiting], [gradients[i] for i in waiting]
        sizes = tensors.norms(gradients)
        bad = [v for v, g, size in zip(variables, gradients, sizes) if size is not None and _is_bad(size, g)]
        run, is_scaled = self._run, self._patience > 1
        streak = self._bad_streak[run.running_at] + 1 if bad else 0
        if streak <= 1 and not current.nested:
            self._rescales[current.site] = run.rescales
        if not current.nested:
            self._bad_streak[current.site] = streak
        if streak >= self._patience and not self._weights_are_nan:
            may_be_scale = (
                is_scaled and run.rescales - self._rescales.get(run.running_at, 0) < self._patience - 1
            )
            is_explained = run.sender.send(self._singular(current, watch, bad, may_be_scale))
            # A scaler keeps NaN from the weights, so a later one is no consequence.
            self._weights_are_nan = current.accumulates and (
                is_explained or not (current.nested or is_scaled)
            )
        if current.accumulates:
            self._record(watch, variables, gradients, sizes, bad)
        if watch.examines and current.accumulates and not (bad or current.nested):
            self._dead_routes.examine(current, watch)
        if watch.thorough and current.accumulates:
            received = (
                (graphs.stamp_of(at_node.node), at_node.received) for at_node in watch.gradients_by_node
            )
            run.values.measure(received, current.scale)
        if watch.thorough and not bad:
            self._zeros.examine(current, watch.gradients_by_node, sizes)

    def _record(
        self,
        watch: NodeHooks,
        variables: list[Tensor],
        gradients: list[Any],
        sizes: list[float | None],
        bad: list[Tensor],
    ) -> None:
        run, spoiled, unheld = self._run, set(map(id, bad)), []
        scale = (tensors.numbers([run.loss_scale])[0] or 1.0) if self._patience > 1 else 1.0
        for variable, gradient, size in zip(variables, gradients, sizes):
            if gradient is not None:
                leaf = run.leaf(variable)
                leaf.nonzero = leaf.nonzero or size != 0
                if (
                    bad
                    and self._patience > 1
                    and not self._weights_are_nan
                    and leaf.measured
                    and not leaf.nonfinite
                ):
                    continue  # a scaler's overflow is routine
                leaf.measured += 1
                leaf.norm, leaf.nonfinite = size and size / scale, id(variable) in spoiled
                if leaf.is_parameter and not leaf.optimizers and size is not None:
                    unheld.append(leaf)
        if unheld and watch.is_due and not bad:  # no step will measure these
            updates.record(run, unheld, [(run.steps or run.backwards, [leaf.norm for leaf in unheld])])

    def _singular(
        self, current: Pass, watch: NodeHooks, bad: list[Tensor], may_be_scale: bool
    ) -> FactMessage | None:
        graph = current.graph
        loss_is_bad = not _are_finite(tensors.norms(current.outputs))
        node = _first_bad_value(graph) if loss_is_bad else None
        if node is None:
            node = _first_bad_gradient(graph, watch, bad)
            if loss_is_bad and not (node and _has_masked_row(graph, node)):
                return None  # the NaN is older than this operation
        if node is None:
            return None
        stamp = graph.stamps[node]
        if may_be_scale and not loss_is_bad and all(x.dtype is torch.float16 for x in stamp.input_range):
            return None  # only the pole of an operation in a wider type is beyond the reach of any scale
        names = listing(
            self._run.registry.names(map(self._run.leaf, (v for v in bad if v.is_leaf))), "the input"
        )
        what = "returned NaN or infinity" if loss_is_bad else "turned a finite gradient into NaN or infinity"
        inputs = " to ".join(f"{size:.6g}" for size in tensors.numbers(stamp.input_range))
        measured = f"in backward {self._passes[self._run.running_at]} it {what}, which reached {names}"
        measured += f"; its inputs ranged from {inputs}" if inputs else ""
        masks = (n for n in islice(graph.above(node), 6) if graphs.kind(n) == "where")
        bounds = (n for n in graphs.children(node) if graphs.kind(n).startswith("clamp"))
        where, bound = (graph.stamps[n].site if n else None for n in (next(masks, None), next(bounds, None)))
        operation = optable.plain_name(stamp.operation) or graphs.kind(node)
        fields: dict[str, Any] = {"operation": operation, "where": where, "bound": bound}
        if _has_masked_row(graph, node):
            fields.update(why="masked-row", mask=_mask_before(graph, node))
        elif not loss_is_bad and _is_discarded(graph, node):
            fields.update(why="discarded")
        return FactMessage("SingularGradient", stamp.site, measured, **fields)


def _has_masked_row(graph: Graph, node: Node) -> bool:
    """Whether a node that made a NaN is a softmax, which nothing but a row of -inf can have spoiled."""
    stamp = graph.stamps[node]
    if graphs.kind(node) not in _SOFTMAXES or not stamp.input_range:
        return False
    least, most, size = tensors.numbers([*stamp.input_range, stamp.output_size])
    # The log-softmax of a row that is masked in part is infinite, and no NaN.
    is_partial = graphs.kind(node) == "logsoftmax" and size == math.inf
    return least == -math.inf and most is not None and most < math.inf and not is_partial


def _mask_before(graph: Graph, node: Node) -> CallSite | None:
    """The operation that fills or adds constants into a node's input, with only views and scales after it."""
    while node := next((child for child in graphs.children(node) if child in graph.stamps), None):
        kind, stamp = graphs.kind(node), graph.stamps[node]
        if kind in ("maskedfill", "where", "indexput") or (kind == "add" and stamp.has_data):
            return stamp.site
        if kind not in graphs.REARRANGING and kind not in ("mul", "div"):
            break
    return None


def _is_discarded(graph: Graph, node: Node) -> bool:
    """Whether a finite loss leaves out the elements of a node's result that are NaN or infinite."""
    [size] = tensors.numbers([graph.stamps[node].output_size])
    if size is None or math.isfinite(size):
        return False
    # Arithmetic can make infinity finite again, as in `1 / (1 + x.exp())`, but never NaN.
    users = map(graphs.kind, islice(graph.above(node), 1, None))
    passing = graphs.REARRANGING | optable.words("add sub mul neg copyslices")
    return (
        math.isnan(size)
        or next((k for k in users if k in _SELECTIONS or k not in passing), "") in _SELECTIONS
    )


def _is_bad(size: float, gradient: Tensor) -> bool:
    if math.isfinite(size):
        return False
    # A norm overflows before its elements do.
    return gradient.is_sparse or not bool(torch.isfinite(gradient).all())


def _are_finite(sizes: Iterable[float | None]) -> bool:
    return all(size is None or math.isfinite(size) for size in sizes)


def _first_bad_value(graph: Graph) -> Node:
    suspects = [(node, stamp) for node, stamp in graph.stamps.items() if stamp.output_size is not None]
    for node, stamp in sorted(suspects, key=lambda suspect: suspect[1].clock):
        if not _are_finite(tensors.numbers([stamp.output_size])):
            return None if any(bound.isnan() for bound in stamp.input_range) else node
    return None


def _first_bad_gradient(graph: Graph, watch: NodeHooks, bad: list[Tensor]) -> Node:
    spoiled, origins = set(map(id, bad)), []
    bad_nodes = {tensor.grad_fn for tensor in bad}
    for at_node in watch.gradients_by_node:
        if _are_finite(at_node.passed) or not _are_finite(at_node.received):
            continue
        below = Graph([at_node.node])
        if not spoiled.isdisjoint(map(id, below.variables)) or not bad_nodes.isdisjoint(below.stamps):
            origins.append(at_node.node)
    # A ReLU or a mask just beneath an operation usually discards its NaN.
    origins.sort(key=lambda node: any(graphs.kind(child) in _MASKS for child in graphs.children(node)))
    return next(iter(origins), None)
