"""Whether the user's function can be run again without anyone noticing. In doubt, it cannot."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor

from ..core import syntax
from ..core.optable import words
from ..core.sites import Locator

_LIBRARIES = ("torch", "math", "numpy", "scipy")
_BUILTINS = words(
    """abs all any bool divmod enumerate float int isinstance len list max min pow range reversed round slice
    sorted sum tuple zip dict hasattr getattr print str type
    ValueError RuntimeError NotImplementedError TypeError"""
)
_EFFECTS = frozenset(
    {"distributed", "random", "save", "savez", "ops", "manual_seed", "backward", "cpp_extension"}
)


def is_pure(function: Any, locator: Locator, seen: frozenset[Any] = frozenset()) -> bool:
    function = inspect.unwrap(function)
    if function in seen:
        return True
    code = getattr(function, "__code__", None)
    if code is None or not locator.is_user(code):
        return _is_library(getattr(function, "__module__", None) or type(function).__module__)
    definition = syntax.definition(code)
    if not isinstance(definition, ast.FunctionDef):
        return False
    cells = zip(code.co_freevars, function.__closure__ or ())
    outside = {**function.__globals__, **{name: cell.cell_contents for name, cell in cells}}
    nodes = [node for statement in definition.body for node in ast.walk(statement)]
    local = {a.arg for a in syntax.within(definition, ast.arg)}
    local |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    local |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for node in nodes:
        if isinstance(node, (ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom)):
            return False
        if isinstance(node, ast.Attribute) and _has_effect(node.attr):
            return False
        if isinstance(node, ast.Name) and node.id not in local:
            if node.id not in outside:
                if node.id not in _BUILTINS:
                    return False
            elif not _is_harmless(node, outside[node.id], locator, seen | {function}):
                return False
    return True


def _has_effect(name: str) -> bool:
    return name in _EFFECTS or (name.startswith("set_") and name != "set_materialize_grads")


def _is_library(module: str) -> bool:
    parts = module.split(".")
    return parts[0] in _LIBRARIES and _EFFECTS.isdisjoint(parts)


def _is_harmless(use: ast.Name, value: Any, locator: Locator, seen: frozenset[Any]) -> bool:
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    if type(value) in (int, float, bool, str, type(None)):
        return True
    if isinstance(value, Tensor):  # only where it is neither written nor given a new name
        outer = syntax.parent(use)
        method = outer.attr if isinstance(outer, ast.Attribute) else syntax.called(outer)
        return isinstance(outer, (ast.BinOp, ast.Compare)) or (bool(method) and not method.endswith("_"))
    if isinstance(value, FunctionType) or inspect.isbuiltin(value):
        return is_pure(value, locator, seen)
    if isinstance(value, type):  # a setting or helper kept on the class
        outer = syntax.parent(use)
        if isinstance(outer, ast.Attribute) and isinstance(outer.ctx, ast.Load):
            member = getattr(value, outer.attr, value)
            return type(member) in (int, float, bool) or (
                type(member) is FunctionType and is_pure(member, locator, seen)
            )
    return False
