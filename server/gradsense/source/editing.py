"""Applies edits to a Source, in memory."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import accumulate

from gradsense.findings import Edit, Finding, Fix, Span
from gradsense.source.text import Source


class Revision:
    """The Source that results from edits which do not overlap. Identical edits count once."""

    def __init__(self, before: Source, edits: Iterable[Edit]) -> None:
        self.before = before
        self._edits = sorted(dict.fromkeys(edits), key=lambda edit: edit.span)
        self._line_starts = _line_starts(before)
        if before.cells is None:
            self.after = Source(before.path, self._edited(0, len(before.text), self._edits))
            return
        by_cell: dict[object, list[Edit]] = {}
        for edit in self._edits:
            by_cell.setdefault(before.cell_at(edit.span.line), []).append(edit)
        texts = []
        for cell in before.cells:
            start = self._line_starts[cell.first_line - 1]
            texts.append((cell.number, self._edited(start, start + len(cell.text), by_cell.get(cell, []))))
        self.after = Source.of_cells(before.path, texts)

    def moved(self, span: Span) -> Span:
        """Where the text of `span` is now. An end inside a replaced text goes to that text's edge."""
        start, end = self._offsets(span)
        return self._span(self._shifted(start, False), self._shifted(end, True))

    def written(self) -> list[Span]:
        """Where the new texts are."""
        starts, _, shifts = self._extents
        places = zip(self._edits, starts, shifts, strict=False)
        return [self._span(start + shift, start + shift + len(edit.text)) for edit, start, shift in places]

    @cached_property
    def _starts_after(self) -> list[int]:
        return _line_starts(self.after)

    def _span(self, *offsets: int) -> Span:
        starts = self._starts_after
        position: list[int] = []
        for offset in (min(offset, len(self.after.text)) for offset in offsets):
            line = bisect_right(starts, offset)
            position += [line, offset - starts[line - 1] + 1]
        return Span(self.after.path, *position)

    def touches(self, span: Span) -> bool:
        return any(touch(span, edit.span) for edit in self._edits)

    @cached_property
    def _extents(self) -> tuple[list[int], list[int], list[int]]:
        """Where each edit starts and ends, and by how much those before it have lengthened the text."""
        offsets = [self._offsets(edit.span) for edit in self._edits]
        growth = (
            len(edit.text) - (end - start) for edit, (start, end) in zip(self._edits, offsets, strict=True)
        )
        return [start for start, _ in offsets], [end for _, end in offsets], [0, *accumulate(growth)]

    def _shifted(self, offset: int, is_end: bool) -> int:
        starts, ends, shifts = self._extents
        passed, begun = bisect_right(ends, offset), bisect_left(starts, offset)
        if passed < begun:  # it lies in a replaced text
            return starts[passed] + shifts[passed] + (len(self._edits[passed].text) if is_end else 0)
        return offset + shifts[begun if is_end else passed]

    def _offsets(self, span: Span) -> tuple[int, int]:
        def offset(line: int, column: int) -> int:
            return self._line_starts[min(line, len(self._line_starts)) - 1] + column - 1

        return offset(span.line, span.column), offset(span.end_line, span.end_column)

    def _edited(self, position: int, stop: int, edits: list[Edit]) -> str:
        text = self.before.text
        pieces = []
        for edit in edits:
            start, end = self._offsets(edit.span)
            pieces += [text[position:start], edit.text]
            position = end
        return "".join(pieces) + text[position:stop]


class SpanIndex:
    """Spans, each with a label, to be looked up by line."""

    def __init__(self, spans: Iterable[tuple[str, Span]]) -> None:
        self._by_line: dict[tuple[str, str, int], list[Span]] = {}
        for label, span in spans:
            for line in range(span.line, span.end_line + 1):
                self._by_line.setdefault((label, span.path, line), []).append(span)

    def on_lines_of(self, span: Span, label: str = "") -> list[Span]:
        lines = range(span.line, span.end_line + 1)
        return [other for line in lines for other in self._by_line.get((label, span.path, line), ())]

    def touches(self, span: Span, label: str = "") -> bool:
        return any(touch(span, other) for other in self.on_lines_of(span, label))


def compatible(candidates: Iterable[tuple[Finding, Fix]]) -> dict[Finding, Fix]:
    """As many fixes as can be applied at once. They may share an edit, such as an added import."""
    chosen = {}
    taken: set[Edit] = set()
    spans: list[Span] = []
    for finding, repair in candidates:
        fresh = set(repair.edits) - taken
        if not any(_collides(edit.span, spans) for edit in fresh):
            chosen[finding] = repair
            taken |= fresh
            for edit in fresh:
                insort(spans, edit.span)
    return chosen


def _collides(span: Span, taken: list[Span]) -> bool:
    """Edits that merely touch collide too: their order would be a guess."""
    index = bisect_left(taken, span)
    return any(touch(span, other) for other in taken[max(index - 1, 0) : index + 1])


def share_a_line(one: Span, other: Span) -> bool:
    return one.path == other.path and one.line <= other.end_line and other.line <= one.end_line


def moved(span: Span, revisions: Mapping[str, Revision]) -> Span:
    return revisions[span.path].moved(span) if span.path in revisions else span


def touch(one: Span, other: Span) -> bool:
    """Whether two spans overlap or meet."""
    return one.path == other.path and one[1:3] <= other[3:] and other[1:3] <= one[3:]


def last_line(span: Span) -> int:
    """The last line that a span has text on: one that takes whole lines ends at the start of the next."""
    return span.end_line - (span.end_column == 1 and span.end_line > span.line)


def within_one_cell(source: Source, span: Span) -> bool:
    return source.cell_at(span.line) == source.cell_at(last_line(span))


def _line_starts(source: Source) -> list[int]:
    return list(accumulate((len(line) + 1 for line in source.lines), initial=0))
