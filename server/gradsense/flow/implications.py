"""What one comparison of a value with constants says of the others: `k == "a"` rules out `k == "b"`."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from gradsense.flow.places import Guard


class Predicate(NamedTuple):
    """It holds if `relation(value, constant)` does for one of the constants."""

    relation: Callable[[Any, Any], object]
    constants: tuple[object, ...]

    def holds(self, value: object) -> bool:
        try:
            return any(self.relation(value, constant) for constant in self.constants)
        except TypeError:
            return False


def with_implied(guard: Guard, comparisons: Mapping[int, Mapping[int, Predicate]]) -> Guard:
    """`comparisons` gives, for the condition of each, all those of the same value."""
    implied = [
        other
        for literal in guard
        if len(related := comparisons.get(abs(literal), {})) > 1
        for other in _implied(literal, related)
    ]
    return tuple(dict.fromkeys((*implied, *guard))) if implied else guard


def _implied(literal: int, related: Mapping[int, Predicate]) -> Iterator[int]:
    # Between and beyond the constants, all values compare alike.
    constants = {constant for comparison in related.values() for constant in comparison.constants}
    numbers = sorted(constant for constant in constants if isinstance(constant, int | float))
    others = [(low + high) / 2 for low, high in pairwise(numbers)]
    others += [numbers[0] - 1, numbers[-1] + 1] if numbers else [float("nan")]
    possible = [
        value for value in (*constants, *others) if related[abs(literal)].holds(value) == (literal > 0)
    ]
    for condition, comparison in related.items():
        answers = set(map(comparison.holds, possible))
        if condition != abs(literal) and len(answers) == 1:
            yield condition if True in answers else -condition
