"""Reducing a script to its definitions, so that importing its classes does not start its work."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_TRAINING = {"backward", "fit", "step", "train", "learn"}
_WORK = _TRAINING | {"main", "parse_args", "parse_known_args", "DataLoader", "setup"}
MAY_WORK = re.compile(rf"\b({'|'.join(_WORK)})\(".encode())


def is_script(tree: ast.Module) -> bool:
    """Whether importing the file would train, load data or read a command line."""
    return any(_calls(statement, tree) & _WORK for statement in _statements(tree.body))


def reduced(tree: ast.Module, classes: Collection[str]) -> ast.Module:
    """The definitions and constants, and whatever else these classes read, unless that trains.

    Without `classes`, it is for all classes. What they do not need may fail.
    """
    statements = list(_statements(tree.body))
    imported = {name for one in statements if isinstance(one, _IMPORTS) for name in _bound(one)}
    wanted = set(classes) or {one.name for one in statements if isinstance(one, ast.ClassDef)}
    changes = {
        one: _bound(one) | (_changed(one) - imported)
        for one in statements
        if not _calls(one, tree) & _TRAINING
    }
    needed = {one for one in changes if _changed(one) == {"sys"} and "sys.path" in ast.unparse(one)}
    branches = [node for node in ast.walk(tree) if isinstance(node, ast.If)]
    while True:
        tests = [one.test for one in branches if not needed.isdisjoint(_statements([one]))]
        wanted.update(*map(_read, (*needed, *tests)))
        more = {one for one, names in changes.items() if names & wanted} - needed
        if not more:
            return ast.fix_missing_locations(ast.Module(_kept(tree.body, needed), []))
        needed |= more


def _kept(body: list[ast.stmt], needed: set[ast.stmt]) -> list[ast.stmt]:
    kept = []
    for statement in body:
        if isinstance(statement, (ast.If, ast.Try)):
            blocks = _blocks(statement)
            inner = {one for block in blocks for one in _statements(block)}
            for block in blocks:
                block[:] = _kept(block, needed) or [ast.Pass()]
            if inner & needed or any(map(_only_defines, inner)):
                kept.append(
                    statement if inner & needed and isinstance(statement, ast.Try) else _tried(statement)
                )
        elif (
            statement in needed
            or "*" in _bound(statement)
            or getattr(statement, "module", "") == "__future__"
        ):
            kept.append(statement)
        elif _only_defines(statement):
            kept.append(_tried(statement))
    return kept


def _tried(statement: ast.stmt) -> ast.stmt:
    handler = ast.ExceptHandler(ast.Name("Exception", ast.Load()), None, [ast.Pass()])
    return ast.copy_location(ast.Try([statement], [handler], [], []), statement)


def _only_defines(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        return not any(isinstance(node, ast.Call) for node in ast.walk(statement))
    return isinstance(statement, (*_DEFINITIONS, *_IMPORTS))


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Those that an import may run, with each `if` and `try` opened."""
    for statement in body:
        if isinstance(statement, ast.If) and "__name__ == '__main__'" in ast.unparse(statement.test):
            yield from _statements(statement.orelse)
        elif isinstance(statement, (ast.If, ast.Try)):
            for block in _blocks(statement):
                yield from _statements(block)
        else:
            yield statement


def _blocks(statement: ast.If | ast.Try) -> list[list[ast.stmt]]:
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    return list(
        filter(None, [statement.body, statement.orelse, *handlers, getattr(statement, "finalbody", [])])
    )


def _calls(statement: ast.stmt, tree: ast.Module) -> set[str]:
    """The names that it calls, also through the file's own functions and classes."""
    definitions = {node.name: node for node in tree.body if isinstance(node, _DEFINITIONS)}
    called: set[str] = set()
    pending = [] if isinstance(statement, _DEFINITIONS) else [statement]
    while pending:
        callees = (node.func for node in ast.walk(pending.pop()) if isinstance(node, ast.Call))
        names = {getattr(callee, "attr", None) or getattr(callee, "id", "") for callee in callees} - called
        called |= names
        pending += [definitions[name] for name in names & definitions.keys()]
    return called


def _bound(statement: ast.AST) -> set[str]:
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _IMPORTS):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
    if isinstance(statement, ast.Name) and isinstance(statement.ctx, ast.Store):
        return {statement.id}
    return set().union(*map(_bound, ast.iter_child_nodes(statement)))


def _changed(statement: ast.stmt) -> set[str]:
    """The variables whose items or attributes it assigns, or whose method it calls for its effect."""
    found = set()
    for node in () if isinstance(statement, _DEFINITIONS) else ast.walk(statement):
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        part: ast.AST = node.value.func if is_call else node  # type: ignore[attr-defined]
        if isinstance(part, (ast.Attribute, ast.Subscript)) and (is_call or isinstance(part.ctx, ast.Store)):
            while isinstance(part, (ast.Attribute, ast.Subscript)):
                part = part.value
            found.add(getattr(part, "id", ""))
    return found


def _read(node: ast.AST) -> set[str]:
    """The global names that it reads."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    names: set[str] = set().union(*map(_read, ast.iter_child_nodes(node)))
    if isinstance(node, (*_FUNCTIONS, ast.Lambda)):
        inner = list(ast.walk(node))
        own = {one.arg for one in inner if isinstance(one, ast.arg)}
        own |= {one.id for one in inner if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store)}
        names -= own.difference(*(one.names for one in inner if isinstance(one, ast.Global)))
        names |= _read(node.args)  # defaults are read outside
    return names
