"""A copy of the process that waits at the start of a step, and forks a trial from there for each order.

A fork keeps the file and network guards, which are part of the process, and stays a descendant of the keeper.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import signal
import sys
import warnings
from io import FileIO

import torch

from ..protocol import Scratch
from .orders import Order
from .tape import Tape


def can_fork() -> bool:
    """A fork has no GPU and none of its parent's threads; on macOS, system libraries do not survive one."""
    if sys.platform != "linux" or not hasattr(os, "fork"):
        return False
    has_group = torch.distributed.is_available() and torch.distributed.is_initialized()
    return not (has_group or torch.cuda.is_initialized())  # type: ignore[no-untyped-call]


class ForkPoint:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._pid = self._pipe = 0

    def open(self) -> tuple[Order, Tape] | None:
        """Returns None at once in the caller, and again in a new process for each order."""
        reading, self._pipe = os.pipe()
        self._pid = _fork()
        if self._pid:
            os.close(reading)
            return None
        os.close(self._pipe)
        torch.set_num_threads(1)  # OpenMP would wait for the threads that were left behind
        try:
            tape, last = None, None
            for line in FileIO(reading):
                segment, order = json.loads(line)
                if tape is None or segment != last:
                    tape, last = Tape.load(self._scratch), segment
                if not (trial := _fork()):
                    return Order(*order), tape
                if os.waitpid(trial, 0)[1]:
                    self._scratch.send("reading", loss=None)
        except Exception:
            self._scratch.send("reading", loss=None)
        os._exit(0)

    def order(self, segment: int, order: object) -> None:
        os.write(self._pipe, json.dumps([segment, order]).encode() + b"\n")

    def close(self) -> None:
        os.close(self._pipe)
        with contextlib.suppress(OSError):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)


def _fork() -> int:
    state = random.getstate()  # which Python seeds anew in a child
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about our own thread
        pid = os.fork()
    random.setstate(state)
    return pid
