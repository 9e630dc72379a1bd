"""Following the probe of a library, and starting it again for the classes that a lost process has left."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import NamedTuple

from gradsense.agent.counting import SETTLED
from gradsense.agent.protocol import ClassOutcome, ModuleClass, is_within
from gradsense.probe.decoding import Decoder
from gradsense.probe.launcher import Launcher
from gradsense.probe.report import Report
from gradsense.probe.run import DEFAULT_TIMEOUT, Launch, Observer
from gradsense.probe.transcript import Message, Transcript

CAN_FORK = sys.platform not in ("win32", "darwin")  # on macOS, torch's system libraries do not survive it
_POLL_SECONDS = 0.05


class TrialSetting(NamedTuple):
    init: str
    input: str
    method: str = "forward"
    device: str = "cpu"
    option: str = ""  # the boolean argument that was set the other way
    steps: int = SETTLED
    at_zero: bool = False
    is_finite: bool = True  # of the model's output


class TrialResult(NamedTuple):
    number: int  # of the class
    setting: TrialSetting
    report: Report


class Settled(NamedTuple):
    number: int
    outcome: ClassOutcome
    reason: str = ""
    seconds: float | None = None  # of CPU time


class LibraryRun:
    def __init__(self, launcher: Launcher, launch: Launch, cancel: threading.Event) -> None:
        """The launch's timeout is for each class, and for each import."""
        self._launcher, self._launch, self._cancel = launcher, launch, cancel
        self._decoder = Decoder(launch.as_named)
        self.reports: list[Report] = []  # of the processes

    def follow(self, classes: Sequence[ModuleClass], jobs: int) -> Iterator[TrialResult | Settled]:
        """One process forks for each class. Where it cannot, `jobs` processes share the files."""
        paths = {path: index for index, path in enumerate(dict.fromkeys(one.path for one in classes))}
        count = 1 if CAN_FORK else min(jobs, len(paths))
        request = self._launch.request._replace(forks=jobs if CAN_FORK else 0, seconds=self._launch.timeout)
        launch = self._launch._replace(request=request, timeout=math.inf)
        news: SimpleQueue[Message | Settled] = SimpleQueue()
        shares = ([one for one in classes if paths[one.path] % count == index] for index in range(count))
        lanes = [_Lane(self._launcher, launch, share, news) for share in shares]
        with ThreadPoolExecutor(count) as threads:
            running = [threads.submit(lane.run) for lane in lanes]
            try:
                while not all(future.done() for future in running) or not news.empty():
                    for lane in lanes:
                        lane.watch(self._cancel.is_set())
                    with contextlib.suppress(Empty):
                        item = news.get(timeout=_POLL_SECONDS)
                        yield item if isinstance(item, Settled) else self._decoded(item)
            finally:
                for lane in lanes:
                    lane.watch(is_cancelled=True)
        self.reports = [report for future in running for report in future.result()]

    def _decoded(self, message: Message) -> TrialResult:
        transcript = Transcript(self._decoder)
        for fact in message["facts"]:
            transcript.add_fact(fact)
        transcript.add_record(message["record"])
        setting = TrialSetting(**message["setting"])
        return TrialResult(message["number"], setting, transcript.report("finished"))


class _Lane:
    """One process at a time, until each of its classes is settled."""

    def __init__(
        self,
        launcher: Launcher,
        launch: Launch,
        classes: list[ModuleClass],
        news: "SimpleQueue[Message | Settled]",
    ) -> None:
        self._launcher, self._launch, self._news = launcher, launch, news
        self._pending = {one.number: one for one in classes}
        self._lost: dict[int, int | None] = {}  # the status of each fork that has ended without a word
        self._busy_with: Sequence[ModuleClass] = ()  # the classes that are to blame if the process ends now
        self._is_importing = self._is_cancelled = False
        self._deadline = math.inf
        self._stop = threading.Event()

    def run(self) -> list[Report]:
        reports = []
        while self._pending:
            self._stop.clear()
            if self._is_cancelled:
                break
            self._busy_with, self._deadline = (), time.monotonic() + DEFAULT_TIMEOUT
            left = len(self._pending)
            request = self._launch.request._replace(classes=list(self._pending.values()))
            observer = Observer(cancel=self._stop, on_message=self._hear)
            report = self._launcher.run(self._launch._replace(request=request), observer)
            for number, status in self._lost.items():
                self._settle(_lost(number, status, request.seconds))
            if not self._is_cancelled:
                self._blame(report)
            is_stuck = len(self._pending) == left or self._is_cancelled
            reports.append(report if is_stuck else report._replace(failure=""))
            if is_stuck:
                break
        return reports

    def watch(self, is_cancelled: bool) -> None:
        self._is_cancelled |= is_cancelled
        if self._is_cancelled or time.monotonic() > self._deadline:
            self._stop.set()

    def _hear(self, message: Message) -> None:
        match message["kind"]:
            case "trial":
                self._news.put(message)
            case "settled":
                self._settle(Settled(**{key: value for key, value in message.items() if key != "kind"}))
            case "lost" if message["status"] == 0:  # its last words may not have been read yet
                self._lost[message["number"]] = 0
            case "lost":
                self._settle(_lost(message["number"], message["status"], self._launch.request.seconds))
            case "importing":
                path = message["path"]
                self._begin(
                    [one for one in self._pending.values() if path and is_within(one.path, path)], True
                )
            case "exercising":
                self._begin([self._pending[message["number"]]], False)

    def _begin(self, classes: Sequence[ModuleClass], is_importing: bool) -> None:
        self._busy_with, self._is_importing = classes, is_importing
        self._deadline = time.monotonic() + self._launch.request.seconds if classes else math.inf

    def _blame(self, report: Report) -> None:
        is_late, seconds = report.ending == "cancelled", self._launch.request.seconds
        for one in self._busy_with:
            if self._is_importing:
                why = f"took more than {seconds:g} s" if is_late else "ended its process"
                self._settle(Settled(one.number, "not-imported", f"the import {why}"))
            else:
                self._settle(_lost(one.number, None if is_late else 1, seconds))

    def _settle(self, settled: Settled) -> None:
        if self._pending.pop(settled.number, None):
            self._news.put(settled)


def _lost(number: int, status: int | None, seconds: float) -> Settled:
    if status is None:
        return Settled(number, "timeout", f"it took more than {seconds:g} s; --timeout gives it longer")
    if status >= 0:
        return Settled(number, "crashed", "it ended its process")
    if -status == signal.SIGKILL:
        return Settled(number, "crashed", "it was killed, which usually means that memory ran out")
    return Settled(number, "crashed", f"it crashed in native code: {signal.strsignal(-status)}")
