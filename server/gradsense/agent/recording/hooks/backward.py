"""Stands around the autograd engine: looks at each graph before its backward, and at the gradients after."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..core import graphs, tensors
from ..core.graphs import Stamp
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.notes import SCALED
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, Message, span
from ..core.sites import CallSite
from ..explanations.backward_errors import BackwardErrors
from ..explanations.missing_derivatives import MissingDerivatives
from ..explanations.non_finite import Numerics
from ..measurements.leaf_names import LeafNames
from ..measurements.loss_graphs import LossGraphs
from ..measurements.losses import Losses, Sampling
from ..measurements.retention import Retention
from ..measurements.revisits import Revisits
from ..measurements.saved_tensors import SavedTensors
from ..measurements.sinks import Sinks
from .checkpoints import Checkpoints
from .derivatives import Derivatives
from .graph_nodes import NodeHooks
from .modules import ModuleHooks
from .steps import Steps

_key_of, _is_sharded, _grad_of = attrgetter("key"), attrgetter("is_sharded"), attrgetter("grad")


class BackwardObservers(NamedTuple):
    """The observers that have a part in each backward."""

    leaf_names: LeafNames
    modules: ModuleHooks
    steps: Steps
    checkpoints: Checkpoints
    sinks: Sinks
    derivatives: Derivatives
    missing_derivatives: MissingDerivatives
    saved: SavedTensors
    revisits: Revisits
    retention: Retention
    numerics: Numerics
    backward_errors: BackwardErrors
    losses: Losses
    loss_graphs: LossGraphs


class BackwardHook:
    """Wraps the autograd engine, and calls the observers around each backward."""

    def __init__(
        self, run: Recording, observers: BackwardObservers, on_loss: Sequence[Callable[[Pass], None]]
    ) -> None:
        """`on_loss` are called before each `backward`, as opposed to `autograd.grad`."""
        self._run, self._observers, self._on_loss = run, observers, on_loss
        # What the backward calls within this one have met, as in a checkpoint.
        self._inner_leaves: list[LeafRecord] = []
        self._inner_taint = 0
        self._spans: dict[CallSite | None, Json | None] = {}

    def install(self) -> None:
        self._run.around(torch.autograd, "_engine_run_backward", self._engine)

    def _engine(self, original: Any, frame: FrameType, roots: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = self._run
        nested = run.thread.invocation is not None or torch._C._current_graph_task_id() != -1
        current: Pass | None = None
        watch: NodeHooks | None = None
        sampling: Sampling | None = None
        pending: list[Message] = []
        self._observers.steps.recover(frame)
        with run.shield():
            if not tensors.in_transform():
                current = Pass(run, frame, roots, args, kwargs, nested)
                pending = [] if nested else self._before(current, frame)
                if current.accumulates and not nested:
                    sampling = self._observers.losses.starting(current, frame)
                watch = self._observers.numerics.watch(current, is_spoiled=bool(pending))
        try:
            results = original(roots, *args, **kwargs)
        except Exception as error:
            with run.shield():
                if current is not None:
                    self._observers.backward_errors.explain(current, error, watch)
            raise
        finally:
            if watch is not None:
                watch.remove()
            if sampling is not None and sampling.taps is not None:
                sampling.taps.remove()
        with run.shield():
            if current is not None:
                if sampling is not None:
                    self._observers.losses.finished(current, sampling)
                self._after(current, watch, results, frame)
            for fact in pending:
                run.sender.send(fact)
        if not nested:
            self._announce(frame, current)
        return results

    def _before(self, current: Pass, frame: FrameType) -> list[Message]:
        """Calls the observers before a backward. Returns what is to be sent only if it succeeds."""
        run = self._run
        run.running_at = current.site
        leaves = current.leaves
        if not run.backwards or not all(map(_key_of, leaves)):
            self._observers.leaf_names.ensure(leaves, frame, anyway=not run.backwards)
        self._observers.leaf_names.note_modes()
        self._observers.modules.check_flags()
        self._observers.checkpoints.check_bindings()
        self._observers.derivatives.starting(current)
        if current.accumulates and not run.timeline.dirty.isdisjoint(leaves):
            run.timeline.reconcile(current.site, leaves)
        for observer in self._on_loss if current.accumulates else ():
            observer(current)
        reused = self._observers.revisits.silent(current) if current.accumulates else None
        silent = self._observers.saved.silent(current)
        return [reused] if isinstance(reused, FactMessage) else [*filter(None, [reused]), *silent]

    def _after(self, current: Pass, watch: NodeHooks | None, results: Any, frame: FrameType) -> None:
        run = self._run
        leaves = current.leaves
        if current.accumulates:
            variables = current.variables
            is_sharded = any(map(_is_sharded, leaves))
            gradients = list(map(_gradient, leaves, variables) if is_sharded else map(_grad_of, variables))
            self._accumulated(current, leaves, gradients)
        else:
            asked = [(v, g) for v, g in zip(current.inputs, results) if isinstance(v, Tensor)]
            variables, gradients = [v for v, _ in asked], [g for _, g in asked]
        if watch is not None:
            self._observers.numerics.judge(current, watch, variables, gradients)
        elif current.accumulates:
            for leaf in leaves:
                leaf.nonzero = True  # known already, or beyond measuring, which must not count as starved
        if current.recomputed:
            self._inner_taint |= current.taint | current.terms
            return
        if run.thread.invocation is not None:
            run.thread.invocation.differentiated += run.leaves(current.graph.variables)
        if current.nested:
            return
        current.taint, self._inner_taint = current.taint | self._inner_taint & ~current.terms, 0
        if not current.accumulates:
            self._observers.derivatives.returned(current, results)
            self._observers.missing_derivatives.returned(current, results)
        elif watch is not None and watch.thorough:
            self._observers.loss_graphs.finished(current)
        self._observers.sinks.reached(current)
        current.graph.mark(current.visit)
        if current.accumulates:
            self._observers.retention.finished(current, frame)

    def _accumulated(self, current: Pass, leaves: list[LeafRecord], gradients: list[Any]) -> None:
        run = self._run
        site, now = run.running_at, run.clock
        for leaf, variable in zip(leaves, current.variables):
            if not leaf.reached:
                leaf.describe(variable)
                leaf.first_used = current.graph.user_of(variable).clock
            leaf.reached += 1
            leaf.last_backward, leaf.last_reached = site, now
        if run.last_step > run.reached_when:
            run.reached = {}
        run.reached_when = run.tick()
        run.reached[site] = leaves + self._inner_leaves if self._inner_leaves else leaves
        given = [leaf for leaf, gradient in zip(leaves, gradients) if gradient is not None or leaf.is_sharded]
        if current.nested:
            self._inner_leaves += [leaf for leaf in given if leaf.is_parameter or leaf.optimizers]
            return
        if current.creates_graph:
            nodes = (gradient.grad_fn for gradient in gradients if gradient is not None)
            graphs.stamp_new(nodes, Stamp(current.visit.stack, "backward", run.tick()))
        run.timeline.add(
            "backward", current.site, given + self._inner_leaves, scaled=bool(current.taint & SCALED)
        )
        self._inner_leaves = []

    def _announce(self, frame: FrameType, current: Pass | None) -> None:
        run = self._run
        site = current.site if current else run.locator.innermost(frame)
        run.backwards += 1
        run.last_backward = run.previous_at[site] = run.tick()
        run.first_backward = run.first_backward or run.last_backward
        if site is not None:
            run.backward_sites[site] += 1
        if site not in self._spans:
            with run.shield():
                self._spans[site] = span(site)
        run.listener.backward(self._spans.get(site))


def _gradient(leaf: LeafRecord, variable: Tensor) -> Tensor | None:
    """The leaf's `.grad`. Under FSDP2 that is the shard's, and not the gathered parameter's."""
    owner = leaf.note.tensor if leaf.is_sharded else None
    return (variable if owner is None else owner).grad
