"""Running work in forked processes, each within a limit of time and of memory."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import itertools
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from ..protocol import Scratch

_POLL_SECONDS = 0.004
_LEAST_MEMORY = 2 << 30
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # of glibc's mallopt


class Fork(NamedTuple):
    number: int
    channel: str
    deadline: float


class Forks:
    def __init__(self, scratch: Scratch, jobs: int, seconds: float) -> None:
        self._scratch, self._jobs, self._seconds = scratch, jobs, seconds
        self._running: dict[int, Fork] = {}
        # The host polls each file of messages, so one is used again unless its writer died in mid-line.
        self._new_channels = (f"{os.getpid()}-{count}" for count in itertools.count())
        self._free_channels: list[str] = []

    def start(self, number: int, work: Callable[[], None]) -> None:
        """Waits for a free core. A fork that dies or hangs is reported as `lost`, with this number."""
        self.wait(until=self._jobs - 1)
        channel = self._free_channels.pop() if self._free_channels else next(self._new_channels)
        gc.freeze()  # or the fork's collections would copy every page
        if process := os.fork():
            self._running[process] = Fork(number, channel, time.monotonic() + self._seconds)
            return
        status = 1
        try:
            os.setpgid(0, 0)
            self._scratch.channel = channel
            self._limit_memory()
            _reuse_memory()
            work()
            status = 0
        finally:
            os._exit(status)

    def wait(self, until: int = 0) -> None:
        while True:
            for process, fork in list(self._running.items()):
                ended, status = os.waitpid(process, os.WNOHANG)
                if ended or time.monotonic() > fork.deadline:
                    self._end(process, os.waitstatus_to_exitcode(status) if ended else None)
            if len(self._running) <= until:
                return
            time.sleep(_POLL_SECONDS)

    def _end(self, process: int, status: int | None) -> None:
        fork = self._running.pop(process)
        with contextlib.suppress(OSError):  # what it has started; the keeper ends any that left the group
            os.killpg(process, signal.SIGKILL)
        if status is None:
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)
        if status == 0:
            self._free_channels.append(fork.channel)
        # Also after status 0, which the class itself may have exited with.
        self._scratch.send("lost", number=fork.number, status=status)

    def _limit_memory(self) -> None:
        """All forks together may take half of the machine's, beyond what they share."""
        import resource

        with contextlib.suppress(OSError, ValueError), open("/proc/self/statm") as sizes:
            page = os.sysconf("SC_PAGE_SIZE")
            share = max(os.sysconf("SC_PHYS_PAGES") * page // (2 * self._jobs), _LEAST_MEMORY)
            limit = int(sizes.read().split()[5]) * page + share
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _reuse_memory() -> None:
    """glibc would return each large tensor's pages, and fault them in again for the next."""
    with contextlib.suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, 1 << 30)
