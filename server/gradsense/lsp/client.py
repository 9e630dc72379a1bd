"""What the editor at the other end can do, and the ways of telling it things."""

import os
import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path

from gradsense.lsp.documents import file_path

INPUT = "gradsense/input"
_LOG_ENTRIES = 2000


class EditorSettings(NamedTuple):
    python: str | None
    probe_on_save: bool
    variables: tuple[tuple[str, str], ...]


class Client:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        self.server = server
        self._capabilities = params.capabilities
        self._options = _table(params.initialization_options)
        self.is_trusted = self._options.get("trusted", True) is True
        self.wants_probe_state = self._options.get("probeState") is True
        self.has_panels = self._options.get("panels") is True  # for the page, the log and the interpreters
        self.can_ask = self._options.get("input") is True
        remembered = self._options.get("remembered")
        self.keeps_answers = isinstance(remembered, list)
        self.remembered = list(map(_table, remembered)) if isinstance(remembered, list) else []
        self.chosen_python = ""  # in answer to our question; it outranks the setting
        self.logged: deque[str] = deque(maxlen=_LOG_ENTRIES)

    def can(self, capability: str) -> Any:
        """By dotted name, such as "window.work_done_progress"."""
        value: Any = self._capabilities
        for name in capability.split("."):
            value = getattr(value, name, None)
        return value

    @property
    def folders(self) -> list[str]:
        workspace = self.server.workspace
        uris = [folder.uri for folder in workspace.folders.values()] or [workspace.root_uri]
        return list(filter(None, map(file_path, uris)))

    def folder_of(self, path: str) -> str | None:
        """The innermost workspace folder around a file."""
        around = (f for f in self.folders if os.path.join(path, "").startswith(os.path.join(f, "")))
        return max(around, key=len, default=None)

    async def settings(self, path: str) -> EditorSettings:
        """Asked for each time, so they are never stale and may differ from folder to folder."""
        chosen = self._options
        if self.can("workspace.configuration"):
            request = types.ConfigurationParams([types.ConfigurationItem(from_fs_path(path), "gradsense")])
            answers = await self.server.workspace_configuration_async(request)
            chosen = chosen | _table(next(iter(answers), None))
        python = os.path.expanduser(self.chosen_python or str(chosen.get("python") or ""))
        if os.path.dirname(python):  # a bare name is looked for on PATH
            python = os.path.join(self.folder_of(path) or os.path.dirname(path), python)
        variables = sorted((name, str(value)) for name, value in _table(chosen.get("env")).items())
        return EditorSettings(python or None, chosen.get("probeOnSave") is True, tuple(variables))

    def workspace_edit(self, edits: list[types.TextDocumentEdit]) -> types.WorkspaceEdit:
        # Resource operations presuppose versioned edits, and Neovim announces only the former.
        if any(
            self.can(f"workspace.workspace_edit.{n}") for n in ("document_changes", "resource_operations")
        ):
            return types.WorkspaceEdit(document_changes=edits)
        plain = {
            edit.text_document.uri: [change for change in edit.edits if isinstance(change, types.TextEdit)]
            for edit in edits
        }
        return types.WorkspaceEdit(changes=plain)

    def redraw(self) -> None:
        """Has lenses and inlay hints asked for again."""
        refreshes: dict[str, Callable[[None], object]] = {
            "code_lens": self.server.workspace_code_lens_refresh,
            "inlay_hint": self.server.workspace_inlay_hint_refresh,
        }
        for feature, refresh in refreshes.items():
            if self.can(f"workspace.{feature}.refresh_support"):
                refresh(None)

    def redraw_hints(self) -> None:
        if self.can("workspace.inlay_hint.refresh_support"):
            self.server.workspace_inlay_hint_refresh(None)

    def log(self, message: str) -> None:
        self.logged.append(message)
        self.server.window_log_message(types.LogMessageParams(types.MessageType.Info, message))

    def show(self, message: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        self.log(message)
        self.server.window_show_message(types.ShowMessageParams(kind, f"gradsense: {unlinked(message)}"))

    async def offer(self, message: str, buttons: Mapping[str, Callable[[], None]]) -> None:
        """Shows a failure, and does what the user picks."""
        if not buttons or not self.can("window.show_message"):
            self.show(message)
            return
        self.log(message)
        items = list(map(types.MessageActionItem, buttons))
        request = types.ShowMessageRequestParams(types.MessageType.Warning, unlinked(message), items)
        picked = await self.server.window_show_message_request_async(request)
        if picked and picked.title in buttons:
            buttons[picked.title]()

    async def ask(self, prompt: str, value: str) -> str | None:
        """A line of text, which starts as `value`. None if the user backs out."""
        question = {"prompt": unlinked(prompt), "value": value}
        typed = await self.server.protocol.send_request_async(INPUT, question)
        return typed.strip() if isinstance(typed, str) else None


def unlinked(message: str) -> str:
    """VS Code makes `[text](command:...)` in a message a link, also in a user's own error."""
    return re.sub(r"\]\((?=[a-z]+:)", "] (", message, flags=re.IGNORECASE)


def _table(value: object) -> dict[str, Any]:
    """Lua cannot tell an empty table from an empty list, and settings may be missing altogether."""
    return value if isinstance(value, dict) else {}
