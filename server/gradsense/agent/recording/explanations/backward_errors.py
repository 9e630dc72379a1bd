"""Why a backward raised."""

from __future__ import annotations

import ast

import torch
from torch import Tensor

from ..core import graphs, syntax, valueflow
from ..core.cuts import CutRecord, Cuts
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import Disconnection, FactMessage, Incident, Message, Place
from ..core.sites import CallSite
from ..core.tracebacks import FREED, MODIFIED, is_about_resources, raised_at
from ..hooks.checkpoints import Checkpoints
from ..hooks.derivatives import Derivatives
from ..hooks.freezes import Freezes, frozen_by
from ..hooks.function_backwards import FunctionBackwards
from ..hooks.graph_nodes import NodeHooks
from ..measurements.revisits import Revisits
from ..measurements.saved_tensors import SavedTensors
from .missing_derivatives import MissingDerivatives


class BackwardErrors:
    def __init__(
        self,
        run: Recording,
        cuts: Cuts,
        freezes: Freezes,
        missing_derivatives: MissingDerivatives,
        derivatives: Derivatives,
        saved: SavedTensors,
        revisits: Revisits,
        functions: FunctionBackwards,
        checkpoints: Checkpoints,
    ) -> None:
        self._run, self._cuts, self._freezes, self._saved = run, cuts, freezes, saved
        self._derivatives, self._missing_derivatives = derivatives, missing_derivatives
        self._revisits, self._functions, self._checkpoints = revisits, functions, checkpoints

    def explain(self, current: Pass, error: Exception, watch: NodeHooks | None) -> None:
        """Works out the cause of the error, and leaves it as the run's diagnosis."""
        run, text = self._run, str(error)
        if run.has_diagnosed(error, since=current.visit.clock):
            return  # it began in a Function, or in a backward within this one
        fact: Message | None
        if "does not require grad and does not have a grad_fn" in text:
            fact = self._functions.grad_off(current) if current.nested else self._no_graph(current)
        elif "differentiated Tensor" in text:
            fact = self._unused(current)
        elif FREED in text:
            fact = self._derivatives.constant_in(current) or self._revisits.freed(current) or self._captured()
        elif MODIFIED in text:
            fact = self._modified(current, text)
        else:
            fact = self._functions.rejected(text) or self._other(current, error, watch)
        run.diagnose(error, fact)

    def _other(self, current: Pass, error: Exception, watch: NodeHooks | None) -> FactMessage | None:
        run, text = self._run, str(error)
        if not isinstance(error, RuntimeError) or is_about_resources(error):
            return None
        site: Place = raised_at(run.locator, error)  # in a hook
        if "torch.utils.checkpoint" in text and "already unpacked" not in text:
            site = self._checkpoints.latest
        elif text.startswith("hook "):
            site = next(iter(valueflow.mentions_anywhere(run.locator.user_files, ".register_hook")), None)
        site = site or _failing(current, text, watch) or current.site
        return FactMessage("AutogradError", site, message=text.partition("\n")[0])

    def _captured(self) -> FactMessage:
        message = "a reentrant checkpoint frees the graph of any tensor that is not a direct argument"
        return FactMessage("AutogradError", self._checkpoints.capturing, message=message)

    def _unused(self, current: Pass) -> Message | None:
        reached = {id(variable) for variable in current.graph.variables}
        inputs = [tensor for tensor in current.inputs if isinstance(tensor, Tensor)]
        absent = [t for t in inputs if not t.requires_grad] or [
            t for t in inputs if id(t) not in reached and t.grad_fn not in current.graph.stamps
        ]
        return self._missing_derivatives.unused(current, absent[0]) if absent and current.site else None

    def _modified(self, current: Pass, text: str) -> Message | None:
        offender = self._saved.offender(current, text)
        if offender is None:
            return None
        node, tensor = offender
        if tensor is not None and (constant := self._derivatives.constant_saved(current, tensor)):
            return constant
        saved = self._saved.modified(current, node, tensor, text)
        site = next((write["site"] for write in saved["writes"]), None)
        return Incident(site, saved_tensors=[saved], revisits=self._revisits.modified(current, node))

    def _no_graph(self, current: Pass) -> Message | None:
        run, measured = self._run, "the output had no graph"
        # `enable_grad` does not lift inference mode.
        if torch.is_inference_mode_enabled() and run.thread.switch is not None:
            return run.thread.switch.fact(measured, backward=current.site)
        outputs = [output for output in current.outputs if not output.requires_grad]
        for leaf in run.registry.leaves:
            owner = leaf.note.tensor
            if owner is not None and owner.is_leaf and any(owner.grad is output for output in outputs):
                return FactMessage(
                    "ConstantGradient", leaf.last_backward, measured, sink=current.site, raises=True
                )
        cuts = self._cuts.stops_among(current.taint | current.terms)
        rebinding = self._missing_derivatives.latest_rebinding()
        if rebinding is not None:
            return rebinding
        inputs = [tensor for tensor in current.inputs if isinstance(tensor, Tensor)]
        if cuts and not self._is_down_to_a_freeze(current, cuts):
            asked = [] if current.accumulates else run.leaves(graphs.variables_under(*inputs))
            is_behind = any(not cut.leaves.isdisjoint(asked) for cut in cuts)
            return Disconnection(current.site, current.taint | current.terms, asked if is_behind else ())
        if inputs and current.site:
            return self._missing_derivatives.unused(current, inputs[0])
        return self._nothing_to_train(current, measured)

    def _is_down_to_a_freeze(self, current: Pass, cuts: list[CutRecord]) -> bool:
        """Whether a frozen optimizer is the cause, as with a frozen critic's loss on a detached sample."""
        frozen = [record for record in self._run.registry.optimizers if record.is_frozen]
        has_worked = all(cut.alive and cut.sink is current.site for cut in cuts)
        return any(has_worked or (record is self._run.last_cleared and not record.steps) for record in frozen)

    def _nothing_to_train(self, current: Pass, measured: str) -> FactMessage | None:
        run = self._run
        if "IneffectiveFlag" in run.sender.kinds:
            return run.sender.kinds["IneffectiveFlag"]
        held = [leaf for record in run.registry.optimizers for leaf in record.leaves]
        idle = [
            leaf
            for leaf in held or run.registry.leaves
            if not getattr(leaf.note.tensor, "requires_grad", True)
        ]
        frozen = [leaf for leaf in idle if leaf.frozen_at]
        made = next((leaf.note.made for leaf in idle if leaf.note.made), None)
        site = (self._freezes.latest or frozen[-1].frozen_at) if frozen else made
        node = (
            site.node
            if site
            else next((_given_to(h.site) for h in run.registry.optimizers if h.site and idle), None)
        )
        if node is None:
            return None
        names = run.registry.names(frozen_by(site, frozen) or idle) or list(
            map(syntax.name_of, syntax.targets(syntax.statement(node)))
        )
        return FactMessage(
            "NothingToTrain", node, measured, names=names, frozen=bool(frozen), backward=current.site
        )


def _given_to(optimizer: CallSite) -> ast.AST | None:
    """What was last assigned to the first variable in `SGD([w])`."""
    lists = syntax.within(optimizer.node, ast.List)
    store = valueflow.last_assignment(lists[0].elts[0]) if lists and lists[0].elts else None
    return store.value if store else None


def _failing(current: Pass, text: str, watch: NodeHooks | None) -> CallSite | None:
    """The forward line of the node that an error speaks of, or else of the one whose turn it was."""
    stamps = current.graph.stamps
    for node, stamp in stamps.items():
        name = type(node).__name__
        if name in text or f"derivative for '{stamp.operation}" in text or name == "NotImplemented":
            return stamp.site
    waiting = (
        [node for node in current.needed_nodes() if node not in watch.queued] if watch and watch.whole else []
    )
    return stamps[max(waiting, key=lambda node: node._sequence_nr())].site if waiting else None
