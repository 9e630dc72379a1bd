"""Notes what each root of a file reads and costs, so that after an edit only those it touches are run."""

import ast
import time
from collections.abc import Iterator
from typing import NamedTuple

from gradsense.findings import Finding
from gradsense.flow.roots import Root
from gradsense.flow.run import Run
from gradsense.flow.values import Function
from gradsense.source.reparsing import common_ends, first_line
from gradsense.source.text import Source

_PROGRAM = ""


class RootRecord:
    """Of all the roots that have one subject. Lines are those of the surveyed file."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.read: set[range] = set()
        self.facts: set[int] = set()
        self.events: set[int] = set()


class RootSurvey:
    """Give it to an analysis as its choice of roots. It takes them all."""

    def __init__(self) -> None:
        self.records: dict[str, RootRecord] = {}
        self.skipped: set[str] = set()

    def __call__(self, run: Run, roots: Iterator[Root]) -> Iterator[Root]:
        for root in roots:
            name = _name_of(root)
            if not self.wants(name, root):
                self.skipped.add(name)
                continue
            known, started = len(run.facts), time.thread_time()
            yield root
            record = self.records.setdefault(name, RootRecord())
            record.seconds += time.thread_time() - started
            read = [*run.log.entered, *([root.subject.node] if root.subject else ())]
            record.read.update(_lines_of(node) for node in read if node in run.defined)
            record.facts.update(f.site.line for f in run.facts[known:] if f.site.path == run.source.path)
            sites = (one.site for logged in (run.log.events, run.log.calls) for one in logged)
            record.events.update(site.node.lineno for site in sites if site.frame.source is run.source)

    def wants(self, name: str, root: Root) -> bool:
        return True

    def finders(self, finding: Finding) -> set[str]:
        """The roots that a finding in this file came from, as far as its lines tell."""
        line, records = finding.span.line, self.records.items()
        others = {span.line for span, _ in finding.related if span.path == finding.span.path}
        return (
            {name for name, record in records if line in record.facts}
            or {name for name, record in records if line in record.events}
            or {name for name, record in records if not others.isdisjoint(record.facts)}
            or {name for name, record in records if any(line in lines for lines in record.read)}
        )


class Surveyed(NamedTuple):
    """A complete analysis of an earlier text."""

    source: Source
    survey: RootSurvey
    findings: list[Finding]  # those in the file itself
    seconds: float


class Focus(RootSurvey):
    """Takes the program, the roots of the edited statements, and those that read them and found something.

    Other roots that read them are taken while they fit into `seconds`.
    """

    def __init__(self, earlier: Surveyed, source: Source, seconds: float) -> None:
        super().__init__()
        self._earlier = records = earlier.survey.records
        self._deadline = time.thread_time() + seconds
        head, tail = common_ends(earlier.source.lines, source.lines)
        was, was_definition = _widened(earlier.source, head, tail)
        self._edited, is_definition = _widened(source, head, tail)
        # Any function may depend on an import or a constant.
        is_local = was_definition and is_definition
        self._touched = {
            name for name in records if not is_local or any(_overlap(was, one) for one in records[name].read)
        }
        finders = {name for finding in earlier.findings for name in earlier.survey.finders(finding)}
        self._taken = {_PROGRAM, *(self._touched & finders)}

    def wants(self, name: str, root: Root) -> bool:
        if name in self._taken:
            return True
        if root.subject and _overlap(self._edited, _lines_of(root.subject.node)):
            # A function becomes a root when nothing has called it, which a skipped root may have done.
            is_wanted = name in self._earlier or self.skipped.isdisjoint(self._touched)
        else:
            is_wanted = (
                name in self._touched and time.thread_time() + self._earlier[name].seconds < self._deadline
            )
        if is_wanted := is_wanted and name not in self.skipped:
            self._taken.add(name)
        return is_wanted


def _name_of(root: Root) -> str:
    """It outlasts edits, as a line would not."""
    if root.subject is None:
        return _PROGRAM
    owner = root.subject.owner if type(root.subject) is Function else None
    return f"{owner.name if owner else ''}.{root.subject.name}"


def _widened(source: Source, head: int, tail: int) -> tuple[range, bool]:
    """The lines of the top-level statements between these unchanged ones, and whether all are definitions."""
    changed = range(head + 1, len(source.lines) - tail + 1)
    met = [
        statement
        for statement in source.tree.body
        if changed.start <= (statement.end_lineno or 0) and first_line(statement) < changed.stop
    ]
    lines = range(first_line(met[0]), _lines_of(met[-1]).stop) if met else changed
    return lines, all(isinstance(statement, ast.FunctionDef | ast.ClassDef) for statement in met)


def _lines_of(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or 0) + 1)


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop
