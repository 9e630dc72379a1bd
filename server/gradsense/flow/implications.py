"""What one comparison of a value with constants says of the others: `k == "a"` rules out `k == "b"`."""

from collections.abc import Callable, Mapping
from functools import lru_cache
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
        for other in _implications(tuple(related.items()))[literal]
    ]
    return tuple(dict.fromkeys((*implied, *guard))) if implied else guard


@lru_cache(maxsize=256)
def _implications(related: tuple[tuple[int, Predicate], ...]) -> dict[int, list[int]]:
    """For each literal, those of the other conditions that hold whenever it does."""
    # Between and beyond the constants, all values compare alike.
    constants = {constant for _, comparison in related for constant in comparison.constants}
    numbers = sorted(constant for constant in constants if isinstance(constant, int | float))
    others = [(low + high) / 2 for low, high in pairwise(numbers)]
    others += [numbers[0] - 1, numbers[-1] + 1] if numbers else [float("nan")]
    values = {*constants, *others}
    cases = {condition: set(filter(comparison.holds, values)) for condition, comparison in related}
    cases |= {-condition: values - holding for condition, holding in cases.items()}
    literals = [literal for condition, _ in related for literal in (condition, -condition)]
    return {
        literal: [other for other in literals if abs(other) != abs(literal) and own and own <= cases[other]]
        for literal, own in cases.items()
    }
