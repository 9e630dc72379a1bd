"""Questions about single syntax nodes."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

N = TypeVar("N", bound=ast.AST)
T = TypeVar("T")

Function: tuple[type[ast.FunctionDef | ast.AsyncFunctionDef], ...] = (ast.FunctionDef, ast.AsyncFunctionDef)
Loop: tuple[type[ast.For | ast.While], ...] = (ast.For, ast.While)
Comprehension = (ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.SetComp)


class UnexpectedShapeError(Exception):
    """The code is not written in a way that this repair understands, so the repair is not offered."""


def need(value: T | None) -> T:
    """The value itself, which must be true for the repair to go on."""
    if not value:
        raise UnexpectedShapeError
    return value


def only(values: Sequence[T]) -> T:
    """The one value, of which there must be exactly one."""
    need(len(values) == 1)
    return values[0]


def shaped(node: object, kind: type[N] | tuple[type[N], ...]) -> N:
    if not isinstance(node, kind):
        raise UnexpectedShapeError
    return node


def walk(nodes: ast.AST | Iterable[ast.AST], kind: type[N] | tuple[type[N], ...]) -> Iterator[N]:
    for root in [nodes] if isinstance(nodes, ast.AST) else nodes:
        yield from (node for node in ast.walk(root) if isinstance(node, kind))


def path(node: ast.AST | None) -> str:
    """`a.b.c` for a chain of attributes on a name, and "" for anything else."""
    if isinstance(node, ast.Attribute):
        return f"{base}.{node.attr}" if (base := path(node.value)) else ""
    return node.id if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST | None) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def callee(node: ast.AST | None) -> str:
    """The last part of the name that a call calls."""
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def receiver(call: ast.AST | None) -> ast.expr:
    return shaped(shaped(call, ast.Call).func, ast.Attribute).value


def calls(nodes: ast.AST | Iterable[ast.AST], *names: str) -> list[ast.Call]:
    return sorted((call for call in walk(nodes, ast.Call) if callee(call) in names), key=position)


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((given for given in call.keywords if given.arg == name), None)


def argument(call: ast.Call, index: int, name: str = "") -> ast.expr | None:
    if any(isinstance(given, ast.Starred) for given in call.args[: index + 1]):
        return None
    if index < len(call.args):
        return call.args[index]
    return given.value if (given := keyword(call, name)) else None


def is_constant(node: ast.AST | None, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def is_container(node: ast.AST | None) -> bool:
    return isinstance(node, (ast.List, ast.Tuple, ast.Dict, *Comprehension))


def number(node: ast.AST | None) -> float | None:
    match node:
        case ast.Constant(value=int(value) | float(value)):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value) | float(value))):
            return -value
    return None


def position(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.lineno, node.col_offset


def unindexed(node: ast.expr) -> ast.expr:
    return unindexed(node.value) if isinstance(node, ast.Subscript) else node


def assignment(node: ast.AST | None) -> tuple[ast.expr, ast.expr] | None:
    """The target and value of a plain assignment."""
    match node:
        case (
            ast.Assign(targets=[target], value=value)
            | ast.AnnAssign(target=target, value=ast.expr() as value)
        ):
            return target, value
    return None


def mentions(nodes: ast.AST | Iterable[ast.AST], wanted: str) -> list[ast.expr]:
    """The places that read this dotted path."""
    found: list[ast.Name | ast.Attribute] = list(walk(nodes, (ast.Name, ast.Attribute)))
    return [node for node in found if isinstance(node.ctx, ast.Load) and wanted and path(node) == wanted]


def reads(nodes: ast.AST | Iterable[ast.AST]) -> set[str]:
    """Every dotted path that is read, and every prefix of one."""
    found: set[str] = set()
    for node in walk(nodes, ast.AST):
        if isinstance(node, ast.AugAssign):
            found.add(path(node.target))
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            found.add(path(node))
    return found - {""}


def writes(nodes: ast.AST | Iterable[ast.AST]) -> set[str]:
    """Every dotted path that is bound, or whose contents are changed."""
    found: set[str] = set()
    private: set[ast.AST] = set()
    for node in walk(nodes, ast.AST):
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
            if not isinstance(node.ctx, ast.Load) and node not in private:
                found.add(path(unindexed(node)))
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            found.add(node.name)
        elif callee(node) in ("append", "extend", "insert") or is_in_place(callee(node)):
            changed = getattr(shaped(node, ast.Call).func, "value", None)
            found.add(path(unindexed(changed)) if changed else "")
    return found - {""}


def is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[str]:
    return [given.arg for given in (*function.args.posonlyargs, *function.args.args)]


def method(owner: ast.ClassDef | None, name: str) -> ast.FunctionDef | None:
    body = owner.body if owner else []
    return next((item for item in body if isinstance(item, ast.FunctionDef) and item.name == name), None)


def without_docstring(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Module) -> list[ast.stmt]:
    return function.body[ast.get_docstring(function) is not None :]


def feeding(statements: list[ast.stmt], wanted: set[str]) -> list[ast.stmt]:
    """The statements that the wanted names are computed by, in order."""
    found = []
    wanted = set(wanted)
    for statement in reversed(statements):
        if writes(statement) & wanted:
            found.append(statement)
            if isinstance(statement, ast.Assign) and not any(walk(statement.targets, ast.Subscript)):
                wanted -= writes(statement)
            wanted |= reads(statement)
    return found[::-1]


def fed_by(first: ast.stmt, statements: list[ast.stmt]) -> list[ast.stmt]:
    """The first statement, and those of the others that use its results."""
    found, made = [first], writes(first)
    for statement in statements:
        if reads(statement) & made:
            found.append(statement)
            made |= writes(statement)
    return found
