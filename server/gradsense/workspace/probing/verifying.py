"""Trying fixes in memory, and judging them by another probe."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from types import MappingProxyType
from typing import NamedTuple

from gradsense.findings import Finding
from gradsense.probe.gradcheck.results import Gradcheck
from gradsense.probe.report import Report
from gradsense.rules.catalogue import FAMILY_OF
from gradsense.source.editing import Revision, last_line, moved, share_a_line, within_one_cell
from gradsense.workspace.gate import Candidate, refusals
from gradsense.workspace.probing import wording
from gradsense.workspace.probing.job import JobListener, Outcome
from gradsense.workspace.probing.prober import Prober
from gradsense.workspace.rehearsal import CUTS, MEANT_TO_FREEZE, persisting

_STARVED = ("none", "zero", "dead", "round-off", "vanishing", "moves-without-gradient")
_TRAINED = ("healthy", "spiking", "not-moving")  # no fix of a gradient answers for a rate or a spike
_STOPS_A_LEAK = {"gradient-leak", "graph-reused", "stray-backward", "undetached-target"}

# Their fixes detach only what is logged or stored, which lies on no route to a loss.
_DETACH_ASIDE = {"graph-cut", "graph-retained", "evaluation-with-graph"}
_STOP = re.compile(r"\.(data\b|(detach|item|numpy|tolist)\()")


class Verification(NamedTuple):
    accepted: bool  # nothing speaks against the fix
    reason: str
    outcome: Outcome  # of the run with the fixes
    uncovered: Sequence[Finding] = ()  # if it was refused only for these new faults
    doubts: Mapping[Finding, str] = MappingProxyType({})  # why the run does not show that a fix is right
    compared: str = ""  # what finite differences showed, if they were asked and found no fault

    def is_verified(self, finding: Finding) -> bool:
        return self.accepted and finding not in self.doubts

    def sentence(self, finding: Finding) -> str:
        """The verdict on one of the fixes."""
        if not self.accepted:
            return self.reason
        doubt = f", but {self.doubts[finding]}" if finding in self.doubts else ""
        return f"{self.reason}{doubt}. {self.compared}{_extent(self.outcome)}"


def verify(
    prober: Prober, before: Outcome, candidates: Sequence[Candidate], listener: JobListener | None = None
) -> Verification:
    """The fixes must not overlap. Nothing is written."""
    edits = [edit for _, fix in candidates for edit in fix.edits]
    if not all(within_one_cell(before.workspace.source(span.path), span) for span, _ in edits):
        return Verification(False, "the fix would join two cells", before)
    if reason := next(iter(refusals(before.workspace, candidates).values()), ""):
        return Verification(False, reason, before)
    revisions = before.workspace.revised(edits)
    sources = {**before.job.sources, **{path: revision.after for path, revision in revisions.items()}}
    after = prober.probe(before.job._replace(sources=sources), listener)
    verification = compare(before, after, candidates, revisions)
    proven = [f for f, _ in candidates if verification.is_verified(f) and _repairs_a_gradient(f)]
    if not proven:
        return verification
    return with_gradcheck(verification, proven, *prober.gradcheck(after, listener or JobListener()))


def _repairs_a_gradient(finding: Finding) -> bool:
    return finding.rule in CUTS or FAMILY_OF[finding.rule] == "function"


def with_gradcheck(
    verification: Verification, proven: Sequence[Finding], gradcheck: Gradcheck, faults: Sequence[Finding]
) -> Verification:
    """The last test: a gradient that arrives again may still be wrong."""
    if faults:
        places = ", ".join(verification.outcome.place(f.span.path, f.span.line) for f in faults)
        doubt = f"the gradient still differs from finite differences, because of {places}"
        return verification._replace(doubts={**verification.doubts, **dict.fromkeys(proven, doubt)})
    if reasons := [
        reason for reason in (*(b.reason for b in gradcheck.backwards), gradcheck.reason) if reason
    ]:
        return verification._replace(compared=f"Finite differences could not decide: {reasons[0]}. ")
    return verification._replace(
        compared="Finite differences agree"
        + ", apart from what is suppressed" * bool(gradcheck.faults)
        + ". "
    )


def compare(
    before: Outcome, after: Outcome, candidates: Sequence[Candidate], revisions: Mapping[str, Revision]
) -> Verification:
    def is_same(old: Finding, new: Finding) -> bool:
        return old.rule == new.rule and share_a_line(moved(old.span, revisions), new.span)

    fixed = [finding for finding, _ in candidates]
    if after.report.failure:
        return Verification(False, f"with the fix, the run fails: {after.report.failure}", after)
    if persisting(fixed, after.findings, revisions):
        return Verification(False, "the fault is still there", after)
    faults = [finding for finding in after.findings if finding.severity != "info"]
    # What only a gradcheck shows was there before, behind the cut. It casts doubt, and refuses nothing.
    measured = {fault.site for fault in after.report.gradcheck.faults} if after.report.gradcheck else set()
    faults = [fault for fault in faults if fault.rule != "wrong-gradient" or fault.span not in measured]
    known = [finding for finding in before.findings if finding.severity != "info" and finding not in fixed]
    new = [fault for fault in faults if not any(is_same(old, fault) for old in known)]
    doubts = {pair[0]: doubt for pair in candidates for doubt in islice(_doubts(before, pair, revisions), 1)}
    if harm := next(_harms(before.report, after.report, fixed), None):
        return Verification(False, harm, after, new, doubts)
    if _has_raised(before.report):
        # What lies beyond the old crash was there all along, unless it is in the text that was changed.
        changed = [span for revision in revisions.values() for span in revision.written()]
        changed += [moved(old.span, revisions) for old in fixed]
        new = [fault for fault in new if any(share_a_line(span, fault.span) for span in changed)]
    if new:
        return Verification(False, f"the fix brings out another fault: {new[0].message}", after, new, doubts)
    if shortfall := next(_shortfall(before.report, after.report, fixed), ""):
        doubts = dict.fromkeys(fixed, shortfall) | doubts
    return Verification(True, _gain(before.report, after.report, fixed), after, doubts=doubts)


def _doubts(before: Outcome, candidate: Candidate, revisions: Mapping[str, Revision]) -> Iterator[str]:
    """Why a run that goes well does not show that this fix is right."""
    finding, fix = candidate
    if not _has_raised(before.report) and not any(share_a_line(finding.span, f.span) for f in before.live):
        yield "no run showed this fault"
    if fix.stops and finding.rule not in _DETACH_ASIDE:
        yield "the fix stops a gradient, and no run can show that this is meant"
    place = moved(finding.span, revisions)
    lines = revisions[place.path].after.lines if place.path in revisions else ()
    is_deleted = place[1:3] == place[3:]
    if (
        finding.rule in CUTS
        and not is_deleted
        and any(map(_STOP.search, lines[place.line - 1 : last_line(place)]))
    ):
        yield "the repaired line still stops a gradient"


def _shortfall(before: Report, after: Report, fixed: Sequence[Finding]) -> Iterator[str]:
    """What the run with the fixes leaves unproven."""
    reached, total = after.coverage
    if _has_raised(before) and not 0 < reached == total:
        yield "that may be all: the run does not show a gradient for every parameter"
    for starved in _starved(before, after, fixed):
        yield from (f"{name} still gets no gradient" for name, is_still in starved.items() if is_still)


def _extent(outcome: Outcome) -> str:
    """What the run with the fixes left out."""
    report = outcome.report
    done = f"step {report.steps:,}" if report.steps else f"backward pass {report.backwards:,}"
    left_out = [] if report.ending == "finished" else [f"what follows {done}"]
    if lines := dict.fromkeys(outcome.place(site.path, site.line) for site in outcome.unreached):
        left_out.append(f"the backward and step calls at {', '.join(lines)}")
    return f"Not run: {'; '.join(left_out)}" if left_out else "The program ran to its end"


def _has_raised(report: Report) -> bool:
    return report.ending in ("autograd-error", "crashed")


def _harms(before: Report, after: Report, fixed: Sequence[Finding]) -> Iterator[str]:
    if after.ending == "autograd-error":
        yield f"with the fix, the program raises {after.error.splitlines()[0]}"
    if before.backwards and not after.backwards:
        yield "with the fix, no backward pass runs"
    if not _is_meant_to_freeze(fixed) or not after.coverage[0]:
        # Without the gradient that leaked in, what a parameter's own loss gives it can rightly be zero.
        yield from lost_gradients(before, after, allow_zero={f.rule for f in fixed} <= _STOPS_A_LEAK)
    if _has_raised(before) and after.steps and all(p.status not in _TRAINED for p in after.parameters):
        yield "the fix only stops the error: no step trains anything"
    for starved in _starved(before, after, fixed):
        if all(starved.values()):
            yield f"{next(iter(starved))} still gets no gradient"


def _starved(before: Report, after: Report, fixed: Sequence[Finding]) -> Iterator[dict[str, bool]]:
    """For each fault, the parameters that it starved, and whether each still is."""
    statuses = {parameter.name: parameter.status for parameter in after.parameters}
    for fact, *_ in before.evidence.observations:
        names = [name for name in getattr(fact, "starved", ()) if name in statuses]
        if names and any(share_a_line(fact.site, finding.span) for finding in fixed):
            yield {name: statuses[name] in _STARVED for name in names}


def _is_meant_to_freeze(fixed: Sequence[Finding]) -> bool:
    return {finding.rule for finding in fixed} <= MEANT_TO_FREEZE


def lost_gradients(before: Report, after: Report, *, allow_zero: bool = False) -> Iterator[str]:
    """Only what was being trained counts: a repair may well stop a gradient that leaked elsewhere."""
    trained = [parameter.name for parameter in before.parameters if parameter.status in _TRAINED]
    sound = (*_TRAINED, "redundant", *(_STARVED[1:] if allow_zero and after.coverage[0] else ()))
    still = [parameter.name for parameter in after.parameters if parameter.status in sound]
    spoiled = {parameter.name for parameter in after.parameters} - set(still)
    yield from (f"{name} loses its gradient" for name in trained if name in spoiled)
    if len(still) < len(trained):  # a fix can rename parameters, so names alone do not tell
        yield f"only {len(still)} parameters are trained, where {len(trained)} were"


def _gain(before: Report, after: Report, fixed: Sequence[Finding]) -> str:
    gains = []
    if _has_raised(before):
        gains.append("the program no longer raises")
    if after.coverage[0] > before.coverage[0] or (gains and after.coverage[0]):
        gains.append(wording.coverage(after, now=True))
    if _is_meant_to_freeze(fixed) and (frozen := before.coverage[0] - after.coverage[0]) > 0:
        gains.append(f"gradients no longer reach {frozen:,} of the parameters, as the code intends")
    if gains:
        return ", and ".join(gains)
    if any("probe" in finding.evidence for finding in fixed):
        return "a second run no longer shows the fault, and no gradient is lost"
    return "the fault is gone from the code and no gradient is lost"
