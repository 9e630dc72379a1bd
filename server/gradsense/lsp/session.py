"""Keeps the findings in step with the editor's texts. All of it runs on the event loop."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable

from gradsense.findings import Finding, Fix
from gradsense.flow.analysis import Analysis
from gradsense.lsp.callers import Callers
from gradsense.lsp.calm import Calm
from gradsense.lsp.client import Client
from gradsense.lsp.diagnostics import Diagnostics
from gradsense.lsp.disk import DiskWatch, surroundings
from gradsense.lsp.documents import Documents
from gradsense.lsp.memory import Collector
from gradsense.lsp.results import Results
from gradsense.lsp.threads import on_loop
from gradsense.workspace.garbage import collection_paused
from gradsense.workspace.gate import Candidate, refusals
from gradsense.workspace.probing.merging import merge
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Options, Workspace

# A check waits until the keystrokes that queued up behind the last one have been read.
_QUIET_SECONDS = 0.001
_QUIET_SHARE_OF_LAST_CHECK = 0.05


class Session:
    def __init__(self, client: Client, encoding: str) -> None:
        self.client = client
        self.workspace = Workspace(Options(for_hover=True), on_settled=on_loop(self._settled))
        self.documents = Documents(self.workspace, encoding, [*client.folders, os.path.expanduser("~")][0])
        self.diagnostics = Diagnostics(self.documents, client.server.text_document_publish_diagnostics)
        self.callers = Callers(self.workspace)
        self.report = CheckReport((), (), (), {})
        self.results = Results()
        self.on_results: Callable[[], None] = lambda: None
        self._calm = Calm()
        self.documents.on_edit = self._calm.edited
        self._patience: asyncio.TimerHandle | None = None
        self._results_as_probed = Results()
        self._checked: list[str] = []
        self._analyses: dict[str, Analysis | None] = {}
        self._refusals: dict[Candidate, bool] = {}
        self._disk = DiskWatch()
        self._collector = Collector()
        self._surroundings: set[str] = set()
        self._due: asyncio.TimerHandle | None = None
        self._last_check_seconds = 0.0
        self._consulting: asyncio.Task[None] | None = None

    def changed(self) -> None:
        if self._due:
            self._due.cancel()
        if self._patience:
            self._patience.cancel()
        if self._consulting:
            self._consulting.cancel()
        quiet = _QUIET_SECONDS + _QUIET_SHARE_OF_LAST_CHECK * self._last_check_seconds
        self._due = asyncio.get_running_loop().call_later(quiet, self.catch_up)

    def rearranged(self) -> None:
        """A file was opened, closed or saved, or the settings may have changed."""
        open_paths = list(self.documents.by_path)
        self._surroundings = surroundings(open_paths)
        self._disk.watch(self._surroundings.union(self.report.digests.keys() - open_paths))
        checked = [path for path in open_paths if not self.workspace.is_excluded(path)]
        if checked != self._checked:
            self._checked = checked
            self._calm.finish()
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
        """Call it before answering a request, so that the answer is about the current text."""
        if self._due is None:
            return
        self._due.cancel()
        self._due = None
        started = time.thread_time()
        self._check()
        self._last_check_seconds = time.thread_time() - started
        asyncio.get_running_loop().call_soon(self._collector.after_work, self._last_check_seconds)
        self._consulting = asyncio.create_task(self._consult_callers())

    def show_results(self, results: Results) -> None:
        self._results_as_probed = results
        self.changed()
        self.catch_up()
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
        if path in self._checked and path not in self._analyses:
            self._analyses[path] = self.workspace.analysis(path)
        return self._analyses.get(path)

    def close(self) -> None:
        self.workspace.shut_down()
        self.diagnostics.pages.close()

    def _check(self) -> None:
        self._analyses.clear()
        self._refusals.clear()
        earlier = self.results
        with collection_paused():  # until the diagnostics are out
            static = self.workspace.check(self._checked, filtered=False)
            self.results = self._results_as_probed.moved(self.workspace.source)
            findings = merge(self.callers.amended(static.findings), self.results.findings)
            report = self.workspace.filtered(static._replace(findings=findings))
            # The user's Python tools report syntax errors, and may know newer syntax than we do.
            shown = [finding for finding in report.findings if finding.rule != "syntax-error"]
            self._publish(shown)
        self._tell(problem for problem in report.problems if problem not in self.report.problems)
        self.report = report._replace(findings=shown)
        read = {*report.digests, *self.results.lines, *self.callers.paths}
        self._disk.watch(self._surroundings | (read - self.documents.by_path.keys()))
        if self.results != earlier:
            self.on_results()

    def _publish(self, findings: list[Finding]) -> None:
        written = self.documents.by_path.get(self._calm.path or "")
        shown = self._calm.shown(findings, written.source.parsed.broken if written else ())
        self.diagnostics.publish(self.results.marks(shown))
        if self._patience:
            self._patience.cancel()
        if self._calm.patience:
            self._patience = asyncio.get_running_loop().call_later(self._calm.patience, self._paused)

    def _paused(self) -> None:
        self._calm.pause()
        self.changed()

    async def _consult_callers(self) -> None:
        folders = {self.client.folder_of(path) for path in self._checked}
        started = time.thread_time()
        if await self.callers.consult(self._checked, sorted(filter(None, folders))):
            self._check()
        self._collector.after_work(time.thread_time() - started)

    def _tell(self, problems: Iterable[Problem]) -> None:
        for path, message in problems:
            if path:
                self.client.log(f"{path}: {message}")
            else:
                self.client.show(message)

    def _settled(self) -> None:
        self.changed()
        self.client.redraw()
