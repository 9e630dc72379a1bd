"""Which stop to blame, where several keep a gradient from the same parameters."""

from collections.abc import Iterable, Set
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.trace import Route, Stop, Trace

# Any other stop is an ACCIDENT: a side effect of something that is written for another purpose.
ACCIDENT, DELIBERATE, INHERENT, FROZEN = range(4)
RANKS = {
    "detach": DELIBERATE,
    "no-grad": DELIBERATE,
    "constant-gradient": DELIBERATE,
    "sample": INHERENT,
    "discrete": INHERENT,
    "integer-cast": INHERENT,
    "frozen": FROZEN,
}
_MOST_BLAMED = 3


class Suspect(NamedTuple):
    """A stop that may be to blame, with one of its routes into a loss."""

    stop: Stop
    route: Route
    lost: frozenset[int]  # of the parameters that are asked about
    is_vague: bool  # nothing is known to lie behind it but unread code

    @property
    def rank(self) -> int:
        return RANKS.get(self.stop.how, ACCIDENT)


def is_meant(how: str, role: str, is_scored: bool) -> bool:
    """Whether a stop is proper: a sample that `log_prob` scores, or indices computed without grad."""
    return is_scored if how == "sample" else role == "selector" and RANKS.get(how) == DELIBERATE


def suspect_of(trace: Trace, route: Route, lost: Iterable[int]) -> Suspect:
    stop = trace.stops[route.stop]
    is_vague = bool(stop.behind) and all(trace.parameters[index].stands_for_any for index in stop.behind)
    return Suspect(stop, route, frozenset(lost), is_vague)


def suspects(trace: Trace, routes: Iterable[Route], wanted: Set[int] | None) -> list[Suspect]:
    """The routes on which a gradient is kept from some of the `wanted` parameters; if None, from any."""
    found = []
    for route in routes:
        stop = trace.stops[route.stop]
        lost = route.behind if wanted is None else [index for index in route.behind if index in wanted]
        # A witness may not know what lies behind a derivative.
        is_lost = lost or (not stop.behind and (wanted is None or stop.how == "constant-gradient"))
        if is_lost and not is_meant(stop.how, route.role, stop.is_scored):
            found.append(suspect_of(trace, route, lost))
    return found


def likeliest(candidates: list[Suspect]) -> list[Suspect]:
    """The suspects to blame: all that tie for first place, or only the latest if some may be targets."""
    best = min(map(_order, candidates), default=None)
    by_site: dict[Span, Suspect] = {}  # with the first of its routes, and what all of them lose
    for suspect in (suspect for suspect in candidates if _order(suspect) == best):
        first = by_site.get(suspect.stop.site, suspect)
        by_site[suspect.stop.site] = first._replace(lost=first.lost | suspect.lost)
    tied = by_site.values()
    if any(suspect.route.role == "unknown" for suspect in tied):
        earlier = {index for s in tied for index in s.stop.follows if index != s.route.stop}
        return [min(tied, key=lambda suspect: (suspect.route.stop in earlier, -suspect.stop.moment))]
    return list(tied)[:_MOST_BLAMED]


def _order(suspect: Suspect) -> tuple[int, ...]:
    """A sort key, by which the likeliest cause comes first."""
    how, route = suspect.stop.how, suspect.route
    # Among deliberate stops: a forgotten flag first, and last a block that may hold only plain data.
    tiebreak = 0 if how == "constant-gradient" else 2 if how == "no-grad" and suspect.is_vague else 1
    is_incidental = route.role in ("target", "condition")
    return suspect.rank == FROZEN, is_incidental, not route.recurs, suspect.is_vague, suspect.rank, tiebreak
