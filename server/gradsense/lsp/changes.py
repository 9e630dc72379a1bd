"""What one edit did to a text. Editors send whole texts, so it is worked out from the two."""

from collections.abc import Sequence
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.source.reparsing import common_ends


class TextChange(NamedTuple):
    path: str
    line: int  # the first that differs
    old: Sequence[str]  # the lines that differ, as they were
    new: Sequence[str]
    offset: int  # in those lines, of the first character that differs
    removed: str
    inserted: str

    @classmethod
    def between(cls, path: str, before: Sequence[str], after: Sequence[str]) -> "TextChange":
        head, tail = common_ends(before, after)
        old, new = before[head : len(before) - tail], after[head : len(after) - tail]
        was, now = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
        start, end = common_ends(was, now)
        return cls(path, head + 1, old, new, start, was[start : len(was) - end], now[start : len(now) - end])

    @property
    def lines(self) -> range:
        """Those that it made; where it only removed some, the one that follows."""
        return range(self.line, self.line + max(len(self.new), 1))

    def line_now(self, line: int) -> int | None:
        """None if the line is gone."""
        if line >= self.line + len(self.old):
            return line + len(self.new) - len(self.old)
        return line if line < self.line + len(self.new) else None

    def span_now(self, span: Span) -> Span | None:
        """None if the edit took away its start or its end."""
        if span.path != self.path:
            return span
        start, end = self._point_now(*span[1:3], is_end=False), self._point_now(*span[3:], is_end=True)
        return Span(span.path, *start, *end) if start and end and start < end else None

    def _point_now(self, line: int, column: int, *, is_end: bool) -> tuple[int, int] | None:
        if not self.line <= line < self.line + len(self.old):
            return self.line_now(line) or line, column
        offset = sum(len(above) + 1 for above in self.old[: line - self.line]) + column - 1
        if offset >= self.offset + is_end:
            if offset < self.offset + len(self.removed) + is_end:
                return None
            offset += len(self.inserted) - len(self.removed)
        *above, before = "\n".join(self.new)[:offset].split("\n")
        return self.line + len(above), len(before) + 1
