"""When a probe has seen enough."""

from __future__ import annotations

MOST_STEPS = 1000
FEWEST_STEPS = 3
SECONDS = 10.0


class Budget:
    def __init__(self, steps: int | None) -> None:
        self.limit = steps
        self.steps = 0
        self.backwards = 0
        self._first_backward = 0.0

    def count_backward(self, now: float) -> None:
        self.backwards += 1
        if self.backwards == 1:
            self._first_backward = now

    def is_spent(self, now: float, has_optimizer: bool, is_in_closure: bool = False) -> bool:
        # One step of L-BFGS can take any number of backward passes.
        if self.steps or (is_in_closure and self.limit is not None):
            return self._is_enough(self.steps, now)
        # A step may still come after many accumulated backwards, but not where nothing could take it.
        return self._is_enough(self.backwards, now) and (self.backwards >= MOST_STEPS or not has_optimizer)

    def _is_enough(self, count: int, now: float) -> bool:
        if self.limit is not None:
            return count >= self.limit
        is_late = self.backwards > 0 and now - self._first_backward >= SECONDS
        return count >= MOST_STEPS or (count >= FEWEST_STEPS and is_late)
