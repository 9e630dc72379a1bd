"""When a count is taken as the rule, and how counts are worded. Shared by both sides of a probe."""

from __future__ import annotations

from collections.abc import Sequence

SETTLED = 3  # backward calls or steps after which something is taken to be the rule
LONG = 100  # iterations whose nodes take up memory that matters, even with no tensor in them
MOST_OPERATIONS = 200  # of one graph, in a trace
MOST_EVENTS = 64  # after one backward, in a trace


def listing(names: Sequence[str], otherwise: str = "the parameters") -> str:
    if len(names) > 3:
        return f"{names[0]}, {names[1]} and {len(names) - 2} more"
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else next(iter(names), otherwise)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" + ("" if number == 1 else "s")
