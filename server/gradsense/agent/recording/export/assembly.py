"""Assembles the run as a `gradsense.trace.Trace`, in plain data, and says when the host needs a new one."""

from __future__ import annotations

from ...counting import SETTLED
from ..core.cuts import Cuts
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..hooks.freezes import Freezes
from ..hooks.statements import LeafStatements
from ..measurements.loss_graphs import LossGraphs
from ..measurements.losses import Losses
from ..measurements.retention import Retention
from ..measurements.sinks import Sinks
from ..measurements.unused_results import UnusedResults
from . import freezes, incidents, modules, operations, optimizers, parameters, results
from .gradient_map import RunMapExport
from .numbering import RunNumbering
from .stops import StopExport


class Snapshots:
    """Exports the trace of the run so far."""

    def __init__(
        self,
        run: Recording,
        losses: Losses,
        seen: Freezes,
        loss_graphs: LossGraphs,
        unused: UnusedResults,
        statements: LeafStatements,
        retention: Retention,
        cuts: Cuts,
        sinks: Sinks,
    ) -> None:
        self._retention, self._cuts, self._sinks = retention, cuts, sinks
        self.explanations: list[FactMessage] = []  # of leaves, for which a cut may be the better one
        self._run, self._losses, self._freezes = run, losses, seen
        self._loss_graphs, self._unused, self._statements = loss_graphs, unused, statements
        self._next = SETTLED  # by the steps
        self._awaited: list[LeafRecord] = []  # not yet trained, as of the last snapshot
        self._incidents = 0  # how many the last snapshot had

    def has_news(self) -> bool:
        return len(self._run.sender.incidents) > self._incidents

    def is_due(self) -> bool:
        """Whether to send a trace: ever more rarely, but at once if the last misleads, as after a warm-up."""
        return self._run.steps >= self._next or any(map(_is_trained, self._awaited))

    def sent(self) -> None:
        self._incidents = len(self._run.sender.incidents)
        self._next = max(self._next, 2 * self._run.steps) if self._run.steps >= self._next else self._next
        leaves = self._run.registry.leaves
        self._awaited = [
            leaf for leaf in leaves if (leaf.optimizers or leaf.reached) and not _is_trained(leaf)
        ]

    def trace(self, complete: bool) -> Json:
        run = self._run
        numbering = RunNumbering(run)
        mapped = RunMapExport(
            run, self._losses, self._sinks, StopExport(run, self._cuts, numbering), numbering
        )
        numbering.of(leaf for leaf in list(run.registry.leaves) if leaf.reached and leaf.is_parameter)
        trace = {
            **mapped.as_json(),
            "optimizers": list(optimizers.export(numbering)),
            "placements": list(modules.placements(run, numbering)),
            "freezes": list(freezes.freezes(self._freezes, numbering)),
            "thaws": list(freezes.thaws(run, self._freezes, numbering)),
            "loss_graphs": list(operations.loss_graphs(run, self._loss_graphs, numbering)),
            **incidents.export([*run.sender.incidents.values(), self._retention.so_far()], numbering),
            "unused_results": list(results.unused_results(self._unused, numbering)),
            "rebindings": list(results.rebindings(run, self._statements, numbering)),
            "backward_calls": run.backwards,
            "complete": complete,
        }
        told = {leaf for fact in self.explanations for leaf in fact.explains}
        explanations = [
            {
                "parameters": numbering.of(fact.explains),
                "observations": [fact.as_json()],
                "yields_to_stops": True,
            }
            for fact in self.explanations
        ]
        # These come last, as they describe whatever the other items refer to.
        described = zip(list(numbering.leaves), parameters.export(run, numbering))
        explained = [
            number for leaf, number in numbering.leaves.items() if leaf.is_explained and leaf not in told
        ]
        return {
            **trace,
            "parameters": [{**mapped.address(leaf), **rest} for leaf, rest in described],
            "modules": list(modules.export(run, numbering)),
            "explanations": [{"parameters": explained}, *explanations],
        }


def _is_trained(leaf: LeafRecord) -> bool:
    return bool(leaf.used or leaf.updated or (leaf.optimizers and leaf.fed))
