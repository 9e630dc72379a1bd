"""Keeps the findings in step with the editor's texts. All of it runs on the event loop."""

import asyncio
import logging
import os
from collections.abc import Callable, Collection, Iterable

from gradsense.findings import Finding, Fix, Span
from gradsense.flow.analysis import Analysis
from gradsense.lsp.callers import Callers
from gradsense.lsp.calm import Calm
from gradsense.lsp.changes import TextChange
from gradsense.lsp.checks import Checks
from gradsense.lsp.client import Client
from gradsense.lsp.diagnostics import Diagnostics
from gradsense.lsp.disk import DiskWatch, surroundings
from gradsense.lsp.documents import Documents
from gradsense.lsp.results import Results
from gradsense.lsp.text_hints import TextHints
from gradsense.lsp.threads import on_loop
from gradsense.source.text import Source
from gradsense.workspace.gate import Candidate, refusals
from gradsense.workspace.probing.merging import merge
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Options, Workspace

_QUIET_SECONDS = 0.001  # enough to read the keystrokes that have queued up
_ANSWER_SECONDS = 0.05  # most checks have answered by then
_PAUSE_SECONDS = 0.4  # in typing, before the disk and the closed files are looked at
_PARTIAL = "this file takes long to check, so its findings are partial; the rest follow when the check ends"


class Session:
    def __init__(self, client: Client, encoding: str) -> None:
        self.client = client
        self.workspace = Workspace(Options(for_hover=True), on_settled=on_loop(self.changed))
        self.documents = Documents(self.workspace, encoding, [*client.folders, os.path.expanduser("~")][0])
        self.diagnostics = Diagnostics(self.documents, client.server.text_document_publish_diagnostics)
        self.callers = Callers()
        self.report = CheckReport((), (), (), {})
        self.results = Results()
        self.on_results: Callable[[], None] = lambda: None
        self._checks = Checks(self.workspace, self._heard_news, client.redraw)
        self.hints = TextHints(self._checks, client.redraw_hints)
        self._are_hints_due = False
        self._calm = Calm()
        self.documents.on_edit = self._edited
        self._results_as_probed = Results()
        self._is_checked: dict[str, bool] = {}  # for each open file
        self._refusals: dict[Candidate, bool] = {}
        self._disk = DiskWatch()
        self._surroundings: set[str] = set()
        self._due: asyncio.Handle | None = None
        self._patience: asyncio.TimerHandle | None = None
        self._reviewing: asyncio.Task[None] | None = None

    def changed(self) -> None:
        self._cancel_plans()
        self._due = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._begin)

    def rearranged(self) -> None:
        """A file was opened, closed or saved, or the settings may have changed."""
        open_paths = self.documents.by_path.keys()
        self._surroundings = surroundings(open_paths)
        self._disk.watch(self._surroundings.union(self.report.digests.keys() - open_paths))
        known = self._is_checked if self._is_checked.keys() != open_paths else {}
        if self._is_checked.keys() != open_paths:
            self._calm.finish()
        self._is_checked = {
            path: known[path] if path in known else not self.workspace.is_excluded(path)
            for path in open_paths
        }
        self.callers.search_again()
        self.changed()

    def finish_writing(self) -> None:
        """Shows the findings as they are, whatever is half written."""
        self._calm.finish()
        self.changed()

    def cursor_at(self, path: str, lines: range) -> None:
        if self._calm.cursor_at(path, lines):
            self.changed()

    def look_at_disk(self) -> None:
        if self._disk.has_changed():
            self.rearranged()

    def catch_up(self) -> None:
        """Moves what is known to the current texts. It waits for no analysis."""
        if self._due:
            self._refresh()

    async def settle(self, uri: str, *, with_hints: bool = False) -> None:
        """Waits until the findings and the analysis of a document are complete, or over their budget."""
        path = self.documents.path_of(uri)

        def is_settled() -> bool:
            self.catch_up()
            return self._checks.is_settled(path) and not (with_hints and self._are_hints_due)

        await self._checks.until(is_settled)

    def show_results(self, results: Results) -> None:
        self._results_as_probed = results
        self._refresh()
        self.client.redraw()

    def findings_in(self, path: str) -> list[Finding]:
        """Without those that are held back."""
        return [f for f in self.report.findings if f.span.path == path and f not in self._calm.held]

    def is_refused(self, finding: Finding, fix: Fix) -> bool:
        """Whether the gate refuses a repair. It takes another analysis, so it is asked only on demand."""
        if fix.safety == "unsafe" and (finding, fix) not in self._refusals:
            self._refusals[finding, fix] = bool(refusals(self.workspace, [(finding, fix)]))
        return self._refusals.get((finding, fix), False)

    def analysis(self, path: str) -> Analysis | None:
        """That of the current text, if it is complete."""
        check = self._checks.by_path.get(path)
        return check.analysis if check and check.is_current else None

    def close(self) -> None:
        self._cancel_plans()
        self._checks.close()
        self.workspace.shut_down()
        self.diagnostics.pages.close()

    def _edited(self, before: Source, after: Source) -> None:
        change = TextChange.between(after.path, before.lines, after.lines)
        self.hints.follow(change)
        check = self._checks.by_path.get(after.path)
        if check and (check.inspection or check.is_overdue):  # or all that it had would seem to be new
            self._calm.edited(after, change)

    def _cancel_plans(self) -> None:
        for plan in (self._due, self._patience, self._reviewing):
            if plan:
                plan.cancel()
        self._due = None

    def _heard_news(self) -> None:
        self._cancel_plans()
        self._due = asyncio.get_running_loop().call_soon(self._refresh)

    def _begin(self) -> None:
        """Publishing takes time for each open file, so it waits a moment for the check of a new text."""
        self._follow()
        delay = _ANSWER_SECONDS if self._checks.waiting() else 0
        self._due = asyncio.get_running_loop().call_later(delay, self._refresh)

    def _follow(self) -> None:
        texts = {path: document.source for path, document in self.documents.by_path.items()}
        self._checks.follow(texts, {path: texts[path] for path in texts if self._is_checked.get(path)})

    def _refresh(self) -> None:
        """Starts the checks that are due, and publishes what is known."""
        self._cancel_plans()
        self._refusals.clear()
        self._follow()
        waiting, earlier = self._checks.waiting(), self.results
        static = self._checks.report(waiting)
        self.results = self._results_as_probed.moved(self.workspace.source)
        findings = merge(static.findings, [f for f in self.results.findings if f.span.path not in waiting])
        report = self.workspace.filtered(static._replace(findings=findings))
        # The user's Python tools report syntax errors, and may know newer syntax than we do.
        shown = [finding for finding in report.findings if finding.rule != "syntax-error"]
        self._publish(shown, waiting)
        self._tell(problem for problem in report.problems if problem not in self.report.problems)
        unchanged = [
            problem for problem in self.report.problems if waiting and problem not in report.problems
        ]
        self.report = report._replace(findings=shown, problems=[*report.problems, *unchanged])
        read = {*report.digests, *self.results.lines, *self.callers.paths}
        self._disk.watch(self._surroundings | (read - self.documents.by_path.keys()))
        self._are_hints_due = not self._calm.is_unfinished
        self._reviewing = asyncio.create_task(self._review())
        if self.results != earlier:
            self.on_results()

    def _publish(self, findings: list[Finding], waiting: Collection[str]) -> None:
        checks = self._checks.by_path
        written = checks.get(self._calm.path or "")
        findings = self._calm.shown(findings, written.broken if written else (), waiting)
        findings += [_notice(check.source) for check in checks.values() if check.is_overdue and check.source]
        self.diagnostics.publish(self.results.marks(findings), waiting)
        if self._calm.patience:
            self._patience = asyncio.get_running_loop().call_later(self._calm.patience, self._paused)

    def _paused(self) -> None:
        self._calm.pause()
        self.changed()

    async def _review(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        await asyncio.gather(self._update_hints(), self._look_around())

    async def _update_hints(self) -> None:
        try:
            if self._are_hints_due:
                await self.hints.update(on_overdue=self._stop_awaiting_hints)
        except Exception:
            logging.exception("the hints could not be made")
        self._stop_awaiting_hints()

    def _stop_awaiting_hints(self) -> None:
        self._are_hints_due = False
        self._checks.wake()

    async def _look_around(self) -> None:
        checked = [path for path, is_checked in self._is_checked.items() if is_checked]
        folders = sorted(filter(None, set(map(self.client.folder_of, checked))))
        await self._checks.review(await self.callers.find(checked, folders))

    def _tell(self, problems: Iterable[Problem]) -> None:
        for path, message in problems:
            if path:
                self.client.log(f"{path}: {message}")
            else:
                self.client.show(message)


def _notice(source: Source) -> Finding:
    return Finding("partial-check", "info", _PARTIAL, Span(source.path, 1, 1, 1, len(source.lines[0]) + 1))
