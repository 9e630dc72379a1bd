"""The cells and stops in which the maps of two revisions differ."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from gradsense.facts.basis import EXHAUSTED_BUDGET
from gradsense.findings import Span
from gradsense.gradient_map import matching
from gradsense.gradient_map.matching import PlacedTerm
from gradsense.gradient_map.view import Cell, GradientMap
from gradsense.source.text import Source
from gradsense.trace import Stop
from gradsense.trace.backwards import ROUTES_KNOWN

Kind = Literal[
    "state", "term-added", "term-removed", "stop-added", "stop-removed", "stepped", "not-stepped", "size"
]  # fmt: skip
# An argument that is compared or counted with is most likely no tensor.
_WITHOUT_SLOPE = ("discrete", "integer-cast", "math")


class Edition(NamedTuple):
    """The maps of one revision. Their programs are named as they are in the other."""

    maps: Sequence[GradientMap]
    source_of: Callable[[str], Source]
    results: Sequence[GradientMap] = ()  # of functions that no loss is seen to depend on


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
    is_result: bool = False  # the term is what a function returns or stores; the module may be its argument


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
        self.unknown = (
            0  # cells whose state is unknown in either revision, though their stops may be compared
        )
        maps = matching.paired_maps(old.maps, new.maps)
        # A function is read by itself only while no caller is in sight, so its absence shows nothing.
        unsure = {one.program for one in (*maps.old, *maps.new) if matching.assumption_of(one)}
        lone = [(one, GradientMap(program=one.program)) for one in maps.old]
        lone += [(GradientMap(program=one.program), one) for one in maps.new]
        for before, now in maps.pairs:
            self._compare(before, now, is_sure=True)
        for before, now in lone:
            self._compare(before, now, is_sure=now.program not in unsure)
        self._compare_results()

    def _compare_results(self) -> None:
        """Only stops count here: that a function has a new input or output says nothing about gradients."""
        results = matching.Pairing(self._old.results, self._new.results)
        results.by(lambda whole: (whole.program, matching.assumption_of(whole)))
        known = len(self.differences)
        for before, now in results.pairs:
            self._compare(before, now, is_sure=True)
        self.differences[known:] = [
            found._replace(is_result=True)
            for found in self.differences[known:]
            if "absent" not in (found.before, found.after)
            and any(stop.how not in _WITHOUT_SLOPE for stop in found.stops + found.old_stops)
        ]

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
            are_routes_known = bool(was and now and _are_routes_known(was) and _are_routes_known(now))
            self.compared += are_routes_known or not is_unknown
            self.unknown += is_unknown
            before, after = _spelled(was, self._old), _spelled(now, self._new)
            added, removed = _only_in(after, before, self._old), _only_in(before, after, self._new)
            if found.before != found.after and not is_unknown:
                yield found._replace(stops=added, old_stops=removed)
            elif was and now and are_routes_known:
                # A stop makes no difference where no gradient arrives either way.
                if bool(added) != bool(removed) and {was.state, now.state} & {"reaches", "unknown"}:
                    kind: Kind = "stop-added" if added else "stop-removed"
                    yield found._replace(kind=kind, stops=added, old_stops=removed)
                if was.state == now.state == "reaches":
                    self.reaching.append(CellPair(found, was, now, (old.term.weight, new.term.weight)))
                    if {old.rows[name].stepped, new.rows[name].stepped} == {True, False}:
                        yield found._replace(kind="stepped" if new.rows[name].stepped else "not-stepped")


class _Spelling(NamedTuple):
    """Without spaces."""

    code: str
    line: str


def _spelled(cell: Cell | None, edition: Edition) -> dict[Stop, _Spelling]:
    stops = {stop.site: stop for stop in cell.stops} if cell else {}
    if cell and cell.frozen_at:
        stops[cell.frozen_at] = Stop(cell.frozen_at, "frozen" if cell.state == "frozen" else "perhaps-frozen")
    found = {}
    for site, stop in stops.items():
        source = edition.source_of(site.path)
        texts = (
            (source.text_at(site), source.bare_lines[site.line - 1])
            if site.line <= len(source.lines)
            else ("", "")
        )
        found[stop] = _Spelling(*map(_squeezed, texts))
    return found


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _only_in(own: dict[Stop, _Spelling], other: dict[Stop, _Spelling], edition: Edition) -> tuple[Stop, ...]:
    """The stops whose code the other cell, of this edition, lacks. Both lack one that was rewritten."""

    def is_lacking(spelling: _Spelling) -> bool:
        twins = {stop.site.path for stop, (code, _) in other.items() if code == spelling.code}
        if not twins or spelling in other.values():
            return not twins
        # The same code stops another route there. This one is new if its line is there without it.
        bare = spelling.line.replace(spelling.code, spelling.code.rpartition(".")[0], 1)
        return any(bare in map(_squeezed, edition.source_of(path).bare_lines) for path in twins)

    return tuple(stop for stop, spelling in own.items() if is_lacking(spelling))


def _are_routes_known(cell: Cell) -> bool:
    return cell.state != "unknown" or cell.basis.reason in ROUTES_KNOWN


def _is_vague(placed: PlacedTerm, other: PlacedTerm | None = None) -> bool:
    """Whether unread code, which `other` does not have too, may hide a module from the term."""
    unknown = {name for name, cell in placed.cells.items() if cell.state == "unknown"}
    shared = {name for name, cell in other.cells.items() if cell.state == "unknown"} if other else set()
    return bool(unknown - shared) or not (placed.cells or placed.term.constant)
