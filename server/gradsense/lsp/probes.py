"""Runs probes, one at a time and off the event loop. Only a command or the user's own setting gets here."""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar

from lsprotocol import types

from gradsense.findings import Finding
from gradsense.lsp.advice import for_editor
from gradsense.lsp.progress import logged_output, progress
from gradsense.lsp.questions import Questions, split_arguments
from gradsense.lsp.results import Results, Target, failure_at
from gradsense.lsp.session import Session
from gradsense.lsp.targets import entry_points
from gradsense.lsp.threads import in_background, on_loop
from gradsense.lsp.views import PANEL, Views
from gradsense.probe.interpreter import ProbeError
from gradsense.probe.report import ModelGuess
from gradsense.source.files import is_notebook
from gradsense.workspace.probing.job import Job, JobListener, Outcome

if TYPE_CHECKING:
    from gradsense.workspace.probing.prober import Prober

T = TypeVar("T")
SPARE_SECONDS = 300
_SECONDS_TO_STOP = 15
_VERDICTS = {
    "agrees": "the gradcheck agrees.",
    "differs": "the gradcheck found a wrong gradient.",
    "undecided": "the gradcheck could not decide.",
}


class Probes:
    def __init__(self, session: Session) -> None:
        self.running: Target | None = None
        self.questions = Questions(session)
        self.views = Views(session)
        self._session = session
        self._cancel = threading.Event()  # of every probe asked for since the last stop
        self._running_cancel = self._cancel
        self._turn = asyncio.Lock()
        self._busy = threading.Lock()  # held by the thread that follows a run
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_by_saving = False
        self._began = 0.0  # when the texts of the running probe were taken
        self._was_outdated = False
        session.on_results = self._announce

    @cached_property
    def prober(self) -> "Prober":
        from gradsense.workspace.probing.prober import Prober

        return Prober(SPARE_SECONDS)

    def start(
        self, target: Target, work: Callable[[], Awaitable[object]] | None = None, *, by_saving: bool = False
    ) -> None:
        """Takes over from a probe that is still running. `work` stands in for a plain probe."""
        if self._is_allowed():
            self.stop()
            self._is_by_saving = by_saving
            run = self._survey if target.mode == "models" else self.probe
            self._spawn(self._in_turn(target, work or (lambda: run(target)), self._cancel))

    def ask_and_start(self, target: Target) -> None:
        subject = self._subject_of(target)

        async def ask() -> None:
            if subject and await self.questions.ask(subject):
                self.start(target)

        if not subject:
            self._session.client.show("arguments belong to a file or a class, so probe one of those first.")
        elif not self._session.client.can_ask:
            self._session.client.show("this editor cannot ask for arguments. The manual has its set-up.")
        elif self._is_allowed():
            self._spawn(ask())

    def choose_interpreter(self, target: Target) -> None:
        client = self._session.client

        async def ask() -> None:
            outcome = self._session.results.outcome
            used = (await client.settings(target.path)).python or (outcome.report.python if outcome else "")
            typed = await client.ask("The Python for probes, or its environment's folder", used)
            if typed is not None:
                client.chosen_python = typed
                self.start(target)

        if client.has_panels:
            client.server.protocol.notify(PANEL, {"name": "interpreter"})
        elif not client.can_ask:
            client.show("set gradsense.python, in the editor's settings, to the Python that has your torch.")
        elif self._is_allowed():
            self._spawn(ask())

    def stop(self) -> None:
        self._cancel.set()
        self._cancel = threading.Event()

    def clear(self) -> None:
        self._session.show_results(Results())

    def close(self) -> None:
        self.stop()
        if self._busy.acquire(timeout=_SECONDS_TO_STOP):
            self._busy.release()
        if "prober" in vars(self):
            self.prober.close()
        self.views.close()

    async def probe(self, target: Target) -> Outcome:
        job, prober, session = await self._job(target), self.prober, self._session

        def show_so_far(findings: list[Finding]) -> None:
            if findings:
                texts = session.workspace.variant(job.sources.values())
                session.show_results(Results(target, findings=findings).of_texts(texts.source))

        on_findings = on_loop(show_so_far)
        outcome = await self.follow(
            f"Probing {target.name}",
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
        from gradsense.lsp.conclusions import results_of_probe

        session, report = self._session, outcome.report
        if report.guess:
            self.questions.guesses[target.key] = report.guess
        session.show_results(results_of_probe(session, target, outcome, self._line_of(target), self._began))
        for note in outcome.notes:
            session.client.log(for_editor(note))
        summary = for_editor(outcome.summary)
        is_fruitless = not report.backwards and report.ending != "autograd-error"  # which is a finding
        if report.ending != "cancelled" and (report.failure or is_fruitless):
            self._offer_remedies(target, summary)
            return
        is_news = report.ending == "autograd-error" and not report.backwards
        (session.client.show if is_news else session.client.log)(summary)
        if report.gradcheck and report.ending != "cancelled":
            from gradsense.workspace.probing.gradchecking import lines

            details = [line for line in lines(report.gradcheck, outcome.place) if not line.startswith(" ")]
            message = " ".join([_VERDICTS[report.gradcheck.verdict], *details])
            session.client.show(for_editor(message), types.MessageType.Info)

    async def _survey(self, target: Target) -> None:
        from gradsense.lsp.conclusions import results_of_survey
        from gradsense.lsp.surveys import survey

        job, session = await self._job(target), self._session
        result, workspace = await self.follow(
            f"Probing {target.name}", lambda listener: survey(job, self.questions.answers, listener)
        )
        for tried, *_, trials in result.classes:
            if trials:
                self.questions.guesses[tried.path, tried.name] = ModelGuess(trials[0].init, trials[0].input)
        results = results_of_survey(session, target, result, workspace, self._began)
        session.show_results(results)
        for note in (*(f"{node.label}: {node.description}" for node in results.tree), *result.notes):
            session.client.log(for_editor(note))
        if self._running_cancel.is_set():
            return
        if result.failure or not any(one.trials for one in result.classes):
            reasons = (f"{one.tried.name}: {one.reason}" for one in result.classes)
            reason = next(
                chain((mark.message for mark in results.failures), reasons), "no class could be run"
            )
            self._offer_remedies(target, for_editor(result.failure or reason))
        else:
            session.client.show(f"{target.name}: {results.summary}.", types.MessageType.Info)

    def _offer_remedies(self, target: Target, cause: str) -> None:
        client = self._session.client
        remedies: dict[str, Callable[[], None]] = {"Show Log": self.views.show_log}
        if client.can_ask or client.has_panels:
            remedies["Choose Interpreter"] = lambda: self.choose_interpreter(target)
        if client.can_ask and self._subject_of(target):
            remedies["Enter Arguments"] = lambda: self.ask_and_start(target)
        # In some editors a question takes the keyboard, which saving a file must not do.
        self._spawn(client.offer(cause, {} if self._is_by_saving and not client.has_panels else remedies))

    async def _in_turn(
        self, target: Target, work: Callable[[], Awaitable[object]], cancel: threading.Event
    ) -> None:
        session = self._session
        async with self._turn:
            if cancel.is_set():
                return
            self._running_cancel = cancel
            self._set_running(target)
            try:
                await work()
            except ProbeError as error:
                cause, source_of = for_editor(str(error)), session.workspace.source
                mark = failure_at(target.path, self._line_of(target), cause, source_of)
                session.show_results(Results(target, "the run failed", failures=mark).of_texts(source_of))
                self._offer_remedies(target, cause)
            except Exception as error:
                session.client.show(f"the probe failed, through a fault in gradsense: {error!r}")
                raise
            finally:
                self._set_running(None)

    async def _job(self, target: Target) -> Job:
        session, answers = self._session, self.questions.answers(target)
        settings = await session.client.settings(target.path)
        # As the editor itself would run it: a notebook beside its file, a script at the top of its project.
        folder = None if is_notebook(target.path) else session.client.folder_of(target.path)
        sources = {path: document.source for path, document in session.documents.by_path.items()}
        self._began = time.time()
        return Job(
            target.path,
            target.model,
            args=split_arguments(answers.arguments or self.questions.answers(Target(target.path)).arguments),
            python=settings.python,
            variables=settings.variables,
            folder=folder,
            sources=sources,
            init=answers.init,
            input=answers.input,
            gradcheck=target.mode == "gradcheck",
        )

    def _subject_of(self, target: Target) -> Target | None:
        """Whose arguments to ask for. A folder has none, but one of its classes may lack them."""
        results = self._session.results
        unbuilt = results.unbuilt if results.target == target else None
        return unbuilt or (None if os.path.isdir(target.path) else target)

    def _line_of(self, target: Target) -> int:
        places = entry_points(self._session, target.path)
        return next((span.line for model, span in places if model == target.model), 1)

    def _is_allowed(self) -> bool:
        if not self._session.client.is_trusted:
            self._session.client.show("a probe runs your code, so it needs a trusted workspace.")
        return self._session.client.is_trusted

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _set_running(self, target: Target | None) -> None:
        self.running = target
        self._announce()
        self._session.client.redraw()

    def _announce(self) -> None:
        self.views.update(is_running=self.running is not None)
        # An editor asks again for the lenses and hints of the file that was edited, and of no other.
        if self._was_outdated != self._session.results.is_outdated:
            self._was_outdated = not self._was_outdated
            self._session.client.redraw()
