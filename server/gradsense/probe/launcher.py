"""Starts probes, and can keep a process with torch loaded for the next one."""

import contextlib
import os
import threading

from gradsense.agent.protocol import CacheFolder
from gradsense.probe.changes import Snapshot
from gradsense.probe.environment import Variables
from gradsense.probe.gradcheck.results import Gradcheck
from gradsense.probe.gradcheck.runs import gradcheck
from gradsense.probe.interpreter import ProbeError
from gradsense.probe.keeping import KeptDownloads
from gradsense.probe.process import AgentProcess
from gradsense.probe.report import Report
from gradsense.probe.run import CANCELLED, Launch, Observer, ProbeRun

_FETCHED_AGAIN = (
    "The program failed with the downloads that an earlier probe had kept, so it was run again without them."
)
_Place = tuple[str, str, Variables]  # what a process cannot change: its interpreter, folder and variables


class Launcher:
    """Runs probes, from any thread. With `spare_seconds`, each run leaves a spare process for that long.

    Without, it serves one command, and each report lists what all its runs so far have really changed.
    """

    def __init__(self, cache: str, spare_seconds: float = 0) -> None:
        self._cache = os.path.realpath(cache)
        self._spare_seconds = spare_seconds
        self._first_states: dict[tuple[str, ...], Snapshot] = {}
        self._lock = threading.Lock()
        self._spare: tuple[_Place, AgentProcess, threading.Timer] | None = None

    def run(self, launch: Launch, observer: Observer, *, with_gradcheck: bool = False) -> Report:
        launch = self._with_folders(launch)
        place = (launch.python, launch.folder, launch.variables)
        writable = tuple(launch.request.writable)
        before = self._first_states.get(writable) or Snapshot(writable)
        if not self._spare_seconds:
            self._first_states[writable] = before
        downloads = KeptDownloads(launch.request)  # remembers the earlier runs, not this one

        def run_cold() -> Report:
            report = _follow(self._start(place, warm=False), launch, observer)
            assert report, "only a warm process asks for a cold start"
            return report

        spare = self._take_spare(place)
        report = (spare and _follow(spare, launch, observer)) or run_cold()
        if downloads.forget_if_to_blame(report):
            report = run_cold()
            report = report._replace(notes=(*report.notes, _FETCHED_AGAIN))
        if with_gradcheck:
            report = report._replace(gradcheck=gradcheck(launch, observer, report))
            if observer.cancel and observer.cancel.is_set():
                report = report._replace(ending="cancelled", failure=CANCELLED)
        after = Snapshot(writable)
        self._leave_spare(place)
        return report._replace(written=after.written_since(before), deleted=after.deleted_since(before))

    def gradcheck(self, launch: Launch, observer: Observer, report: Report) -> Gradcheck:
        """For a launch that has been run already, with this report."""
        return gradcheck(self._with_folders(launch), observer, report)

    def close(self) -> None:
        self._spare_seconds = 0
        self._take_spare(None)

    def _with_folders(self, launch: Launch) -> Launch:
        """Creates the writable and cache folders, and returns the launch with their real paths."""
        # The kernel can only be told about folders that exist.
        named = (os.path.join(launch.folder, os.path.expanduser(path)) for path in launch.request.writable)
        writable = list(map(os.path.realpath, named))
        for folder in writable:
            try:
                if not os.path.exists(folder):
                    os.makedirs(folder, exist_ok=True)
            except OSError as error:
                raise ProbeError(f"Cannot create the writable folder {folder}: {error.strerror}.") from error
        store = CacheFolder(self._cache)
        for folder in (store.extensions, store.drivers, store.memories):
            with contextlib.suppress(OSError):  # a probe works without a cache
                os.makedirs(folder, exist_ok=True)
        return launch._replace(request=launch.request._replace(writable=writable, store=store.root))

    def _start(self, place: _Place, *, warm: bool) -> AgentProcess:
        python, folder, variables = place
        return AgentProcess(python, folder, self._cache, warm=warm, variables=variables)

    def _take_spare(self, place: _Place | None) -> AgentProcess | None:
        """The spare, if it suits; one that does not is released."""
        with self._lock:
            spare, self._spare = self._spare, None
        if spare is None:
            return None
        its_place, process, timer = spare
        timer.cancel()
        if its_place == place and process.status is None:
            return process
        process.close()
        return None

    def _leave_spare(self, place: _Place) -> None:
        with self._lock:
            if self._spare_seconds and self._spare is None:
                timer = threading.Timer(self._spare_seconds, self._take_spare, [None])
                timer.daemon = True
                self._spare = (place, self._start(place, warm=True), timer)
                timer.start()


def _follow(process: AgentProcess, launch: Launch, observer: Observer) -> Report | None:
    try:
        return ProbeRun(process, launch, observer).follow()
    finally:
        process.close()
