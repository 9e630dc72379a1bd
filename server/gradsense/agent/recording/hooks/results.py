"""What an operation's result inherits: the stamp on its node, its taint, and any new cut."""

from __future__ import annotations

import ast
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from ..core import graphs, optable, tensors
from ..core.calls import OperationCall
from ..core.custom_functions import forward_called
from ..core.cuts import Cuts
from ..core.graphs import Stamp
from ..core.notes import SHARED, Note
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite, outwards
from ..core.variables import local_variables
from ..explanations.self_comparisons import MARGIN_LOSSES, SelfComparisons
from ..measurements.retention import Retention
from ..measurements.unused_results import UnusedResults
from .fast_path import MEASURED, FastPath, takes_numbers
from .modes import Modes
from .origins import Origins
from .shared_memory import SharedMemory
from .statements import LeafStatements
from .sums import Sums
from .uses import Uses

_HOW = {
    "detach": "detach",
    "get data": "data-read",
    "number": "number",
    "numpy": "numpy",
    "constructor": "constructor",
    "cast": "integer-cast",
    "random": "sample",
    "deepcopy": "copy",
}
_ENTRY_HOW = {"sample": "sample", "state_dict": "copy", "vector_to_parameters": "copy"}


class ResultHooks:
    def __init__(
        self,
        run: Recording,
        cuts: Cuts,
        origins: Origins,
        modes: Modes,
        retention: Retention,
        shared: SharedMemory,
        statements: LeafStatements,
        unused: UnusedResults,
        uses: Uses,
        comparisons: SelfComparisons,
    ) -> None:
        self._run, self._cuts, self._origins = run, cuts, origins
        self._modes, self._retention, self._shared = modes, retention, shared
        self._statements, self._unused, self._comparisons = statements, unused, comparisons
        self._uses, self._sums = uses, Sums(run, cuts)
        self.fast_path = FastPath(run, cuts, uses, retention)
        self._sizes = Schedule(first=16)
        self._bypassing: dict[CallSite, FactMessage | None] = {}
        self._samples = 0  # the bits of the cuts that draw samples

    def computed(self, call: OperationCall, result: Any) -> None:
        run, role = self._run, call.op.role
        outputs = [result] if isinstance(result, Tensor) else tensors.tensors_in([result], depth=2)
        if len(outputs) == 1 and call.inputs and outputs[0] is call.inputs[0] and role != "detach":
            return  # a conversion with nothing to do
        if call.site not in self._statements.seen and call.direct:
            self._statements.first_seen(call, outputs)
        has_graph = bool(call.live) and self.stamp(call, outputs)
        if has_graph and role == "compute" and self._is_plain(call):
            if run.sums_since is not None:
                self._note_sum(call, outputs[0], has_graph)
            if call.site in run.values.settled or not (call.direct or call.entry):
                self.fast_path.admit(call)
            return
        if outputs:
            self.describe(call, outputs, has_graph)
        if outputs and call.inputs:
            self._link_alias(call, outputs[0])
        invocation = run.thread.invocation
        if invocation is not None:
            invocation.saw(call, outputs)
        elif call.live and self._bypasses_apply(call):
            return
        elif role == "decision":
            for cut in self._cuts.among(run.notes.taint(call.args[0])) if _is_in_forward(call) else ():
                cut.steers = True
        elif role in ("number", "numpy"):
            self._escaped(call, result)
        elif outputs:
            self._taint(call, outputs)
            if role in ("factory", "constructor"):
                self._origins.created(call, outputs[0])
                self._shared.imported(call.site, call.args, outputs[0])

    def describe(self, call: OperationCall, outputs: list[Tensor], has_graph: bool) -> None:
        """Note what the gradient map needs to know of a result."""
        if call.op.role != "factory":
            self._uses.computed(call, outputs)
        if self._run.sums_since is not None:
            self._note_sum(call, outputs[0], has_graph)

    def _note_sum(self, call: OperationCall, output: Tensor, has_graph: bool) -> None:
        if output.is_nested:
            return
        if not has_graph and output.dim() == 0:
            self._run.notes.of(output).computed_at = call.stack
        if call.op.name in Sums.OPERATIONS and not tensors.in_transform():
            self._sums.computed(call, output)

    def _is_plain(self, call: OperationCall) -> bool:
        """Whether the call only extends a graph from values with no history of ours, so a stamp is enough."""
        run, site = self._run, call.site
        for tensor in call.inputs:
            note = run.notes.by_id.get(id(tensor))
            # A parameter without a note is older than the recording.
            if not (note.is_plain(tensor) if note else type(tensor) is not Parameter):
                return False
        if site is None or run.thread.invocation is not None or takes_numbers(site, self._cuts, self._uses):
            return False
        return site.function != "forward" or not self._bypasses_apply(call)

    def _bypasses_apply(self, call: OperationCall) -> bool:
        stack = call.stack
        if len(stack) < 2 or stack[0].function != "forward":
            return False
        if stack[1] not in self._bypassing:
            self._bypassing[stack[1]] = forward_called(stack[0], stack[1])
        return torch.is_grad_enabled() and self._run.sender.send(self._bypassing[stack[1]])

    def stamp(self, call: OperationCall, outputs: list[Tensor], in_place: bool = False) -> bool:
        """Stamps the nodes of the outputs. True if there is just one output, and it has a graph."""
        stamp = None
        for output in outputs:
            node = graphs.node_of(output)
            if node is not None:
                stamp = stamp or self._new_stamp(call, output, in_place)
                graphs.stamp(node, stamp)
        if stamp is None:
            return False
        if call.site not in self._run.values.settled and (call.direct or call.entry):
            self._run.values.add(stamp, outputs)
            self._unused.computed(stamp, outputs[0])
        self._retention.graph_built(call.stack, call.frame)
        return len(outputs) == 1

    def _new_stamp(self, call: OperationCall, output: Tensor, in_place: bool) -> Stamp:
        name = call.op.name
        stamp = Stamp(call.stack, name, call.clock)
        if in_place:
            stamp.in_place = True
        if not call.direct and call.entered in optable.DENSITIES:
            stamp.entry = call.entered
        if len(call.inputs) > len(call.live):
            for tensor in call.inputs:
                if not tensor.requires_grad and tensor.numel() > 1:
                    stamp.has_data = True
        if name not in MEASURED:
            return stamp
        if name in optable.SCALING:
            stamp.weighted = len(call.live) == 1 and not stamp.has_data
            if stamp.weighted and "div" in name and output.dim() == 0 and len(call.args) == 2:
                stamp.divisor = _constant_divisor(call)
        if name in optable.SINGULAR and _can_be_singular(call) and tensors.may_compute():
            stamp.singular = True
            stamp.output_size = tensors.norm(output)
            stamp.input_range = () if in_place else tensors.extremes(_singular_input(call))
        elif (
            name in optable.SATURATING
            and not in_place
            and self._sizes.due(call.site)
            and tensors.may_compute()
        ):
            stamp.input_range = tensors.extremes(call.inputs[0])
        return stamp

    def _link_alias(self, call: OperationCall, output: Tensor) -> None:
        notes, role, source = self._run.notes, call.op.role, call.inputs[0]
        if role == "get data" or (role == "detach" and output is not source):
            origin: Note | None = notes.of(source)
        else:
            origin = notes.get(source)
            if (
                origin is None
                or not (origin.leaf or origin.alias_of or origin.grad_of)
                or not output._is_view()
            ):
                return
        assert origin is not None
        note = notes.of(output)
        note.alias_of = origin.alias_of or origin
        note.data_site = call.site if role == "get data" and call.direct else origin.data_site

    def _escaped(self, call: OperationCall, result: Any) -> None:
        if not call.direct or call.site is None or not call.inputs:
            return
        taint = self._run.notes.taint(call.inputs[0]) & ~self._cuts.raw_gradients & ~SHARED
        if call.live:
            taint = self._cuts.record(call.site, _HOW[call.op.role], call.live)
        if taint:
            self._cuts.escape(call.stack, taint)
        self._uses.escape(call)
        if call.op.role == "numpy":
            self._shared.exported(call.site, call.inputs[0])

    def _taint(self, call: OperationCall, outputs: list[Tensor]) -> None:
        notes, cuts, role = self._run.notes, self._cuts, call.op.role
        if role == "factory":
            taint, terms, is_dead_end = cuts.entering(call.site) if "full" in call.op.name else 0, 0, False
        else:
            taint, terms, is_dead_end = cuts.spread(call)
        if taint & self._samples and (call.entry == "log_prob" or "sub" in call.op.name):
            self._score(call)
        if role in ("detach", "get data") or not torch.is_grad_enabled():
            taint &= ~cuts.raw_gradients
        elif taint and call.op.name in optable.LOSSES and len(call.inputs) > 1:
            self._note_roles(*call.inputs[:2])
        if self._shared.watching:
            self._shared.used(call, outputs[0])
        for output in outputs:
            bit = self._new_cut(call, output) if call.live and role != "factory" else 0
            if taint or terms or bit:
                note = notes.of(output)
                if output.requires_grad and not bit:
                    stamp = graphs.stamp_of(graphs.node_of(output))
                    if stamp.clock == call.clock:
                        stamp.taint, stamp.terms = taint, terms
                        stamp.has_data = stamp.has_data or (
                            stamp.weighted and taint != self._live_taint(call)
                        )
                        if call.op.name in MARGIN_LOSSES:
                            self._comparisons.computed(call, stamp)
                    note.taint, note.terms, note.is_dead_end = note.taint & SHARED | taint, terms, is_dead_end
                else:
                    note.taint = note.taint & SHARED | taint | terms | bit
                    note.is_dead_end = output.requires_grad

    def _note_roles(self, prediction: Tensor, target: Tensor) -> None:
        for cut in self._cuts.among(self._run.notes.taint(prediction)):
            cut.as_prediction = True
        for cut in self._cuts.among(self._run.notes.taint(target)):
            cut.as_target = True

    def _live_taint(self, call: OperationCall) -> int:
        """The taint of a product's operand that requires grad."""
        # Any more in a product came with its weight, which was then measured and not set.
        return self._run.notes.taint(call.live[0])

    def _new_cut(self, call: OperationCall, output: Tensor) -> int:
        role, site = call.op.role, call.site
        keeps_graph = graphs.node_of(output) is not None and not (
            role == "detach" and output is call.inputs[0]
        )
        if site is None or (keeps_graph and role not in ("flat", "random")):
            return 0
        if call.entry in _ENTRY_HOW:
            how = _ENTRY_HOW[call.entry]
        elif not torch.is_grad_enabled():
            return self._modes.cut(call, call.live)
        elif call.direct or role == "deepcopy":
            how = _HOW.get(role, "discrete")
        else:
            return 0
        bit = self._cuts.record(site, how, call.live)
        if not bit and how in ("detach", "data-read"):
            self._uses.cut_late(call, how, output)
        if bit and how == "constructor":
            self._cuts.at(site, how).listed = any(
                isinstance(argument, (list, tuple)) for argument in call.args
            )
        if bit and (keeps_graph or how == "sample"):
            self._describe_flat(call, how, keeps_graph)
        return bit

    def _describe_flat(self, call: OperationCall, how: str, keeps_graph: bool) -> None:
        assert call.site is not None
        cut = self._cuts.at(call.site, how)
        cut.passes_zeros = keeps_graph
        if how == "sample" and not cut.bit & self._samples:
            self._samples |= cut.bit
            cut.has_rsample = _is_continuous(call)

    def _score(self, call: OperationCall) -> None:
        """Marks the samples that meet their own distribution again, as in REINFORCE."""
        notes = [(tensor, self._run.notes.get(tensor)) for tensor in call.inputs]
        constant = [note for tensor, note in notes if note and (note.is_dead_end or not tensor.requires_grad)]
        if call.entry == "log_prob" or len(call.live) > sum(note.is_dead_end for note in constant):
            for note in constant:
                for cut in self._cuts.among(note.taint & self._samples):
                    cut.scored = True

    def failed(self, call: OperationCall, error: RuntimeError) -> None:
        text = str(error)
        if "nference tensor" in text:
            self._run.diagnose(error, self._modes.inference_tensor(call))
        elif "support the deepcopy protocol" in text and call.live:
            self._run.diagnose(error, self._retention.uncopyable(call.live[0]))


def _is_in_forward(call: OperationCall) -> bool:
    site = call.stack[0] if call.direct else None
    return site is not None and site.function == "forward" and not isinstance(site.statement, ast.Assert)


def _can_be_singular(call: OperationCall) -> bool:
    if not call.direct and call.entry not in optable.DENSITIES and call.op.name not in ("ctc_loss", "kl_div"):
        return False
    name, other = call.op.name, call.args[1] if len(call.args) > 1 else None
    if not isinstance(other, (int, float)):
        return True
    if name in ("pow", "ipow"):
        return other < 0 or other != int(other)
    return "div" not in name or name.startswith("r") or other == 0


def _constant_divisor(call: OperationCall) -> Tensor | float | None:
    divisor = call.args[1]
    if isinstance(divisor, Tensor):
        is_readable = not divisor.requires_grad and tensors.is_ordinary(divisor) and tensors.may_compute()
        return divisor if is_readable else None
    return divisor if isinstance(divisor, (int, float)) else None


def _singular_input(call: OperationCall) -> Tensor:
    is_quotient = "div" in call.op.name and not call.op.name.startswith("r")
    return call.inputs[-1] if is_quotient else call.inputs[0]


def _is_continuous(call: OperationCall) -> bool:
    if call.entry != "sample":
        return call.op.name == "normal" and bool(call.args) and call.args[0] is call.live[0]
    sampling = next(frame for frame in outwards(call.frame) if frame.f_code.co_name == "sample")
    return bool(getattr(local_variables(sampling).get("self"), "has_rsample", False))
