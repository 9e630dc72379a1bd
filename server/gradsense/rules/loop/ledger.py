"""Follows marks on leaves through a timeline whose events may lie on undecided branches."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from operator import attrgetter, or_
from typing import NamedTuple

from gradsense.facts.timeline import Event, Timeline
from gradsense.rules.context import listing

_MOST_CHAINS = 128  # keeps a pass linear, however many branches there are

_SITE = attrgetter("site")

Guard = frozenset[int]


def contradicts(first: Iterable[int], second: Guard | tuple[int, ...]) -> bool:
    return any(-condition in second for condition in first)


def touched(event: Event) -> int:
    """The mask of the leaves that an event may touch: all of them, for unreadable code that names none."""
    return event.leaves or -(event.kind == "unknown")


def stepped_leaves(timeline: Timeline) -> int:
    return reduce(or_, (event.leaves for event in timeline.events if event.kind == "step"), 0)


def names_of(timeline: Timeline, leaves: int, otherwise: str = "the parameters") -> str:
    return listing((name for bit, name in enumerate(timeline.names) if leaves >> bit & 1), otherwise)


class Chain(NamedTuple):
    """Events that happen to the same leaves in one run, in order."""

    events: tuple[Event, ...]
    leaves: int
    guard: Guard
    doubts: dict[Guard, int]  # the leaves whose mark is erased if these branches are taken

    @property
    def certain(self) -> int:
        """The leaves that keep their mark in every run that has all the events."""
        return self._without(lambda guard: not contradicts(guard, self.guard))

    @property
    def possible(self) -> int:
        return self._without(self.guard.issuperset)

    def _without(self, applies: Callable[[Guard], bool]) -> int:
        leaves = self.leaves
        for guard, erased in self.doubts.items():
            if applies(guard):
                leaves &= ~erased
        return leaves


class Chains:
    def __init__(self) -> None:
        self._chains: dict[object, Chain] = {}

    def start(self, event: Event) -> None:
        self.add([Chain((event,), touched(event), frozenset(event.guard), {})])

    def add(self, chains: Iterable[Chain]) -> None:
        for chain in chains:
            key = chain.guard, *map(_SITE, chain.events)
            known = self._chains.pop(key, None)
            self._chains[key] = chain._replace(leaves=chain.leaves | known.certain) if known else chain
            if len(self._chains) > _MOST_CHAINS:
                del self._chains[next(iter(self._chains))]

    def erase(self, event: Event) -> None:
        leaves, guard = touched(event), frozenset(event.guard)
        for key, chain in list(self._chains.items()):
            if not chain.leaves & leaves or contradicts(guard, chain.guard):
                continue
            if not guard <= chain.guard:
                chain.doubts[guard] = chain.doubts.get(guard, 0) | leaves
            elif chain.leaves & ~leaves:
                self._chains[key] = chain._replace(leaves=chain.leaves & ~leaves)
            else:
                del self._chains[key]

    def can_continue(self, event: Event) -> bool:
        return any(self.extended(event))

    def extended(self, event: Event) -> Iterator[Chain]:
        """The chains that this event can continue, oldest first, each with the event added."""
        leaves, guard = event.leaves, frozenset(event.guard)
        opposite = {-literal for literal in guard}
        for events, own_leaves, own_guard, doubts in self._chains.values():
            if (shared := own_leaves & leaves) and opposite.isdisjoint(own_guard):
                both = own_guard if guard <= own_guard else own_guard | guard
                chain = Chain((*events, event), shared, both, dict(doubts))
                if not doubts or chain.possible:
                    yield chain
