"""Frees the analyses of earlier keystrokes, once the diagnostics are out."""

import asyncio
import gc
import time

# Seconds of work between collections, from the youngest generation to all. Work makes about 100 MB a second.
_SECONDS_OF_WORK = (0.01, 0.5, 3.0)
_LONG_JOB = 0.06  # to walk what it has made would hold up the next key
_PAUSE_SECONDS = 2.0
_LEAST_FOR_A_PAUSE = 0.1


class Collector:
    """Takes the place of Python's own timing, which would walk the syntax trees in the middle of a check.

    A full collection walks every imported file, so it waits for a pause in typing if it can.
    """

    def __init__(self) -> None:
        self._seconds = [0.0] * len(_SECONDS_OF_WORK)
        self._least_for_a_pause = _LEAST_FOR_A_PAUSE
        self._pause: asyncio.TimerHandle | None = None
        gc.disable()

    def note_work(self, seconds: float) -> None:
        self._seconds = [so_far + seconds for so_far in self._seconds]
        if self._pause:
            self._pause.cancel()

    def between_jobs(self, *, is_idle: bool) -> None:
        due = [age for age, most in enumerate(_SECONDS_OF_WORK) if self._seconds[age] > most]
        if 2 not in due and self._seconds[0] > _LONG_JOB:
            gc.freeze()
            self._seconds[:2] = 0.0, 0.0
        elif due:
            self._collect(max(due))
        if is_idle:
            self._await_pause()

    def _await_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._in_pause)

    def _in_pause(self) -> None:
        """Requests and probes make garbage too, so this goes on for as long as the pause does."""
        self._seconds[-1] += gc.get_count()[0] / 1e6  # about so many objects are made in a second
        self._collect(2 if self._seconds[-1] > self._least_for_a_pause else 0)
        self._await_pause()

    def _collect(self, generation: int) -> None:
        started = time.thread_time()
        if generation == 2:
            gc.unfreeze()
        gc.collect(generation)
        if generation == 2:  # the pause may end at any time, so a slow collection is made rarely
            self._least_for_a_pause = max(_LEAST_FOR_A_PAUSE, 3 * (time.thread_time() - started))
        self._seconds[: generation + 1] = [0.0] * (generation + 1)
