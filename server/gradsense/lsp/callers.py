"""What the files that import an open one add to its findings."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence

from gradsense.findings import Finding
from gradsense.lsp.drift import Drift, lines_behind
from gradsense.lsp.threads import in_background
from gradsense.source.text import Source
from gradsense.workspace.importers import ImporterSearch
from gradsense.workspace.inspection import Inspection, World
from gradsense.workspace.merging import merged


class Callers:
    """The closed files that import the open ones."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self._search = ImporterSearch()
        self._searching: asyncio.Task[list[str]] | None = None
        self._is_search_due = True

    def search_again(self) -> None:
        self._is_search_due = True

    async def find(self, open_paths: list[str], folders: list[str]) -> list[str]:
        if self._searching:  # one at a time, and each runs to its end
            await asyncio.shield(self._searching)
        if self._is_search_due or not self._searching:
            self._is_search_due = False
            search = in_background(lambda: self._search.importers(open_paths, folders))
            self._searching = asyncio.create_task(search)
        self.paths = [path for path in await asyncio.shield(self._searching) if path not in open_paths]
        return self.paths


class Amendment:
    """How the analyses of other files change the findings of one. It moves with the text meanwhile."""

    def __init__(self, world: World, path: str, inspections: Mapping[str, Inspection]) -> None:
        self._inspections = inspections
        alone = {finding for finding in inspections[path].findings if finding.span.path == path}
        findings, problems = merged(world, inspections, with_imported=False)
        together = {finding for finding in findings if finding.span.path == path}
        self.problems = [problem for problem in problems if problem.path == path]
        self._added = sorted(together - alone, key=lambda finding: (finding.span, finding.rule))
        self._withdrawn = list(alone - together)
        self._lines: Mapping[str, Sequence[str]] = lines_behind(together ^ alone, (), world.store.source)

    def is_of(self, inspections: Mapping[str, Inspection]) -> bool:
        own = self._inspections
        return own.keys() == inspections.keys() and all(own[path] is inspections[path] for path in own)

    def applied(self, findings: Iterable[Finding], source_of: Callable[[str], Source]) -> list[Finding]:
        drift = Drift(self._lines, source_of)
        added = drift.findings(self._added)
        replaced = {(finding.span, finding.rule) for finding in (*added, *drift.findings(self._withdrawn))}
        return [*added, *(finding for finding in findings if (finding.span, finding.rule) not in replaced)]
