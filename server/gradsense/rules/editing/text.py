"""Changes to a text, collected so that later ones can build on earlier ones."""

import re
from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from gradsense.findings import Edit, Span
from gradsense.rules.editing.syntax import need
from gradsense.source.text import Located, Source

STRING_OR_COMMENT = re.compile(
    r"""'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\'\n])*'|"(?:\\.|[^\\"\n])*"|#[^\n]*""",
    re.DOTALL,
)


def comments(text: str) -> list[str]:
    return [found for found in STRING_OR_COMMENT.findall(text) if found.startswith("#")]


def reindented(text: str, old: str, new: str) -> str:
    """Whole lines, moved from one indentation to another."""
    need(not any("\n" in found for found in STRING_OR_COMMENT.findall(text)))  # it would change a string
    lines = text.split("\n")
    return "\n".join(
        new + line[len(old) :] if line.strip() and line.startswith(old) else line for line in lines
    )


@lru_cache(maxsize=1)
def _line_starts(source: Source) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in source.lines)]


class _Change(NamedTuple):
    start: int
    end: int
    text: str


class Draft:
    """Offsets always refer to the original text."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._starts = _line_starts(source)
        self._changes: list[_Change] = []

    def line_start(self, line: int) -> int:
        return min(self._starts[line - 1], len(self.source.text))

    def line_end(self, line: int) -> int:
        return self._starts[line] - 1

    def range(self, node: Located) -> tuple[int, int]:
        _, line, column, end_line, end_column = self.source.span(node)
        return self._starts[line - 1] + column - 1, self._starts[end_line - 1] + end_column - 1

    def read(self, start: int, end: int) -> str:
        """The text of a range, with the changes made so far."""
        parts = []
        for change in sorted(self._inside(start, end), key=lambda change: change[:2]):
            parts += [self.source.text[start : change.start], change.text]
            start = change.end
        return "".join(parts) + self.source.text[start:end]

    def write(self, start: int, end: int, text: str, *, first: bool = False) -> None:
        """Replaces a range, and with it the changes inside. Insertions at one place keep their order."""
        inside = self._inside(start, end)
        self._changes = [change for change in self._changes if change not in inside]
        need(not any(start < change.end and change.start < end for change in self._changes))
        self._changes.insert(0 if first else len(self._changes), _Change(start, end, text))

    def last_line(self) -> int:
        """The last that a change touches."""
        return self._place(max((change.end for change in self._changes), default=0))[0]

    def is_replaced(self, offset: int) -> bool:
        return any(change.start < offset < change.end for change in self._changes)

    def covers(self, start: int, end: int) -> bool:
        return any(change.start <= start and end <= change.end for change in self._changes)

    def _inside(self, start: int, end: int) -> list[_Change]:
        # An insertion at either edge belongs to the surroundings.
        return [c for c in self._changes if start <= c.start < end and start < c.end <= end]

    def edits(self) -> tuple[Edit, ...]:
        joined: list[_Change] = []
        for change in sorted(self._changes, key=lambda change: change[:2]):
            if joined and joined[-1].end == change.start:
                joined[-1] = _Change(joined[-1].start, change.end, joined[-1].text + change.text)
            else:
                joined.append(change)
        removed = [self.source.text[start:end] for start, end, _ in joined]
        added = [change.text for change in joined]
        need(removed != added)
        need(all(any(comment in text for text in added) for old in removed for comment in comments(old)))
        return tuple(Edit(Span(self.source.path, *self._place(a), *self._place(b)), t) for a, b, t in joined)

    def _place(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._starts, offset)
        return line, offset - self._starts[line - 1] + 1
