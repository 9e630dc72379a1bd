"""Assembles the observers, and is all that the rest of the agent sees of them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Optional

from . import errors, flow_table, stalled, trace, unoptimized
from .absences import Absences
from .backward import Backward, Inspectors
from .captures import Captures
from .checkpoints import Checkpoints
from .collectives import Collectives
from .contexts import Contexts
from .cuts import Cuts
from .dead_routes import DeadRoutes
from .derivatives import Derivatives
from .dropped import Dropped
from .failures import Failures
from .freezes import Freezes
from .function_backwards import FunctionBackwards
from .functions import Functions
from .gradients import Gradients
from .listener import Json, Listener
from .losses import Losses
from .misdirected import Misdirected
from .modes import Modes
from .modules import Modules
from .naming import Naming
from .numerics import Numerics
from .operations import Operations
from .optimizers import Optimizers
from .origins import Origins
from .overwritten import Overwritten
from .penalties import Penalties
from .report import Fact, span
from .results import Results
from .retention import Retention
from .reuse import Reuse
from .routes import Routes
from .run import Run
from .scaling import Scaling
from .sharding import Sharding
from .shared_memory import SharedMemory
from .starvation import Starvation
from .steps import Steps
from .strays import Strays
from .transparency import Transparency
from .updates import Updates
from .uses import Uses
from .writes import Writes
from .zeros import Zeros

Verdict = Callable[[bool], Iterable[Optional[Fact]]]  # given whether the program ran to its own end
_installed: weakref.WeakSet[Recorder] = weakref.WeakSet()


class Recorder:
    """Install it on the thread that runs the user's code. The listener may end the process at any call."""

    def __init__(self, is_user_file: Callable[[str], bool], listener: Listener) -> None:
        run = self._run = Run(is_user_file, listener)
        cuts, naming, freezes, dropped = Cuts(run), Naming(run), Freezes(run), Dropped(run)
        starvation, zeros = Starvation(run, cuts), Zeros(run, cuts)
        retention, strays = Retention(run), Strays(run)
        origins, modes, modules = Origins(run, cuts, freezes), Modes(run, cuts), Modules(run, cuts, freezes)
        shared, checkpoints = SharedMemory(run, cuts), Checkpoints(run, cuts)
        derivatives, misdirected = Derivatives(run, cuts), Misdirected(run, cuts)
        routes, absences = Routes(run, cuts, starvation), Absences(run, cuts)

        optimizers = Optimizers(run, naming)
        uses, updates, dead_routes = Uses(run), Updates(run), DeadRoutes(run)
        losses = Losses(run, cuts, uses)
        on_step = [starvation.stepped, freezes.stepped, strays.stepped, losses.stepped]
        steps = Steps(run, optimizers, updates, on_step)
        gradients = Gradients(run, cuts, optimizers, derivatives, absences)

        results = Results(run, cuts, origins, modes, retention, shared, dropped, uses)
        writes = Writes(run, cuts, results, gradients)
        run.mode = Operations(run, results, writes, gradients, origins)

        contexts = Contexts(run, writes)
        functions = Functions(run, cuts, checkpoints, contexts)
        returns = FunctionBackwards(run, cuts, writes, functions, contexts)

        overwritten, reuse = Overwritten(run, writes, shared), Reuse(run, modes)
        failures = Failures(
            run, cuts, freezes, absences, derivatives, overwritten, reuse, returns, checkpoints
        )
        inspectors = Inspectors(
            naming, modules, steps, checkpoints, starvation, routes, derivatives, absences,
            overwritten, reuse, retention, Numerics(run, zeros, dead_routes), failures, losses,
        )  # fmt: skip
        on_loss = [absences.starting, misdirected.starting, strays.starting, Penalties(run).starting]
        backward = Backward(run, inspectors, on_loss)

        patching = (
            origins, modes, modules, shared, checkpoints, optimizers, steps, derivatives, absences, gradients,
            functions, returns, backward, Scaling(run, optimizers), Transparency(run), Collectives(run, cuts),
            Sharding(run),
            Captures(run),
        )  # fmt: skip
        self._installers = [observer.install for observer in patching]
        self._steps, self._starvation, self._cuts, self._absences = steps, starvation, cuts, absences
        self._updates, self._losses = updates, losses
        # In this order: a leaf that one of them has explained is passed over by the others.
        self._verdicts: list[Verdict] = [
            starvation.facts,
            routes.facts,
            misdirected.facts,
            zeros.facts,
            dead_routes.facts,
            partial(unoptimized.facts, run),
            freezes.facts,
            partial(stalled.facts, run),
            dropped.facts,
            absences.facts,
            derivatives.facts,
            retention.facts,
            functions.facts,
        ]

    @property
    def has_optimizer(self) -> bool:
        return bool(self._run.ledger.holders)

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

    def explain(self, error: BaseException) -> bool:
        """Report the cause of an autograd error. False for any other exception."""
        with self._run.pause(), self._run.guard():
            return self._run.report.send(errors.cause(self._run, self._cuts, self._absences, error))
        return False

    def forecast(self) -> list[Json]:
        """The starving cuts that `finish` would report now, for a process that may die. Sends nothing."""
        with self._run.pause(), self._run.guard():
            return [fact.as_json() for fact in self._starvation.forecast()]
        return []

    def finish(self, complete: bool) -> Json:
        """Report what only the end can show. `complete`: the program ran to its own end."""
        run = self._run
        with run.pause(), run.guard():
            self._updates.read()
        for verdict in self._verdicts:
            with run.pause(), run.guard():
                for fact in verdict(complete):
                    run.report.send(fact)
        return self.snapshot(complete)

    def snapshot(self, complete: bool) -> Json:
        """What has been recorded so far. It reports no fact, and any thread may ask."""
        run, stops, exported = self._run, self._losses.stopped_at(), {}
        with run.guard():
            exported = trace.Export(run, self._losses).as_json()
        return {
            "timeline": run.timeline.as_json(run.ledger, complete),
            "backward_sites": [span(site) for site in list(run.backward_sites)],
            "step_sites": [span(site) for site in list(run.step_sites)],
            "backwards": run.backwards,
            "steps": run.steps,
            "flow": flow_table.flow(run, stops),
            "trace": exported,
            "tensors": flow_table.named_tensors(run, stops) + run.values.as_json(),
            "notes": [f"the recorder skipped an observation ({failure})" for failure in run.failures],
        }


def _stop_in_child() -> None:
    """A DataLoader's workers inherit the recorder, and have nobody to report to."""
    for recorder in list(_installed):
        recorder.uninstall()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
