"""Everything but backward that touches a `.grad`: reads, edits, clearing, clipping and loss scaling."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from ..core import graphs, syntax, tensors
from ..core.calls import OperationCall
from ..core.cuts import Cuts
from ..core.notes import FROM_GRAD, Note
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite, outside
from ..explanations.missing_derivatives import MissingDerivatives
from .derivatives import Derivatives
from .optimizers import Optimizers, is_spent

_CLIPPERS = ("clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_")
_ALIASING = ("data", "detach")


class Gradients:
    def __init__(
        self,
        run: Recording,
        cuts: Cuts,
        optimizers: Optimizers,
        derivatives: Derivatives,
        missing_derivatives: MissingDerivatives,
    ) -> None:
        self._run, self._cuts, self._optimizers, self._derivatives = run, cuts, optimizers, derivatives
        self._missing_derivatives = missing_derivatives
        self._reading: dict[CallSite, bool] = {}

    def install(self) -> None:
        run = self._run
        run.around(torch.optim.Optimizer, "zero_grad", self._zero_grad)
        run.around(nn.Module, "zero_grad", self._zero_grad)
        for owner in (nn.utils, nn.utils.clip_grad):
            for name in _CLIPPERS:
                run.around(owner, name, self._clip)

    def got(self, call: OperationCall, gradient: Tensor | None) -> None:
        run, tensor, site = self._run, call.args[0], call.site
        if site is None or tensors.in_transform():
            return
        is_read = call.direct and self._is_read(site)
        if gradient is None:
            if call.direct and run.backwards and run.thread.invocation is None:
                self._found_none(call, tensor, is_read)
            return
        note = run.notes.of(gradient)
        note.taint = FROM_GRAD
        if not tensor.is_leaf:
            return
        leaf = note.grad_of = run.leaf(tensor)
        if is_read:
            leaf.used, leaf.note.is_dead_end = True, False
            run.timeline.add("read", site, [leaf])
            self._derivatives.attribute_read(site, leaf, gradient)
            self._missing_derivatives.attribute_read(site, leaf)

    def _is_read(self, site: CallSite) -> bool:
        if site not in self._reading:
            self._reading[site] = _reads_value(site.node)
        return self._reading[site]

    def _found_none(self, call: OperationCall, tensor: Tensor, is_read: bool) -> None:
        assert call.site is not None
        if tensor.is_leaf:
            if tensor.requires_grad and not isinstance(call.site.statement, ast.Assert):
                self._run.leaf(tensor).missed = True
            if is_read:
                self._missing_derivatives.missing(call.site, tensor)
        elif not tensor.retains_grad:
            fact = self._non_leaf(call.site, tensor)
            self._missing_derivatives.none_cause = call.site, fact
            if is_read or graphs.mark_of(tensor.grad_fn):
                self._run.sender.send(fact)

    def _non_leaf(self, site: CallSite, tensor: Tensor) -> FactMessage:
        made = graphs.stamp_of(tensor.grad_fn).site
        rebound = self._missing_derivatives.rebound_at(made)
        if rebound is not None:
            return rebound
        sources = self._run.leaves(graphs.variables_under(tensor))
        # An activation is a non-leaf by nature. What is made of one leaf was probably meant to be that leaf.
        converted = len(sources) == 1 and len(graphs.Graph([tensor.grad_fn]).stamps) <= 4 and made is not None
        return FactMessage(
            "NonLeaf",
            made if converted else site,
            "its .grad was None",
            use="grad",
            name=syntax.name_of(syntax.receiver(site.node)),
            used_at=site,
            leaf=sources[0].site if converted else None,
        )

    def assigned(self, call: OperationCall, _: None) -> None:
        tensor, value = call.args[0], call.args[1] if len(call.args) > 1 else None
        if not tensor.is_leaf or tensors.in_transform() or (value is not None and value is tensor.grad):
            return  # the last: `p.grad *= 2` ends by storing the same tensor
        leaf = self._run.leaf(tensor)
        note = self._run.notes.get(value)
        zeros = note is not None and note.made is not None and note.made.operation.startswith("zeros")
        if value is not None and not zeros:
            leaf.assigned = leaf.supplied = True
        self._run.timeline.add("clear" if value is None or zeros else "assign", call.site, [leaf])

    def edited(self, call: OperationCall, gradient: Note) -> None:
        leaf, name = gradient.grad_of, call.op.name
        assert leaf is not None
        owner, edited = leaf.note.tensor, gradient.tensor
        if owner is None or owner.grad is not edited:
            return  # it has been replaced since
        whole = "foreach" in name or (edited is not None and call.written[0].numel() == edited.numel())
        number = call.args[1] if len(call.args) > 1 and type(call.args[1]) in (int, float) else None
        if whole and (name.endswith("zero") or (name in ("fill", "mul") and number == 0)):
            kind = "clear"
        else:
            kind = "clip" if name.startswith(("clamp", "clip")) else "assign"
            leaf.assigned = leaf.assigned or not leaf.reached
            leaf.supplied = leaf.supplied or "copy" in name or "add" in name
        self._run.timeline.add(kind, call.site, [leaf])

    def _zero_grad(self, original: Any, frame: FrameType, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = self._run
        with run.pause():
            result = original(owner, *args, **kwargs)
            with run.shield():
                site = run.locator.innermost(frame)
                if site is not None and site.function == "zero_grad":  # a wrapper only does as it is told
                    site = outside(run.locator.stack(frame), "zero_grad")
                if isinstance(owner, nn.Module):
                    run.timeline.add("clear", site, run.leaves(owner.parameters()))
                else:
                    record = run.last_cleared = self._optimizers.record(owner, frame)
                    record.is_cleared = True
                    run.timeline.add("clear", site, record.leaves, record.number)
        return result

    def _clip(self, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        run = self._run
        if frame.f_globals is vars(nn.utils.clip_grad) or not (args or "parameters" in kwargs):
            return original(*args, **kwargs)
        given = args[0] if args else kwargs.pop("parameters")
        was_spent = is_spent(given)
        parameters = [given] if isinstance(given, Tensor) else list(given)
        with run.shield():
            run.sender.send(self._optimizers.consumed(given, parameters, frame, was_spent))
        with run.pause():
            result = original(parameters or given, *args[1:], **kwargs)
            with run.shield():
                run.timeline.add("clip", run.locator.innermost(frame), run.leaves(parameters))
        return result


def _reads_value(node: ast.AST) -> bool:
    """Whether a `.grad` is used for its value, unlike in `p.grad is None` or `p.grad.data.zero_()`."""
    for inner in syntax.lineage(node):
        outer = syntax.parent(inner)
        if isinstance(outer, ast.Compare):
            return not isinstance(outer.ops[0], (ast.Is, ast.IsNot))
        if isinstance(outer, ast.AugAssign):
            return inner is not outer.target
        if isinstance(getattr(outer, "ctx", None), ast.Store):
            return False
        if isinstance(outer, ast.Attribute) and outer.attr not in _ALIASING:
            return not outer.attr.endswith("_")
        if not isinstance(outer, ast.Attribute) and inner is not getattr(outer, "func", None):
            return True
    return True
