"""A quick look at a file whose analysis takes too long."""

import ast
import time
from collections.abc import Iterator
from itertools import takewhile

from gradsense.findings import Finding
from gradsense.flow.roots import Root
from gradsense.flow.run import Run
from gradsense.source.text import Source
from gradsense.workspace.inspection import inspect
from gradsense.workspace.merging import distinct
from gradsense.workspace.workspace import Workspace

_SECONDS = 0.2
_MOST_LINES = 200  # of a definition
_KEPT = (ast.Import, ast.ImportFrom, ast.ClassDef, ast.FunctionDef)


def glimpse(workspace: Workspace, source: Source) -> list[Finding]:
    """The findings of its short definitions, without fixes. The workspace is left with only those."""
    short = (s for s in source.tree.body if (s.end_lineno or 0) - s.lineno < _MOST_LINES)
    part = Source(source.path, source.text, source.cells)
    part.parsed = source.parsed._replace(tree=ast.Module([s for s in short if isinstance(s, _KEPT)], []))
    workspace.open(part)
    deadline = time.thread_time() + _SECONDS

    def in_time(run: Run, roots: Iterator[Root]) -> Iterator[Root]:
        return takewhile(lambda root: time.thread_time() < deadline, roots)

    inspection, _ = inspect(workspace, source.path, with_proofs=False, choose=in_time)
    return distinct(one.without_fixes() for one in inspection.findings if one.span.path == source.path)
