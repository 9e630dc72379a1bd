"""Turns a finished run into the results that the editor shows."""

import contextlib
import os
import time
from collections.abc import Iterable, Iterator

from gradsense.agent.used_files import SETTINGS_SUFFIXES
from gradsense.findings import Finding
from gradsense.lsp.advice import for_editor
from gradsense.lsp.results import Results, Target, ViewNode, brief, counted_faults, failure_at
from gradsense.lsp.session import Session
from gradsense.lsp.tree import ProbeTree, class_nodes
from gradsense.source.files import FileError
from gradsense.source.text import Source
from gradsense.workspace.library.survey import SurveyResult
from gradsense.workspace.probing.job import Outcome
from gradsense.workspace.workspace import Workspace

_LARGEST_SETTINGS = 2**18  # in bytes; a larger file is data


def results_of_probe(session: Session, target: Target, outcome: Outcome, line: int, began: float) -> Results:
    """`line` is the target's own, which is marked if a failure has no better one."""
    outcome = outcome._replace(shown_from=session.client.folder_of(target.path) or outcome.job.folder)
    report = outcome.report
    failures = _failure(session, outcome, line) if report.failure and report.ending != "cancelled" else []
    results = Results(
        target,
        brief(report, outcome.findings),
        [*outcome.live, *_only_read_in_closed_files(session, outcome)],
        report.flow,
        report.tensors,
        failures,
        [
            *(ViewNode("The run failed", f.message, "bad", f.span) for f in failures),
            *ProbeTree(outcome).nodes(),
        ],
        outcome,
    )
    given = [*outcome.job.sources, *report.written]
    return _with_texts(session, results, outcome.workspace, report.used, given, began)


def results_of_survey(
    session: Session, target: Target, result: SurveyResult, workspace: Workspace, began: float
) -> Results:
    findings = [
        finding._replace(observed=for_editor(finding.observed)) for finding in result.checked.findings
    ]
    ran = f"{sum(bool(one.trials) for one in result.classes)} of {len(result.classes)} classes ran"
    tree = list(class_nodes(result.classes, result.faulty))
    results = Results(target, ", ".join([*counted_faults(findings), ran]), findings, tree=tree)
    if unbuilt := next((one for one in result.classes if one.outcome == "not-built"), None):
        tried = unbuilt.tried
        results = results._replace(
            unbuilt=Target(tried.path, tried.name),
            failures=failure_at(tried.path, tried.line, for_editor(unbuilt.reason), workspace.source),
        )
    return _with_texts(session, results, workspace, result.used, workspace.store.overlays.keys(), began)


def _failure(session: Session, outcome: Outcome, line: int) -> list[Finding]:
    """On a line of the project: nobody would see a mark in a library."""
    report, target = outcome.report, outcome.job.path
    for place in filter(None, [report.last_line, report.guess and report.guess.failed_at, (target, line)]):
        is_own = place[0] == target or session.client.folder_of(place[0])
        if is_own and (mark := failure_at(*place, for_editor(report.failure), outcome.workspace.source)):
            return mark
    return []


def _only_read_in_closed_files(session: Session, outcome: Outcome) -> Iterator[Finding]:
    """The lens counts these faults, and nothing else would show them."""
    for finding in outcome.findings:
        is_open = finding.span.path in session.documents.by_path
        if not is_open and finding.severity != "info" and "probe" not in finding.evidence:
            yield finding


def _with_texts(
    session: Session,
    results: Results,
    ran: Workspace,
    used: Iterable[str],
    given: Iterable[str],
    began: float,
) -> Results:
    """Texts that were not `given` are read only now, so one that was saved during the run makes it old."""

    def source_of(path: str) -> Source:
        """The session's own copy, if it is the same: each keystroke compares them, and that is quicker."""
        then = ran.source(path)
        with contextlib.suppress(FileError):
            return now if (now := session.workspace.source(path)).text == then.text else then
        return then

    results = results.of_texts(source_of, (path for path in used if not _is_data(path)))
    lines = dict(results.lines)
    for path in lines.keys() - given:
        with contextlib.suppress(OSError):
            if began < os.path.getmtime(path) <= time.time():
                lines[path] = [*lines[path], "\0"]  # as no text is
    return results._replace(lines=lines)


def _is_data(path: str) -> bool:
    with contextlib.suppress(OSError):
        return path.endswith(SETTINGS_SUFFIXES) and os.path.getsize(path) > _LARGEST_SETTINGS
    return False
