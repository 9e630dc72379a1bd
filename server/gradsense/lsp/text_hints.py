"""The inlay hints from the text: what each backward trains, and what each stop withholds."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from lsprotocol import types

from gradsense.display.map_hints import MapHint, hints_of, label_of
from gradsense.lsp.changes import TextChange
from gradsense.lsp.checks import Checks
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.scheduler import Urgency
from gradsense.workspace.inspection import Inspection
from gradsense.workspace.mapping import maps_of
from gradsense.workspace.workspace import Workspace

_MOST_TOOLTIP_LINES = 16


class _Mapped(NamedTuple):
    inspection: Inspection | None  # the hints stand while this does
    hints: list[MapHint]


class TextHints:
    """They move with each edit, until a pause in typing brings new ones."""

    def __init__(self, checks: Checks, on_change: Callable[[], None]) -> None:
        self._checks = checks
        self._on_change = on_change
        self._programs: dict[str, _Mapped] = {}

    def follow(self, change: TextChange) -> None:
        for path, (inspection, hints) in self._programs.items():
            moved = [hint._replace(site=site) for hint in hints if (site := change.span_now(hint.site))]
            self._programs[path] = _Mapped(inspection, moved)

    async def update(self, on_overdue: Callable[[], None]) -> None:
        """Cancel it when a text changes."""
        checks, due = self._checks.by_path, []
        for path in self._programs.keys() - checks.keys():
            self._put(path, _Mapped(None, []))
            del self._programs[path]
        for path, check in checks.items():
            known = self._programs.get(path)
            if check.is_current and check.inspection and not (known and known.inspection is check.inspection):
                due.append(self._map(path, check.inspection, on_overdue))
        await asyncio.gather(*due)

    def visible(self, document: Document, buffer: Buffer, visible: types.Range) -> list[types.InlayHint]:
        by_line: dict[int, list[MapHint]] = {}
        for hint in (hint for mapped in self._programs.values() for hint in mapped.hints):
            if hint.site.path == document.path and buffer.holds(hint.site.end_line):
                by_line.setdefault(hint.site.end_line, []).append(hint)
        found = []
        for line, hints in sorted(by_line.items()):
            end = buffer.text.position(line - buffer.lines_above, len(document.source.lines[line - 1]) + 1)
            if visible.start.line <= end.line <= visible.end.line:
                hints = [hint for hint in hints if not hint.is_assumed] or hints
                details = [text for told in dict.fromkeys(hint.details for hint in hints) for text in told]
                details[_MOST_TOOLTIP_LINES:] = ["…"] * (len(details) > _MOST_TOOLTIP_LINES)
                found.append(
                    types.InlayHint(end, label_of(hints), tooltip="\n".join(details), padding_left=True)
                )
        return found

    async def _map(self, path: str, inspection: Inspection, on_overdue: Callable[[], None]) -> None:
        hints = []
        if inspection.steps:
            work = partial(_hints_in, self._checks.snapshot(), path, inspection)
            hints = await self._checks.scheduler.run(path, Urgency.IDLE, work, on_overdue)
        self._put(path, _Mapped(inspection, hints))

    def _put(self, path: str, mapped: _Mapped) -> None:
        earlier = self._programs.get(path, _Mapped(None, []))
        self._programs[path] = mapped
        if mapped.hints != earlier.hints:
            self._on_change()


def _hints_in(workspace: Workspace, path: str, inspection: Inspection) -> list[MapHint]:
    maps, _ = maps_of(workspace, [path], lambda files_done: None)
    # The map also supposes a backward for a model that nothing trains.
    steps = {step.site[:2] for step in inspection.steps}
    real = (m._replace(tables=tuple(table for table in m.tables if table.site[:2] in steps)) for m in maps)
    return [hint for gradient_map in real for hint in hints_of(gradient_map)]
