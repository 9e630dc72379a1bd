"""The folders that a file adds to `sys.path`, as far as its text spells them out."""

import ast
import os
from collections.abc import Callable, Iterator

from gradsense.flow.places import callee_name
from gradsense.source.text import Source

_UNCHANGING = ("str", "fspath", "abspath", "realpath", "normpath", "resolve", "absolute", "as_posix")
_JOINING = ("join", "joinpath", "Path", "PurePath")
_MOST_HOPS = 8  # from one variable to another


def added_folders(source: Source) -> Iterator[str]:
    """One that counts from the working folder stays relative."""
    if "sys.path" not in source.text:
        return
    statements = list(_statements(source.tree.body))
    variables = {
        statement.targets[0].id: statement.value
        for statement in reversed(statements)
        if type(statement) is ast.Assign and type(statement.targets[0]) is ast.Name
    }
    for statement in statements:
        for node in _added(statement):
            if (folder := _path(node, source.path, variables.get, 0)) is not None:
                yield os.path.normpath(folder)


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        yield statement
        if isinstance(statement, ast.If | ast.Try):
            yield from _statements(statement.body + statement.orelse)


def _added(statement: ast.stmt) -> list[ast.expr]:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(target, "append" | "insert" | "extend"), [*_, given])):
            pass
        case ast.AugAssign(target, ast.Add(), given) | ast.Assign([target], ast.BinOp(given, ast.Add())):
            pass
        case _:
            return []
    if not ast.unparse(target).endswith("sys.path"):
        return []
    return given.elts if isinstance(given, ast.List | ast.Tuple) else [given]


def _path(node: ast.expr, file: str, value_of: Callable[[str], ast.expr | None], hops: int) -> str | None:
    def joined(*parts: ast.expr | str, join: Callable[..., str] = os.path.join) -> str | None:
        texts = [part if isinstance(part, str) else _path(part, file, value_of, hops) for part in parts]
        return None if None in texts else join(*texts)

    def concatenated(*texts: str) -> str:
        return "".join(texts)

    match node:
        case ast.Constant(str(text)):
            return None if "\0" in text else text
        case ast.Name("__file__"):
            return file
        case ast.Name(name) if hops < _MOST_HOPS and (value := value_of(name)):
            return _path(value, file, value_of, hops + 1)
        case ast.Attribute(inner, "parent"):
            return joined(inner, os.pardir)
        case ast.Attribute(_, "pardir"):
            return os.pardir
        case ast.Subscript(ast.Attribute(inner, "parents"), ast.Constant(int(n))) if n < _MOST_HOPS:
            return joined(inner, *[os.pardir] * (n + 1))
        case ast.BinOp(left, ast.Div(), right):
            return joined(left, right)
        case ast.BinOp(left, ast.Add(), right):
            return joined(left, right, join=concatenated)
        case ast.JoinedStr(parts):
            return joined(
                *(p.value if type(p) is ast.FormattedValue else p for p in parts), join=concatenated
            )
        case ast.Call(callee, given):
            name = callee_name(node)
            is_method = name == "joinpath" or (name in _UNCHANGING and not given)
            given = [callee.value, *given] if is_method and type(callee) is ast.Attribute else given
            if name in ("getcwd", "cwd"):
                return os.curdir
            if given and name in (*_UNCHANGING, *_JOINING, "dirname"):
                return joined(*given, *[os.pardir] * (name == "dirname"))
    return None
