"""Gives leaves the names that the user knows them by."""

from __future__ import annotations

import ast
from types import FrameType
from typing import Any

from torch import Tensor, nn

from ..core import graphs, syntax, valueflow, variables
from ..core.leaves import LeafRecord, ModuleRecord
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import outwards
from ..core.variables import is_a

_FLAG_SPELLINGS = ("requiresgrad", "requiregrad", "requiredgrad", "requiresgrads", "requiregrads")
_LONGER_SPELLINGS = ("requiresgradient", "requiregradient", "reqiresgrad", "requriesgrad", "requresgrad")


class LeafNames:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._schedule = Schedule(first=12)

    def ensure(self, leaves: list[LeafRecord], frame: FrameType, anyway: bool = False) -> None:
        unnamed = [leaf for leaf in leaves if not leaf.key]
        for leaf in unnamed:
            if not leaf.is_parameter and leaf.site:
                leaf.key = _assigned_name(leaf.site.node)
        if anyway or (unnamed and self._schedule.due(any(leaf.is_parameter for leaf in unnamed))):
            self.survey(frame)

    def note_modes(self) -> None:
        """Notes which modules are in eval mode at a backward. One that ever trained counts as training."""
        if self._schedule.due("modes"):
            for module in self._run.registry.modules():
                layer, training = self._run.registry.layer(module), vars(module).get("training", True)
                layer.training = training or (layer.seen_in_backward and layer.training)
                layer.seen_in_backward = True

    def survey(self, frame: FrameType | None) -> None:
        """Names every module and leaf that the user's variables lead to."""
        run = self._run
        modules = {id(module): module for module in run.registry.modules()}
        labels: dict[int, str] = {}
        for name, value in variables.held(reversed(list(outwards(frame))), run.locator):
            if is_a(value, nn.Module):
                modules[id(value)], labels[id(value)] = value, name
            elif is_a(value, Tensor):
                self._name_tensor(name, value)
        built = [module for module in modules.values() if "_modules" in vars(module)]
        nested = {id(child) for module in built for child in module._modules.values()}
        # A model that a variable holds wins over a wrapper that shares its layers.
        roots = sorted((m for m in built if id(m) not in nested), key=lambda module: id(module) in labels)
        roots = [model for root in roots for model in self._models_in(root, labels)]
        run.registry.several_models |= (
            len({id(root) for root in roots if any(True for _ in nn.Module.parameters(root))}) > 1
        )
        for root in roots:
            self._name_model(root, labels.get(id(root)) or _inner_label(root, labels))
        for module in built:
            self._find_containers(module, nested)

    def _models_in(self, root: nn.Module, labels: dict[int, str]) -> list[nn.Module]:
        """The root itself; or its members, if it only lists modules that each have their own variable."""
        if type(root) not in (nn.ModuleList, nn.ModuleDict):
            return [root]
        members = [module for module in root._modules.values() if module is not None]

        def has_variable(module: nn.Module) -> bool:
            statements = (site.statement for site in self._run.registry.layer(module).made)
            assigned = (target for s in statements if isinstance(s, ast.Assign) for target in s.targets)
            return id(module) in labels and labels[id(module)] in map(syntax.name_of, assigned)

        return members if all(map(has_variable, members)) else [root]

    def in_scope(self, frame: FrameType) -> dict[ModuleRecord, str]:
        """The expression for each module that the innermost of the user's frames can see."""
        run = self._run
        innermost = list(run.locator.user_frames(frame))[:1]
        found = variables.held(innermost, run.locator)
        return {run.registry.layer(value): name for name, value in found if is_a(value, nn.Module)}

    def _name_tensor(self, name: str, tensor: Tensor) -> None:
        self.check_spelling(tensor)
        if tensor.requires_grad and graphs.is_leaf(tensor):
            leaf = self._run.leaf(tensor)
            leaf.describe(tensor)
            if leaf.layer is None and (not leaf.key or name.isidentifier()):
                leaf.key = name

    def _name_model(self, model: nn.Module, label: str) -> None:
        registry = self._run.registry
        root = registry.layer(model)
        root.label = label or root.label or root.type
        named: set[int] = set()  # a shared parameter belongs to the first module that holds it
        for path, module in nn.Module.named_modules(model):
            layer = registry.layer(module)
            layer.root, layer.path = root, path
            for child in (child for child in module._modules.values() if child is not None):
                registry.layer(child).parent = layer
            for key, parameter in module._parameters.items():
                if parameter is not None and parameter.is_leaf and id(parameter) not in named:
                    named.add(id(parameter))
                    leaf = self._run.leaf(parameter)
                    leaf.layer, leaf.key = layer, key
                    leaf.describe(parameter)
                    outer = layer.parent if path else None
                    while outer is not None and not outer.has_layers:
                        outer.has_layers, outer = True, outer.parent
                    self.check_spelling(parameter)

    def _find_containers(self, module: nn.Module, nested: set[int]) -> None:
        stores = self._run.registry.layer(module).stores
        for name, value in variables.plain_attributes(module).items():
            if name not in stores:
                continue
            kind = "dict" if is_a(value, dict) else "tuple" if is_a(value, tuple) else "list"
            for item in variables.contents(value, (nn.Module, nn.Parameter)):
                is_module = is_a(item, nn.Module)
                if id(item) in nested:
                    continue
                for leaf in self._run.leaves(item.parameters() if is_module else [item]):
                    if is_module or leaf.layer is None:
                        leaf.container = stores[name], name, kind, "modules" if is_module else "parameters"

    def check_spelling(self, tensor: Tensor) -> None:
        """Reports a misspelled `requires_grad` in the tensor's `__dict__`, which accepts any attribute."""
        for key, value in vars(tensor).items():
            if type(value) is bool and is_flag_spelling(key) and value != tensor.requires_grad:
                measured = f"requires_grad was still {tensor.requires_grad}"
                self._run.sender.send(
                    FactMessage("IneffectiveFlag", self._store(key), measured, on_module=False)
                )

    def _store(self, attribute: str) -> ast.AST | None:
        nodes = valueflow.mentions_anywhere(self._run.locator.user_files, "." + attribute)
        return next((node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)), None)


def is_flag_spelling(name: str) -> bool:
    return name.replace("_", "").lower() in _FLAG_SPELLINGS + _LONGER_SPELLINGS


def _inner_label(wrapper: Any, labels: dict[int, str]) -> str:
    return next((labels[id(child)] for child in wrapper._modules.values() if id(child) in labels), "")


def _is_flag(target: ast.AST) -> bool:
    return isinstance(target, ast.Attribute) and target.attr == "requires_grad"


def _assigned_name(node: ast.AST) -> str:
    assigned = [target for target in syntax.targets(syntax.statement(node)) if not _is_flag(target)]
    return syntax.name_of(assigned[0]) if len(assigned) == 1 else syntax.name_of(syntax.receiver(node))
