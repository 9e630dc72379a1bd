"""Findings without fixes, from a part of a file, for an editor that cannot wait for the whole."""

import ast
import time
from collections.abc import Iterable, Iterator
from itertools import takewhile

from gradsense.facts import Evidence
from gradsense.findings import Finding
from gradsense.flow.analysis import RootChoice
from gradsense.flow.roots import Root
from gradsense.flow.run import Run
from gradsense.rules.rule import WANTS_FIXES
from gradsense.source.text import Source
from gradsense.workspace.inspection import Reader, inspect, verdict_on
from gradsense.workspace.merging import distinct
from gradsense.workspace.workspace import Workspace

_SECONDS = 0.2
_MOST_LINES = 200  # of a definition
_KEPT = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)


def drafted(workspace: Workspace, path: str, choose: RootChoice, known: Iterable[Finding]) -> list[Finding]:
    """Those of the chosen roots. Advice depends on the fixes, which are made only for a new finding."""
    token = WANTS_FIXES.set(False)
    try:
        inspection, _ = inspect(workspace, path, with_proofs=False, choose=choose)
    finally:
        WANTS_FIXES.reset(token)
    earlier = {_gist(finding): finding for finding in known}
    found = _in_file(path, inspection.findings)
    if any(_gist(finding) not in earlier for finding in found if finding.rule != "syntax-error"):
        evidence = Evidence("static", inspection.observations.get(path, ()), inspection.timelines)
        found = _in_file(path, verdict_on(Reader(workspace, path), path, evidence)[0])
    return [earlier.get(_gist(finding), finding) for finding in found]


def glimpse(workspace: Workspace, source: Source) -> list[Finding]:
    """Those of its short definitions. The workspace is left with only those."""
    short = (s for s in source.tree.body if (s.end_lineno or 0) - s.lineno < _MOST_LINES)
    part = Source(source.path, source.text, source.cells)
    part.parsed = source.parsed._replace(tree=ast.Module([s for s in short if isinstance(s, _KEPT)], []))
    workspace.open(part)
    deadline = time.thread_time() + _SECONDS

    def in_time(run: Run, roots: Iterator[Root]) -> Iterator[Root]:
        return takewhile(lambda root: time.thread_time() < deadline, roots)

    inspection, _ = inspect(workspace, source.path, with_proofs=False, choose=in_time)
    return _in_file(source.path, inspection.findings)


def _in_file(path: str, findings: Iterable[Finding]) -> list[Finding]:
    return distinct(finding.without_fixes() for finding in findings if finding.span.path == path)


def _gist(finding: Finding) -> Finding:
    return finding._replace(advice="")
