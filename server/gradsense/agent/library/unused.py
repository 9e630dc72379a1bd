"""Layers and parameters that a class makes, and that none of its methods could use."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from types import CodeType

from torch import nn

from ..recording.core import syntax
from ..recording.core.sender import FactMessage
from ..user_code import is_user_file

# With these, a method reaches a layer without naming it.
_REFLECTION = {"getattr", "vars", "__dict__", "_modules", "_parameters", "get_submodule", "get_parameter"}
_REFLECTION |= {prefix + name for prefix in ("", "named_") for name in ("children", "modules", "parameters")}


def facts(model: nn.Module) -> Iterator[FactMessage]:
    """Call it after a backward."""
    for owner in model.modules():
        parts: dict[str, list[nn.Parameter]] = {n: [p] for n, p in owner.named_parameters(recurse=False)}
        parts.update((name, list(layer.parameters())) for name, layer in owner.named_children())
        if not any(one.grad is not None for one in owner.parameters()) and owner is not model:
            continue  # it was not called, which says nothing about its parts
        for name, parameters in parts.items():
            is_idle = all(one.grad is None for one in parameters) and any(p.requires_grad for p in parameters)
            if is_idle and (site := _assignment(type(owner), name)) and not _may_use(type(owner), name):
                size = sum(one.numel() for one in parameters)
                measured = f"its {size:,} weights got no gradient"
                yield FactMessage("UnusedParameter", site, measured, name=name, owner=type(owner).__name__)


def _assignment(kind: type, name: str) -> ast.AST | None:
    """The statement that makes it, unless a constructor also hands it on."""
    mentions = [
        node
        for _, code in _methods(kind.__mro__)
        if name in code.co_names and is_user_file(code.co_filename)
        for node in ast.walk(syntax.definition(code))
        if isinstance(node, ast.Attribute) and node.attr == name
    ]
    stores = [syntax.parent(node) for node in mentions if isinstance(node.ctx, ast.Store)]
    made = [one for one in stores if isinstance(getattr(one, "value", None), (ast.Call, ast.IfExp))]
    is_handed_on = any(
        not isinstance(syntax.statement(node), ast.Expr) for node in mentions if _is_read(node)
    )
    return None if is_handed_on or not made else made[0]


def _is_read(node: ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Load)


def _may_use(kind: type, name: str) -> bool:
    """Whether a method other than those that only construct, of any base or subclass, may reach it."""
    family = [*kind.__mro__, *_subclasses(kind)]
    methods = [(key, set(_names(code))) for key, code in _methods(family)]
    at_start = set().union(*(names for key, names in methods if key == "__init__"))
    later = set().union(*(names for key, names in methods if key != "__init__"))
    constructing = (at_start - later - {"forward"}) | {"__init__"}
    return any(names & {name, *_REFLECTION} for key, names in methods if key not in constructing)


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def _methods(classes: list[type] | tuple[type, ...]) -> Iterator[tuple[str, CodeType]]:
    for kind in classes:
        for key, member in vars(kind).items() if kind is not nn.Module else ():
            parts = (getattr(member, part, None) for part in ("fget", "func", "__func__"))
            function = next(filter(None, parts), member)
            if inspect.isfunction(function) and (code := getattr(inspect.unwrap(function), "__code__", None)):
                yield key, code


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
        elif isinstance(constant, str):
            yield constant
