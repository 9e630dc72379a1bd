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
        trainable = (name for name, weights in parts.items() if any(one.requires_grad for one in weights))
        idle = [name for name in trainable if all(one.grad is None for one in parts[name])]
        found = {name: site for name in idle if (site := _unused_assignment(type(owner), name))}
        if names := sorted(found, key=lambda name: syntax.start(found[name])):
            sites = [syntax.span(found[name]) for name in names]
            fields = {"names": names, "sites": sites, "owner": type(owner).__name__}
            yield FactMessage("UnusedParameter", found[names[0]], "no gradient arrived", **fields)


def _unused_assignment(kind: type, name: str) -> ast.AST | None:
    """The statement that makes the attribute, if no base or subclass has a use for it."""
    methods = [(key, code, set(_names(code))) for key, code in _methods([*kind.__mro__, *_subclasses(kind)])]
    at_start = set().union(*(names for key, _, names in methods if key == "__init__"))
    later = set().union(*(names for key, _, names in methods if key != "__init__"))
    constructing = (at_start - later - {"forward"}) | {"__init__"}
    made = []
    for key, code, names in methods:
        if key not in constructing and names & _REFLECTION:
            return None
        if name not in names:
            continue
        nodes = list(ast.walk(syntax.definition(code)))
        if not is_user_file(code.co_filename) or any(getattr(node, "value", None) == name for node in nodes):
            return None
        for node in (node for node in nodes if isinstance(node, ast.Attribute) and node.attr == name):
            statement = syntax.statement(node)
            if key not in constructing:
                if not _is_called_in_vain(node):
                    return None
            elif isinstance(node.ctx, ast.Store):
                made += [statement] * isinstance(getattr(statement, "value", None), (ast.Call, ast.IfExp))
            elif not isinstance(statement, ast.Expr):  # it is handed on, and not just initialised
                return None
    return next(iter(made), None)


def _is_called_in_vain(layer: ast.Attribute) -> bool:
    """As in `hidden = self.layer(x)`, where nothing reads `hidden`."""
    statement = syntax.statement(layer)
    if not isinstance(statement, ast.Assign) or getattr(statement.value, "func", None) is not layer:
        return False
    variable = getattr(statement.targets[0], "id", "_")
    inside = set(ast.walk(statement))
    others = (node for node in ast.walk(syntax.scope(layer)) if node not in inside)
    return variable != "_" and not any(getattr(node, "id", "") == variable for node in others)


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)


def _methods(classes: list[type]) -> Iterator[tuple[str, CodeType]]:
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
