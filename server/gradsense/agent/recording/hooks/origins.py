"""Where leaves come from: factories, `requires_grad`, `nn.Parameter` and `Variable`."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

import torch
from torch import Tensor, nn

from ..core import syntax, tensors
from ..core.calls import OperationCall, is_torch
from ..core.cuts import Cuts
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..core.variables import local_variables
from .freezes import Freezes


class Origins:
    def __init__(self, run: Recording, cuts: Cuts, freezes: Freezes) -> None:
        self._run, self._cuts, self._freezes = run, cuts, freezes
        self._helpers: dict[CallSite, bool] = {}

    def install(self) -> None:
        self._run.after(nn.Parameter, "__new__", self._parameter_made)
        self._run.after(torch.autograd.Variable, "__new__", self._variable_made)

    def created(self, call: OperationCall, tensor: Tensor) -> None:
        run = self._run
        if not call.direct or tensors.in_transform():
            return
        run.notes.of(tensor).made = call.site
        if tensor.requires_grad and tensor.grad_fn is None:
            run.leaf(tensor).made = call.stack
            self._note_new_leaf(tensor, None)
            switch = run.thread.switch
            if not torch.is_grad_enabled() and switch is not None and switch.how == "block":
                run.sender.send(FactMessage("FactoryUnderNoGrad", call.site, "the tensor required grad"))

    def flag_set(self, call: OperationCall, _: None) -> None:
        tensor = call.args[0]
        wanted = call.args[1] if len(call.args) > 1 else call.kwargs.get("requires_grad", True)
        if call.site is None or not tensor.is_leaf or tensors.in_transform():
            return
        if call.site not in self._helpers:
            self._helpers[call.site] = _takes_flag_from_caller(call.site)
        decided = call.stack[1] if self._helpers[call.site] and len(call.stack) > 1 else call.site
        self._freezes.flag_set(decided, call.stack, tensor, bool(wanted))
        if wanted == tensor.requires_grad:
            return
        leaf = self._run.leaf(tensor)
        leaf.trainable = bool(wanted)
        if not wanted:
            return
        leaf.marked_at, leaf.marked_when = decided, call.clock
        if call.direct and not leaf.is_parameter:
            self._note_new_leaf(tensor, call.site)

    def _note_new_leaf(self, tensor: Tensor, site: CallSite | None) -> None:
        """Marks a new leaf that is made of a cut value as a dead end: backward runs, and goes no further."""
        note = self._run.notes.of(tensor)
        for cut in self._cuts.among(note.taint):
            note.is_dead_end = True
            cut.new_leaf, cut.hidden_by = self._run.leaf(tensor), cut.hidden_by or site

    def _parameter_made(
        self, frame: FrameType, parameter: Tensor, _: type, data: Any = None, *__: Any, **___: Any
    ) -> None:
        run = self._run
        if tensors.in_transform():
            return
        leaf = run.leaf(parameter)
        run.locator.direct(frame, "Parameter")
        leaf.made, entry = run.locator.trace(frame)
        leaf.by_library, leaf.after_backward = entry is not None and not is_torch(entry), run.backwards
        maker = frame.f_code
        is_unpickled = is_torch(maker) and maker.co_name.startswith("_rebuild")
        leaf.loaded = is_unpickled or maker.co_name in ("__deepcopy__", "from_pretrained")
        if not parameter.requires_grad:
            leaf.frozen_at = leaf.site
        if run.thread.invocation is not None:
            run.thread.invocation.parameters.append(leaf)
        elif frame.f_code.co_name == "__deepcopy__" and leaf.site is not None:
            leaf.note.taint = self._cuts.record(leaf.site, "copy", [local_variables(frame)["self"]])
            self._cuts.at(leaf.site, "copy").into_leaves = True
        else:
            self._rewrapped(frame, parameter, data)

    def _variable_made(
        self, frame: FrameType, variable: Tensor, _: type, data: Any = None, *__: Any, **___: Any
    ) -> None:
        if variable.requires_grad and self._run.locator.is_user(frame.f_code):
            self._run.leaf(variable).made = self._run.locator.stack(frame)
        if self._run.thread.invocation is None:
            self._rewrapped(frame, variable, data)

    def _rewrapped(self, frame: FrameType, wrapper: Tensor, data: Any) -> None:
        site = self._run.locator.direct(frame)
        if site is None or not isinstance(data, Tensor):
            return
        bit = self._cuts.record(site, "rewrap", [data])
        notes = self._run.notes
        notes.of(wrapper).taint = bit or notes.taint(data) | self._cuts.entering(site)
        notes.of(wrapper).sources = notes.of(data).sources
        if wrapper.requires_grad:
            self._note_new_leaf(wrapper, None)


def _takes_flag_from_caller(site: CallSite) -> bool:
    """Whether the flag is an argument, as in `set_trainable(net, flag)`, so that the caller decides."""
    node = site.node
    flags = node.args if isinstance(node, ast.Call) else [getattr(site.statement, "value", None)]
    function = syntax.enclosing(node, ast.FunctionDef)
    parameters = {argument.arg for argument in function.args.args} if function else set()
    return any(syntax.name_of(getattr(flag, "operand", flag)) in parameters for flag in flags)
