"""Modules: where each was made, what is assigned to it, and which weights were loaded."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import partial
from types import FrameType
from typing import Any

from torch import Tensor, nn

from ..core import graphs, syntax, tensors, valueflow
from ..core.cuts import Cuts
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..core.variables import local_variables
from ..explanations import aliases
from ..measurements.leaf_names import is_flag_spelling
from .freezes import Freezes

_INTERESTING = (Tensor, nn.Module, list, tuple, dict)


class ModuleHooks:
    def __init__(self, run: Recording, cuts: Cuts, freezes: Freezes) -> None:
        self._run, self._cuts, self._freezes = run, cuts, freezes
        self._loads = Schedule(first=8)
        self._flags: list[tuple[CallSite, Any, bool]] = []

    def install(self) -> None:
        run = self._run
        run.after(nn.Module, "__init__", self._constructed)
        run.after(nn.Module, "__setstate__", self._copied)
        run.after(nn.Module, "load_state_dict", self._loaded)
        for name in ("__setattr__", "add_module", "register_parameter", "register_buffer"):
            run.around(nn.Module, name, self._store)

    def _constructed(self, frame: FrameType, _: None, module: nn.Module, *__: Any, **___: Any) -> None:
        outer: FrameType | None = frame
        while outer is not None and outer.f_code.co_name == "__init__" and _constructs(outer, module):
            outer = outer.f_back
        self._run.registry.layer(module, self._run.locator.stack(outer))

    def _copied(self, frame: FrameType, _: None, module: nn.Module, *__: Any) -> None:
        self._run.registry.layer(module, self._run.locator.stack(frame)).loaded = True

    def _store(
        self, original: Any, frame: FrameType, module: nn.Module, /, *args: Any, **kwargs: Any
    ) -> None:
        name, value = (*args, *kwargs.values(), None, None)[:2]
        old = _member(module, name) if isinstance(value, (nn.Module, nn.Parameter)) else None
        original(module, *args, **kwargs)
        if type(value) is partial and value.keywords.get("use_reentrant") is True:
            self._run.reentrant_at = self._run.locator.innermost(frame)
        if isinstance(value, _INTERESTING) or (name != "training" and type(value) is bool):
            with self._run.shield():
                self._stored(frame, module, str(name), value)
                if old is not None and (site := self._run.locator.innermost(frame)):
                    self._freezes.replaced(site, old, value)

    def _stored(self, frame: FrameType, module: nn.Module, name: str, value: Any) -> None:
        run = self._run
        if isinstance(value, (nn.Module, nn.Parameter)):
            if run.registry.optimizers and frame.f_code.co_name != "__setattr__":
                self._installed(frame, module, value)
            return
        site = run.locator.direct(frame, name)
        if site is None or tensors.in_transform():
            return
        if isinstance(value, Tensor):
            self._plain_tensor(site, name, value)
        elif not isinstance(value, bool):
            run.registry.layer(module).stores[name] = site
        elif name == "inplace":
            run.registry.layer(module).in_place_at = site
        elif is_flag_spelling(name) and len(self._flags) < 256:
            self._flags.append((site, run.registry.layer(module).reference, value))

    def _installed(self, frame: FrameType, module: nn.Module, value: nn.Module | nn.Parameter) -> None:
        run = self._run
        layer = run.registry.layer(module)
        if layer.label or layer.path:  # not one still under construction
            site = run.locator.innermost(frame)
            for leaf in run.leaves(value.parameters() if isinstance(value, nn.Module) else [value]):
                leaf.installed_at, leaf.installed_when = site, run.tick()

    def _plain_tensor(self, site: CallSite, name: str, tensor: Tensor) -> None:
        if not tensor.requires_grad:
            return
        if graphs.node_of(tensor) is None:
            self._run.leaf(tensor).attribute = site, name
            return
        made = graphs.stamp_of(tensor.grad_fn).site
        if site.function != "__init__" or made is None or made.statement is not site.statement:
            return
        for leaf in self._run.leaves(graphs.variables_under(tensor)):
            if leaf.site is None or leaf.site.statement is not site.statement:
                continue
            if not leaf.is_parameter:
                leaf.attribute = site, name
            elif syntax.called(leaf.site.node) == "Parameter":
                always = made.operation not in ("to", "type", "type_as", "float", "cpu")
                measured = f"`{name}` was a plain tensor, with grad_fn {type(tensor.grad_fn).__name__}"
                self._run.sender.send(
                    FactMessage("ConvertedParameter", made, measured, name=f"self.{name}", always=always)
                )
                leaf.is_explained = True

    def check_flags(self) -> None:
        """Reports each flag set on a module that its parameters still disagree with at the next backward."""
        while self._flags:
            site, reference, wanted = self._flags.pop()
            module, node = reference(), site.node
            flags = (
                [parameter.requires_grad for parameter in module.parameters()] if module is not None else []
            )
            if (
                flags
                and wanted not in flags
                and isinstance(node, ast.Attribute)
                and not _is_own_setting(node)
            ):
                measured = f"requires_grad was still {not wanted} for all {len(flags)} of its parameters"
                self._run.sender.send(FactMessage("IneffectiveFlag", node, measured, on_module=True))

    def _loaded(
        self, frame: FrameType, result: Any, module: nn.Module, state_dict: Any, *__: Any, **___: Any
    ) -> None:
        run = self._run
        missing = set(getattr(result, "missing_keys", ()))
        leaves = run.leaves(parameter for name, parameter in module.named_parameters() if name not in missing)
        for leaf in leaves:
            leaf.loaded = True
        site = run.locator.direct(frame, "load_state_dict")
        if site is None or not isinstance(state_dict, Mapping):
            return
        if self._loads.due(site):
            aliases.check_load(run, site, module, state_dict)
            values = tensors.tensors_in(state_dict.values())
            self._cuts.record(
                site, "copy", [value for value in values if value.requires_grad] or self._owners(values)
            )
        cut = self._cuts.at(site, "copy")
        cut.into_leaves = True
        for leaf in leaves:
            leaf.note.taint |= cut.bit

    def _owners(self, values: list[Tensor]) -> list[Tensor]:
        """The parameters that a `state_dict()` was taken from."""
        origins = (
            note.alias_of.tensor for note in map(self._run.notes.get, values) if note and note.alias_of
        )
        return [origin for origin in origins if origin is not None and origin.requires_grad]


def _member(module: nn.Module, name: object) -> object:
    tables = (vars(module).get(table, {}) for table in ("_modules", "_parameters"))
    return next((table[name] for table in tables if isinstance(name, str) and name in table), None)


def _constructs(frame: FrameType, module: nn.Module) -> bool:
    names = frame.f_code.co_varnames
    return bool(names) and local_variables(frame).get(names[0]) is module


def _is_own_setting(attribute: ast.Attribute) -> bool:
    """Whether `self.requires_grad = ...` is just a setting: it stores a variable, or the class reads it."""
    if syntax.name_of(attribute.value) != "self":
        return False
    owner = syntax.enclosing(attribute, ast.ClassDef) or attribute
    uses = (syntax.name_of(syntax.receiver(use)) for use in valueflow.mentions(owner, "." + attribute.attr))
    is_constant = isinstance(getattr(syntax.statement(attribute), "value", None), ast.Constant)
    return sum(use == "self" for use in uses) > 1 or not is_constant
