"""Keeps the marks still while the user writes: none flashes up, and none blinks.

Code that is half written is full of faults, which the next keystrokes settle. So while a block is being
written, a new finding waits unless the last edit plainly made it. And since unreadable code silences the
analysis, a mark stays while the statement under the cursor is unfinished.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from gradsense.facts.timeline import Timeline
from gradsense.findings import Finding, Related
from gradsense.lsp.changes import TextChange
from gradsense.rules.catalogue import rules_for
from gradsense.source.parsing import Broken
from gradsense.source.scanning import indentation
from gradsense.source.text import Source

# Not every editor tells where the cursor is, so a pause counts as leaving.
SECONDS_TO_END_A_WORD = 1.0
SECONDS_TO_END_A_BLOCK = 10.0
_MOST_KEYS = 8  # that an editor may send as one change
_DEFINITION = re.compile(r"\s*(?:async\s+def|def|class)\b")

Mark = tuple[str, str, int]  # a rule, a path and a line


class Passage:
    """The lines that the user has been writing, since the cursor came to their block."""

    def __init__(self, source: Source, change: TextChange) -> None:
        self.source = source
        self.first, self.last = change.lines[0], change.lines[-1]
        self.edited = change.lines  # by the latest change to code
        self.added: set[int] = set()  # lines of code that were typed anew
        self.is_closed = True  # the latest change ended a statement, as far as its characters tell
        self.is_pasted = True
        self.has_paused = False

    def follow(self, source: Source, change: TextChange) -> None:
        """Moves with an edit, wherever that is."""
        self.source = source
        self.first, self.last = (change.line_now(line) or change.line for line in (self.first, self.last))
        self.added = {line for line in map(change.line_now, self.added) if line and self._has_code(line)}

    def note(self, change: TextChange) -> None:
        """Takes in an edit that belongs to it."""
        self.has_paused = False
        written = [line for line in change.lines if change.new and self._has_code(line)]
        if len(written) > sum(map(_is_code, change.old)) and not _is_bulk(change):
            self.added.add(written[-1])
        if written:
            self.edited = range(written[0], written[-1] + 1)
            self.first, self.last = min(self.first, written[0]), max(self.last, written[-1])
        typed = change.inserted.strip()
        # A word alone may be a completion, which the brackets are yet to follow.
        self.is_pasted = len(typed) > 3 and not typed.isidentifier()
        is_ended = typed.endswith((")", "]", "}")) or "\n" in change.inserted[len(change.inserted.rstrip()) :]
        self.is_closed = not written or is_ended or self.is_pasted or len(change.removed) > 1

    def holds(self, line: int) -> bool:
        """Whether the line is in the same block. It goes by indentation, since the text need not parse."""
        if self.source.cell_at(line) != self.source.cell_at(self.last):
            return False
        if self.first - 1 <= line <= self.last + 1:
            return True
        lines = self.source.lines
        way = lines[self.last : line] if line > self.last else lines[line - 1 : self.first - 1][::-1]
        is_at_top = any(text.strip() and not indentation(text) for text in way)
        return not is_at_top and not any(map(_DEFINITION.match, way[:-1]))

    def is_broken(self, broken: Iterable[Broken]) -> bool:
        """The parser may blame the statement before or after the one that is unfinished."""
        below = filter(self._has_code, range(self.last + 1, len(self.source.lines) + 1))
        first, last = self.first - 1, next(below, self.last)
        return any(one.message and one.first_line <= last and first <= one.last_line for one in broken)

    def plainly_makes(self, finding: Finding) -> bool:
        """Whether a closed statement is at fault whatever is written next."""
        if not self.added:
            return True
        span, line = finding.span, self.edited[-1]
        is_here = span.path == self.source.path and span.line <= line and self.edited[0] <= span.end_line
        if not is_here or finding.rule in rules_for(Timeline):  # any later call may mend their order
            return False
        if line not in self.added:
            return True
        is_alone = len(self.added) == 1 and self._is_amid_code(line)
        return span.line in self.edited and (self.is_pasted or is_alone)  # and not about the block around it

    def _is_amid_code(self, line: int) -> bool:
        lines = self.source.lines
        following = next(filter(_is_code, lines[line:]), None)
        return following is not None and len(indentation(following)) >= len(indentation(lines[line - 1]))

    def _has_code(self, line: int) -> bool:
        return line <= len(self.source.lines) and _is_code(self.source.lines[line - 1])


class Calm:
    """Decides which findings are shown. Tell it of every edit, whether or not that version is checked."""

    def __init__(self) -> None:
        self.held: set[Finding] = set()
        self.is_unfinished = False  # the statement under the cursor is, so an analysis may miss much
        self.patience: float | None = None  # the pause that counts as leaving, if that would change anything
        self._passage: Passage | None = None
        self._shown: list[Finding] = []
        self._known: set[Mark] = set()  # shown at any time since the passage was begun

    @property
    def path(self) -> str | None:
        """Of the document that is being written."""
        return self._passage.source.path if self._passage else None

    def edited(self, after: Source, change: TextChange) -> None:
        if not change.old and not change.new:
            return
        passage = self._passage if self.path == after.path and not _is_bulk(change) else None
        if passage:
            passage.follow(after, change)
        if not passage or not passage.holds(change.line):
            self._known = {*map(_mark, self._shown), *map(_mark, self.held)}
            passage = self._passage = Passage(after, change)
        passage.note(change)
        self._shown = [moved for finding in self._shown if (moved := _moved(finding, change))]
        self.held = {moved for finding in self.held if (moved := _moved(finding, change))}
        self._known = {
            (rule, path, now)
            for rule, path, line in self._known
            if (now := change.line_now(line) if path == change.path else line)
        }

    def cursor_at(self, path: str, lines: range) -> bool:
        """Whether that ends the passage."""
        passage = self._passage
        if passage is None or passage.has_paused:
            return False
        if path == self.path and passage.holds(min(max(passage.last, lines.start), lines.stop - 1)):
            return False
        self.pause()
        return True

    def pause(self) -> None:
        """Lets out all that was held back. Marks still outlast a syntax error."""
        if self._passage:
            self._passage.has_paused = True

    def finish(self) -> None:
        """From now on, what is found is what is shown."""
        self._passage = None

    def shown(
        self, findings: Sequence[Finding], broken: Iterable[Broken], waiting: Collection[str] = ()
    ) -> list[Finding]:
        """`broken` are the statements that do not parse at `path`. `waiting` files stay as they are."""
        passage, held = self._passage, set()
        self.is_unfinished, self.patience = False, None
        if passage:
            is_broken = self.path in waiting or passage.is_broken(broken)
            self.is_unfinished = is_broken or not (passage.is_closed or passage.has_paused)
        if passage and not passage.has_paused:
            new = (f for f in findings if _is_read(f) and _mark(f) not in self._known)
            held = {f for f in new if self.is_unfinished or not passage.plainly_makes(f)}
            if self.path not in waiting and (held or self.is_unfinished):
                self.patience = (
                    SECONDS_TO_END_A_BLOCK if passage.added or is_broken else SECONDS_TO_END_A_WORD
                )
        found = set(map(_mark, findings))
        kept = [
            f for f in self._shown if _mark(f) not in found and (self.is_unfinished or f.span.path in waiting)
        ]
        self.held = held | {finding for finding in self.held if finding.span.path in waiting}
        shown = [finding for finding in findings if finding not in held] + kept
        self._shown = list(filter(_is_read, shown))
        self._known.update(map(_mark, shown))
        return sorted(shown, key=lambda finding: (finding.span, finding.rule))


def _is_read(finding: Finding) -> bool:
    return "probe" not in finding.evidence


def _mark(finding: Finding) -> Mark:
    return finding.rule, finding.span.path, finding.span.line


def _moved(finding: Finding, change: TextChange) -> Finding | None:
    span = change.span_now(finding.span)
    related = (Related(now, note) for place, note in finding.related if (now := change.span_now(place)))
    return span and finding.without_fixes()._replace(span=span, related=tuple(related))


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _is_bulk(change: TextChange) -> bool:
    """Whether several lines were pasted or removed at once."""
    return any(
        sum(map(_is_code, text.split("\n"))) > 1 and len("".join(text.split())) > _MOST_KEYS
        for text in (change.inserted, change.removed)
    )
