"""Probes every module class under a path, and gathers the findings."""

import contextlib
import os
import re
import shlex
import threading
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gradsense.agent.counting import SETTLED, listing
from gradsense.agent.protocol import ClassOutcome, ModuleClass
from gradsense.facts import Evidence
from gradsense.findings import Finding, Span
from gradsense.probe.interpreter import ProbeError
from gradsense.probe.launcher import Launcher
from gradsense.probe.library import LibraryRun, Settled, TrialResult, TrialSetting
from gradsense.probe.report import Report
from gradsense.rules.judge import judge
from gradsense.source.discovery import discover
from gradsense.workspace.cache import cache_folder
from gradsense.workspace.library.judging import believable
from gradsense.workspace.library.listing import ClassIndex
from gradsense.workspace.probing import planning, wording
from gradsense.workspace.probing.job import Job
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.workspace import Workspace

SECONDS_PER_CLASS = 30.0


class ClassResult(NamedTuple):
    tried: ModuleClass
    outcome: ClassOutcome
    reason: str
    seconds: float | None
    trials: Sequence[TrialSetting]


class SurveyResult(NamedTuple):
    checked: CheckReport
    classes: Sequence[ClassResult]
    notes: Sequence[str] = ()
    failure: str = ""  # why the probe could not do its job
    used: Sequence[str] = ()  # the files that it ran
    faulty: Collection[int] = ()  # the numbers of the classes whose trials showed an error or a warning


class LibrarySurvey:
    def __init__(self, job: Job, workspace: Workspace) -> None:
        """Reads the files under the job's path, and runs nothing. Raises ProbeError."""
        self._job, self._workspace = job, workspace
        self._launch = planning.plan_library(job, workspace, SECONDS_PER_CLASS)
        workspace.python = self._launch.python
        found, missing = discover([job.path], workspace.configuration)
        self._index = ClassIndex(workspace, [path for path in found if path.endswith(".py")])
        self.classes = self._index.module_classes()
        self._problems = [*(Problem(*problem) for problem in missing), *self._index.problems]
        listed = {one.path for one in self.classes}  # their import will say what is wrong
        broken = [self._place(path, None) for path in self._index.broken_files() if path not in listed]
        self._unread = [f"A syntax error may hide classes in {listing(broken)}."] if broken else []
        if not self.classes and not self._problems:
            raise ProbeError(
                ". ".join([f"found no module class in {self._place(job.path, None)}", *self._unread])
            )
        rehearsed = workspace.filtered(CheckReport([one.path for one in self.classes[:1]], [], [], {}))
        if fault := next((problem for problem in rehearsed.problems if not problem.path), None):
            raise ProbeError(fault.message)  # such as a missing baseline, which should not cost a whole run
        self._findings: dict[tuple[str, Span], Finding] = {}
        self._found_by: dict[tuple[str, Span], set[int]] = {}

    def run(self, jobs: int, on_settled: Callable[[], None], cancel: threading.Event) -> SurveyResult:
        trials: list[list[TrialSetting]] = [[] for _ in self.classes]
        settled: dict[int, Settled] = {}
        with contextlib.closing(Launcher(os.path.join(cache_folder(), "probe"))) as launcher:
            run = LibraryRun(launcher, self._launch, cancel)
            for item in run.follow(self.classes, jobs) if self.classes else ():
                if isinstance(item, Settled):
                    settled[item.number] = item
                    on_settled()
                else:
                    trials[item.number].append(item.setting)
                    self._judge(item)
        unreached = Settled(-1, "not-reached", "the probe ended first")
        classes = [
            ClassResult(one, *settled.get(one.number, unreached)[1:], trials[one.number])
            for one in self.classes
        ]
        checked = self._workspace.filtered(CheckReport([], list(self._findings.values()), self._problems, {}))
        paths = [*(one.path for one in self.classes), *(one.span.path for one in self._findings.values())]
        files = list(dict.fromkeys(paths))
        failure = next((report.failure for report in run.reports if report.failure), "")
        used = list(dict.fromkeys([*files, *(path for report in run.reports for path in report.used)]))
        faults = ((one.rule, one.span) for one in checked.findings if one.severity != "info")
        faulty = {number for key in faults for number in self._found_by.get(key, ())}
        notes = self._notes(run.reports)
        return SurveyResult(checked._replace(files=files), classes, notes, failure, used, faulty)

    def _judge(self, trial: TrialResult) -> None:
        tried = self.classes[trial.number]
        observations = list(believable(trial, tried, self._index))
        findings, failures = judge(Evidence("probe", observations, ()), self._workspace.source)
        self._problems += [Problem(tried.path, failure) for failure in failures]
        for finding in findings:
            how = f"repeat with: {self._command(tried, trial.setting)}"
            finding = finding._replace(
                observed="; ".join(filter(None, [finding.observed, how])),
                fixes=tuple(fix._replace(automatic=False) for fix in finding.fixes),
            )
            key = finding.rule, finding.span
            self._found_by.setdefault(key, set()).add(trial.number)
            self._findings[key] = min(self._findings.get(key, finding), finding, key=_plainness)

    def _command(self, tried: ModuleClass, setting: TrialSetting) -> str:
        method = "" if setting.method == "forward" else f".{setting.method}"
        target = f"{self._place(tried.path, None)}::{tried.name}{method}"
        steps = ["--steps", str(setting.steps)] * (setting.steps > SETTLED)
        words = [target, "--init", setting.init, "--input", setting.input, *steps]
        return shlex.join(["gradsense", "probe", *words])

    def _notes(self, reports: Sequence[Report]) -> list[str]:
        """Of those that differ only in the place that they name in brackets, the first."""
        notes: dict[str, str] = {}
        for note in (note for report in reports for note in wording.notes(report, (), self._place)):
            notes.setdefault(re.sub(r"\(.*, line \d+\)", "", note), note)
        return [*self._unread, *notes.values()]

    def _place(self, path: str, line: int | None) -> str:
        return wording.place(path, line, self._job.folder, self._workspace.source)


def _plainness(finding: Finding) -> tuple[bool, int, str]:
    """Of the copies of a finding, the one with the simplest trial speaks, whichever came first."""
    return finding.preview, len(finding.message) + len(finding.observed), finding.observed
