"""A program that picks its model by an option is read once for each, as if it had no other."""

from collections.abc import Hashable

from gradsense.flow.gaps import LoggedGap

MOST_READINGS = 32
# The readings of a root may start until they have spent about a budget, and one more for so many lines
# that are new to a later one. So time stays linear in the text, however many options lead to the same code.
LINES_PER_BUDGET = 200
MOST_BUDGETS = 8
MOST_IDLE, IDLE_BUDGETS = 2, 0.25  # in readings and in budgets, before one that trains

Plan = dict[Hashable, int]  # the arm to take at each fork


class Readings:
    """Every arm of every fork is taken once. Forks advance together, so their numbers do not multiply."""

    def __init__(self, is_program: bool) -> None:
        self._plan: Plan = {}
        self._taken: Plan = {}
        self._covered: set[tuple[Hashable, int]] = set()
        # Each arm that is left, with the choices that lead to it.
        self._waiting: dict[tuple[Hashable, int], tuple[Plan, LoggedGap]] = {}
        self._count = 0
        self._spent = 0.0
        self._allowed = 1.5 if is_program else 0.75
        self._trains = False

    def pick(self, fork: Hashable, arms: int, where: LoggedGap) -> int:
        """The arm that this reading takes, whenever it comes to that fork."""
        if fork not in self._taken:
            fresh = [arm for arm in range(arms) if (fork, arm) not in self._covered]
            for arm in fresh:
                self._waiting.setdefault((fork, arm), ({**self._taken, fork: arm}, where))
            self._taken[fork] = self._plan.get(fork, fresh[0] if fresh else self._towards_waiting(fork))
            self._covered.add((fork, self._taken[fork]))
            self._waiting.pop((fork, self._taken[fork]), None)
        return min(self._taken[fork], arms - 1)

    def _towards_waiting(self, fork: Hashable) -> int:
        """The arm of this fork that leads to a reading which is still to come."""
        # In a chain of tests, the arms that are left lie behind those that have been taken.
        return next((plan[fork] for plan, _ in reversed(self._waiting.values()) if fork in plan), 0)

    def advance(self, spent: float, new_lines: int, trained: bool) -> bool:
        """Ends a reading that spent this share of its budget. True if another is to follow."""
        self._count += 1
        self._spent += spent
        self._allowed += new_lines / LINES_PER_BUDGET if self._count > 1 else 0
        self._trains |= trained
        most, allowed = (MOST_READINGS, self._allowed) if self._trains else (MOST_IDLE, IDLE_BUDGETS)
        if not self._waiting or self._count >= most or self._spent >= min(allowed, MOST_BUDGETS):
            return False
        self._plan, self._taken = self._waiting.pop(next(iter(self._waiting)))[0], {}
        return True

    def unread(self) -> list[LoggedGap]:
        """The forks with an arm that no reading has taken."""
        return [where for _, where in self._waiting.values()]
