"""Keeps a check going for each open file and its callers, and puts their findings together."""

import asyncio
from collections.abc import Callable, Collection, Mapping
from functools import partial

from gradsense.findings import Finding
from gradsense.lsp.callers import Amendment
from gradsense.lsp.file_checks import FileCheck
from gradsense.lsp.scheduler import Scheduler, Urgency
from gradsense.pacing import checkpoint
from gradsense.source.text import Source
from gradsense.workspace.inspection import Inspection
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace

_MOST_SECONDS_FOR_CALLERS = 0.05  # an answer waits no longer for the open files that import its own


class Checks:
    def __init__(self, workspace: Workspace, on_news: Callable[[], None], redraw: Callable[[], None]) -> None:
        """`redraw` is for lenses that were asked for before an analysis could give them."""
        self.by_path: dict[str, FileCheck] = {}
        self.scheduler = Scheduler()
        self._workspace = workspace
        self._on_news = on_news
        self._redraw = redraw
        self._news = asyncio.Event()
        self._searcher = workspace.searcher.refreshed()  # a search may read thousands of files, so it is kept
        self._texts: dict[str, tuple[Source, bytes]] = {}  # of all open files, with their digests
        self._amendments: dict[str, Amendment] = {}

    def snapshot(self) -> Workspace:
        return self._workspace.snapshot(self._searcher)

    def close(self) -> None:
        for path in list(self.by_path):
            self._drop(path)

    def follow(self, texts: Mapping[str, Source], checked: Collection[str]) -> None:
        """Checks again whatever has read a text that is now different. `checked` are among `texts`."""
        store, known = self._workspace.store, self._texts
        changed = [path for path in texts if path not in known or known[path][0] is not texts[path]]
        digests = {path: store.digest(path) for path in (*changed, *known.keys() - texts.keys())}
        self._texts = {p: (texts[p], digests[p]) if p in digests else known[p] for p in texts}
        for path in [path for path, check in self.by_path.items() if check.source and path not in checked]:
            self._drop(path)
        for path in checked:
            check = self._check_of(path)
            if check.source is not texts[path]:
                check.start(self.snapshot, texts[path])
        for check in self.by_path.values():
            if check.inspection and _differs(check.inspection, digests) and check.path not in digests:
                self._outdate(check)

    async def review(self, callers: Collection[str]) -> None:
        """Notices what has changed on disk, and checks these closed files. Cancel it when a text changes."""
        for path in [p for p, check in self.by_path.items() if not check.source and p not in callers]:
            self._drop(path)
            self._on_news()
        searcher = self._searcher.refreshed()
        current = {c: c.inspection for c in self.by_path.values() if c.is_current and c.inspection}
        work = partial(_outdated, self._workspace.snapshot(searcher), current)
        outdated = await self.scheduler.run("", Urgency.IDLE, work)
        self._searcher = searcher
        for check in outdated:
            self._outdate(check)
        for check in map(self._check_of, callers):
            if not check.is_current and not check.is_running:
                check.start(self.snapshot, None)

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self._news.wait()

    def wake(self) -> None:
        """Has the conditions of `until` tested again."""
        self._news.set()
        self._news.clear()

    def is_settled(self, path: str) -> bool:
        """Whether the analyses of a file, and of the open ones that read it, are complete or overdue."""
        readers = self._open_readers(path)
        return all(check.is_current or (check.is_overdue and check.findings is not None) for check in readers)

    def waiting(self) -> set[str]:
        """The open files that have no answer for their text yet, or will have a better one in a moment."""
        checks = [check for check in self.by_path.values() if check.source]
        soon = [c for c in checks if c.is_quick and not c.is_current and not c.is_overdue]
        if sum(check.seconds for check in soon) > _MOST_SECONDS_FOR_CALLERS:
            soon = []
        read = {path for check in soon if check.inspection for path in check.inspection.inputs.digests}
        return {check.path for check in checks if check.findings is None or check.path in read}

    def report(self, waiting: Collection[str]) -> CheckReport:
        """Unfiltered, of the open files that are not waiting."""
        findings: list[Finding] = []
        problems: list[Problem] = []
        digests: dict[str, bytes] = {}
        tellers: dict[str, dict[str, Inspection]] = {}
        for path, check in self.by_path.items():
            if seen := check.inspection:
                digests |= seen.inputs.digests
                for told in {*seen.observations, *(finding.span.path for finding in seen.findings)}:
                    tellers.setdefault(told, {})[path] = seen
        files = [path for path, check in self.by_path.items() if check.source and path not in waiting]
        for path in files:
            check, amendment = self.by_path[path], self._amendment(path, tellers.get(path, {}))
            own = check.findings or []
            findings += amendment.applied(own, self._workspace.source) if amendment else own
            failures = check.inspection.failures if check.inspection else ()
            problems += amendment.problems if amendment else [Problem(path, text) for text in failures]
        digests |= {path: digest for path, (_, digest) in self._texts.items()}
        return CheckReport(files, findings, problems, digests)

    def _amendment(self, path: str, tellers: dict[str, Inspection]) -> Amendment | None:
        own, known = self.by_path[path].inspection, self._amendments.get(path)
        if not own or not tellers.keys() - {path}:
            self._amendments.pop(path, None)
            return None
        inspections = {name: (tellers | {path: own})[name] for name in sorted({path, *tellers})}
        is_current = all(self.by_path[name].is_current for name in inspections)
        if is_current and not (known and known.is_of(inspections)):
            known = self._amendments[path] = Amendment(self._workspace, path, inspections)
        return known

    def _open_readers(self, path: str) -> list[FileCheck]:
        return [
            check
            for check in self.by_path.values()
            if check.source
            and (check.path == path or (check.inspection and path in check.inspection.inputs.digests))
        ]

    def _check_of(self, path: str) -> FileCheck:
        if path not in self.by_path:
            self.by_path[path] = FileCheck(path, self.scheduler, self._heard_from)
        return self.by_path[path]

    def _outdate(self, check: FileCheck) -> None:
        """A closed file waits for the next review."""
        if check.source:
            check.start(self.snapshot, check.source)
        else:
            check.stop()

    def _drop(self, path: str) -> None:
        self.by_path.pop(path).stop()
        self._amendments.pop(path, None)
        self.wake()

    def _heard_from(self, check: FileCheck) -> None:
        if check.is_current and check.inspection:
            # What a first analysis reads is not known until it ends, so no edit has stopped it.
            if _differs(check.inspection, {path: digest for path, (_, digest) in self._texts.items()}):
                check.start(self.snapshot, check.source)
            else:
                self._workspace.adopt(check.path, check.inspection, check.analysis)
                if check.is_unexpected:
                    self._redraw()
        self._on_news()
        self.wake()


def _differs(inspection: Inspection, digests: Mapping[str, bytes]) -> bool:
    read = inspection.inputs.digests
    return any(read[path] != digests[path] for path in read.keys() & digests.keys())


def _outdated(workspace: Workspace, inspections: Mapping[FileCheck, Inspection]) -> list[FileCheck]:
    outdated = []
    for check, inspection in inspections.items():
        checkpoint()
        if not inspection.inputs.still_hold(workspace):
            outdated.append(check)
    return outdated
