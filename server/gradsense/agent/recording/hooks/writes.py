"""In-place writes: logs them, follows their values, and explains those that torch refuses."""

from __future__ import annotations

import ast
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..core import graphs, syntax, tensors
from ..core.calls import OperationCall
from ..core.cuts import Cuts
from ..core.notes import FROM_GRAD, Note
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite, first, outwards
from ..core.variables import is_a, local_variables
from ..explanations.aliases import Aliases
from .gradients import Gradients
from .results import ResultHooks
from .uses import Uses


class WriteRecord(NamedTuple):
    memory: int
    shape: tuple[int, ...]
    version: int  # before the write
    clock: int
    site: CallSite
    how: str
    fingerprint: Tensor | None = None  # before a write that autograd cannot see
    is_hidden: bool = False  # through `.data`, so its version is not that of the tensor itself

    @property
    def node(self) -> ast.AST:
        return self.site.statement if self.how in ("operator", "setitem") else self.site.node

    @property
    def name(self) -> str:
        return "" if self.how == "layer" else syntax.name_of(syntax.receiver(self.site.node))


class Effect(NamedTuple):
    """What the tensors that are written will inherit."""

    taint: int
    terms: int
    is_dead_end: bool
    from_values: int  # the part of it that does not come from those tensors themselves
    fingerprint: Tensor | None


class Writes:
    def __init__(
        self, run: Recording, cuts: Cuts, results: ResultHooks, gradients: Gradients, uses: Uses
    ) -> None:
        self._run, self._cuts, self._results, self._gradients = run, cuts, results, gradients
        self._uses, self._aliases = uses, Aliases(run)
        self._fingerprints = Schedule(first=64)
        self.log: deque[WriteRecord] = deque(maxlen=8192)
        self.unseen: deque[WriteRecord] = deque(maxlen=1024)  # through `.data`, since the last backward

    def first_since(self, clock: int, memory: int, version: int) -> WriteRecord | None:
        return next(
            (w for w in self.log if w.clock > clock and (w.memory, w.version) == (memory, version)), None
        )

    def before(self, call: OperationCall) -> Effect | None:
        notes, written = self._run.notes, call.written
        if call.site is None or not written or tensors.in_transform():
            return None
        if call.op.role == "set data" and isinstance(syntax.parent(call.site.node), ast.AugAssign):
            return None  # `p.data -= step` ends by storing what it has just written
        if call.op.role != "set data":
            site, how = self._writer(call)
            for tensor in written:
                if tensors.is_ordinary(tensor):
                    entry = tensors.memory(tensor), tuple(tensor.shape), tensors.version(tensor)
                    is_hidden = self._hidden_at(call, tensor) is not None
                    self.log.append(WriteRecord(*entry, call.clock, site, how, None, is_hidden))
        self._aliases.writing(call, call.site)
        target = written[0]
        values = [tensor for tensor in call.inputs if not any(tensor is w for w in written[:8])]
        from_values = self._cuts.entering(call.site)
        for value in values:
            from_values |= notes.taint(value)
        from_values |= self._new_cut(call, target, [value for value in values if value.requires_grad])
        fingerprint = None
        if self._hidden_at(call, target) and self._fingerprints.due(call.site) and tensors.may_compute():
            fingerprint = tensors.fingerprint(target)
        return Effect(*self._cuts.spread(call), from_values, fingerprint)

    def _writer(self, call: OperationCall) -> tuple[CallSite, str]:
        assert call.site is not None
        if call.kwargs.get("inplace") is not True:
            if call.op.name == "setitem" and call.direct:
                return call.site, "setitem"
            return call.site, "operator" if isinstance(call.site.node, ast.AugAssign) else "method"
        if not call.direct:
            forward = next((f for f in outwards(call.frame) if f.f_code.co_name == "forward"), None)
            module = local_variables(forward).get("self") if forward else None
            if is_a(module, nn.Module):
                layer = self._run.registry.layer(module)  # type: ignore[arg-type]
                return layer.in_place_at or first(layer.made) or call.site, "layer"
        return call.site, "layer"

    def _hidden_at(self, call: OperationCall, target: Tensor) -> CallSite | None:
        """The `.data` that hides this write from autograd."""
        if call.op.role == "set data":
            return call.site if call.direct else None
        note = self._run.notes.get(target)
        return note.data_site if note else None

    def _new_cut(self, call: OperationCall, target: Tensor, values: list[Tensor]) -> int:
        if not values or call.site is None or self._run.thread.invocation is not None:
            return 0
        site = self._hidden_at(call, target)
        if site is not None:
            how = "data-assign" if call.op.role == "set data" else "data-write"
        elif call.direct and not torch.is_grad_enabled():
            site, how = call.site, "no-grad-write"
        elif call.direct and not (target.is_floating_point() or target.is_complex()):
            site, how = call.site, "integer-cast"
        else:
            return 0
        bit = self._cuts.record(site, how, values)
        if bit:
            cut, origin = self._cuts.at(site, how), _origin(self._run.notes.of(target))
            cut.target = origin.made
            if call.op.name in ("copy", "setitem", "data"):
                cut.new_leaf = origin.leaf
        return bit

    def after(self, call: OperationCall, effect: Effect) -> None:
        run, written = self._run, call.written
        bases = [tensor._base for tensor in written if tensor._base is not None]
        if call.live and call.op.role != "set data" and torch.is_grad_enabled():
            self._results.stamp(call, written + bases, in_place=True)
            self._results.describe(call, written, has_graph=True)
        self._uses.spread(call, written + bases)
        for tensor in written:
            note = run.notes.get(tensor)
            if note is not None:
                self._touched(call, _origin(note), effect)
            if run.thread.invocation is None and (effect.taint or effect.terms or effect.from_values):
                self._inherit(tensor, effect)
        site = self._hidden_at(call, written[0])
        if site is not None and effect.fingerprint is not None:
            after = tensors.fingerprint(written[0])
            both = None if after is None else torch.stack([effect.fingerprint.to(after.device), after])
            self.unseen.append(WriteRecord(tensors.memory(written[0]), (), 0, call.clock, site, "data", both))
        if run.thread.invocation is not None:
            run.thread.invocation.saw(call, written)

    def _touched(self, call: OperationCall, origin: Note, effect: Effect) -> None:
        if origin.grad_of is not None:
            self._gradients.edited(call, origin)
        elif origin.leaf is not None and origin.leaf.born < self._run.last_backward:  # not its initialisation
            leaf, backwards = origin.leaf, self._run.backwards
            leaf.written_after, leaf.written_at = leaf.written_after or backwards, call.site
            if effect.from_values & FROM_GRAD and leaf.reached:
                leaf.updated = True
                self._run.timeline.add("update", call.site, [leaf])
            elif backwards > leaf.written_after and call.entry != "load_state_dict":
                leaf.updated = True  # again and again, as an average is

    def _inherit(self, tensor: Tensor, effect: Effect) -> None:
        notes = self._run.notes
        note = notes.of(tensor)
        has_graph = graphs.node_of(tensor) is not None
        if has_graph:
            note.taint, note.terms, note.is_dead_end = effect.taint, effect.terms, effect.is_dead_end
            note.taint |= effect.from_values & ~effect.terms
        wholes = [note.alias_of, notes.of(tensor._base) if tensor._base is not None else None]
        for whole in wholes if has_graph else [note, *wholes]:
            if whole is not None:
                kept = ~(FROM_GRAD | self._cuts.raw_gradients) if whole.leaf else -1
                if whole.leaf and effect.from_values & kept & ~whole.taint:
                    for cut in self._cuts.among(effect.from_values):
                        cut.into_leaves = True
                whole.taint |= effect.from_values & kept

    def failed(self, call: OperationCall, error: RuntimeError) -> None:
        text = str(error)
        if "a view of a leaf Variable" in text or "view was created in no_grad mode" in text.lower():
            into = "leaf-view"
        elif "a leaf Variable that requires grad" in text:
            into = "leaf"
        elif "is a view and" in text and "modified inplace" in text:
            into = "multi-view"
        else:
            return
        # When it is the base that was written, the error waits for the next use of the view.
        involved = {tensors.memory(tensor) for tensor in call.inputs}
        target, write = call.written[0], next((w for w in reversed(self.log) if w.memory in involved), None)
        if write is None:
            return
        made = self._run.leaf(target).site if into == "leaf" else graphs.stamp_of(graphs.node_of(target)).site
        has_graph = any(tensor is not target for tensor in call.live)
        fact = FactMessage(
            "ForbiddenWrite", write.node, into=into, name=write.name, made=made, value_has_graph=has_graph
        )
        self._run.diagnose(error, fact)


def _origin(note: Note) -> Note:
    return note.alias_of or note
