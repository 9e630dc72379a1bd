"""Probes a job: runs it, reads it, and puts the two accounts together."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from gradsense.facts import Evidence
from gradsense.findings import Finding, Span
from gradsense.probe import report as live
from gradsense.probe.gradcheck.results import Gradcheck
from gradsense.probe.launcher import Launcher
from gradsense.probe.run import Observer, ignore
from gradsense.rules.judge import judge
from gradsense.source.editing import share_a_line
from gradsense.workspace.cache import cache_folder
from gradsense.workspace.probing import gradchecking, planning, wording
from gradsense.workspace.probing.job import Job, JobListener, Outcome
from gradsense.workspace.probing.merging import merge
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Options, Workspace

_ORDERLY = ("finished", "stopped", "timeout")
_TRAINING_CALL = re.compile(r"\b(backward|step)\s*\(")


class Prober:
    """Starts nothing until asked. With `spare_seconds`, each probe leaves a warm process for the next."""

    def __init__(self, spare_seconds: float = 0, options: Options | None = None) -> None:
        self._launcher = Launcher(os.path.join(cache_folder(), "probe"), spare_seconds)
        self._options = options

    def probe(self, job: Job, listener: JobListener | None = None) -> Outcome:
        """Blocks until the run is over. Raises ProbeError if it cannot be started."""
        job = job._replace(folder=job.folder or os.path.dirname(job.path) or os.getcwd())
        workspace = Workspace(self._options).variant(job.sources.values())
        try:
            launch = planning.plan(job, workspace)
            workspace.python = launch.python
            entries = planning.entry_files(job)
            observer = _observer(job, workspace, listener or JobListener())
            report = self._launcher.run(launch, observer, with_gradcheck=job.gradcheck)
            return assess(job, workspace, entries, report)
        finally:
            workspace.shut_down()

    def run(self, job: Job, listener: JobListener) -> live.Report:
        """As `probe`, for a job with a folder, and without reading the code."""
        workspace = Workspace(self._options).variant(job.sources.values())
        observer = _observer(job, workspace, listener)._replace(on_evidence=ignore)
        return self._launcher.run(planning.plan(job, workspace), observer)

    def gradcheck(self, outcome: Outcome, listener: JobListener) -> tuple[Gradcheck, list[Finding]]:
        """That of a program which has been probed, with those of its faults that are not suppressed."""
        job, workspace, report = outcome.job, outcome.workspace, outcome.report
        observer = _observer(job, workspace, listener)
        gradcheck = report.gradcheck or self._launcher.gradcheck(
            planning.plan(job, workspace), observer, report
        )
        return gradcheck, _wanted(
            workspace, judge(gradchecking.evidence(gradcheck), workspace.source).findings
        )

    def close(self) -> None:
        self._launcher.close()


def assess(job: Job, workspace: Workspace, entries: Sequence[str], report: live.Report) -> Outcome:
    """Adds static analysis to a run, for the entries and for every file in which it saw something."""
    seen, failures = judge(report.evidence, workspace.source)
    faults = (
        judge(gradchecking.evidence(report.gradcheck), workspace.source).findings if report.gradcheck else []
    )
    visited = (span.path for span in (*report.reached, *(finding.span for finding in (*seen, *faults))))
    paths = list(dict.fromkeys([*entries, *_worth_reading(visited, workspace)]))
    static = workspace.check(paths, with_imported=True, filtered=False)
    imported = _worth_reading((finding.span.path for finding in static.findings), workspace)
    files = list(dict.fromkeys([*static.files, *imported]))
    for path in files:  # so that a file which is edited from now on is not fixed on stale evidence
        workspace.open(workspace.source(path))
    findings = merge((finding for finding in static.findings if finding.span.path in files), seen)
    findings = gradchecking.with_faults(findings, faults)
    problems = [*static.problems, *(Problem(job.path or job.module, failure) for failure in failures)]
    checked = workspace.filtered(CheckReport(files, findings, problems, static.digests))
    if report.may_be_autograd and any(finding.severity == "error" for finding in checked.findings):
        report = report._replace(ending="autograd-error", failure="")  # reading the code explains it
    unreached = _unreached(workspace, entries, report) if report.ending in _ORDERLY and not job.model else ()
    return Outcome(job, workspace, checked, _wanted(workspace, [*seen, *faults]), report, tuple(unreached))


def _observer(job: Job, workspace: Workspace, listener: JobListener) -> Observer:
    def where(path: str, line: int | None) -> str:
        return wording.place(path, line, job.folder, workspace.source)

    def show_findings(evidence: Evidence) -> None:
        listener.on_findings(_wanted(workspace, judge(evidence, workspace.source).findings))

    def show_progress(state: live.Progress) -> None:
        listener.on_progress(wording.progress(state, where))

    return Observer(listener.on_output, show_progress, show_findings, listener.cancel)


def _wanted(workspace: Workspace, findings: Sequence[Finding]) -> list[Finding]:
    return list(workspace.filtered(CheckReport([], findings, [], {})).findings)


def _worth_reading(paths: Iterable[str], workspace: Workspace) -> list[str]:
    """One cell of a running notebook is no whole program, and has no absolute path."""
    files = (path for path in dict.fromkeys(paths) if os.path.isabs(path) and workspace.store.digest(path))
    return [path for path in files if not workspace.is_excluded(path)]


def _unreached(workspace: Workspace, entries: Sequence[str], report: live.Report) -> Iterator[Span]:
    timelines = (timeline for path in entries for timeline in workspace.inspect(path).timelines)
    events = (event for timeline in timelines for event in timeline.events)
    for site in sorted({event.site for event in events if event.kind in ("backward", "step")}):
        is_written = _TRAINING_CALL.search(workspace.source(site.path).text_at(site))
        if is_written and not any(share_a_line(site, reached) for reached in report.reached):
            yield site
