"""The gate that a fix passes before it is offered or applied."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from gradsense.findings import Finding, Fix
from gradsense.source.editing import compatible, within_one_cell
from gradsense.workspace.garbage import collection_paused
from gradsense.workspace.rehearsal import Reading, Rehearsal
from gradsense.workspace.report import CheckReport
from gradsense.workspace.workspace import Workspace

Candidate = tuple[Finding, Fix]
_MOST_REHEARSALS = 24  # for one file, so that time stays linear in its size


def vetted(workspace: Workspace, report: CheckReport) -> CheckReport:
    """The report without those repairs of its faults that the gate refuses."""
    repairs = [(f, fix) for f in report.findings if f.severity != "info" for fix in f.fixes]
    refused = refusals(workspace, repairs)
    findings = [
        finding._replace(fixes=tuple(fix for fix in finding.fixes if (finding, fix) not in refused))
        for finding in report.findings
    ]
    return report._replace(findings=findings)


def refusals(workspace: Workspace, candidates: Iterable[Candidate]) -> dict[Candidate, str]:
    """The fixes that must not be made, with the reason. They are tried together as far as they fit."""
    by_witness: dict[str, list[Candidate]] = {}
    for finding, fix in candidates:
        if all(within_one_cell(workspace.source(span.path), span) for span, _ in fix.edits):
            by_witness.setdefault(workspace.witness_of(finding), []).append((finding, fix))
    refused: dict[Candidate, str] = {}
    with collection_paused():
        for path, group in by_witness.items():
            refused |= workspace.remembered(path, group, partial(_refused, workspace, path, group))
    return refused


def _refused(workspace: Workspace, path: str, group: list[Candidate]) -> dict[Candidate, str]:
    before = Reading(workspace, path)
    refused: dict[Candidate, str] = {}
    pending = list(_batches(group))[::-1]
    for _ in range(_MOST_REHEARSALS):
        if not pending:
            break
        batch = pending.pop()
        revisions = workspace.revised(edit for _, fix in batch for edit in fix.edits)
        rehearsal = Rehearsal(before, [finding for finding, _ in batch], revisions)
        if uncured := set(rehearsal.uncured()):
            refused |= {pair: "the fault is still there" for pair in batch if pair[0] in uncured}
            pending += filter(None, [[pair for pair in batch if pair[0] not in uncured]])
        elif reason := rehearsal.objection():
            if len(batch) == 1:
                refused[batch[0]] = reason
            else:
                pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
    return refused | {candidate: "too many fixes were in doubt" for batch in pending for candidate in batch}


def _batches(candidates: list[Candidate]) -> Iterator[Sequence[Candidate]]:
    while candidates:
        chosen = compatible(candidates)
        yield list(chosen.items())
        candidates = [(finding, fix) for finding, fix in candidates if chosen.get(finding) != fix]
