"""Which statements of a file must run for its classes to work."""

from __future__ import annotations

import ast
import re

from . import project

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_ALWAYS = {"sys", "os", "torch", "nn", "*"}  # these may set the path, a variable or a default type


def statements(path: str, tree: ast.Module, model: ast.stmt, expressions: str) -> list[ast.stmt]:
    """Below the model only those that define, so that a script there does not train."""
    body = [each for each in tree.body if each.lineno <= model.lineno or _defines(each)]
    chosen = {each for each in body if isinstance(each, _DEFINITIONS) or _is_own_import(each, path)}
    needed, reading = {*_ALWAYS, *re.findall(r"\w+", expressions)}, {model}
    reading |= {each for each in chosen if isinstance(each, ast.ClassDef)}
    affected = {each: _affected(each) for each in body}
    while reading:
        needed = needed.union(*map(_globals_read, reading))
        chosen |= reading
        reading = {each for each, names in affected.items() if names & needed}
        affected = {each: names for each, names in affected.items() if each not in reading}
    return [each for each in body if each in chosen]


def _defines(statement: ast.stmt) -> bool:
    if isinstance(statement, (ast.Assign, ast.AnnAssign)):
        calls = (ast.unparse(node.func) for node in ast.walk(statement) if isinstance(node, ast.Call))
        return all(name in ("torch.device", "torch.cuda.is_available", "dict") for name in calls)
    return isinstance(statement, _DEFINITIONS + _IMPORTS)


def _is_own_import(statement: ast.stmt, path: str) -> bool:
    """The project's own may register something, or name a class that the model is given."""
    if not isinstance(statement, _IMPORTS):
        return False
    top = (getattr(statement, "module", None) or statement.names[0].name).partition(".")[0]
    root = len(project.root_of(path))
    is_near = any(top in re.split(r"[\\/.]", file[root:]) for file in project.files_near(path))
    return is_near or bool(getattr(statement, "level", 0))


def _globals_read(statement: ast.stmt) -> set[str]:
    def visit(node: ast.AST, local: set[str]) -> set[str]:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            inner = [part for each in node.body for part in ast.walk(each)]
            stored = {n.id for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            stored -= {name for each in inner if isinstance(each, ast.Global) for name in each.names}
            stored |= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
            outer = [node.args, *node.decorator_list, *filter(None, [node.returns])]
            return set().union(
                *(visit(n, local) for n in outer), *(visit(n, local | stored) for n in node.body)
            )
        if isinstance(node, ast.Name):
            return {node.id} - local
        return set().union(*(visit(child, local) for child in ast.iter_child_nodes(node)))

    return visit(statement, set())


def _affected(node: ast.AST) -> set[str]:
    """The names that a statement binds, or whose values it may change."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, _IMPORTS):
        return {(each.asname or each.name).partition(".")[0] for each in node.names}
    if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
        given = call.args if isinstance(call.func, ast.Name) and call.func.id != "print" else []
        return {
            re.split(r"\W", ast.unparse(each))[0]
            for each in (call.func, *given)
            if not isinstance(each, ast.Attribute) or each is call.func
        }
    if isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(node, (ast.Tuple, ast.List)):
        return {re.split(r"\W", ast.unparse(node))[0]}
    return set().union(*map(_affected, ast.iter_child_nodes(node)))
