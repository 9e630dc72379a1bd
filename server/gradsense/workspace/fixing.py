"""Applies fixes in memory, again and again until none is left."""

import ast
import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from gradsense.findings import Edit, Finding, Fix, Related, Span
from gradsense.source import files
from gradsense.source.editing import Revision, compatible, moved, within_one_cell
from gradsense.source.text import Source
from gradsense.workspace.gate import refusals
from gradsense.workspace.merging import distinct
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace

_USUAL_ROUNDS = 8  # far more than any real repair takes
_MAX_ROUNDS = 12


class Change(NamedTuple):
    before: Source
    after: Source


class Fixed(NamedTuple):
    workspace: Workspace  # sees the fixed texts
    report: CheckReport  # what is left in them
    changes: Sequence[Change]
    applied: Sequence[Finding]


def applicable(finding: Finding, *, unsafe: bool) -> Fix | None:
    """The fix that `--fix` would apply: only ever the likeliest."""
    return next(
        (fix for fix in finding.fixes[:1] if fix.automatic and (unsafe or fix.safety == "safe")), None
    )


def fix(workspace: Workspace, report: CheckReport, *, unsafe: bool) -> Fixed:
    """Changes only `report.files`. A probe's findings cannot be made again, so they move with the text.

    Fixes that never settle, because they cure nothing or undo each other, are withdrawn from their file.
    """
    withdrawn: set[tuple[str, str]] = set()
    while True:
        fixed, restless = _fix_without(withdrawn, workspace, report, unsafe)
        if not restless:
            return fixed
        withdrawn |= restless


def save(fixed: Fixed, report: CheckReport, write: Callable[[Source, Source], None] = files.write) -> Fixed:
    """A file that cannot be saved is reported, and keeps its findings from `report`, the one before."""
    unsaved: dict[str, Problem] = {}
    for before, after in fixed.changes:
        try:
            write(before, after)
        except files.FileError as error:
            unsaved[before.path] = Problem(before.path, str(error))
    findings = [finding for finding in fixed.report.findings if finding.span.path not in unsaved]
    findings += [finding for finding in report.findings if finding.span.path in unsaved]
    return Fixed(
        fixed.workspace.variant(before for before, _ in fixed.changes if before.path in unsaved),
        fixed.report._replace(
            findings=distinct(findings), problems=[*fixed.report.problems, *unsaved.values()]
        ),
        [change for change in fixed.changes if change.before.path not in unsaved],
        [finding for finding in fixed.applied if finding.span.path not in unsaved],
    )


def _fix_without(
    withdrawn: set[tuple[str, str]], workspace: Workspace, report: CheckReport, unsafe: bool
) -> tuple[Fixed, set[tuple[str, str]]]:
    """Also returns the path and rule of the fixes that were still coming at the end."""
    originals: dict[str, Source] = {}
    rounds: list[list[Finding]] = []
    refused: dict[str, str] = {}
    while len(rounds) < _MAX_ROUNDS:
        findings = [
            f._replace(fixes=()) if (f.span.path, f.rule) in withdrawn else f for f in report.findings
        ]
        report = report._replace(findings=findings)
        chosen, revisions = _round(workspace, report, unsafe, refused)
        if not chosen:
            break
        rounds.append(chosen)
        originals = {path: revision.before for path, revision in revisions.items()} | originals
        workspace = workspace.variant(revision.after for revision in revisions.values())
        report = _checked_again(workspace, report, chosen, revisions)
    late = rounds[_USUAL_ROUNDS:] if len(rounds) == _MAX_ROUNDS else []
    problems = [*report.problems, *(Problem(path, why) for path, why in refused.items() if why)]
    changes = [Change(before, workspace.source(path)) for path, before in sorted(originals.items())]
    fixed = Fixed(workspace, report._replace(problems=problems), changes, list(chain(*rounds)))
    return fixed, {(finding.span.path, finding.rule) for finding in chain(*late)}


def _round(
    workspace: Workspace, report: CheckReport, unsafe: bool, refused: dict[str, str]
) -> tuple[list[Finding], dict[str, Revision]]:
    """Adds to `refused` each file that must be left alone, with the reason if it is a problem."""
    checked = set(report.files)
    offered = [(f, repair) for f in report.findings if (repair := applicable(f, unsafe=unsafe))]
    for path in {edit.span.path for _, repair in offered for edit in repair.edits} - refused.keys():
        if path not in checked:
            refused[path] = ""
        elif report.digests.get(path) not in (None, workspace.store.digest(path)):
            refused[path] = "not fixed: it changed while it was being checked"
    refused.update({f.span.path: "" for f in report.findings if f.rule == "syntax-error"})
    offered = [pair for pair in offered if _can_apply(pair[1], workspace, refused)]
    wrong = refusals(workspace, offered)
    while True:
        chosen = compatible(p for p in offered if p not in wrong and _can_apply(p[1], workspace, refused))
        revisions = workspace.revised(edit for repair in chosen.values() for edit in repair.edits)
        harmed = {path: why for path, revision in revisions.items() if (why := _harm(revision)) is not None}
        if not harmed:
            changed = {path: r for path, r in revisions.items() if r.after.text != r.before.text}
            return list(chosen) if changed else [], changed
        refused.update(harmed)


def _checked_again(
    workspace: Workspace, before: CheckReport, cured: list[Finding], revisions: Mapping[str, Revision]
) -> CheckReport:
    after = workspace.check(before.files)
    carried = [_moved(f, revisions) for f in before.findings if "probe" in f.evidence and f not in cured]
    problems = list(dict.fromkeys([*before.problems, *after.problems]))
    return after._replace(findings=distinct([*carried, *after.findings]), problems=problems)


def _can_apply(repair: Fix, workspace: Workspace, refused: Mapping[str, str]) -> bool:
    return all(
        span.path not in refused and within_one_cell(workspace.source(span.path), span)
        for span, _ in repair.edits
    )


def _harm(revision: Revision) -> str | None:
    """None if the new text is sound. A file with a syntax error of its own is left alone without ado."""
    fault = _compile_error(revision.after)
    if not fault:
        return None
    if _compile_error(revision.before):
        return ""
    return f"not fixed, through a fault in gradsense: the result would not parse ({fault})"


def _compile_error(source: Source) -> str:
    """Compiling, which runs nothing, also catches what parsing does not, such as a late `__future__`."""
    if broken := next((broken for broken in source.parsed.broken if broken.message), None):
        return broken.message
    if source.cells is not None:
        return ""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source.text, source.path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        return str(error)
    return ""


def _moved(finding: Finding, revisions: Mapping[str, Revision]) -> Finding:
    def is_intact(span: Span) -> bool:
        return span.path not in revisions or not revisions[span.path].touches(span)

    return finding._replace(
        span=moved(finding.span, revisions),
        related=tuple(Related(moved(span, revisions), message) for span, message in finding.related),
        fixes=tuple(
            repair._replace(edits=tuple(Edit(moved(span, revisions), text) for span, text in repair.edits))
            for repair in finding.fixes[:1]
            if all(is_intact(edit.span) for edit in repair.edits)
        ),
    )
