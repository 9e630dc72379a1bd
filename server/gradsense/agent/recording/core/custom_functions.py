"""One of the user's `torch.autograd.Function` classes: its text, and samples of its real inputs."""

from __future__ import annotations

import ast
import copy
import dataclasses
import inspect
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from . import syntax, tensors
from .cuts import CutRecord
from .sender import FactMessage
from .sites import CallSite, Locator

_SAMPLE_ELEMENTS = 1 << 20
_CONSTANTS = (int, float, bool, str, type(None), torch.dtype, torch.device, torch.Size)


class CustomFunction:
    """What is known of one Function class."""

    returns: Any = None  # the statement by which `backward` returned, once it has
    is_explained = False
    quantises = False  # its forward rounds, so only the scale of what it rounds has a true slope
    is_scaled = False  # its output is one number, whose incoming gradient has been other than 1

    def __init__(
        self, function: Any, forward: ast.FunctionDef, backward: ast.FunctionDef, site: CallSite
    ) -> None:
        self.function, self.forward, self.backward, self.site = function, forward, backward, site
        self.samples: list[tuple[Any, ...]] = []  # the first and the latest
        self.tensors_on_ctx: set[str] = set()
        self.used_outputs: set[int] = set()  # those that have had a gradient
        self.differentiated_by: set[CutRecord] = set()  # the calls that ran `backward` with create_graph
        self.once = next((d for d in backward.decorator_list if "once_diff" in ast.unparse(d)), None)

    @staticmethod
    def of(function: Any, locator: Locator) -> CustomFunction | None:
        codes = [
            getattr(inspect.unwrap(method), "__code__", None)
            for method in (function.forward, function.backward)
        ]
        sites = [locator.definition(code) for code in codes if code is not None and locator.is_user(code)]
        nodes = [site.node for site in sites if isinstance(site.node, ast.FunctionDef)]
        return CustomFunction(function, nodes[0], nodes[1], sites[1]) if len(nodes) == 2 else None

    def input(self, index: int) -> str:
        has_context = "setup_context" not in vars(self.function)
        return _parameter(self.forward, index + has_context)

    def upstream(self, index: int) -> str:
        return _parameter(self.backward, index + 1)

    def return_after(self, line: int) -> ast.AST:
        returns = [r for r in syntax.within(self.backward, ast.Return) if syntax.scope(r) is self.backward]
        inside = self.backward.lineno <= line <= (self.backward.end_lineno or 0)
        later = [r for r in returns if inside and (r.end_lineno or 0) >= line]
        return later[0] if later else returns[-1] if returns else self.backward.body[-1]

    def keep_sample(self, arguments: tuple[Any, ...]) -> None:
        given = tensors.tensors_in(arguments, depth=0)
        if not all(isinstance(argument, Tensor) or _is_constant(argument) for argument in arguments):
            return
        if (
            not torch.is_grad_enabled()
            or not any(t.requires_grad for t in given)
            or not tensors.may_compute()
        ):
            return
        if all(map(tensors.is_ordinary, given)) and sum(t.numel() for t in given) <= _SAMPLE_ELEMENTS:
            self.samples[1:] = [tuple(map(_copy, arguments))]

    def received(self, upstream: tuple[Any, ...]) -> None:
        if tensors.may_compute():
            sizes = tensors.norms([g if isinstance(g, Tensor) else None for g in upstream])
            self.used_outputs.update(index for index, size in enumerate(sizes) if size)
            self.is_scaled = self.is_scaled or (sizes[0] not in (None, 1) and upstream[0].numel() == 1)

    def attributes(self, name: str, use: type) -> list[ast.Attribute]:
        """Where the class loads, or stores, an attribute of this name."""
        found = syntax.within(self._class, ast.Attribute)
        return [node for node in found if node.attr == name and isinstance(node.ctx, use)]

    def saves(self) -> list[ast.Call]:
        calls = syntax.within(self._class, ast.Call)
        return [call for call in calls if syntax.called(call) == "save_for_backward"]

    @property
    def _class(self) -> ast.AST:
        return syntax.enclosing(self.forward, ast.ClassDef) or self.forward

    def _intermediate(self) -> ast.AST | None:
        """Where forward keeps something that it has computed, which then has no history."""
        given = {argument.arg for argument in self.forward.args.args}
        saves = [save for save in self.saves() if not given.issuperset(map(syntax.name_of, save.args))]
        stores = [
            store
            for store in syntax.within(self.forward, ast.Assign)
            if isinstance(store.targets[0], ast.Attribute) and store.targets[0].attr in self.tensors_on_ctx
        ]
        return next(iter([*saves, *stores, *self.saves()]), None)

    def no_double_backward(self, why: str, needed_at: CallSite | None, measured: str) -> FactMessage:
        site: ast.AST | None = self.once
        if why != "once":
            nodes = syntax.within(self.backward, ast.Attribute)
            cut = next(
                (node for node in nodes if node.attr in ("detach", "data", "numpy", "item", "no_grad")), None
            )
            if cut is None:
                why, site = "intermediate", self._intermediate()
            else:
                why, site = "cut", cut if cut.attr == "data" else syntax.parent(cut)
        name = self.function.__name__
        return FactMessage(
            "NoDoubleBackward", site or self.returns, measured, why=why, function=name, needed_at=needed_at
        )

    def module_in_forward(self, constructor: CallSite | None) -> dict[str, Any]:
        """The global module of the same class that `forward` calls, if there is one."""
        namespace = inspect.unwrap(self.function.forward).__globals__
        for call in syntax.within(self.forward, ast.Call):
            module = namespace.get(syntax.name_of(call.func))
            if constructor and type(module).__name__ == syntax.called(constructor.node):
                return {"original": syntax.name_of(call.func), "ran_at": call}
        return {}


def _parameter(function: ast.FunctionDef, index: int) -> str:
    names = [argument.arg for argument in (*function.args.posonlyargs, *function.args.args)]
    return names[index] if index < len(names) else f"argument {index}"


def _is_constant(value: Any) -> bool:
    if type(value) is SimpleNamespace or dataclasses.is_dataclass(type(value)):  # settings
        value = getattr(value, "__dict__", [object()])
    items = value.values() if type(value) is dict else value if type(value) in (tuple, list) else None
    return type(value) in _CONSTANTS if items is None else all(map(_is_constant, items))


def _copy(argument: Any) -> Any:
    if not isinstance(argument, Tensor):
        return copy.deepcopy(argument)
    return argument.detach().clone().requires_grad_(argument.requires_grad)


def forward_called(inside: CallSite, caller: CallSite) -> FactMessage | None:
    """The fact for a `forward` that is called without `apply`, so that `backward` never runs; or None."""
    owner = syntax.enclosing(inside.node, ast.ClassDef)
    if owner is None or not syntax.is_in_function_class(owner) or not caller.calls("forward"):
        return None
    return FactMessage("ForwardCalled", caller, "its forward ran without `apply`", function=owner.name)
