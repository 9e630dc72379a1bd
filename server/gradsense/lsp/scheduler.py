"""Runs analyses on other threads, so that the event loop always hears the next keystroke.

Python runs one thread at a time, so sharing it would only delay the most urgent job. The others wait at
their next checkpoint, and go on from there.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from enum import IntEnum
from typing import TypeVar

from gradsense.lsp.memory import Collector
from gradsense.lsp.threads import in_background
from gradsense.pacing import CHECKPOINT

T = TypeVar("T")

# In seconds of the processor, so that a busy machine changes no answer.
BUDGET = 2.0
_TURN = 0.25  # a job gives way to all others after so long, and again each time that doubles
_TICK = 0.05
_STACK_BYTES = 64 << 20  # a thread's default is too small for `flow` on some systems


class Urgency(IntEnum):
    KEYSTROKE = 0
    OPEN_FILE = 1
    IDLE = 2


class _Abandoned(BaseException):
    """No Exception, since the analysis takes those for its own faults."""


class _ScheduledJob:
    def __init__(self, subject: str, urgency: Urgency, on_overdue: Callable[[], None] | None) -> None:
        self.subject = subject
        self.urgency = urgency
        self.on_overdue = on_overdue
        self.seconds = 0.0
        self.may_start = asyncio.Event()
        self.may_run = threading.Event()
        self.is_abandoned = False

    @property
    def rank(self) -> tuple[int, Urgency]:
        return int(self.seconds / _TURN).bit_length(), self.urgency

    def checkpoint(self) -> None:
        if not self.may_run.is_set():
            self.may_run.wait()
        if self.is_abandoned:
            raise _Abandoned


class Scheduler:
    def __init__(self) -> None:
        self._jobs: list[_ScheduledJob] = []
        self._ending: list[_ScheduledJob] = []  # abandoned, and not yet at a checkpoint
        self._running: _ScheduledJob | None = None
        self._since = time.process_time()
        self._tick: asyncio.TimerHandle | None = None
        self._collector = Collector()
        threading.stack_size(_STACK_BYTES)
        sys.setswitchinterval(0.001)

    async def run(
        self,
        subject: str,
        urgency: Urgency,
        work: Callable[[], T],
        on_overdue: Callable[[], None] | None = None,
    ) -> T:
        """Cancel it to abandon the work. `on_overdue` is called once the work has passed the budget."""
        job = _ScheduledJob(subject, urgency, on_overdue)
        self._jobs.append(job)
        try:
            self._choose()
            await job.may_start.wait()
            thread = asyncio.create_task(in_background(lambda: _paced(job, work)))
            thread.add_done_callback(lambda _: self._ended(job))
            try:
                return (await asyncio.shield(thread))[0]
            finally:
                if not thread.done():
                    self._ending.append(job)
        finally:
            self._jobs.remove(job)
            job.is_abandoned = True
            job.may_run.set()
            # Later, so that the caller can publish the result first.
            asyncio.get_running_loop().call_later(0.001, self._after_job)

    def _ended(self, job: _ScheduledJob) -> None:
        if job in self._ending:
            self._ending.remove(job)
            self._choose()

    def _after_job(self) -> None:
        self._charge()
        if not self._running or self._running not in self._jobs:
            self._collector.between_jobs(is_idle=not self._jobs)
            self._since = time.process_time()
        self._choose()

    def _charge(self) -> None:
        seconds, self._since = time.process_time() - self._since, time.process_time()
        if job := self._running:
            job.seconds += seconds
            self._collector.note_work(seconds)
            if job.seconds > BUDGET and job.on_overdue and not job.is_abandoned:
                tell, job.on_overdue = job.on_overdue, None
                tell()

    def _choose(self) -> None:
        self._charge()
        # Where abandoned work is slow to reach a checkpoint, keystrokes must not pile up threads.
        ending = [job.subject for job in self._ending]
        able = (job for job in self._jobs if job.may_start.is_set() or ending.count(job.subject) < 2)
        chosen = min(able, key=lambda job: job.rank, default=None)
        if self._running and self._running is not chosen and not self._running.is_abandoned:
            self._running.may_run.clear()
        self._running = chosen
        if self._tick:
            self._tick.cancel()
        if chosen:
            chosen.may_run.set()
            chosen.may_start.set()
            self._tick = asyncio.get_running_loop().call_later(_TICK, self._choose)


def _paced(job: _ScheduledJob, work: Callable[[], T]) -> list[T]:
    """Empty if the job was abandoned."""
    CHECKPOINT.set(job.checkpoint)
    try:
        job.checkpoint()
        return [work()]
    except _Abandoned:
        return []
