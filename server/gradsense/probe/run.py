"""Following one run to its end."""

import os
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gradsense.agent.protocol import CacheFolder, Request, is_within
from gradsense.facts import Evidence
from gradsense.probe import changes, endings
from gradsense.probe.decoding import Decoder
from gradsense.probe.environment import Variables
from gradsense.probe.keeping import KeptDownloads
from gradsense.probe.process import AgentProcess
from gradsense.probe.report import Ending, Progress, Report
from gradsense.probe.transcript import Message, Transcript

DEFAULT_TIMEOUT = 120.0
CANCELLED = "The probe was cancelled."
_POLL_SECONDS = 0.02
_SECONDS_TO_REPORT = 10.0


class Launch(NamedTuple):
    request: Request
    python: str
    folder: str  # the working directory
    texts: Mapping[str, str | bytes | None]  # seen in place of the files at these paths; None hides one
    timeout: float = DEFAULT_TIMEOUT
    variables: Variables = ()  # beside our own

    def as_named(self, filename: str) -> str:
        """The path of a file as the user knows it."""
        # Python resolves the links in a script's folder, and the system those in the working folder.
        path = os.path.normpath(os.path.join(self.folder, filename))
        named = self.folder if self.request.kind == "module" else os.path.dirname(self.request.target)
        named = self.request.target if os.path.isdir(self.request.target) else named
        for folder in (named, self.folder):
            if is_within(path, real := os.path.realpath(folder)):
                return os.path.join(folder, os.path.relpath(path, real))
        return path


def ignore(news: object) -> None:
    pass


class Observer(NamedTuple):
    on_output: Callable[[str], None] = ignore  # called on another thread
    on_progress: Callable[[Progress], None] = ignore
    on_evidence: Callable[[Evidence], None] = ignore
    cancel: threading.Event | None = None
    on_message: Callable[[Message], None] = ignore


class ProbeRun:
    def __init__(self, process: AgentProcess, launch: Launch, observer: Observer) -> None:
        self._process = process
        self._launch = launch
        self._observer = observer
        self._transcript = Transcript(Decoder(launch.as_named), launch.request)
        self._progress = Progress()

    def follow(self) -> Report | None:
        """Runs the program to its end. None if it has to be run again in a cold process."""
        self._process.begin(self._launch.request, self._launch.texts, self._observer.on_output)
        interruption = self._wait()
        if self._transcript.wants_cold_start:
            return None
        self._collect_final_messages()
        status = self._process.status
        self._process.kill()
        self._listen()
        self._transcript.judge_unfinished()
        return self._with_file_changes(self._conclude(interruption, status))

    def _wait(self) -> Ending | None:
        deadline = time.monotonic() + self._launch.timeout
        cancel = self._observer.cancel or threading.Event()
        while self._process.status is None:
            self._listen()
            if self._transcript.wants_cold_start or self._has_ended("stopped", "autograd-error"):
                break
            time.sleep(_POLL_SECONDS)  # not cancel.wait, whose lock a signal handler could meet
            if cancel.is_set():
                return "cancelled"
            if time.monotonic() > deadline:
                return "timeout"
        return None

    def _collect_final_messages(self) -> None:
        self._listen()
        self._process.ask_to_stop()
        # Before the first backward there is little to wait for, and a hung process says nothing.
        deadline = time.monotonic() + (_SECONDS_TO_REPORT if self._transcript.is_awaiting_ranks else 1)
        while self._process.status is None and time.monotonic() < deadline:
            if self._has_ended("stopped", "autograd-error") and not self._transcript.is_awaiting_ranks:
                break
            time.sleep(_POLL_SECONDS)
            self._listen()

    def _listen(self) -> None:
        transcript = self._transcript
        revision = transcript.revision
        for sender, message in self._process.messages():
            transcript.hear(sender, message)
            self._observer.on_message(message)
        if transcript.furthest != self._progress:
            self._progress = transcript.furthest
            self._observer.on_progress(self._progress)
        if transcript.revision != revision:
            self._observer.on_evidence(transcript.evidence())

    def _has_ended(self, *ways: Ending) -> bool:
        return any(end["ending"] in ways for end in self._transcript.ends.values())

    def _conclude(self, interruption: Ending | None, status: int | None) -> Report:
        transcript = self._transcript
        has_died = any(end.get("symptom") == "no-data" for end in transcript.ends.values())
        if interruption and not (has_died and interruption == "timeout"):
            return self._interrupted(interruption)
        # A launcher's own failure only follows from that of a rank, which has the user's line.
        ends = sorted(transcript.ends.values(), key=lambda end: not end.get("at"))
        if explained := next((end for end in ends if end["ending"] == "autograd-error"), None):
            report = transcript.report("autograd-error")
            return report._replace(error=explained["error"], last_line=transcript.line(explained["at"]))
        if self._has_ended("stopped") and not status:
            return transcript.report("stopped")
        if status == 0 and transcript.ends:
            return transcript.report("finished")
        report = transcript.report("crashed")
        python, output = self._launch.python, self._process.output_tail
        if crash := next((end for end in ends if end["ending"] == "crashed"), None):
            failure = endings.of_exception(crash, python, self._launch.request.device == "cpu", output)
            return report._replace(
                failure=failure,
                error=crash["error"],
                may_be_autograd=crash["symptom"] == "autograd",
                last_line=transcript.line(crash["at"]),
            )
        return report._replace(
            failure=endings.of_silent_death(status, python, output, bool(transcript.progress)),
            last_line=endings.line_of_native_crash(output, self._launch.folder),
        )

    def _interrupted(self, ending: Ending) -> Report:
        report = self._transcript.report(ending)._replace(last_line=self._progress.at)
        if ending == "cancelled":
            return report._replace(failure=CANCELLED)
        if report.backwards:
            return report
        return report._replace(
            failure=f"The program ran no backward pass within {self._launch.timeout:g} s. "
            "If it is slow rather than stuck, raise --timeout."
        )

    def _with_file_changes(self, report: Report) -> Report:
        scratch, request = self._process.scratch, self._launch.request
        scratch.unlock()
        changed = changes.redirected(scratch) - {os.path.realpath(path) for path in self._launch.texts}
        notes = [*report.notes, *endings.guard_notes(self._transcript.blocked, self._process)]
        kept = KeptDownloads(request).keep(scratch, self._transcript.finished, report)
        if kept.files:
            store = CacheFolder(request.store).downloads
            notes.append(f"What the program downloaded or compiled is kept for the next probe, in {store}.")
        return report._replace(
            redirected=tuple(sorted(changed - kept.managed)),
            notes=tuple(dict.fromkeys(notes)),
            python=self._launch.python,
        )
