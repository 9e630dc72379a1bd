"""Makes fixes in memory and reads the result, to find what speaks against them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from gradsense.findings import Finding, Span
from gradsense.flow.stops import StopOnRoute
from gradsense.source.bindings import unbound_names
from gradsense.source.editing import Revision, SpanIndex, moved, share_a_line
from gradsense.workspace.inspection import Inspection, inspect
from gradsense.workspace.merging import merged
from gradsense.workspace.workspace import Workspace

# The user wrote that something should not train, and the fix only makes that take effect.
MEANT_TO_FREEZE = frozenset({"ineffective-requires-grad", "ineffective-mode", "freeze-undone"})
# The rules whose findings lie on a stop.
CUTS = frozenset({"graph-cut", "training-without-grad", "missing-create-graph", "nothing-to-train"})


class Reading:
    """What the analysis of one file shows, in it and in the files that it imports. Made when first asked."""

    def __init__(self, workspace: Workspace, path: str) -> None:
        self.workspace, self.path = workspace, path

    @cached_property
    def _analysed(self) -> tuple[Inspection, Sequence[StopOnRoute], Collection[Span]]:
        inspection, analysis = inspect(self.workspace, self.path, with_stops=True)
        return (inspection, analysis.stops, analysis.exits) if analysis else (inspection, (), ())

    @cached_property
    def faults(self) -> list[Finding]:
        findings, _ = merged(self.workspace, {self.path: self._analysed[0]}, with_imported=True)
        return [finding for finding in findings if finding.severity != "info"]

    @property
    def stops(self) -> Sequence[StopOnRoute]:
        return self._analysed[1]

    @property
    def exits(self) -> Collection[Span]:
        return self._analysed[2]


class Rehearsal:
    def __init__(self, before: Reading, fixed: Sequence[Finding], revisions: Mapping[str, Revision]) -> None:
        self._before, self._fixed, self._revisions = before, fixed, revisions
        self._after = Reading(before.workspace.variant(r.after for r in revisions.values()), before.path)
        self._rules = {finding.rule for finding in fixed}

    def uncured(self) -> list[Finding]:
        return persisting(self._fixed, self._after.faults, self._revisions)

    def objection(self) -> str:
        """The harm that the fixes would do; empty if none is known."""
        for check in (self._unsound, self._new_faults, self._new_exits, self._hidden_cuts, self._untrained):
            if reason := next(check(), ""):
                return reason
        return ""

    def _unsound(self) -> Iterator[str]:
        for before, after in ((r.before, r.after) for r in self._revisions.values()):
            if len(after.parsed.broken) > len(before.parsed.broken):
                yield "the result would not parse"
            if now := unbound_names(after.tree):
                for _, name in sorted(now - unbound_names(before.tree)):
                    yield f"`{name}` would be used where it is not defined"

    def _new_faults(self) -> Iterator[str]:
        if not self._after.faults:
            return
        # One fault can hide the next of its kind, and one cut the next on its route.
        in_series = CUTS | self._rules
        known = SpanIndex((old.rule, moved(old.span, self._revisions)) for old in self._before.faults)
        written = SpanIndex(("", span) for one in self._revisions.values() for span in one.written())
        for new in self._after.faults:
            if known.on_lines_of(new.span, new.rule):
                continue
            is_grave = new.severity == "error" or new.is_assumed
            if written.touches(new.span) or (is_grave and new.rule not in in_series):
                yield f"the fix brings out another fault: {new.message}"

    def _new_exits(self) -> Iterator[str]:
        """A value that gets its history back may also go to NumPy, a plot, a JSON file or a deep copy."""
        if self._after.exits:
            known = {moved(site, self._revisions)[:2] for site in self._before.exits}
            for _, line in sorted({site[:2] for site in self._after.exits} - known):
                yield f"line {line} would be given a tensor that it cannot take"

    def _hidden_cuts(self) -> Iterator[str]:
        """A cut is no longer reported, while the gradient that it stopped is stopped by an unreported one."""
        if not self._after.stops or CUTS.isdisjoint(self._rules):
            return
        findings = [*self._fixed, *self._before.faults]
        blamed = _reported(self._before.stops, findings)
        others = [self._placed(stop) for stop in self._before.stops if stop not in blamed]
        still_reported = _reported(self._after.stops, self._after.faults)
        # One `no_grad` block can lie before several backwards, of which its finding names one.
        named = {related.span[:2] for finding in findings for related in finding.related}
        for old in map(self._placed, sorted({stop for stop in blamed if stop.sink[:2] in named} or blamed)):
            route = [new for new in self._after.stops if new.sink[:2] == old.sink[:2] and new.lost & old.lost]
            for new in _successors(old, route, others) if still_reported.isdisjoint(route) else ():
                yield f"it would hide the finding, while line {new.site.line} still stops the gradient"

    def _untrained(self) -> Iterator[str]:
        if not MEANT_TO_FREEZE.isdisjoint(self._rules):
            return
        stops = self._after.stops
        lost = {name for stop in stops for name in stop.untrained}
        lost.difference_update(*(stop.untrained for stop in _reported(stops, self._after.faults)))
        if lost:  # what was behind a stop before, such as a frozen part, has nothing to lose
            lost.difference_update(*(stop.starved for stop in self._before.stops))
        yield from (f"{name} loses its gradient" for name in sorted(lost))

    def _placed(self, stop: StopOnRoute) -> StopOnRoute:
        return stop._replace(site=moved(stop.site, self._revisions), sink=moved(stop.sink, self._revisions))


def _successors(
    old: StopOnRoute, route: Sequence[StopOnRoute], others: Sequence[StopOnRoute]
) -> Iterator[StopOnRoute]:
    """The stops that now do what `old` did. `others` stood beside it all along, as a target's does."""
    gains_nothing = all(new.edges <= old.edges for new in route)
    for new in route:
        is_new = not any(stop.site[:2] == new.site[:2] and new.lost <= stop.lost for stop in others)
        costs_the_same = old.starved <= new.starved if old.starved else is_new
        is_in_its_place = share_a_line(new.site, old.site) and is_new and not new.is_inherent
        if costs_the_same and (gains_nothing or is_in_its_place or (old.starved and new.is_optional)):
            yield new


def _reported(stops: Iterable[StopOnRoute], findings: Iterable[Finding]) -> set[StopOnRoute]:
    sites = SpanIndex(("", finding.span) for finding in findings if finding.rule in CUTS)
    return {stop for stop in stops if sites.touches(stop.site)}


def persisting(
    fixed: Iterable[Finding], found: Sequence[Finding], revisions: Mapping[str, Revision]
) -> list[Finding]:
    """Those of the fixed findings that are found again in the revised text."""
    places = ((old, moved(old.span, revisions)) for old in (fixed if found else ()))
    again = SpanIndex((new.rule, new.span) for new in found)
    # Where a line is deleted, another has moved into its place.
    return [old for old, place in places if place[1:3] != place[3:] and again.touches(place, old.rule)]
