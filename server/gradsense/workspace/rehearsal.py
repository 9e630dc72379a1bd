"""Makes fixes in memory and reads the result, to find what speaks against them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from gradsense.findings import Finding, Span
from gradsense.flow.stops import Stop
from gradsense.source.bindings import unbound_names
from gradsense.source.editing import Revision, moved, share_a_line, touch
from gradsense.workspace.inspection import inspect
from gradsense.workspace.merging import merged
from gradsense.workspace.workspace import Workspace

# The user wrote that something should not train, and the fix only makes that take effect.
MEANT_TO_FREEZE = frozenset({"ineffective-requires-grad", "ineffective-mode", "freeze-undone"})
# The rules whose findings lie on a stop.
CUTS = ("graph-cut", "training-without-grad", "missing-create-graph", "nothing-to-train")


class Reading:
    """What the analysis of one file shows, in it and in the files that it imports."""

    def __init__(self, workspace: Workspace, path: str) -> None:
        self.workspace, self.path = workspace, path
        inspection, analysis = inspect(workspace, path, with_stops=True)
        findings, _ = merged(workspace, {path: inspection}, with_imported=True)
        self.faults = [finding for finding in findings if finding.severity != "info"]
        self.stops = analysis.stops if analysis else ()


class Rehearsal:
    def __init__(self, before: Reading, fixed: Sequence[Finding], revisions: Mapping[str, Revision]) -> None:
        self._before, self._fixed, self._revisions = before, fixed, revisions

    def objection(self) -> str:
        """Why the fixes must not be made; empty if nothing is known against them."""
        if any(len(r.after.parsed.broken) > len(r.before.parsed.broken) for r in self._revisions.values()):
            return "the result would not parse"
        for check in (self._unbound, self._remaining, self._new_faults, self._hidden_cuts, self._untrained):
            if reason := next(check(), ""):
                return reason
        return ""

    @cached_property
    def _after(self) -> Reading:
        texts = (revision.after for revision in self._revisions.values())
        return Reading(self._before.workspace.variant(texts), self._before.path)

    def _moved(self, span: Span) -> Span:
        return moved(span, self._revisions)

    def _unbound(self) -> Iterator[str]:
        for revision in self._revisions.values():
            if now := unbound_names(revision.after.tree):
                for _, name in sorted(now - unbound_names(revision.before.tree)):
                    yield f"`{name}` would be used where it is not defined"

    def _remaining(self) -> Iterator[str]:
        if any(persists(old, new, self._revisions) for old in self._fixed for new in self._after.faults):
            yield "the fault is still there"

    def _new_faults(self) -> Iterator[str]:
        # One fault can hide the next of its kind, and one cut the next on its route.
        in_series = {*CUTS, *(old.rule for old in self._fixed)}
        known = [(old.rule, self._moved(old.span)) for old in self._before.faults]
        for new in self._after.faults:
            if any(rule == new.rule and share_a_line(span, new.span) for rule, span in known):
                continue
            revision = self._revisions.get(new.span.path)
            is_written = revision is not None and any(touch(new.span, span) for span in revision.written())
            if is_written or (new.severity == "error" and new.rule not in in_series):
                yield f"the fix brings out another fault: {new.message}"

    def _hidden_cuts(self) -> Iterator[str]:
        """A cut is no longer reported, while the gradient that it stopped is stopped by an unreported one."""
        findings = [*self._fixed, *self._before.faults]
        blamed = _reported(self._before.stops, findings)
        others = [self._placed(stop) for stop in self._before.stops if stop not in blamed]
        # One `no_grad` block can lie before several backwards, of which its finding names one.
        named = {related.span[:2] for finding in findings for related in finding.related}
        for old in map(self._placed, [stop for stop in blamed if stop.sink[:2] in named] or blamed):
            route = [new for new in self._after.stops if new.sink[:2] == old.sink[:2] and new.lost & old.lost]
            if _reported(route, self._after.faults):
                continue
            gains_nothing = all(new.edges <= old.edges for new in route)
            for new in route:
                is_new = not any(stop.site[:2] == new.site[:2] and new.lost <= stop.lost for stop in others)
                costs_the_same = old.starved <= new.starved if old.starved else is_new
                is_in_its_place = share_a_line(new.site, old.site) and is_new and not new.is_inherent
                if costs_the_same and (gains_nothing or is_in_its_place or (old.starved and new.is_optional)):
                    yield f"it would hide the finding, while line {new.site.line} still stops the gradient"

    def _untrained(self) -> Iterator[str]:
        if not MEANT_TO_FREEZE.isdisjoint(finding.rule for finding in self._fixed):
            return
        stops = self._after.stops
        lost = {name for stop in stops for name in stop.untrained}
        lost.difference_update(*(stop.untrained for stop in _reported(stops, self._after.faults)))
        if lost:  # what was behind a stop before, such as a frozen part, has nothing to lose
            lost.difference_update(*(stop.starved for stop in self._before.stops))
        yield from (f"{name} loses its gradient" for name in sorted(lost))

    def _placed(self, stop: Stop) -> Stop:
        return stop._replace(site=self._moved(stop.site), sink=self._moved(stop.sink))


def _reported(stops: Sequence[Stop], findings: Sequence[Finding]) -> list[Stop]:
    sites = [finding.span for finding in findings if finding.rule in CUTS]
    return [stop for stop in stops if any(touch(stop.site, site) for site in sites)]


def persists(old: Finding, new: Finding, revisions: Mapping[str, Revision]) -> bool:
    """Whether a finding in the revised text is this old one."""
    place = moved(old.span, revisions)
    is_deleted = place[1:3] == place[3:]  # and then another line has moved into its place
    return old.rule == new.rule and not is_deleted and touch(place, new.span)
