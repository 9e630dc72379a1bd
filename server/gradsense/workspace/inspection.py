"""Analyses and judges one file, noting everything else that the result depends on."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from gradsense.facts import Evidence, Observation
from gradsense.facts.timeline import Timeline
from gradsense.findings import Finding, Span
from gradsense.flow.analysis import Analysis, RootChoice, analyse
from gradsense.flow.gaps import TrainingStep
from gradsense.rules.catalogue import RULES
from gradsense.rules.judge import judge
from gradsense.source.editing import last_line
from gradsense.source.files import FileError
from gradsense.source.suppressions import Suppression, suppressions_in
from gradsense.source.text import Source
from gradsense.workspace.imports import Import
from gradsense.workspace.search_path import added_folders
from gradsense.workspace.searching import PYTHON, YAML, Hits, Search, Searcher
from gradsense.workspace.sources import SourceStore


class World(Protocol):
    @property
    def store(self) -> SourceStore: ...

    @property
    def searcher(self) -> Searcher: ...

    def resolve(self, wanted: Import) -> str | None: ...

    def root_of(self, folder: str) -> str: ...

    def is_module_class(self, dotted_name: str, folder: str) -> bool | None: ...


class Inputs(NamedTuple):
    """The questions that an analysis asked, with their answers. While those stand, so does its result."""

    folder: str
    digests: dict[str, bytes]
    imports: dict[Import, str | None]
    classes: dict[str, bool | None]
    searches: dict[Search, Hits]

    def still_hold(self, world: World) -> bool:
        return (
            all(world.store.digest(path) == digest for path, digest in self.digests.items())
            and all(world.resolve(wanted) == path for wanted, path in self.imports.items())
            and all(world.is_module_class(name, self.folder) is was for name, was in self.classes.items())
            and all(world.searcher.find(search) == hits for search, hits in self.searches.items())
        )


class Inspection(NamedTuple):
    """What one file yields on its own, before any setting applies."""

    inputs: Inputs
    findings: Sequence[Finding] = ()  # from the timelines, and from the observations in this file
    observations: Mapping[str, Sequence[Observation]] = {}  # by the file that they lie in
    timelines: Sequence[Timeline] = ()
    suppressions: Sequence[Suppression] = ()
    failures: Sequence[str] = ()
    steps: Sequence[TrainingStep] = ()
    was_read: bool = True


class Reader:
    """The `Project` of one analysis. It sees one text of each file, whatever happens on disk."""

    def __init__(self, world: World, path: str) -> None:
        self._world = world
        self._sources: dict[str, Source] = {}
        self._importers: dict[str, tuple[str, bool, tuple[str, ...]]] = {}
        self._path = path
        self._inherited: list[str] | None = None
        self.inputs = Inputs(os.path.dirname(path), {}, {}, {}, {})

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self.inputs.digests[path] = b""
            self._sources[path] = self._world.store.source(path)
            self.inputs.digests[path] = self._world.store.digest_of(self._sources[path])
        return self._sources[path]

    def module(self, name: str, level: int, importer: Source) -> Source | None:
        if importer.path not in self._importers:
            self._importers[importer.path] = (
                os.path.dirname(importer.path),
                "\nfrom ." not in importer.text,
                self._search_path(importer),
            )
        wanted = Import(name, level, *self._importers[importer.path])
        path = self.inputs.imports[wanted] = self._world.resolve(wanted)
        try:
            return self.source(path) if path else None
        except FileError:
            return None

    def _search_path(self, importer: Source) -> tuple[str, ...]:
        """What the checked file puts on the path, its own folder included, holds for all that it imports."""
        own, program = tuple(added_folders(importer)), self._sources.get(self._path)
        if program is None or importer is program or not os.path.isabs(self._path):
            return own
        if self._inherited is None:
            added = ("", *added_folders(program))
            self._inherited = [os.path.normpath(os.path.join(self.inputs.folder, f)) for f in added]
        return (*own, *self._inherited)

    def search(self, pattern: str, near: Source) -> Sequence[Source]:
        found = []
        for path in self._find(PYTHON, pattern, near):
            with contextlib.suppress(FileError):
                found.append(self.source(path))
        return found

    def documents(self, key: str, near: Source) -> Sequence[tuple[str, object]]:
        paths = self._find(YAML, rf"{re.escape(key)}[\"']?[ \t]*:", near)
        return [
            (os.path.basename(os.path.dirname(path)), self._world.searcher.document(path)) for path in paths
        ]

    def texts(self, suffixes: tuple[str, ...], pattern: str, near: Source) -> Sequence[tuple[str, str]]:
        return [(path, self._world.searcher.text(path)) for path in self._find(suffixes, pattern, near)]

    def _find(self, suffixes: tuple[str, ...], pattern: str, near: Source) -> list[str]:
        folder = os.path.dirname(near.path)
        if not os.path.isabs(folder):
            return []
        search = Search(self._world.root_of(folder), folder, suffixes, pattern)
        if search not in self.inputs.searches:
            self.inputs.searches[search] = self._world.searcher.find(search)
        return [path for path, _ in self.inputs.searches[search]]

    def is_module_class(self, dotted_name: str) -> bool | None:
        classes = self.inputs.classes
        if dotted_name not in classes:
            classes[dotted_name] = self._world.is_module_class(dotted_name, self.inputs.folder)
        return classes[dotted_name]


def inspect(
    world: World,
    path: str,
    *,
    for_hover: bool = False,
    with_stops: bool = False,
    with_proofs: bool = True,
    choose: RootChoice | None = None,
) -> tuple[Inspection, Analysis | None]:
    reader = Reader(world, path)
    try:
        source = reader.source(path)
    except FileError as error:
        return Inspection(reader.inputs, failures=[str(error)], was_read=False), None
    try:
        analysis = analyse(
            source, reader, for_hover=for_hover, with_stops=with_stops, with_proofs=with_proofs, choose=choose
        )
    except RecursionError:
        return Inspection(reader.inputs, failures=["not checked: its code is nested too deeply"]), None
    except Exception as error:  # one file that trips the analysis must not cost the others
        return failed(world, path, error)._replace(inputs=reader.inputs, findings=syntax_errors(source)), None
    observations: dict[str, list[Observation]] = {}
    for observation in analysis.evidence.observations:
        observations.setdefault(observation.fact.site.path, []).append(observation)
    timelines = analysis.evidence.timelines
    findings, failures = verdict_on(reader, path, Evidence("static", observations.get(path, ()), timelines))
    suppressions = suppressions_in(source)
    seen = Inspection(
        reader.inputs, findings, observations, timelines, suppressions, failures, analysis.steps
    )
    return seen, analysis


def failed(world: World, path: str, error: Exception) -> Inspection:
    inputs = Inputs(os.path.dirname(path), {path: world.store.digest(path)}, {}, {}, {})
    return Inspection(inputs, failures=[f"not checked, through a fault in gradsense: {error!r}"])


def verdict_on(reader: Reader, path: str, evidence: Evidence) -> tuple[list[Finding], list[str]]:
    verdict = judge(evidence, reader.source)
    findings = [_clear_of_stand_ins(finding, reader) for finding in verdict.findings]
    return [*filter(None, findings), *syntax_errors(reader.source(path))], verdict.failures


def syntax_errors(source: Source) -> list[Finding]:
    return [
        RULES["syntax-error"].finding(
            Span(source.path, broken.line, broken.column, broken.line, broken.column + 1),
            f"this statement was not checked: {broken.message}",
        )
        for broken in source.parsed.broken
        if broken.message
    ]


def _clear_of_stand_ins(finding: Finding, reader: Reader) -> Finding | None:
    """Where the tree differs from the text, a fix is made blind, and a finding may be about a stand-in."""

    def touches(span: Span, *, magics: bool) -> bool:
        last = last_line(span)
        return any(
            broken.first_line <= last and span.line <= broken.last_line and (magics or broken.message)
            for broken in reader.source(span.path).parsed.broken
        )

    def is_blind(span: Span) -> bool:
        return span[1:] != (span.line, 1, span.line, 1) and touches(span, magics=True)

    if touches(finding.span._replace(end_line=finding.span.line), magics=False):
        return None
    fixes = [fix for fix in finding.fixes if not any(is_blind(edit.span) for edit in fix.edits)]
    return finding._replace(fixes=tuple(fixes))
