"""A span as the user knows it: by a short path and, in a notebook, by cell."""

import os
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.source.discovery import repository_of
from gradsense.source.files import FileError, is_notebook
from gradsense.source.text import Source


class Place(NamedTuple):
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    cell: int | None = None

    def repository_path(self) -> str:
        return _repository_path(self.path)

    def label(self, *, with_column: bool = True) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return f"{self.path}{cell}:{self.line}" + (f":{self.column}" if with_column else "")


def place_of(span: Span, source_of: Callable[[str], Source]) -> Place:
    source = readable(span.path, source_of) if is_notebook(span.path) else None
    cell = source and source.cell_at(span.line)
    if not cell:
        return Place(shown_path(span.path), *span[1:])
    lines = cell.text.split("\n")
    above = cell.first_line - 1
    end = min((span.end_line - above, span.end_column), (len(lines), len(lines[-1]) + 1))
    return Place(shown_path(span.path), span.line - above, span.column, *end, cell.number)


def readable(path: str, source_of: Callable[[str], Source]) -> Source | None:
    try:
        return source_of(path)
    except FileError:
        return None


@cache
def _repository_path(path: str) -> str:
    """As GitHub knows a file: by its real path, from the top of the working folder's repository."""
    top = os.path.join(os.path.realpath(repository_of(os.getcwd()) or os.getcwd()), "")
    real = os.path.realpath(path)
    return (real if real.startswith(top) else os.path.abspath(path)).removeprefix(top).replace(os.sep, "/")


@cache
def shown_path(path: str) -> str:
    """Relative inside the working folder, and absolute outside it."""
    return path.removeprefix(os.path.join(os.getcwd(), ""))
