"""The check of one file: a draft of what an edit touches at once, and the whole when typing pauses."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from gradsense.findings import Finding
from gradsense.flow.analysis import Analysis
from gradsense.lsp.drift import Drift, lines_behind
from gradsense.lsp.scheduler import Scheduler, Urgency
from gradsense.source.parsing import Broken
from gradsense.source.reparsing import reparsed
from gradsense.source.text import Source
from gradsense.workspace.drafts import drafted, glimpse
from gradsense.workspace.inspection import Inspection, failed, inspect
from gradsense.workspace.merging import distinct
from gradsense.workspace.survey import Focus, RootSurvey, Surveyed
from gradsense.workspace.workspace import Workspace

_SECONDS_BEFORE_THE_WHOLE = 0.15  # between two keys, it would only be abandoned
_QUICK_SECONDS = 0.02  # an analysis that takes no longer needs no draft
_QUICK_SECONDS_PER_LINE = 0.000_005


class _Whole(NamedTuple):
    inspection: Inspection
    analysis: Analysis | None
    surveyed: Surveyed | None
    lines: dict[str, Sequence[str]]  # of the texts that its findings point at


class FileCheck:
    def __init__(self, path: str, scheduler: Scheduler, on_news: Callable[["FileCheck"], None]) -> None:
        self.path = path
        self.source: Source | None = None  # None while the file is closed
        self.inspection: Inspection | None = None  # the latest complete one, of whatever texts
        self.analysis: Analysis | None = None
        self.is_current = False  # whether those two are of today's texts
        self.findings: list[Finding] | None = None  # in this file, for its current text
        self.broken: Sequence[Broken] = ()
        self.is_overdue = False
        self.is_unexpected = False  # its analysis came late, or came again for the same text
        self._scheduler = scheduler
        self._on_news = on_news
        self._surveyed: Surveyed | None = None
        self._lines: dict[str, Sequence[str]] = {}
        self._parsed: Source | None = None
        self._task: asyncio.Task[None] | None = None
        self._glimpsing: asyncio.Task[None] | None = None

    @property
    def seconds(self) -> float:
        """Of its latest complete analysis as an open file."""
        return self._surveyed.seconds if self._surveyed else math.inf

    @property
    def is_quick(self) -> bool:
        return self.seconds < self._quick_seconds

    @property
    def is_running(self) -> bool:
        return self._task is not None and not self._task.done()

    @property
    def _quick_seconds(self) -> float:
        return _QUICK_SECONDS + _QUICK_SECONDS_PER_LINE * len(self.source.lines if self.source else ())

    def stop(self) -> None:
        self.is_current = False
        for task in filter(None, (self._task, self._glimpsing)):
            task.cancel()
        self._task = self._glimpsing = None

    def start(self, snapshot: Callable[[], Workspace], source: Source | None) -> None:
        """`source` is the editor's text."""
        self.stop()
        if source is not self.source:
            self.source, self.findings = source, None
        self._task = asyncio.create_task(self._check(snapshot))

    async def _check(self, snapshot: Callable[[], Workspace]) -> None:
        run = partial(self._scheduler.run, self.path, on_overdue=partial(self._pass_budget, snapshot))
        source, earlier = self.source, self._surveyed
        if self.is_overdue:
            self._pass_budget(snapshot)
        if source and earlier and earlier.source is not source and not self.is_quick:
            draft = partial(self._draft, snapshot(), source, earlier)
            try:
                self.findings, parsed = await run(Urgency.KEYSTROKE, draft)
            except Exception:  # the whole check must still answer, and requests wait for it
                logging.exception("the draft of %s failed", self.path)
                self._parsed = None
            else:
                self._parsed, self.broken = parsed, parsed.parsed.broken
                self._on_news(self)
        if self.findings is not None and not self.is_quick:
            await asyncio.sleep(_SECONDS_BEFORE_THE_WHOLE)
        urgency = Urgency.IDLE if not source else Urgency.KEYSTROKE if self.is_quick else Urgency.OPEN_FILE
        try:
            whole = await run(urgency, partial(self._whole, snapshot(), source))
        except Exception as error:  # requests wait for an answer
            logging.exception("the check of %s failed", self.path)
            whole, self._parsed = _Whole(failed(snapshot(), self.path, error), None, None, {}), None
        if self._glimpsing:
            self._glimpsing.cancel()
        self.is_unexpected = self.is_overdue or bool(earlier and earlier.source is source)
        self.inspection, self.analysis, self._surveyed, self._lines = whole
        self.findings = _in_file(self.path, whole.inspection.findings)
        self.is_current, self.is_overdue, self._task = True, False, None
        if source and source.is_parsed:
            self._parsed, self.broken = source, source.parsed.broken
        self._on_news(self)

    def _pass_budget(self, snapshot: Callable[[], Workspace]) -> None:
        """Until the analysis ends, the earlier findings stand where their lines have not changed."""
        self.is_overdue = True
        if self.findings is None and self._surveyed:
            self.findings, self.broken = self._carried(self._surveyed.findings, snapshot()), ()
        elif self.findings is None and self.source and not self._glimpsing:
            self._glimpsing = asyncio.create_task(self._glimpse(snapshot(), self.source))
        self._on_news(self)

    async def _glimpse(self, workspace: Workspace, source: Source) -> None:
        """For a file that has no earlier findings, those of its short definitions."""

        def tell(findings: list[Finding]) -> None:
            self.findings = findings
            self._on_news(self)

        work = partial(glimpse, workspace, source)
        tell(await self._scheduler.run(f"{self.path}\0", Urgency.KEYSTROKE, work, partial(tell, [])))

    def _carried(self, findings: Iterable[Finding], workspace: Workspace) -> list[Finding]:
        return [one.without_fixes() for one in Drift(self._lines, workspace.source).findings(findings)]

    # These run on other threads, and change nothing in `self`.

    def _draft(self, workspace: Workspace, source: Source, earlier: Surveyed) -> tuple[list[Finding], Source]:
        source = self._reparsed(source)
        workspace.open(source)
        focus = Focus(earlier, source, self._quick_seconds / 2)
        found = drafted(workspace, self.path, focus, self._carried(earlier.findings, workspace))
        elsewhere = (f for f in earlier.findings if not focus.skipped.isdisjoint(earlier.survey.finders(f)))
        return distinct([*self._carried(elsewhere, workspace), *found]), source

    def _whole(self, workspace: Workspace, source: Source | None) -> _Whole:
        started, survey = time.thread_time(), RootSurvey()
        if source:
            self._reparsed(source)
        inspection, analysis = inspect(workspace, self.path, for_hover=bool(source), choose=survey)
        if not source:
            return _Whole(inspection, None, None, {})
        findings = [f for f in _in_file(self.path, inspection.findings) if f.rule != "syntax-error"]
        surveyed = Surveyed(source, survey, findings, time.thread_time() - started)
        return _Whole(inspection, analysis, surveyed, lines_behind(findings, (), workspace.source))

    def _reparsed(self, source: Source) -> Source:
        """The source itself, now parsed, if a parse of the whole gives the same. Else a stand-in."""
        if source.is_parsed or source.cells is not None or not self._parsed:
            return source
        copy = reparsed(self._parsed, source)
        if copy.parsed.broken:
            return copy
        source.parsed = copy.parsed
        return source


def _in_file(path: str, findings: Iterable[Finding]) -> list[Finding]:
    return distinct(finding for finding in findings if finding.span.path == path)
