"""Runs probes, one at a time and off the event loop. Only a command or the user's own setting gets here."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from gradsense.findings import Finding
from gradsense.lsp import views
from gradsense.lsp.progress import logged_output, progress
from gradsense.lsp.results import Results, Target, brief
from gradsense.lsp.session import Session
from gradsense.lsp.threads import in_background, on_loop
from gradsense.probe.interpreter import ProbeError
from gradsense.source.files import is_notebook
from gradsense.workspace.probing.job import Job, JobListener, Outcome

if TYPE_CHECKING:
    from gradsense.workspace.probing.prober import Prober

T = TypeVar("T")
SPARE_SECONDS = 300
_SECONDS_TO_STOP = 15


class Probes:
    def __init__(self, session: Session) -> None:
        self.running: Target | None = None
        self.outcome: Outcome | None = None
        self._session = session
        self._cancel = threading.Event()  # of every probe asked for since the last stop
        self._running_cancel = self._cancel
        self._turn = asyncio.Lock()
        self._busy = threading.Lock()  # held by the thread that follows a run
        self._tasks: set[asyncio.Task[None]] = set()
        session.on_results = self._announce

    @cached_property
    def prober(self) -> "Prober":
        from gradsense.workspace.probing.prober import Prober

        return Prober(SPARE_SECONDS)

    def start(self, target: Target, work: Callable[[], Awaitable[object]] | None = None) -> None:
        """Takes over from a probe that is still running. `work` stands in for a plain probe."""
        if not self._session.client.is_trusted:
            self._session.client.show("a probe runs your code, so it needs a trusted workspace.")
            return
        self.stop()
        task = asyncio.create_task(self._in_turn(target, work or (lambda: self.probe(target)), self._cancel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def stop(self) -> None:
        self._cancel.set()
        self._cancel = threading.Event()

    def clear(self) -> None:
        self.outcome = None
        self._session.show_results(Results())

    def close(self) -> None:
        self.stop()
        if self._busy.acquire(timeout=_SECONDS_TO_STOP):
            self._busy.release()
        if "prober" in vars(self):
            self.prober.close()

    async def probe(self, target: Target) -> Outcome:
        job, prober, session = await self._job(target), self.prober, self._session

        def show_so_far(findings: list[Finding]) -> None:
            if findings:
                texts = session.workspace.variant(job.sources.values())
                session.show_results(Results(target, findings=findings).of_texts(texts.source))

        on_findings = on_loop(show_so_far)
        outcome = await self.follow(
            f"Probing {target.model or unquote(os.path.basename(target.path))}",
            lambda listener: prober.probe(job, listener._replace(on_findings=on_findings)),
        )
        self.adopt(target, outcome)
        return outcome

    async def follow(self, title: str, run: Callable[[JobListener], T]) -> T:
        client, cancel = self._session.client, self._running_cancel

        def exclusively(listener: JobListener) -> T:
            with self._busy:
                return run(listener)

        client.log(title)
        async with progress(client, title, cancel.set) as update:
            with logged_output(client) as log:
                listener = JobListener(on_progress=on_loop(update), on_output=on_loop(log), cancel=cancel)
                return await in_background(lambda: exclusively(listener))

    def adopt(self, target: Target, outcome: Outcome) -> None:
        client, report = self._session.client, outcome.report
        self.outcome = outcome
        findings = [*outcome.live, *self._only_read_in_closed_files(outcome)]
        results = Results(target, brief(report, outcome.findings), findings, report.flow, report.tensors)
        self._session.show_results(results.of_texts(outcome.workspace.source))
        is_news = report.ending != "cancelled" and (report.failure or not report.backwards)
        (client.show if is_news else client.log)(_for_editor(outcome.summary))
        for note in outcome.notes:
            client.log(_for_editor(note))

    def _only_read_in_closed_files(self, outcome: Outcome) -> Iterator[Finding]:
        """The lens counts these faults, and nothing else would show them."""
        for finding in outcome.findings:
            is_open = finding.span.path in self._session.documents.by_path
            if not is_open and finding.severity != "info" and "probe" not in finding.evidence:
                yield finding

    async def _in_turn(
        self, target: Target, work: Callable[[], Awaitable[object]], cancel: threading.Event
    ) -> None:
        async with self._turn:
            if cancel.is_set():
                return
            self._running_cancel = cancel
            self._set_running(target)
            try:
                await work()
            except ProbeError as error:
                self._session.client.show(str(error))
            except Exception as error:
                self._session.client.show(f"the probe failed, through a fault in gradsense: {error!r}")
                raise
            finally:
                self._set_running(None)

    async def _job(self, target: Target) -> Job:
        session = self._session
        settings = await session.client.settings(target.path)
        # As the editor itself would run it: a notebook beside its file, a script at the top of its project.
        folder = None if is_notebook(target.path) else session.client.folder_of(target.path)
        sources = {path: document.source for path, document in session.documents.by_path.items()}
        return Job(
            target.path,
            target.model,
            args=target.args,
            python=settings.python,
            folder=folder,
            sources=sources,
        )

    def _set_running(self, target: Target | None) -> None:
        self.running = target
        self._announce()
        self._session.client.redraw()

    def _announce(self) -> None:
        if self._session.client.wants_probe_state:
            views.announce(self._session, is_running=self.running is not None)


def _for_editor(message: str) -> str:
    """A probe's remedies name the options of the command line."""
    if " --python" in message:
        return f"{message} In the editor, that is the setting gradsense.python."
    if any(f" --{option}" in message for option in ("timeout", "steps", "input")):
        return f"{message} In the editor, such options come from [tool.gradsense.probe]."
    return message
