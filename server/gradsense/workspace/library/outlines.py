"""The classes and imports of a file, which is all that is kept of its syntax tree."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from gradsense.source.text import Source

_DOTTED = re.compile(r"[\w.]+")


class Imported(NamedTuple):
    level: int
    dotted: str  # the module, and the name in it


class ClassOutline(NamedTuple):
    line: int
    bases: tuple[str, ...]  # dotted
    has_forward: bool


class FileOutline(NamedTuple):
    classes: dict[str, ClassOutline]
    names: dict[str, Imported]  # what an import or an alias binds; a level of -1 is this file
    stars: list[Imported]
    is_broken: bool = False  # statements with a syntax error are missing from it


def outline(source: Source) -> FileOutline:
    with warnings.catch_warnings(action="ignore"):
        try:
            tree, is_broken = ast.parse(source.text), False
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            tree, is_broken = source.tree, True  # the import will say what is wrong
    found = FileOutline({}, {}, [], is_broken)
    for statement in _top_level(tree.body):
        match statement:
            case ast.ClassDef(name, bases, body=body):
                methods = {node.name for node in body if isinstance(node, ast.FunctionDef)}
                dotted = tuple(filter(None, map(_dotted, bases)))
                found.classes[name] = ClassOutline(statement.lineno, dotted, "forward" in methods)
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    found.names[alias.asname or top] = Imported(0, alias.name if alias.asname else top)
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    if alias.name == "*":
                        found.stars.append(Imported(level, module or ""))
                    else:
                        dotted_name = f"{module or ''}.{alias.name}".lstrip(".")
                        found.names[alias.asname or alias.name] = Imported(level, dotted_name)
            case ast.Assign([ast.Name(name)], ast.Name() | ast.Attribute() as value):
                found.names.setdefault(name, Imported(-1, _dotted(value)))
    return found


def _top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements that an import may run."""
    for statement in body:
        if isinstance(statement, ast.If):
            is_main = "__name__ == '__main__'" in ast.unparse(statement.test)
            yield from _top_level(statement.orelse + ([] if is_main else statement.body))
        elif isinstance(statement, ast.Try):
            yield from _top_level(statement.body + statement.orelse)
        else:
            yield statement


def _dotted(base: ast.expr) -> str:
    text = ast.unparse(base.value if isinstance(base, ast.Subscript) else base)
    return text if _DOTTED.fullmatch(text) else ""
