"""One Python text, with its syntax tree and positions."""

import ast
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.source.parsing import Parsed, parse
from gradsense.source.scanning import without_prose

Located = ast.expr | ast.stmt | ast.keyword | ast.arg | ast.alias


class NotebookCell(NamedTuple):
    number: int  # from 1, among all the cells of the notebook
    first_line: int  # in the joined text
    text: str


class Source:
    """Text whose line ends are all "\\n". Immutable: an edit makes a new Source."""

    def __init__(self, path: str, text: str, cells: tuple[NotebookCell, ...] | None = None) -> None:
        self.path = path
        self.text = text
        self.cells = cells  # None unless it is a notebook

    def __reduce__(self) -> tuple[object, ...]:
        return Source, (self.path, self.text, self.cells)

    @classmethod
    def of_cells(cls, path: str, texts: Iterable[tuple[int, str]]) -> "Source":
        """A notebook, from the number and text of each Python cell."""
        cells = []
        line = 1
        for number, text in texts:
            cells.append(NotebookCell(number, line, unix_line_ends(text)))
            line += cells[-1].text.count("\n") + 1
        return cls(path, "\n".join(cell.text for cell in cells), tuple(cells))

    def cell_at(self, line: int) -> NotebookCell | None:
        if not self.cells:
            return None
        return self.cells[bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1]

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def bare_text(self) -> str:
        """Without comments and docstrings, which no verdict may read."""
        return without_prose(self.text)

    def has_in_code(self, word: str) -> bool:
        """Whether it occurs outside comments and docstrings. A file without it is not stripped of those."""
        return word in self.text and word in self.bare_text

    @cached_property
    def bare_lines(self) -> list[str]:
        return self.bare_text.split("\n")

    @cached_property
    def parsed(self) -> Parsed:
        if self.cells is None:
            return parse(self.text)
        from gradsense.source.cells import parse_cell

        parts = [parse_cell(cell.text, cell.first_line) for cell in self.cells]
        return Parsed(
            ast.Module([statement for part in parts for statement in part.tree.body], []),
            "\n".join(part.code for part in parts),
            tuple(broken for part in parts for broken in part.broken),
        )

    @property
    def is_parsed(self) -> bool:
        return "parsed" in vars(self)

    @cached_property
    def tree(self) -> ast.Module:
        """Never fails: a call of the unbound `_unparsed_` stands for a statement that does not parse."""
        return self.parsed.tree

    def span(self, node: Located) -> Span:
        end_line = node.end_lineno or node.lineno
        return Span(
            self.path,
            node.lineno,
            self.column(node.lineno, node.col_offset),
            end_line,
            self.column(end_line, node.end_col_offset or 0),
        )

    def column(self, line: int, utf8_offset: int) -> int:
        """The column of a byte offset, which is how `ast` and code objects count."""
        text = self.lines[line - 1]
        if text.isascii():
            return utf8_offset + 1
        return len(text.encode(errors="replace")[:utf8_offset].decode(errors="ignore")) + 1

    def text_at(self, span: Span) -> str:
        lines = self.lines[span.line - 1 : span.end_line]
        lines[-1] = lines[-1][: span.end_column - 1]
        lines[0] = lines[0][span.column - 1 :]
        return "\n".join(lines)

    def text_of(self, node: Located) -> str:
        return self.text_at(self.span(node))


def unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
