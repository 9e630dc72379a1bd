"""Carries results that were made for an earlier text over to the present one."""

import contextlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from difflib import Match, SequenceMatcher

from gradsense.findings import Edit, Finding, Related, Span
from gradsense.source.files import FileError
from gradsense.source.reparsing import common_ends
from gradsense.source.text import Source


def unchanged_blocks(old: Sequence[str], new: Sequence[str]) -> list[Match]:
    """Typing changes one place, so the slow comparison is kept for what lies between the equal ends."""
    head, tail = common_ends(old, new)
    middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    inner = [Match(a + head, b + head, size) for a, b, size in middle.get_matching_blocks() if size]
    return [Match(0, 0, head), *inner, Match(len(old) - tail, len(new) - tail, tail)]


def edits_between(path: str, old: str, new: str, lines_above: int = 0) -> Iterator[Edit]:
    """Replaces only the lines that differ, so that cursors and marks elsewhere stay put."""
    old_lines, new_lines = _with_ends(old), _with_ends(new)
    old_at = new_at = 0
    for a, b, size in unchanged_blocks(old_lines, new_lines):
        if (a, b) != (old_at, new_at):
            end = (a + 1, 1) if a < len(old_lines) else (a, len(old_lines[-1]) + 1)
            span = Span(path, lines_above + old_at + 1, 1, lines_above + end[0], end[1])
            yield Edit(span, "".join(new_lines[new_at:b]))
        old_at, new_at = a + size, b + size


def lines_behind(
    findings: Iterable[Finding], paths: Iterable[str], source_of: Callable[[str], Source]
) -> dict[str, Sequence[str]]:
    """What a Drift needs to remember of these findings' files, and of those at `paths`."""
    lines: dict[str, Sequence[str]] = {}
    for path in {*paths, *(span.path for finding in findings for span in _spans_of(finding))}:
        with contextlib.suppress(FileError):
            lines[path] = source_of(path).lines
    return lines


class Drift:
    """Moves spans of the texts `then` to where those lines are now. A span whose lines changed is gone."""

    def __init__(self, then: Mapping[str, Sequence[str]], source_of: Callable[[str], Source]) -> None:
        self._blocks: dict[str, list[Match]] = {}
        for path, old in then.items():
            try:
                new = source_of(path).lines
            except FileError:
                new = []
            if new != old:
                self._blocks[path] = unchanged_blocks(old, new)

    @property
    def has_moved(self) -> bool:
        return bool(self._blocks)

    def span(self, span: Span | None) -> Span | None:
        if span is None or span.path not in self._blocks:
            return span
        blocks = self._blocks[span.path]
        a, b, size = blocks[bisect_right(blocks, span.line - 1, key=lambda block: block.a) - 1]
        if span.end_line > a + size:
            return None
        return span._replace(line=span.line + b - a, end_line=span.end_line + b - a)

    def findings(self, findings: Iterable[Finding]) -> list[Finding]:
        """A finding goes when any line changes that it points at, or that a fix of it would edit."""
        return [moved for finding in findings if (moved := self._finding(finding))]

    def _finding(self, finding: Finding) -> Finding | None:
        spans = _spans_of(finding)
        now = {span: moved for span in spans if (moved := self.span(span))}
        if len(now) < len(spans) or not all(map(self._has_same_neighbours, spans)):
            return None
        return finding._replace(
            span=now[finding.span],
            related=tuple(Related(now[span], message) for span, message in finding.related),
            fixes=tuple(
                fix._replace(edits=tuple(Edit(now[span], text) for span, text in fix.edits))
                for fix in finding.fixes
            ),
        )

    def _has_same_neighbours(self, span: Span) -> bool:
        """A fix that adds a line changes none, but it must not be offered again once it is in."""
        if (span.line, span.column) != (span.end_line, span.end_column):
            return True
        if span.column == 1:
            return self.span(span._replace(line=max(span.line - 1, 1))) is not None
        return self.span(span._replace(end_line=span.line + 1)) is not None


def _spans_of(finding: Finding) -> set[Span]:
    edits = (edit for fix in finding.fixes for edit in fix.edits)
    return {finding.span, *(related.span for related in finding.related), *(edit.span for edit in edits)}


def _with_ends(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [*(line + "\n" for line in lines), last]
