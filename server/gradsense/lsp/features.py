"""Connects each message of the protocol to the code that answers it."""

import shlex
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified, JsonRpcInvalidParams

from gradsense.lsp import commands
from gradsense.lsp.actions import KINDS, Actions
from gradsense.lsp.cursor import Cursor
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.health import inlay_hints
from gradsense.lsp.hover import hover
from gradsense.lsp.lenses import code_lenses, entry_points
from gradsense.lsp.probes import Probes
from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.lsp.verified import verify_and_apply


class Features:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.probes = Probes(session)
        self._cursor = Cursor(session)
        self._server = session.client.server
        self._register_notifications()
        self._register_requests()

    def close(self) -> None:
        self.probes.close()
        self.session.close()

    def _register_notifications(self) -> None:
        session, documents = self.session, self.session.documents
        mirrored: dict[str, tuple[Callable[[Any], None], Callable[[], None]]] = {
            types.TEXT_DOCUMENT_DID_OPEN: (documents.open_file, session.rearranged),
            types.TEXT_DOCUMENT_DID_CHANGE: (documents.change_file, session.changed),
            types.TEXT_DOCUMENT_DID_CLOSE: (documents.close_file, session.rearranged),
            types.NOTEBOOK_DOCUMENT_DID_OPEN: (documents.open_notebook, session.rearranged),
            types.NOTEBOOK_DOCUMENT_DID_CHANGE: (documents.change_notebook, session.changed),
            types.NOTEBOOK_DOCUMENT_DID_CLOSE: (documents.close_notebook, session.rearranged),
        }
        for method, (mirror, react) in mirrored.items():
            # The mirror that pygls keeps garbles cells, and leaks a little with each edit.
            del self._server.protocol.fm.builtin_features[method]
            self._on(method, partial(_in_sequence, mirror, react))
        self._on(types.TEXT_DOCUMENT_WILL_SAVE, self._cursor.will_save)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._file_saved)
        self._on(types.NOTEBOOK_DOCUMENT_DID_SAVE, self._notebook_saved)
        self._on(types.INITIALIZED, self._reconfigured)
        self._on(types.WORKSPACE_DID_CHANGE_CONFIGURATION, self._reconfigured)
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, self._reconfigured)

    def _register_requests(self) -> None:
        options = types.CodeActionOptions(code_action_kinds=KINDS, resolve_provider=True)
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, partial(self._about_buffer, self._actions), options)
        self._on(types.CODE_ACTION_RESOLVE, self._resolve_action)
        self._on(types.TEXT_DOCUMENT_HOVER, partial(self._about_buffer, self._hover))
        self._on(types.TEXT_DOCUMENT_CODE_LENS, partial(self._about_buffer, self._lenses))
        self._on(types.TEXT_DOCUMENT_INLAY_HINT, partial(self._about_buffer, self._hints))
        self._server.command(commands.PROBE)(partial(self._probe))
        self._server.command(commands.VERIFY)(partial(self._verify))
        # A menu passes whatever it was opened on.
        self._server.command(commands.STOP)(lambda *ignored: self.probes.stop())
        self._server.command(commands.CLEAR)(lambda *ignored: self.probes.clear())

    def _on(self, method: str, handle: Callable[[Any], Any], options: object = None) -> None:
        # pygls marks each handler with attributes, which a bound method cannot take.
        self._server.feature(method, options)(partial(handle))

    def _about_buffer(self, answer: Callable[[Document, Buffer, Any], object], params: Any) -> object:
        self._cursor.asked(params)
        found = self._current(params.text_document.uri)
        return answer(*found, params) if found else None

    def _current(self, uri: str) -> tuple[Document, Buffer] | None:
        self.session.catch_up()
        return self.session.documents.find(uri)

    def _actions(self, document: Document, buffer: Buffer, params: types.CodeActionParams) -> object:
        lines = range(buffer.point(params.range.start)[0], buffer.point(params.range.end)[0] + 1)
        return Actions(self.session, self.probes, document, buffer).at(lines, params.context.only)

    def _resolve_action(self, action: types.CodeAction) -> types.CodeAction:
        if not action.data:
            return action
        return Actions(self.session, self.probes, *self._unchanged(action.data)).resolved(action)

    def _unchanged(self, offer: dict[str, Any]) -> tuple[Document, Buffer]:
        found = self._current(offer["uri"])
        if found is None or found[1].version != offer["version"]:
            raise JsonRpcContentModified(commands.STALE)
        return found

    def _hover(self, document: Document, buffer: Buffer, params: types.HoverParams) -> object:
        return hover(self.session, document, buffer, params.position)

    def _lenses(self, document: Document, buffer: Buffer, params: types.CodeLensParams) -> object:
        return code_lenses(self.session, self.probes, document, buffer)

    def _hints(self, document: Document, buffer: Buffer, params: types.InlayHintParams) -> object:
        return inlay_hints(self.session.results.modules, document, buffer, params.range)

    def _probe(self, *arguments: Any) -> None:
        request = arguments[0] if arguments else None
        if not isinstance(request, dict) or not isinstance(request.get("uri"), str):
            raise JsonRpcInvalidParams(
                f'{commands.PROBE} takes one argument, such as {{"uri": "file:///a.py"}}'
            )
        target = self._target(self.session.documents.path_of(request["uri"]), str(request.get("model") or ""))
        if "arguments" in request:
            try:
                target = target._replace(args=split_arguments(str(request["arguments"])))
            except ValueError as error:
                raise JsonRpcInvalidParams(f"The arguments cannot be read: {error}.") from error
        self.probes.start(target)

    def _target(self, path: str, model: str = "") -> Target:
        """Probing the same thing again keeps its arguments."""
        last = self.session.results.target
        return last if last and last[:2] == (path, model) else Target(path, model)

    def _verify(self, *arguments: Any) -> None:
        document, _ = self._unchanged(arguments[0])
        target = self.session.results.target or Target(document.path)
        work = partial(
            verify_and_apply, self.session, self.probes, target, document.path, arguments[0]["fix"]
        )
        self.probes.start(target, work)

    async def _file_saved(self, params: types.DidSaveTextDocumentParams) -> None:
        await self._saved(params.text_document.uri)

    async def _notebook_saved(self, params: types.DidSaveNotebookDocumentParams) -> None:
        await self._saved(params.notebook_document.uri)

    async def _saved(self, uri: str) -> None:
        session, path = self.session, self.session.documents.path_of(uri)
        self._cursor.saved()
        session.rearranged()
        if session.client.is_trusted and (await session.client.settings(path)).probe_on_save:
            session.catch_up()
            document = session.documents.by_path.get(path)
            trains = document and any(not model for model, _ in entry_points(session, document))
            if target := self._target(path) if trains else session.results.target:
                self.probes.start(target)

    async def _reconfigured(self, params: object) -> None:
        """The interpreter is not run: its path tells where the installed packages are."""
        client = self.session.client
        if client.is_trusted and len(client.folders) == 1:
            python = (await client.settings(client.folders[0])).python
        else:
            python = None
        self.session.workspace.python = python
        self.session.rearranged()


def _in_sequence(mirror: Callable[[Any], None], react: Callable[[], None], params: object) -> None:
    mirror(params)
    react()


def split_arguments(text: str, platform: str = sys.platform) -> tuple[str, ...]:
    """As a shell would. On Windows a backslash is part of a path, and escapes nothing."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if platform == "win32":
        words.escape = ""
    return tuple(words)
