"""Connects each message of the protocol to the code that answers it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified, JsonRpcInvalidParams

from gradsense.findings import Span
from gradsense.lsp import commands
from gradsense.lsp.actions import KINDS, Actions
from gradsense.lsp.cursor import Cursor
from gradsense.lsp.documents import Buffer, Document
from gradsense.lsp.health import inlay_hints
from gradsense.lsp.hover import hover
from gradsense.lsp.lenses import code_lenses
from gradsense.lsp.probes import Probes
from gradsense.lsp.questions import Answers, split_arguments
from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.lsp.targets import entry_points, target_for
from gradsense.lsp.verified import key_of, verify_and_apply


class Features:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.probes = Probes(session)
        self._cursor = Cursor(session)
        self._server = session.client.server
        self._register_notifications()
        self._register_requests()
        self._register_commands()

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

    def _register_commands(self) -> None:
        probes, with_last = self.probes, self._with_last_target
        handlers: dict[str, Callable[..., object]] = {
            commands.PROBE: self._probe,
            commands.PROBE_MODELS: self._probe_models,
            commands.VERIFY: self._verify,
            commands.LOCATE: self._locate,
            # A menu passes whatever it was opened on.
            commands.AGAIN: lambda *ignored: with_last(probes.start),
            commands.ENTER_ARGUMENTS: lambda *ignored: with_last(probes.ask_and_start),
            commands.CHOOSE_INTERPRETER: lambda *ignored: with_last(probes.choose_interpreter),
            commands.SHOW_MAP: lambda *ignored: probes.views.show_map(),
            commands.OPEN_LOG: lambda *ignored: probes.views.show_log(),
            commands.STOP: lambda *ignored: probes.stop(),
            commands.CLEAR: lambda *ignored: probes.clear(),
        }
        for command, handle in handlers.items():
            self._server.command(command)(partial(handle))

    def _on(self, method: str, handle: Callable[[Any], Any], options: object = None) -> None:
        # pygls marks each handler with attributes, which a bound method cannot take.
        self._server.feature(method, options)(partial(handle))

    async def _about_buffer(self, answer: Callable[[Document, Buffer, Any], object], params: Any) -> object:
        self._cursor.asked(params)
        await self.session.settle(
            params.text_document.uri, with_hints=isinstance(params, types.InlayHintParams)
        )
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
        measured = inlay_hints(self.session.results, document, buffer, params.range)
        return measured + self.session.hints.visible(document, buffer, params.range)

    def _probe(self, *arguments: Any) -> None:
        request = _request(commands.PROBE, arguments)
        path, model = self.session.documents.path_of(request["uri"]), str(request.get("model") or "")
        target = Target(path, model, "gradcheck" if request.get("gradcheck") else "probe")
        given = {key: str(request[key] or "") for key in Answers._fields if key in request}
        try:
            split_arguments(given.get("arguments", ""))
        except ValueError as error:
            raise JsonRpcInvalidParams(f"The arguments cannot be read: {error}.") from error
        questions = self.probes.questions
        questions.remember(target, questions.answers(target)._replace(**given))
        (self.probes.ask_and_start if request.get("ask") else self.probes.start)(target)

    def _probe_models(self, *arguments: Any) -> None:
        path = self.session.documents.path_of(_request(commands.PROBE_MODELS, arguments)["uri"])
        self.probes.start(Target(path, mode="models"))

    def _with_last_target(self, act: Callable[[Target], None]) -> None:
        if target := self.probes.running or self.session.results.target:
            act(target)
        else:
            self.session.client.show('nothing has been probed yet. Start with "Probe gradients" in a script.')

    def _locate(self, *arguments: Any) -> types.Location | None:
        place = arguments[0] if arguments and isinstance(arguments[0], dict) else {}
        path, *numbers = map(place.get, Span._fields)
        if not isinstance(path, str) or not all(isinstance(n, int) and n > 0 for n in numbers):
            raise JsonRpcInvalidParams(f"{commands.LOCATE} takes a place from the view or the page")
        session = self.session
        span = Span._make([path, *numbers])
        return session.documents.location(session.results.place_now(span, session.workspace.source))

    def _verify(self, *arguments: Any) -> None:
        document, _ = self._unchanged(arguments[0])
        session, key = self.session, arguments[0]["fix"]
        offered = (f for f in session.findings_in(document.path) for fix in f.fixes if key_of(f, fix) == key)
        finding = next(offered, None)
        target = finding and target_for(session, finding)
        if not target:
            raise JsonRpcContentModified(commands.STALE)
        self.probes.start(target, partial(verify_and_apply, session, self.probes, target, document.path, key))

    async def _file_saved(self, params: types.DidSaveTextDocumentParams) -> None:
        await self._saved(params.text_document.uri)

    async def _notebook_saved(self, params: types.DidSaveNotebookDocumentParams) -> None:
        await self._saved(params.notebook_document.uri)

    async def _saved(self, uri: str) -> None:
        session, path = self.session, self.session.documents.path_of(uri)
        self._cursor.saved()
        session.rearranged()
        if session.client.is_trusted and (await session.client.settings(path)).probe_on_save:
            await session.settle(uri)
            trains = any(not model for model, _ in entry_points(session, path))
            if target := Target(path) if trains else session.results.target:
                self.probes.start(target, by_saving=True)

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


def _request(command: str, arguments: tuple[Any, ...]) -> dict[str, Any]:
    request = arguments[0] if arguments else None
    if not isinstance(request, dict) or not isinstance(request.get("uri"), str):
        raise JsonRpcInvalidParams(f'{command} takes one argument, such as {{"uri": "file:///a.py"}}')
    return request
