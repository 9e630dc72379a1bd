"""Assembles the observers, and is all that the rest of the agent sees of them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Optional

from torch import Tensor, nn

from .core.cuts import Cuts
from .core.listener import Json, Listener
from .core.recording import Recording
from .core.sender import FactMessage, Message, span
from .explanations import errors
from .explanations.backward_errors import BackwardErrors
from .explanations.contexts import Contexts
from .explanations.dead_routes import DeadRoutes
from .explanations.micro_batches import MicroBatches
from .explanations.missing_derivatives import MissingDerivatives
from .explanations.non_finite import Numerics
from .explanations.self_comparisons import SelfComparisons
from .explanations.zeros import Zeros
from .export import accounts, flow_table
from .export.assembly import Snapshots
from .hooks.backward import BackwardHook, BackwardObservers
from .hooks.captures import Captures
from .hooks.checkpoints import Checkpoints
from .hooks.collectives import Collectives
from .hooks.derivatives import Derivatives
from .hooks.freezes import Freezes
from .hooks.function_backwards import FunctionBackwards
from .hooks.functions import Functions
from .hooks.gradients import Gradients
from .hooks.modes import Modes
from .hooks.modules import ModuleHooks
from .hooks.operations import Operations
from .hooks.optimizers import Optimizers
from .hooks.origins import Origins
from .hooks.results import ResultHooks
from .hooks.scaling import Scaling
from .hooks.sharding import Sharding
from .hooks.shared_memory import SharedMemory
from .hooks.statements import LeafStatements
from .hooks.steps import Steps
from .hooks.transparency import Transparency
from .hooks.uses import Uses
from .hooks.writes import Writes
from .measurements.leaf_names import LeafNames
from .measurements.loss_graphs import LossGraphs
from .measurements.losses import Losses
from .measurements.retention import Retention
from .measurements.revisits import Revisits
from .measurements.saved_tensors import SavedTensors
from .measurements.sinks import Sinks
from .measurements.unused_results import UnusedResults
from .measurements.updates import Updates

Explainer = Callable[[bool], Iterable[Optional[Message]]]  # given whether the program ran to its own end
_installed: weakref.WeakSet[Recorder] = weakref.WeakSet()


class Recorder:
    """Records a program once it is installed, on the thread that runs the user's code."""

    # The listener may end the process at any call.

    def __init__(self, is_user_file: Callable[[str], bool], listener: Listener) -> None:
        run = self._run = Recording(is_user_file, listener)
        cuts, leaf_names, freezes = Cuts(run), LeafNames(run), Freezes(run)
        statements, unused = LeafStatements(run), UnusedResults(run, cuts)
        sinks, zeros = Sinks(run, cuts), Zeros(run, cuts)
        retention, loss_graphs = Retention(run), LossGraphs(run)
        origins, modes = Origins(run, cuts, freezes), Modes(run, cuts)
        modules = ModuleHooks(run, cuts, freezes)
        shared, checkpoints = SharedMemory(run, cuts), Checkpoints(run, cuts)
        derivatives, missing_derivatives = Derivatives(run, cuts), MissingDerivatives(run, cuts)

        collectives = Collectives(run, cuts)
        optimizers = Optimizers(run, leaf_names)
        uses, updates, dead_routes = Uses(run), Updates(run), DeadRoutes(run)
        losses = Losses(run, cuts, uses)
        on_step = [sinks.stepped, freezes.stepped, losses.stepped]
        steps = Steps(run, optimizers, updates, on_step)
        gradients = Gradients(run, cuts, optimizers, derivatives, missing_derivatives)

        comparisons, micro_batches = SelfComparisons(run, cuts), MicroBatches(run)
        results = ResultHooks(
            run, cuts, origins, modes, retention, shared, statements, unused, uses, comparisons
        )
        writes = Writes(run, cuts, results, gradients, uses)
        run.mode = Operations(run, results, writes, gradients, origins)

        contexts = Contexts(run, writes)
        functions = Functions(run, cuts, checkpoints, contexts)
        returns = FunctionBackwards(run, cuts, writes, functions, contexts)

        saved, revisits = SavedTensors(run, writes, shared), Revisits(run, modes)
        backward_errors = BackwardErrors(
            run, cuts, freezes, missing_derivatives, derivatives, saved, revisits, returns, checkpoints
        )
        observers = BackwardObservers(
            leaf_names, modules, steps, checkpoints, sinks, derivatives, missing_derivatives,
            saved, revisits, retention, Numerics(run, zeros, dead_routes), backward_errors, losses,
            loss_graphs,
        )  # fmt: skip
        on_loss = [
            missing_derivatives.starting,
            collectives.starting,
            unused.starting,
            micro_batches.starting,
        ]
        backward = BackwardHook(run, observers, on_loss)

        patching = (
            origins, modes, modules, shared, checkpoints, optimizers, steps, derivatives, missing_derivatives,
            gradients, functions, returns, backward, Scaling(run, optimizers), Transparency(run), collectives,
            Sharding(run), Captures(run), run.mode,
        )  # fmt: skip
        self._installers = [observer.install for observer in patching]
        self._steps, self._cuts = steps, cuts
        self._derivatives, self._missing_derivatives = derivatives, missing_derivatives
        self._updates, self._losses = updates, losses
        self._zeros, self._dead_routes = zeros, dead_routes
        self._snapshots = Snapshots(
            run, losses, freezes, loss_graphs, unused, statements, retention, cuts, sinks
        )
        # In this order: a leaf that one of them has explained is passed over by the others.
        self._explainers: list[Explainer] = [
            zeros.facts,
            dead_routes.facts,
            missing_derivatives.facts,
            functions.facts,
            comparisons.facts,
            micro_batches.facts,
        ]

    @property
    def has_optimizer(self) -> bool:
        return bool(self._run.registry.optimizers)

    @property
    def is_in_closure(self) -> bool:
        return self._steps.is_in_closure

    def install(self) -> None:
        if self._run.active:
            return
        self._run.active = True
        for install in self._installers:
            install()
        self._run.enter_mode()
        _installed.add(self)

    def uninstall(self) -> None:
        if not self._run.active:
            return
        self._steps.uninstall()
        self._run.active = False
        self._run.leave_mode()
        self._run.patches.undo()
        self._run.notes.clear()
        _installed.discard(self)

    def follow(self, parts: Mapping[str, object]) -> None:
        """Prepares for `accounts`. A module among these goes by its key, unless a variable holds it."""
        self._run.is_thorough = True
        for label, part in parts.items():
            if isinstance(part, nn.Module):
                layer = self._run.registry.layer(part)
                layer.label = layer.label or label

    def accounts(self, parameters: Sequence[Tensor]) -> list[Json]:
        """What became of each, once the run has finished."""
        stops = self._losses.stopped_at()
        with self._run.pause():
            return list(accounts.export(self._run, parameters, stops, self._zeros, self._dead_routes))

    def explain(self, error: BaseException) -> bool:
        """Report the cause of an autograd error. False for any other exception."""
        with self._run.pause(), self._run.shield():
            return self._run.sender.send(
                errors.cause(self._run, self._cuts, self._missing_derivatives, error)
            )
        return False

    def trace_if_due(self, stepped: bool = True) -> Json | None:
        """The trace so far, for the host to judge in case the process dies.

        It is due after a new incident, and on a sparse schedule if a step has just been taken.
        """
        if self._snapshots.has_news() or (stepped and self._snapshots.is_due()):
            with self._run.pause(), self._run.shield():
                self._snapshots.sent()
                self._derivatives.describe_cuts()
                return self._snapshots.trace(False)
        return None

    def finish(self, complete: bool) -> Json:
        """Reports what only the end can show, and returns a snapshot. `complete`: it ran to its own end."""
        run = self._run
        with run.pause(), run.shield():
            self._updates.read()
        for explainer in self._explainers:
            with run.pause(), run.shield():
                for fact in explainer(complete):
                    if isinstance(fact, FactMessage) and fact.site and fact.explains:
                        self._snapshots.explanations.append(fact)
                    else:
                        run.sender.send(fact)
        return self.snapshot(complete)

    def snapshot(self, complete: bool) -> Json:
        """What has been recorded so far. It reports no fact, and any thread may ask."""
        run, stops, exported = self._run, self._losses.stopped_at(), {}
        with run.shield():
            self._derivatives.describe_cuts()
            exported = self._snapshots.trace(complete)
        return {
            "timeline": run.timeline.as_json(run.registry, complete),
            "backward_sites": [span(site) for site in list(run.backward_sites)],
            "step_sites": [span(site) for site in list(run.step_sites)],
            "backwards": run.backwards,
            "steps": run.steps,
            "flow": flow_table.flow(run, stops),
            "trace": exported,
            "short_derivatives": list(self._derivatives.short.as_json()),
            "tensors": flow_table.named_tensors(run, stops) + run.values.as_json(),
            "notes": [f"the recorder skipped an observation ({failure})" for failure in run.failures],
        }


def _stop_in_child() -> None:
    """Uninstalls every recorder after a fork."""
    # A DataLoader's workers inherit the recorder, and have nobody to report to.
    for recorder in list(_installed):
        recorder.uninstall()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
