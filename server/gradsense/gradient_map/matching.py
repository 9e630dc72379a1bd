"""Pairs the maps, modules and terms of two revisions: by name, and what was renamed by its cells."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from gradsense.gradient_map.view import Cell, GradientMap, Row, Table
from gradsense.trace import Term

T = TypeVar("T")


class Pairing(Generic[T]):
    """Pairs the items of two lists, in passes. `old` and `new` are those that are left."""

    def __init__(self, old: Iterable[T], new: Iterable[T]) -> None:
        self.old, self.new = list(old), list(new)
        self.pairs: list[tuple[T, T]] = []

    def by(self, key: Callable[[T], Hashable], new_key: Callable[[T], Hashable] | None = None) -> None:
        """Those with equal keys, in their order. None is no key."""
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for position, item in enumerate(self.old):
            waiting[key(item)].append(position)
        waiting.pop(None, None)
        found = {
            position: alike.popleft()
            for position, item in enumerate(self.new)
            if (alike := waiting.get((new_key or key)(item)))
        }
        self._take(found)

    def by_overlap(self, features: Callable[[T], frozenset[Hashable]]) -> None:
        """Those that have most in common, if that is anything."""
        old, new = list(map(features, self.old)), list(map(features, self.new))
        scores = [
            (-len(one & other) / len(one | other), j, i)
            for j, other in enumerate(new)
            for i, one in enumerate(old)
            if one & other
        ]
        found: dict[int, int] = {}
        for _, j, i in sorted(scores):
            if j not in found and i not in found.values():
                found[j] = i
        self._take(found)

    def _take(self, found: Mapping[int, int]) -> None:
        self.pairs += [(self.old[i], self.new[j]) for j, i in found.items()]
        taken = set(found.values())
        self.old = [item for i, item in enumerate(self.old) if i not in taken]
        self.new = [item for j, item in enumerate(self.new) if j not in found]


class PlacedTerm(NamedTuple):
    """A column, apart from its table: one backward of a sum trains what a backward of each summand does."""

    term: Term
    table: Table
    cells: Mapping[str, Cell]  # by the present name of each module
    rows: Mapping[str, Row]

    @property
    def states(self) -> frozenset[Hashable]:
        return frozenset((name, cell.state) for name, cell in self.cells.items())

    @property
    def reached(self) -> frozenset[str]:
        return frozenset(name for name, cell in self.cells.items() if cell.state == "reaches")


def assumption_of(whole: GradientMap) -> str:
    """It names the function that was read without a caller; "" for a program."""
    return whole.tables[0].basis.reason if whole.tables else ""


def paired_maps(old: Sequence[GradientMap], new: Sequence[GradientMap]) -> Pairing[GradientMap]:
    def outline(whole: GradientMap) -> Hashable:
        return tuple(sorted(filter(None, _looks(whole).values())))

    def words(whole: GradientMap) -> frozenset[Hashable]:
        terms = {column.term.name for table in whole.tables for column in table.columns}
        return frozenset((assumption_of(whole), word) for word in (*terms, *_looks(whole)))

    maps = Pairing(old, new)
    maps.by(lambda whole: (whole.program, words(whole)))
    maps.by(lambda whole: (whole.program, assumption_of(whole), outline(whole)))
    maps.by(lambda whole: (whole.program, assumption_of(whole)))
    maps.by(lambda whole: (words(whole), outline(whole)))
    maps.by(lambda whole: (whole.program, outline(whole)))
    maps.by(outline)
    maps.by(words)
    return maps


def _looks(whole: GradientMap) -> dict[str, tuple[str, ...]]:
    """The states of each module's cells, which no renaming changes."""
    states: dict[str, set[str]] = {row.name: set() for table in whole.tables for row in table.rows}
    for column in (column for table in whole.tables for column in table.columns):
        for name, cell in column.cells.items():
            states[name].add(cell.state + "*" * bool(cell.stops))
    return {name: tuple(sorted(seen)) for name, seen in states.items()} | {u.name: () for u in whole.unused}


class _Module(NamedTuple):
    shown: str
    path: tuple[str, ...]  # from its model's name on
    ranked: Hashable  # the same, with each index counted among the layers that have parameters
    look: tuple[str, ...]
    profile: Hashable  # its state in each column

    @property
    def shape(self) -> Hashable:
        return tuple(part if part.isdecimal() else "" for part in self.path)


def _modules(whole: GradientMap) -> list[_Module]:
    looks = _looks(whole)
    paths = {name: (*[whole.model] * bool(whole.model), *name.split(".")) for name in looks}
    indices: defaultdict[tuple[str, ...], set[int]] = defaultdict(set)
    for path in paths.values():
        for depth, part in enumerate(path):
            indices[path[:depth]].update([int(part)] if part.isdecimal() else ())
    ranks = {
        (*parent, str(index)): (rank, len(siblings))
        for parent, siblings in indices.items()
        for rank, index in enumerate(sorted(siblings))
    }
    profiles: defaultdict[str, list[Hashable]] = defaultdict(list)
    for position, column in enumerate(column for table in whole.tables for column in table.columns):
        for name, cell in column.cells.items():
            profiles[name].append((position, cell.state, bool(cell.stops)))

    def ranked(path: tuple[str, ...]) -> Hashable:
        return tuple(ranks.get(path[: depth + 1], part) for depth, part in enumerate(path))

    return [
        _Module(name, path, ranked(path), looks[name], tuple(profiles[name])) for name, path in paths.items()
    ]


def present_names(old: GradientMap, new: GradientMap) -> dict[str, str]:
    """The name that each module of the old map has in the new. One that is gone has none."""
    modules = Pairing(_modules(old), _modules(new))
    modules.by(lambda module: module.ranked)  # a new Dropout shifts the indices of a Sequential
    modules.by(lambda module: module.path)
    modules.by(lambda module: module.shown)
    modules.by(lambda module: (module.path[1:], module.profile))
    modules.by(lambda module: (module.path[-1], module.profile))
    modules.by(lambda module: module.profile)
    modules.by(lambda module: (module.path[1:], module.look))
    modules.by(lambda module: (module.shape, module.look))
    modules.by(lambda module: (module.path[-1], module.look))
    modules.by(lambda module: module.look)
    modules.by(lambda module: module.path[1:] or None)
    if [module.shape for module in modules.old] == [module.shape for module in modules.new]:
        modules.by(lambda module: module.shape)
    return {before.shown: now.shown for before, now in modules.pairs}


def placed_terms(whole: GradientMap, names: Mapping[str, str]) -> list[PlacedTerm]:
    """Its terms, with the modules renamed."""
    placed = []
    for table in whole.tables:
        rows = {names.get(row.name, row.name): row for row in table.rows}
        for term, cells in table.columns:
            placed.append(PlacedTerm(term, table, {names.get(n, n): cell for n, cell in cells.items()}, rows))
    return placed


def paired_terms(old: Sequence[PlacedTerm], new: Sequence[PlacedTerm]) -> Pairing[PlacedTerm]:
    """What is left over was added or removed. The parts of a term that was only split up are dropped."""
    kept = {placed.term.name for placed in old} & {placed.term.name for placed in new}

    def if_renamed(key: Callable[[PlacedTerm], Hashable]) -> Callable[[PlacedTerm], Hashable]:
        return lambda placed: None if placed.term.name in kept else (placed.states, key(placed))

    def stopped(placed: PlacedTerm) -> Hashable:
        return frozenset(name for name, cell in placed.cells.items() if cell.stops)

    def sizes(placed: PlacedTerm) -> Hashable:
        return frozenset(f"{cell.history[0].norm:.3g}" for cell in placed.cells.values() if cell.history)

    terms = Pairing(old, new)
    terms.by(lambda placed: (placed.term.name, placed.states, stopped(placed)))
    terms.by(lambda placed: (placed.term.name, placed.states))
    named = len(terms.pairs)
    terms.by(if_renamed(lambda placed: (stopped(placed), sizes(placed))))
    terms.by(if_renamed(lambda placed: (stopped(placed), placed.term.weight)))
    terms.by(if_renamed(lambda placed: ()))
    terms.by(lambda placed: placed.term.name)
    terms.by(lambda placed: placed.states)
    _drop_parts(terms, named)
    terms.by_overlap(lambda placed: frozenset(placed.cells) | placed.states)
    return terms


def _drop_parts(terms: Pairing[PlacedTerm], first: int) -> None:
    """Summands are one term until they are named, if they train the same with the same weight."""

    def likeness(placed: PlacedTerm) -> Hashable:
        return placed.reached, placed.table.site, abs(placed.term.weight or 0), placed.term.weight_text

    for side, left in enumerate((terms.old, terms.new)):
        renamed = [pair for pair in terms.pairs[first:] if pair[0].term.name != pair[1].term.name]
        parts = set(map(likeness, left))
        split = [pair for pair in renamed if likeness(pair[side]) in parts]
        alike = {likeness(pair[side]) for pair in split}
        left[:] = [placed for placed in left if likeness(placed) not in alike]
        terms.pairs = [pair for pair in terms.pairs if all(pair is not other for other in split)]
    for whole, summands in ((terms.old, terms.new), (terms.new, terms.old)):
        together = frozenset(name for placed in summands for name in placed.reached)
        if len(whole) == 1 < len(summands) and whole[0].reached == together:
            whole.clear()
            summands.clear()
