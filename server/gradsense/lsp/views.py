"""Shows the last probe outside the code: its state and tree, its map, and its log."""

import itertools
import json
import os
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lsprotocol import types

from gradsense.findings import Span
from gradsense.lsp import commands
from gradsense.lsp.advice import for_editor
from gradsense.lsp.health import health, is_healthy
from gradsense.lsp.results import Results, ViewNode
from gradsense.lsp.session import Session

# Our additions to the protocol, typed in vscode-extension/src/protocol.ts.
PROBE_STATE = "gradsense/probeState"
PAGE = "gradsense/page"
PANEL = "gradsense/panel"
_REVEAL = "gradsense.reveal"  # the client's command, which goes to a place
_OLD = "These results are old: a file that the run used has changed since."
_NO_MAP = "There is no map. Probe a script or a model to get one."


class Views:
    """A client with panels of its own gets notifications, and any other is shown files of plain text."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._client = session.client
        self._drawn: Results | None = None  # on the map, once that has been asked for
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._logs = itertools.count(1)

    def update(self, *, is_running: bool) -> None:
        results, drawn = self._session.results, self._drawn
        if self._client.wants_probe_state:
            self._client.server.protocol.notify(PROBE_STATE, self._state(results, is_running))
        is_same = drawn and drawn.outcome is results.outcome and drawn.is_outdated == results.is_outdated
        if drawn and not is_same and not is_running:
            self._draw(reveal=False)

    def show_map(self) -> None:
        if self._session.results.outcome:
            self._draw(reveal=True)
        else:
            self._client.show(_NO_MAP, types.MessageType.Info)

    def show_log(self) -> None:
        if self._client.has_panels:
            self._client.server.protocol.notify(PANEL, {"name": "log"})
        else:  # under a new name, since an editor may not reload a file that it has open
            self._open(self._write(f"log-{next(self._logs)}.txt", "\n".join(self._client.logged) + "\n"))

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def _state(self, results: Results, is_running: bool) -> dict[str, Any]:
        rows = [
            {
                "name": module.module or module.type,
                "healthy": is_healthy(module),
                "summary": results.dated(f"{module.type} · {health(module)}"),
                "location": self._session.documents.location(module.cut or module.made),
            }
            for module in results.modules
        ]
        return {
            "running": is_running,
            "summary": results.dated(results.summary),
            "rows": rows,
            "target": results.target.name if results.target else "",
            "outdated": results.is_outdated,
            "hasMap": bool(results.outcome and results.outcome.report.backwards),
            "tree": list(map(_as_json, results.tree)),
        }

    def _draw(self, *, reveal: bool) -> None:
        self._drawn = results = self._session.results
        if self._client.has_panels:
            self._client.server.protocol.notify(PAGE, {"html": _page(results), "reveal": reveal})
            return
        file = self._write("gradient-map.txt", _text(results))
        self._client.redraw()  # on which the Neovim set-up reloads the file
        if reveal:
            self._open(file)

    def _write(self, name: str, text: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="gradsense-")
        file = Path(self._folder.name, name)
        file.write_text(text, encoding="utf-8", errors="backslashreplace")
        return file

    def _open(self, file: Path) -> None:
        if self._client.can("window.show_document.support"):
            self._client.server.window_show_document(types.ShowDocumentParams(file.as_uri(), take_focus=True))
        else:
            self._client.show(f"open {file}", types.MessageType.Info)


def _as_json(node: ViewNode) -> dict[str, Any]:
    return {
        "label": node.label,
        "description": node.description,
        "tone": node.tone,
        "at": node.at and node.at._asdict(),
        "open": node.is_open,
        "children": list(map(_as_json, node.children)),
    }


def _page(results: Results) -> str | None:
    from gradsense.display import page
    from gradsense.display.markup import PageHost

    def address(span: Span) -> str:
        return f"command:{_REVEAL}?{quote(json.dumps([span._asdict()]))}"

    notice = f'{_OLD} <a href="command:{commands.AGAIN}">Probe again</a>' * results.is_outdated
    return results.outcome and page.render(results.outcome, PageHost(address, for_editor, notice))


def _text(results: Results) -> str:
    from gradsense.display import table

    if not results.outcome:
        return f"{_NO_MAP}\n"
    outcome = results.outcome._replace(shown_from=os.getcwd())  # the editor's too, so `gF` finds the files
    lines = [_OLD] * results.is_outdated + table.render(outcome).splitlines()
    lines += [outcome.summary] if outcome.report.failure else []
    return "\n".join(map(for_editor, lines)).strip("\n") + "\n"
