"""What to probe, and what comes of it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from gradsense.agent.protocol import Device
from gradsense.findings import Finding, Span
from gradsense.gradient_map.view import GradientMap, map_of, row_names
from gradsense.probe import report as live
from gradsense.probe.run import ignore
from gradsense.source.text import Source
from gradsense.workspace.probing import wording
from gradsense.workspace.report import CheckReport
from gradsense.workspace.workspace import Workspace


class Job(NamedTuple):
    """What is left unset comes from the configuration."""

    path: str  # of a script, a notebook or a model's file; empty for a module
    model: str = ""
    module: str = ""
    args: Sequence[str] = ()
    python: str | None = None
    folder: str | None = None  # the working directory; by default the file's own
    sources: Mapping[str, Source] = MappingProxyType({})  # used in place of the files
    init: str | None = None
    input: str | None = None
    device: Device | None = None
    steps: int | None = None
    timeout: float | None = None
    writable: Sequence[str] = ()
    allow_subprocesses: bool = False
    allow_network: bool = False
    ranks: int | None = None  # run it under torchrun, in so many processes
    seed: int | None = None
    # For a run that only serves a comparison: the bytes to see in place of files, with None for no file.
    # Such a run really writes nothing.
    replaced: Mapping[str, bytes | None] | None = None
    settings_of: str = ""  # the target's present path, if it had another
    gradcheck: bool = False  # also compare a step's gradient with finite differences
    variables: tuple[tuple[str, str], ...] = ()  # for the program's environment


class JobListener(NamedTuple):
    on_progress: Callable[[str], None] = ignore
    on_output: Callable[[str], None] = ignore  # the program's own; called on another thread
    on_findings: Callable[[list[Finding]], None] = ignore  # all that the run has shown so far
    cancel: threading.Event | None = None


class Outcome(NamedTuple):
    job: Job
    workspace: Workspace  # holds the texts that were probed
    checked: CheckReport  # both witnesses' findings, one for each fault
    live: Sequence[Finding]  # the run's own
    report: live.Report
    unreached: Sequence[Span] = ()  # backward and step sites that the run did not come to
    shown_from: str | None = None  # the folder from which tables name files; by default the working one

    @property
    def findings(self) -> Sequence[Finding]:
        return self.checked.findings

    @property
    def map(self) -> GradientMap:
        return map_of(self.report.trace)

    @property
    def made(self) -> dict[str, Span | None]:
        """Where each row of the map was made."""
        parameters = self.report.trace.parameters
        sites = {name: p.creation.site for name, p in zip(row_names(parameters), parameters, strict=True)}
        return sites | {module.module: module.made for module in self.report.flow if module.made}

    @property
    def summary(self) -> str:
        is_clean = not self.job.model and all(finding.severity == "info" for finding in self.findings)
        return wording.summary(self.report, self.place) + wording.further(self.report) * is_clean

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(wording.notes(self.report, self.unreached, self.place))

    def place(self, path: str, line: int | None) -> str:
        return wording.place(path, line, self.shown_from or self.job.folder, self.workspace.source)
