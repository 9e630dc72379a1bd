"""The cells and stops in which the maps of two revisions differ."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from gradsense.facts.basis import EXHAUSTED_BUDGET
from gradsense.findings import Span
from gradsense.gradient_map import matching
from gradsense.gradient_map.matching import PlacedTerm
from gradsense.gradient_map.view import Cell, GradientMap
from gradsense.trace import Stop
from gradsense.trace.backwards import UNREAD_CLASS

Kind = Literal[
    "state", "term-added", "term-removed", "stop-added", "stop-removed", "stepped", "not-stepped", "size"
]  # fmt: skip


class Edition(NamedTuple):
    """The maps of one revision. Their programs are named as they are in the other."""

    maps: Sequence[GradientMap]
    text_at: Callable[[Span], str]


class Difference(NamedTuple):
    kind: Kind
    term: str  # "" for all that a step is given
    module: str
    before: str  # the cell's state, or "absent"
    after: str
    site: Span | None  # of the term, in the present code
    old_site: Span | None = None
    stops: tuple[Stop, ...] = ()  # those that are new, or a freeze
    old_stops: tuple[Stop, ...] = ()  # those that are gone
    factor: float | None = None
    program: str = ""
    model: str = ""  # if `module` leaves its name out
    assumption: str = ""


class CellPair(NamedTuple):
    """A cell that a gradient reaches in both revisions."""

    unchanged: Difference
    old: Cell
    new: Cell
    weights: tuple[float | None, float | None]


class Comparison:
    def __init__(self, old: Edition, new: Edition) -> None:
        self._old, self._new = old, new
        self.differences: list[Difference] = []
        self.reaching: list[CellPair] = []
        self.names: dict[str, str] = {}  # the present name of each old module, in the last pair of maps
        self.compared = 0  # cells
        self.unknown = 0  # cells that cannot be read in one of the revisions, or in both
        maps = matching.paired_maps(old.maps, new.maps)
        # A function is read by itself only while no caller is in sight, so its absence shows nothing.
        unsure = {one.program for one in (*maps.old, *maps.new) if matching.assumption_of(one)}
        lone = [(one, GradientMap(program=one.program)) for one in maps.old]
        lone += [(GradientMap(program=one.program), one) for one in maps.new]
        for before, now in maps.pairs:
            self._compare(before, now, is_sure=True)
        for before, now in lone:
            self._compare(before, now, is_sure=now.program not in unsure)

    def _compare(self, old: GradientMap, new: GradientMap, is_sure: bool) -> None:
        self.names = matching.present_names(old, new)
        terms = matching.paired_terms(matching.placed_terms(old, self.names), matching.placed_terms(new, {}))
        assumption = matching.assumption_of(new)
        blank = Difference("state", "", "", "absent", "absent", None)._replace(
            program=new.program, model=new.model or old.model, assumption=assumption
        )
        is_sure = is_sure and EXHAUSTED_BUDGET.reason not in (assumption, matching.assumption_of(old))
        for before, now in sorted(terms.pairs, key=lambda pair: pair[1].term.site):
            base = blank._replace(term=now.term.name, site=now.term.site, old_site=before.term.site)
            self.differences += self._cells(base, before, now, is_sure)
        # A term may be hidden in one that has become unreadable.
        changed = [pair for pair in terms.pairs if pair[0].states != pair[1].states]
        for side, left, others in ((0, terms.old, terms.new), (1, terms.new, terms.old)):
            is_hidden = any(map(_is_vague, [*others, *(pair[1 - side] for pair in changed)]))
            for placed in left:
                if is_hidden or not is_sure:
                    self.unknown += len(placed.cells)
                else:
                    self.differences += self._lone(blank, placed, is_new=bool(side))

    def _lone(self, blank: Difference, placed: PlacedTerm, is_new: bool) -> Iterator[Difference]:
        for name, cell in placed.cells.items():
            self.compared += cell.state != "unknown"
            self.unknown += cell.state == "unknown"
            found = blank._replace(term=placed.term.name, module=name)
            if cell.state == "reaches" and is_new:
                yield found._replace(kind="term-added", after=cell.state, site=placed.term.site)
            elif cell.state == "reaches":
                yield found._replace(kind="term-removed", before=cell.state, old_site=placed.term.site)

    def _cells(
        self, base: Difference, old: PlacedTerm, new: PlacedTerm, is_sure: bool
    ) -> Iterator[Difference]:
        absent = [
            "absent" if is_sure and not _is_vague(one, other) else "unknown"
            for one, other in ((old, new), (new, old))
        ]
        for name in {**new.cells, **old.cells}:
            was, now = old.cells.get(name), new.cells.get(name)
            found = base._replace(
                module=name, before=was.state if was else absent[0], after=now.state if now else absent[1]
            )
            is_unknown = "unknown" in (found.before, found.after)
            self.compared += not is_unknown
            self.unknown += is_unknown
            added, removed = self._changed_stops(was, now)
            if found.before != found.after and not is_unknown:
                yield found._replace(stops=added + _freeze(now), old_stops=removed + _freeze(was))
            elif was and now and _are_routes_known(was) and _are_routes_known(now):
                # A stop makes no difference where no gradient arrives either way.
                if bool(added) != bool(removed) and {was.state, now.state} & {"reaches", "unknown"}:
                    kind: Kind = "stop-added" if added else "stop-removed"
                    yield found._replace(kind=kind, stops=added, old_stops=removed)
                if was.state == now.state == "reaches":
                    self.reaching.append(CellPair(found, was, now, (old.term.weight, new.term.weight)))
                    if {old.rows[name].stepped, new.rows[name].stepped} == {True, False}:
                        yield found._replace(kind="stepped" if new.rows[name].stepped else "not-stepped")

    def _changed_stops(self, old: Cell | None, new: Cell | None) -> tuple[tuple[Stop, ...], tuple[Stop, ...]]:
        """Those whose code only the new cell has, and only the old. A stop that was rewritten is in both."""

        def texts(cell: Cell | None, edition: Edition) -> dict[Stop, str]:
            by_site = {stop.site: stop for stop in cell.stops} if cell else {}
            return {stop: "".join(edition.text_at(site).split()) for site, stop in by_site.items()}

        def only_in(own: dict[Stop, str], other: dict[Stop, str]) -> tuple[Stop, ...]:
            return tuple(stop for stop, text in own.items() if text not in other.values())

        before, now = texts(old, self._old), texts(new, self._new)
        return only_in(now, before), only_in(before, now)


def _freeze(cell: Cell | None) -> tuple[Stop, ...]:
    return (Stop(cell.frozen_at, "frozen"),) if cell and cell.frozen_at else ()


def _are_routes_known(cell: Cell) -> bool:
    return cell.state != "unknown" or cell.basis.reason == UNREAD_CLASS


def _is_vague(placed: PlacedTerm, other: PlacedTerm | None = None) -> bool:
    """Whether unread code, which `other` does not have too, may hide a module from the term."""
    unknown = {name for name, cell in placed.cells.items() if cell.state == "unknown"}
    shared = {name for name, cell in other.cells.items() if cell.state == "unknown"} if other else set()
    return bool(unknown - shared) or not (placed.cells or placed.term.constant)
