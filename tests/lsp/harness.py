"""A scripted editor, on top of pytest-lsp's client."""

import asyncio
import contextlib
import re
import sys
from functools import partial
from pathlib import Path

import pytest_lsp
from lsprotocol import types
from pygls.protocol import default_converter
from pygls.uris import to_fs_path

PATIENCE = 600 if sys.platform == "win32" else 120  # Wine is slow
SERVER = (sys.executable, "-P", "-m", "gradsense", "server", "--stdio")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def _converter():
    """lsprotocol takes any code action that has a command for a bare command."""
    converter = default_converter()
    converter.register_structure_hook(
        types.Command | types.CodeAction, lambda raw, _: converter.structure(raw, types.CodeAction)
    )
    return converter


def capabilities_of_a_current_editor(encoding="utf-16", **window):
    described = {
        "general": {"positionEncodings": [encoding]},
        "window": {"workDoneProgress": True, **window},
        "workspace": {
            "applyEdit": True,
            "configuration": True,
            "workspaceFolders": True,
            "workspaceEdit": {"documentChanges": True},
            "codeLens": {"refreshSupport": True},
            "inlayHint": {"refreshSupport": True},
        },
        "textDocument": {"codeAction": {"dataSupport": True, "resolveSupport": {"properties": ["edit"]}}},
        "notebookDocument": {"synchronization": {}},
    }
    return default_converter().structure(described, types.ClientCapabilities)


@contextlib.asynccontextmanager
async def running_editor(*folders, capabilities=None, options=None, process_id=None, **spawning):
    editor = Editor(folders[0])
    client = editor.client
    await client.start_io(*SERVER, **spawning)
    try:
        params = types.InitializeParams(
            capabilities=capabilities or capabilities_of_a_current_editor(),
            process_id=process_id,
            initialization_options={"probeState": True} if options is None else options,
            workspace_folders=[types.WorkspaceFolder(folder.as_uri(), folder.name) for folder in folders],
        )
        editor.offered = (await client.initialize_session(params)).capabilities
        yield editor
        if editor.process.returncode is None:
            await asyncio.wait_for(client.shutdown_session(), PATIENCE)
    finally:
        if editor.process.returncode is None:
            editor.process.terminate()
        await client.stop()


class Editor:
    def __init__(self, folder):
        self.folder = folder
        self.texts = {}
        self.versions = {}
        self.published = {}
        self.history = []
        self.states = []
        self.heard = {name: [] for name in ("page", "panel", "remember", "input", "offer", "document")}
        self.answers = []  # what the user types or picks, in turn; after those, they back out
        self.offered = None
        self._news = asyncio.Event()
        self.client = pytest_lsp.LanguageClient(converter_factory=_converter)
        own = {
            types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: self._record,
            types.WORKSPACE_APPLY_EDIT: self._apply_on_request,
            types.WORKSPACE_CODE_LENS_REFRESH: lambda params: None,
            types.WORKSPACE_INLAY_HINT_REFRESH: lambda params: None,
            "gradsense/probeState": self.states.append,
            **{f"gradsense/{name}": self.heard[name].append for name in ("page", "panel", "remember")},
            "gradsense/input": partial(self._answer, "input", str),
            types.WINDOW_SHOW_MESSAGE_REQUEST: partial(self._answer, "offer", types.MessageActionItem),
            types.WINDOW_SHOW_DOCUMENT: self._show_document,
        }
        for method, handle in pytest_lsp.client.DEFAULT_CLIENT_FEATURES.items():
            if method not in own:
                self.client.feature(method)(handle)
        for method, handle in own.items():
            self.client.feature(method)(self._waking(handle))

    @property
    def process(self):
        return self.client._server

    @property
    def messages(self):
        return [shown.message for shown in self.client.messages]

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while not (found := condition()):
                self._news.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._news.wait(), 0.05)
        return found

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path.as_uri()

    async def open(self, name, text):
        """Saves a file, and opens it."""
        return await self.open_uri(self.write(name, text), text)

    async def open_uri(self, uri, text):
        self.send_open(uri, text)
        await self.diagnostics(uri)
        return uri

    def send_open(self, uri, text):
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self._item(uri, text)))

    def close(self, uri):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(identifier(uri)))

    def save(self, uri):
        self.client.text_document_did_save(types.DidSaveTextDocumentParams(identifier(uri)))

    def type(self, uri, text):
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(
            types.DidChangeTextDocumentParams(self._next(uri, text), [change])
        )

    async def open_notebook(self, name, texts):
        self.notebook = (self.folder / name).as_uri()
        cells = [self.cell(number, text) for number, text in enumerate(texts)]
        listed = [types.NotebookCell(types.NotebookCellKind.Code, cell.uri) for cell in cells]
        notebook = types.NotebookDocument(self.notebook, "jupyter-notebook", 1, listed)
        self.client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, cells))
        for cell in cells:
            await self.diagnostics(cell.uri)
        return [cell.uri for cell in cells]

    def cell(self, number, text):
        return self._item(f"vscode-notebook-cell:{self.notebook.removeprefix('file://')}#W{number}%3D", text)

    def change_cells(self, **changes):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        notebook = types.VersionedNotebookDocumentIdentifier(version=2, uri=self.notebook)
        self.client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(notebook, event))

    def type_in_cell(self, uri, edits):
        """As VS Code does: always by ranges."""
        changes = [
            types.TextDocumentContentChangePartial(edit.range, edit.new_text) for edit in last_first(edits)
        ]
        document = self._next(uri, self.edited(uri, edits))
        self.change_cells(text_content=[types.NotebookDocumentCellContentChanges(document, changes)])

    async def diagnostics(self, uri):
        """Those of the current version."""
        await self.until(lambda: uri in self.published and self.published[uri].version == self.versions[uri])
        return self.shown(uri)

    def shown(self, uri):
        return list(self.published[uri].diagnostics) if uri in self.published else []

    async def marked(self, uri):
        """The line, from 1, of each diagnostic."""
        return [diagnostic.range.start.line + 1 for diagnostic in await self.diagnostics(uri)]

    def text_in(self, uri, where):
        return self.texts[uri][self._offset(uri, where.start) : self._offset(uri, where.end)]

    def position_of(self, uri, code):
        """In a line that is ASCII."""
        *above, before = self.texts[uri][: self.texts[uri].index(code)].split("\n")
        return types.Position(len(above), len(before))

    async def hover(self, uri, code):
        params = types.HoverParams(identifier(uri), self.position_of(uri, code))
        answer = await self.client.text_document_hover_async(params)
        return answer and answer.contents.value

    async def lenses(self, uri):
        return await self.client.text_document_code_lens_async(types.CodeLensParams(identifier(uri)))

    async def hints(self, uri):
        """The labels of those from a probe, by line."""
        return {line: hint.label for line, hint in await self._hints(uri) if not _is_from_text(hint)}

    async def text_hints(self, uri):
        return {line: hint for line, hint in await self._hints(uri) if _is_from_text(hint)}

    async def _hints(self, uri):
        everything = types.Range(types.Position(0, 0), types.Position(10**6, 0))
        params = types.InlayHintParams(text_document=identifier(uri), range=everything)
        hints = await self.client.text_document_inlay_hint_async(params)
        return [(hint.position.line + 1, hint) for hint in hints]

    async def actions(self, uri, line=1, only=None):
        where = types.Range(types.Position(line - 1, 0), types.Position(line - 1, 0))
        params = types.CodeActionParams(identifier(uri), where, types.CodeActionContext([], only and [only]))
        return list(await self.client.text_document_code_action_async(params))

    async def action(self, uri, line, title):
        return next(action for action in await self.actions(uri, line) if title in action.title)

    async def choose(self, action):
        if action.data:
            action = await self.client.code_action_resolve_async(action)
        if action.edit:
            self.apply(action.edit)
        if action.command:
            await self.run(action.command.command, *action.command.arguments or ())

    def apply(self, edit):
        for change in edit.document_changes or ():
            uri = change.text_document.uri
            assert change.text_document.version == self.versions[uri]
            if uri.startswith("vscode-notebook-cell:"):
                self.type_in_cell(uri, change.edits)
            else:
                self.type(uri, self.edited(uri, change.edits))
        for uri, edits in (edit.changes or {}).items():
            self.type(uri, self.edited(uri, edits))

    def edited(self, uri, edits):
        text = self.texts[uri]
        for edit in last_first(edits):
            start, end = self._offset(uri, edit.range.start), self._offset(uri, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    async def run(self, command, *arguments):
        return await self.client.workspace_execute_command_async(
            types.ExecuteCommandParams(command, arguments)
        )

    async def probe(self, uri, **request):
        self.states.clear()
        await self.run("gradsense.probe", {"uri": uri, **request})
        return await self.probe_ended()

    async def probe_ended(self):
        await self.until(lambda: any(state.running for state in self.states) and not self.states[-1].running)
        ended = self.states[-1]
        await self.lenses("untitled:none")  # its answer comes after the page and the messages of that probe
        return ended

    def _offset(self, uri, position):
        """Written apart from the server's conversion, so that the two check each other."""
        codec, unit = _CODECS[types.PositionEncodingKind(self.offered.position_encoding).value]
        lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", self.texts[uri])
        before = lines[position.line].encode(codec)[: position.character * unit].decode(codec)
        return len("".join(lines[: position.line]) + before)

    def _item(self, uri, text):
        self.published.pop(uri, None)
        self.texts[uri], self.versions[uri] = text, 1
        return types.TextDocumentItem(uri, "python", 1, text)

    def _next(self, uri, text):
        self.texts[uri] = text
        self.versions[uri] += 1
        return types.VersionedTextDocumentIdentifier(version=self.versions[uri], uri=uri)

    def _record(self, params):
        self.published[params.uri] = params
        self.history.append(params)

    def _answer(self, name, kind, params):
        self.heard[name].append(params)
        return kind(self.answers.pop(0)) if self.answers else None

    def _show_document(self, params):
        self.heard["document"].append(Path(to_fs_path(params.uri)))
        return types.ShowDocumentResult(success=True)

    def _apply_on_request(self, params):
        self.apply(params.edit)
        return types.ApplyWorkspaceEditResult(applied=True)

    def _waking(self, handle):
        def handle_and_wake(params):
            self._news.set()
            return handle(params)

        return handle_and_wake


def _is_from_text(hint):
    return hint.label.startswith(("trains ", "reaches ", "withholds "))


def identifier(uri):
    return types.TextDocumentIdentifier(uri)


def last_first(edits):
    return sorted(edits, key=lambda edit: edit.range.start)[::-1]
