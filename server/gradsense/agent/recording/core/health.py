"""The course of one parameter's gradient over the steps, in constant memory."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

from ...counting import SETTLED

FAINT = 1e-6  # of the largest gradient beside it: about where float32 rounds a sum off
VANISHED = 1e-12  # whatever lies beside it
_LASTING = 8  # steps without a gradient, before it counts as gone
_SPIKE = 30  # times the largest of the recent norms


def is_faint(norm: float, largest: float) -> bool:
    return norm < VANISHED or norm < FAINT * largest


class Health:
    """Counts of the steps in which one parameter's gradient was sound, faint or missing."""

    steps = 0
    norm: float | None = None  # the latest
    first = 0.0  # the norm in its first step
    is_zero = False  # the latest gradient is, or there was none
    sound = 0  # steps with a gradient that was not faint
    faint = 0  # steps with a faint one that was not zero
    silent = 0  # the latest steps in a row that were not sound
    silent_since = 0
    is_alone = False  # in the latest of them, others had a gradient
    spike: int | None = None  # the step of the first
    moved: bool | None = None  # a step has changed it; None if that was not measured
    _longest_gap = 0
    _highest = _first_faint = 0.0
    _rates: tuple[float, float] | None = None  # the first and the latest, while it has not moved

    def __init__(self) -> None:
        self._recent: deque[float] = deque(maxlen=16)

    def extend(self, steps: Sequence[int], norms: Sequence[Any], largest: Sequence[float]) -> bool:
        """Take in the norms of some steps, with None for no gradient, beside the largest of each step.

        True if a gradient that was sound has arrived faint for the second time in a row.
        """
        if self.sound and not self.silent and all(norms) and math.isfinite(sum(norms)):
            least, most = min(norms), max(norms)
            if not is_faint(least, max(largest)) and most <= _SPIKE * min(least, self._recent[-1]):
                self.steps, self.sound = self.steps + len(norms), self.sound + len(norms)
                self.norm, self._highest = norms[-1], max(self._highest, most)
                self._recent.extend(norms)
                return False
        has_fallen = False
        for step, norm, step_largest in zip(steps, norms, largest):
            self._add(step, norm, step_largest)
            has_fallen = has_fallen or (self.silent == 2 and self.sound > 0 and norm is not None)
        return has_fallen

    def _add(self, step: int, norm: float | None, largest: float) -> None:
        self.first = self.first if self.steps else norm or 0.0
        self.steps += 1
        self.norm = self.norm if norm is None else norm
        self.is_zero = not norm
        if norm is None or is_faint(norm, largest):
            self.silent_since = self.silent_since if self.silent else step
            self.silent += 1
            self.faint += bool(norm)
            self._first_faint = self._first_faint or norm or 0.0
            self.is_alone = largest >= VANISHED
            return
        if self.silent:
            self._longest_gap, self.silent = max(self._longest_gap, self.silent), 0
        if self._highest < norm < math.inf:
            if self.spike is None and self.sound >= _LASTING and norm > _SPIKE * max(self._recent):
                self.spike = step
            self._highest = norm
        self.sound += 1
        self._recent.append(norm)

    def note_rate(self, rate: object) -> None:
        if isinstance(rate, (int, float)):
            self._rates = self._rates[0] if self._rates else rate, rate

    @property
    def is_still(self) -> bool:
        """Whether no step moves it, and not because a warm-up has only just begun."""
        is_warming_up = self._rates is not None and self._rates[1] > self._rates[0]
        return self.moved is False and self.sound >= SETTLED and not is_warming_up

    @property
    def is_waking(self) -> bool:
        """Whether it began as exact zeros and is growing, as behind weights that start at zero."""
        return not self.sound and 0 < self.faint < self.steps and (self.norm or 0) >= self._first_faint

    @property
    def has_stopped(self) -> bool:
        """Whether it had a gradient, and has now gone without for much longer than an idle expert would."""
        return bool(self.sound) and self.silent >= max(_LASTING, 4 * self._longest_gap * self.is_zero)

    @property
    def is_always_faint(self) -> bool:
        return not self.sound and self.faint > 0
