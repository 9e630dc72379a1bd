"""The files and notebooks that the editor has open, and where our spans lie in them."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path

from gradsense.findings import Edit, Span
from gradsense.lsp.positions import Text
from gradsense.source.files import FileError, is_notebook
from gradsense.source.text import Source
from gradsense.workspace.workspace import Workspace


class Buffer:
    """What the protocol calls a text document: a whole file, or one cell."""

    def __init__(self, uri: str, version: int | None, text: Text) -> None:
        self.uri = uri
        self.version = version
        self.text = text
        self.lines_above = 0  # in the joined text of its notebook

    def range(self, span: Span) -> types.Range:
        return types.Range(
            self.text.position(span.line - self.lines_above, span.column),
            self.text.position(span.end_line - self.lines_above, span.end_column),
        )

    def location(self, span: Span) -> types.Location:
        return types.Location(self.uri, self.range(span))

    def point(self, position: types.Position) -> tuple[int, int]:
        line, column = self.text.point(position)
        return line + self.lines_above, column

    def holds(self, line: int) -> bool:
        return 0 < line - self.lines_above <= len(self.text.lines)


class Document(NamedTuple):
    source: Source
    buffers: list[Buffer]  # the file's, or those of the Python cells

    @property
    def path(self) -> str:
        return self.source.path


def file_path(uri: str | None) -> str | None:
    path = to_fs_path(uri) if uri else None
    if not path:
        return None
    drive, rest = os.path.splitdrive(os.path.normpath(path))
    # Editors send `c:`, where Windows, and so a probed program, says `C:`.
    return (drive.upper() if drive.endswith(":") else drive) + rest


class Documents:
    def __init__(self, workspace: Workspace, encoding: str, folder: str) -> None:
        """Buffers that have no file, such as untitled ones, are taken to lie in `folder`."""
        self.by_path: dict[str, Document] = {}
        self.on_edit: Callable[[Source, Source], None] = lambda before, after: None
        self._workspace = workspace
        self._encoding = encoding
        self._folder = folder
        self._owners: dict[str, str] = {}  # the path of each buffer's document, by URI
        self._cell_order: dict[str, list[str]] = {}
        self._python_cells: dict[str, dict[str, Buffer]] = {}
        self._closed_texts: dict[str, Text] = {}

    def path_of(self, uri: str) -> str:
        """Of an open document by its own URI or a cell's, or of a closed file."""
        return self._owners.get(uri) or file_path(uri) or self._imagined_path(uri, ".ipynb")

    def find(self, uri: str) -> tuple[Document, Buffer] | None:
        document = self.by_path.get(self._owners.get(uri, ""))
        buffers = document.buffers if document else ()
        return next(((document, buffer) for buffer in buffers if document and buffer.uri == uri), None)

    def buffer_at(self, span: Span) -> Buffer | None:
        """A closed file is read from disk. The cells of a closed notebook have no address."""
        if document := self.by_path.get(span.path):
            return next((buffer for buffer in document.buffers if buffer.holds(span.line)), None)
        uri = from_fs_path(span.path)
        if not uri or is_notebook(span.path):
            return None
        try:
            code = self._workspace.source(span.path).text
        except FileError:
            return None
        if span.path not in self._closed_texts or self._closed_texts[span.path].code != code:
            self._closed_texts[span.path] = Text(code, self._encoding)
        return Buffer(uri, None, self._closed_texts[span.path])

    def location(self, span: Span | None) -> types.Location | None:
        buffer = span and self.buffer_at(span)
        return buffer.location(span) if span and buffer else None

    def edits(self, edits: Iterable[Edit]) -> list[types.TextDocumentEdit]:
        """Each is tied to the version of the text that it is for. Empty unless all can be made."""
        by_buffer: dict[tuple[str, int | None], list[types.TextEdit]] = {}
        for span, text in edits:
            buffer = self.buffer_at(span)
            if buffer is None:
                return []
            edit = types.TextEdit(buffer.range(span), text.replace("\n", buffer.text.newline))
            by_buffer.setdefault((buffer.uri, buffer.version), []).append(edit)
        return [
            types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, version), changes)
            for (uri, version), changes in by_buffer.items()
        ]

    def open_file(self, params: types.DidOpenTextDocumentParams) -> None:
        uri = params.text_document.uri
        path = file_path(uri)
        # Opened as plain text, a notebook is a conversion whose lines are not the notebook's.
        if path is None or is_notebook(path):
            path = self._imagined_path(uri, ".py")
        self._put_file(path, self._new(params.text_document))

    def change_file(self, params: types.DidChangeTextDocumentParams) -> None:
        if found := self.find(params.text_document.uri):
            document, buffer = found
            _change(buffer, params.text_document.version, params.content_changes)
            self._put_file(document.path, buffer)

    def close_file(self, params: types.DidCloseTextDocumentParams) -> None:
        if found := self.find(params.text_document.uri):
            self._drop(found[0].path)

    def open_notebook(self, params: types.DidOpenNotebookDocumentParams) -> None:
        path = self.path_of(params.notebook_document.uri)
        self._cell_order[path] = [cell.document for cell in params.notebook_document.cells]
        self._python_cells[path] = self._python_among(params.cell_text_documents)
        self._put_notebook(path)

    def change_notebook(self, params: types.DidChangeNotebookDocumentParams) -> None:
        path, changes = self.path_of(params.notebook_document.uri), params.change.cells
        if changes is None or path not in self._cell_order:
            return
        cells = self._python_cells[path]
        if structure := changes.structure:
            start, added = structure.array.start, [cell.document for cell in structure.array.cells or ()]
            self._cell_order[path][start : start + structure.array.delete_count] = added
            for closed in structure.did_close or ():
                cells.pop(closed.uri, None)
            cells.update(self._python_among(structure.did_open or ()))
        for content in changes.text_content or ():
            if content.document.uri in cells:
                _change(cells[content.document.uri], content.document.version, content.changes)
        self._put_notebook(path)

    def close_notebook(self, params: types.DidCloseNotebookDocumentParams) -> None:
        path = self.path_of(params.notebook_document.uri)
        self._cell_order.pop(path, None)
        self._python_cells.pop(path, None)
        self._drop(path)

    def _imagined_path(self, uri: str, suffix: str) -> str:
        return os.path.join(self._folder, quote(uri, safe="") + suffix)

    def _new(self, item: types.TextDocumentItem) -> Buffer:
        return Buffer(item.uri, item.version, Text(item.text, self._encoding))

    def _python_among(self, cells: Iterable[types.TextDocumentItem]) -> dict[str, Buffer]:
        return {cell.uri: self._new(cell) for cell in cells if cell.language_id == "python"}

    def _put_file(self, path: str, buffer: Buffer) -> None:
        self._put(Document(Source(path, buffer.text.code), [buffer]))

    def _put_notebook(self, path: str) -> None:
        cells = self._python_cells[path]
        numbered = {
            number: cells[uri] for number, uri in enumerate(self._cell_order[path], 1) if uri in cells
        }
        source = Source.of_cells(path, ((number, buffer.text.code) for number, buffer in numbered.items()))
        for cell in source.cells or ():
            numbered[cell.number].lines_above = cell.first_line - 1
        self._put(Document(source, list(numbered.values())))

    def _put(self, document: Document) -> None:
        if before := self.by_path.get(document.path):
            self.on_edit(before.source, document.source)
        self.by_path[document.path] = document
        self._owners.update({buffer.uri: document.path for buffer in document.buffers})
        self._workspace.open(document.source)

    def _drop(self, path: str) -> None:
        self.by_path.pop(path, None)
        self._owners = {uri: owner for uri, owner in self._owners.items() if owner != path}
        self._workspace.close(path)


def _change(buffer: Buffer, version: int, changes: Iterable[types.TextDocumentContentChangeEvent]) -> None:
    buffer.version = version
    for change in changes:
        buffer.text = buffer.text.changed(change)
