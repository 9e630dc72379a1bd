"""The one object that the command line and the server both talk to. Use it from one thread."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from gradsense.findings import Edit, Finding
from gradsense.flow.analysis import Analysis
from gradsense.flow.training_steps import combined
from gradsense.rules.catalogue import rules_for
from gradsense.source import discovery
from gradsense.source.configuration import Configuration
from gradsense.source.editing import Revision, share_a_line
from gradsense.source.files import FileError
from gradsense.source.settings import ConfigError, Settings
from gradsense.source.suppressions import suppressions_in
from gradsense.source.text import Source
from gradsense.workspace import policy
from gradsense.workspace.cache import DiskCache
from gradsense.workspace.garbage import collection_paused
from gradsense.workspace.imports import Import, ImportIndex
from gradsense.workspace.inspection import Inspection, inspect
from gradsense.workspace.merging import merged
from gradsense.workspace.parallel import inspect_each
from gradsense.workspace.report import CheckReport, Problem
from gradsense.workspace.searching import Searcher
from gradsense.workspace.sources import SourceStore

if TYPE_CHECKING:
    from gradsense.workspace.baseline import Baseline
    from gradsense.workspace.installed import InstalledClasses

T = TypeVar("T")


class Options(NamedTuple):
    config_file: str | None = None  # in place of the nearest one
    overrides: Mapping[str, Any] = MappingProxyType({})  # fields of Settings
    cache: bool = False  # keep results on disk between runs
    jobs: int = 1
    for_hover: bool = False  # keep the Analysis of each open file, with what hover needs


class Workspace:
    """Paths are absolute, except those of open files that have never been saved.

    Nothing needs to be invalidated: each check notices what has changed on disk.
    """

    def __init__(self, options: Options | None = None, on_settled: Callable[[], None] | None = None) -> None:
        """With `on_settled`, no check waits for jedi: another thread calls it, to ask for a new one."""
        self.options = options = options or Options()
        self.python: str | None = None  # the user's interpreter, if known: says where packages are
        self.store = SourceStore()
        self.configuration = Configuration(policy.rule_names, options.config_file, options.overrides)
        self.searcher = Searcher(self.configuration)
        self._disk = DiskCache() if options.cache else None
        self._on_settled = on_settled
        self._installed: list[InstalledClasses] = []  # made at the first question; variants share it
        self._inspections: dict[str, Inspection] = {}
        self._analyses: dict[str, Analysis | None] = {}
        self._look_afresh()

    def open(self, source: Source) -> None:
        """Uses this text in place of the file's."""
        self.store.overlays[source.path] = source

    def close(self, path: str) -> None:
        self.store.overlays.pop(path, None)
        self._inspections.pop(path, None)
        self._analyses.pop(path, None)

    def variant(self, sources: Iterable[Source]) -> "Workspace":
        """A workspace that sees these texts too, and leaves this one as it is."""
        other = copy.copy(self)
        other.store = self.store.with_overlays(sources)
        other._inspections, other._analyses = dict(self._inspections), dict(self._analyses)
        other._look_afresh()
        return other

    def snapshot(self, searcher: Searcher) -> "Workspace":
        """One with today's texts, for another thread to `inspect` files in. It never refreshes `searcher`."""
        other = copy.copy(self)
        other.store = self.store.with_overlays(())
        other._inspections, other._analyses = {}, {}
        other._look_afresh()
        other.searcher = searcher
        return other

    def adopt(self, path: str, inspection: Inspection, analysis: Analysis | None) -> None:
        """Takes over what was found in a snapshot."""
        self._look_afresh()
        self._inspections[path] = inspection
        if path in self.store.overlays:
            self._analyses[path] = analysis

    def revised(self, edits: Iterable[Edit]) -> dict[str, Revision]:
        """The effect, in memory, of edits that do not overlap."""
        by_path: dict[str, list[Edit]] = {}
        for edit in edits:
            by_path.setdefault(edit.span.path, []).append(edit)
        return {path: Revision(self.source(path), by_path[path]) for path in by_path}

    def witness_of(self, finding: Finding) -> str:
        """A file whose analysis shows this finding, which may take the script that calls the code."""
        own = finding.span.path
        seen = self._inspections.items()
        telling = (path for path, i in seen if any(f.span == finding.span for f in i.findings))
        observing = (
            path
            for path, inspection in seen
            for fact, *_ in inspection.observations.get(own, ())
            if share_a_line(fact.site, finding.span) and finding.rule in rules_for(type(fact))
        )
        return next(telling, None) or next(observing, own)

    def remembered(self, path: str, question: object, answer: Callable[[], T]) -> T:
        """An answer that depends only on what the analysis of `path` read, kept on disk between runs."""
        known = self._inspections.get(path)
        if not self._disk or not known or not known.inputs.still_hold(self):
            return answer()
        asked = repr((known.inputs, question))
        kept: tuple[str, T] | None = self._disk.get(key := f"{path}\0answer")
        if not kept or kept[0] != asked:
            self._disk.put(key, kept := (asked, answer()))
        return kept[1]

    def shut_down(self) -> None:
        for installed in self._installed:
            installed.close()

    def source(self, path: str) -> Source:
        """Raises FileError."""
        return self.store.source(path)

    def settings(self, path: str) -> Settings:
        """Those of a file. Raises ConfigError."""
        self.configuration.refresh()
        return self.configuration.for_folder(os.path.dirname(path))

    def is_excluded(self, path: str) -> bool:
        """Whether a file is excluded, ignored by git, or part of an installed library."""
        self.configuration.refresh()
        try:
            return discovery.is_excluded(path, self.configuration)
        except ConfigError:  # which a check reports
            return False

    def check(
        self,
        paths: Sequence[str],
        *,
        with_imported: bool = False,
        filtered: bool = True,
        progress: Callable[[int], object] = lambda files_done: None,
    ) -> CheckReport:
        """The findings in these files, from the analyses of all of them. Only what changed is analysed.

        `with_imported` adds what those analyses found in the files that they import.
        """
        self._look_afresh()
        with collection_paused():
            inspections = self._inspect_all(paths, progress)
            findings, problems = merged(self, inspections, with_imported=with_imported)
        digests = {path: d for seen in inspections.values() for path, d in seen.inputs.digests.items()}
        for path, seen in inspections.items():
            digests[path] = seen.inputs.digests[path]
        steps = combined(step for seen in inspections.values() for step in seen.steps)
        report = CheckReport(
            [path for path in paths if inspections[path].was_read], findings, problems, digests, steps
        )
        return self.filtered(report) if filtered else report

    def filtered(self, report: CheckReport) -> CheckReport:
        """Applies suppressions, settings and the baseline to findings from any witness, once."""
        by_path: dict[str, list[Finding]] = {path: [] for path in report.files}
        for finding in report.findings:
            by_path.setdefault(finding.span.path, []).append(finding)
        problems = list(report.problems)
        complete = set(report.files) - {problem.path for problem in problems}
        baselines: dict[str, Baseline] = {}
        shown: list[Finding] = []
        for path, findings in by_path.items():
            try:
                findings = self._unsuppressed(path, findings, report, is_complete=path in complete)
                shown += self._wanted(path, findings, baselines)
            except ConfigError as error:
                problems.append(Problem("", str(error)))
                shown += findings
            except FileError as error:
                problems.append(Problem(path, str(error)))
        shown.sort(key=lambda finding: (finding.span, finding.rule))
        return report._replace(findings=shown, problems=list(dict.fromkeys(problems)))

    def analysis(self, path: str) -> Analysis | None:
        """That of the current text; None if it could not be made."""
        self._look_afresh()
        if path in self._analyses and self._inspections[path].inputs.still_hold(self):
            return self._analyses[path]
        with collection_paused():
            return self._analyse(path)

    def resolve(self, wanted: Import) -> str | None:
        return self._imports.resolve(wanted)

    def root_of(self, folder: str) -> str:
        return self._imports.root_of(folder)

    def is_module_class(self, dotted_name: str, folder: str) -> bool | None:
        from gradsense.workspace.installed import InstalledClasses
        from gradsense.workspace.site_packages import package_folders

        if not self._installed:
            self._installed.append(InstalledClasses(self._disk, self._on_settled))
        if folder not in self._package_folders:
            python = self._settings_or_default(folder).probe.python or self.python
            self._package_folders[folder] = package_folders(folder, python)
        return self._installed[0].is_module_class(dotted_name, self._package_folders[folder])

    def inspect(self, path: str) -> Inspection:
        """Analyses one file, whatever is known of it."""
        self._analyse(path)
        return self._inspections[path]

    def _analyse(self, path: str) -> Analysis | None:
        keep = self.options.for_hover and path in self.store.overlays
        self._analyses.pop(path, None)
        inspection, analysis = inspect(self, path, for_hover=keep)
        self._inspections[path] = inspection
        if keep:
            self._analyses[path] = analysis
        elif self._disk and not inspection.failures and path not in self.store.overlays:
            self._disk.put(path, inspection)
        return analysis

    def _look_afresh(self) -> None:
        self.configuration.refresh()
        self.searcher.refresh()
        self._imports = ImportIndex(self._settings_or_default, self.store.overlays.__contains__)
        self._package_folders: dict[str, tuple[str, ...]] = {}

    def _settings_or_default(self, folder: str) -> Settings:
        try:
            return self.configuration.for_folder(folder)
        except ConfigError:  # which `filtered` reports
            return Settings()

    def _inspect_all(self, paths: Sequence[str], progress: Callable[[int], object]) -> dict[str, Inspection]:
        stale = []
        for path in paths:
            known = self._inspections.get(path) or (self._disk and self._disk.get(path))
            if known and known.was_read and known.inputs.still_hold(self):
                self._inspections[path] = known
                progress(1)
            else:
                stale.append(path)
        for path, inspection in inspect_each(self, stale):
            self._inspections[path] = inspection
            progress(1)
        return {path: self._inspections[path] for path in paths}

    def _unsuppressed(
        self, path: str, findings: list[Finding], report: CheckReport, *, is_complete: bool
    ) -> list[Finding]:
        known = self._inspections.get(path)
        if known and known.inputs.digests[path] == report.digests.get(path) and not known.failures:
            suppressions = known.suppressions
        else:
            suppressions = suppressions_in(self.source(path))
        unused = policy.unused(suppressions, findings) if is_complete else ()
        return policy.unsuppressed([*findings, *unused], suppressions)

    def _wanted(self, path: str, findings: list[Finding], baselines: dict[str, "Baseline"]) -> list[Finding]:
        settings = self.configuration.for_folder(os.path.dirname(path))
        findings = list(policy.selected(findings, settings))
        if not settings.baseline:
            return findings
        if settings.baseline not in baselines:
            from gradsense.workspace.baseline import Baseline

            baselines[settings.baseline] = Baseline(settings.baseline, self.source).load()
        return baselines[settings.baseline].new_among(findings)
