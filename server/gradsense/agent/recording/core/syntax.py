"""The user's syntax trees: from a position in a code object to a node, and from a node to a span."""

from __future__ import annotations

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from .listener import Json

N = TypeVar("N", bound=ast.AST)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_OPERATORS = {"Mult": "mul", "MatMult": "matmul"}


class Position(NamedTuple):
    """Columns are UTF-8 offsets, and None before Python 3.11."""

    path: str
    line: int
    end_line: int | None = None
    column: int | None = None
    end_column: int | None = None


class _File:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines = text.split("\n")
        self.ending: dict[tuple[int, int], list[Any]] = {}
        self.starting: dict[int, list[Any]] = {}
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(text)
        except (SyntaxError, ValueError, RecursionError):
            self.tree = ast.Module([], [])
        vars(self.tree)["file"] = self
        for node in ast.walk(self.tree):  # outer nodes first
            for child in ast.iter_child_nodes(node):
                if not isinstance(
                    child, (ast.expr_context, ast.operator, ast.cmpop, ast.unaryop, ast.boolop)
                ):
                    vars(child)["parent"] = node
            if isinstance(node, (ast.expr, ast.stmt)):
                self.ending.setdefault(end(node), []).append(node)
                self.starting.setdefault(node.lineno, []).append(node)

    def whole_line(self, line: int) -> ast.AST:
        text = self.lines[line - 1] if 0 < line <= len(self.lines) else ""
        indent = len(text) - len(text.lstrip())
        node = ast.Pass(lineno=line, col_offset=indent, end_lineno=line, end_col_offset=len(text.encode()))
        vars(node)["parent"] = self.tree
        return node

    def column(self, line: int, offset: int) -> int:
        text = self.lines[line - 1] if 0 < line <= len(self.lines) else ""
        return len(text.encode()[:offset].decode(errors="ignore")) + 1


_parsed = lru_cache(maxsize=256)(_File)


def _file(path: str) -> _File:
    return _parsed(path, "".join(linecache.getlines(path)))


def tree_of(path: str) -> ast.Module:
    return _file(path).tree


def resolve(position: Position, operation: str = "") -> ast.AST:
    """The node that ran at `position`. Without columns, the operation's name picks it from the line."""
    file = _file(position.path)
    if position.column is not None:
        # A method call spread over several lines starts at the method's name.
        for node in reversed(file.ending.get((position.end_line or 0, position.end_column or 0), [])):
            if start(node) <= (position.line, position.column):
                return node  # type: ignore[no-any-return]
    on_line: list[ast.AST] = file.starting.get(position.line, [])
    named = [node for node in on_line if _operation(node) == operation.strip("_")] if operation else []
    calls = [node for node in on_line if isinstance(node, ast.Call)]
    return next(iter(named or calls or on_line), None) or file.whole_line(position.line)


def _operation(node: ast.AST) -> str:
    if isinstance(node, (ast.BinOp, ast.AugAssign)):
        name = type(node.op).__name__
        return _OPERATORS.get(name, name.lower())
    if isinstance(node, ast.Subscript):
        return "setitem" if isinstance(node.ctx, ast.Store) else "getitem"
    if isinstance(node, ast.Attribute):
        return node.attr
    return called(node).strip("_")


def definition(code: Any) -> ast.AST:
    """The `def` or lambda of a code object, whose first line is that of its first decorator."""
    file = _file(code.co_filename)
    for node in file.starting.get(code.co_firstlineno, []):
        for candidate in (node, parent(node)):
            if isinstance(candidate, (*FUNCTIONS, ast.Lambda)):
                return candidate
    return file.whole_line(code.co_firstlineno)


def start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


def parent(node: ast.AST) -> ast.AST | None:
    return vars(node).get("parent")


def lineage(node: ast.AST | None) -> Iterator[ast.AST]:
    while node is not None:
        yield node
        node = parent(node)


def enclosing(node: ast.AST, *kinds: type[N]) -> N | None:
    return next((outer for outer in lineage(node) if isinstance(outer, kinds)), None)


def statement(node: ast.AST) -> ast.AST:
    return next((outer for outer in lineage(node) if isinstance(outer, ast.stmt)), node)


def scope(node: ast.AST) -> ast.AST:
    return next(outer for outer in lineage(node) if isinstance(outer, (*FUNCTIONS, ast.Module)))


def module(node: ast.AST) -> ast.AST:
    return list(lineage(node))[-1]


def within(node: ast.AST, kind: type[N]) -> list[N]:
    """The nodes of one kind under `node`, in the order of the text."""
    return sorted((inner for inner in ast.walk(node) if isinstance(inner, kind)), key=start)


def called(node: ast.AST | None) -> str:
    """The last name of what a call calls: `item` for `loss.item()`."""
    if not isinstance(node, ast.Call):
        return ""
    return node.func.attr if isinstance(node.func, ast.Attribute) else getattr(node.func, "id", "")


def receiver(node: ast.AST) -> ast.AST:
    """What an operation acts on: `x` in `x.f(y)`, `f(x)`, `x.data`, `x[i] = y` and `x += y`."""
    if isinstance(node, ast.Call):
        function = node.func
        if isinstance(function, ast.Attribute) and not _is_namespace(function.value):
            return function.value
        return node.args[0] if node.args else node
    if isinstance(node, ast.AugAssign):
        return node.target
    return node.value if isinstance(node, (ast.Attribute, ast.Subscript)) else node


def _is_namespace(node: ast.AST) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    if not isinstance(node, ast.Name):
        return False
    imports = (s for s in getattr(module(node), "body", ()) if isinstance(s, (ast.Import, ast.ImportFrom)))
    return any((a.asname or a.name.partition(".")[0]) == node.id for s in imports for a in s.names)


def targets(node: ast.AST | None) -> list[ast.expr]:
    """What a statement assigns to, with tuples taken apart."""
    pending = list(getattr(node, "targets", ())) or [getattr(node, "target", None)]
    found = []
    while pending:
        target = pending.pop(0)
        if isinstance(target, (ast.Tuple, ast.List)):
            pending[:0] = target.elts
        elif target is not None:
            found.append(target)
    return found


def name_of(node: ast.AST | None) -> str:
    """The text of a variable, attribute or item. Other expressions have no name."""
    return ast.unparse(node) if isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)) else ""


def span(node: ast.AST) -> Json:
    file: _File = vars(module(node))["file"]
    (line, column), (end_line, end_column) = start(node), end(node)
    return {
        "path": file.path,
        "line": line,
        "column": file.column(line, column),
        "end_line": end_line,
        "end_column": file.column(end_line, end_column),
    }


def is_in_function_class(node: ast.AST) -> bool:
    owner = enclosing(node, ast.ClassDef)
    return owner is not None and any(ast.unparse(base).endswith("Function") for base in owner.bases)
