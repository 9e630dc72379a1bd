"""What saves and requests tell of where the user is. The protocol has no message for the cursor."""

from lsprotocol import types

from gradsense.lsp.session import Session


class Cursor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_autosave = False

    def will_save(self, params: types.WillSaveTextDocumentParams) -> None:
        self._is_autosave = params.reason == types.TextDocumentSaveReason.AfterDelay

    def saved(self) -> None:
        """An editor that saves by the clock does so in the middle of a thought."""
        if not self._is_autosave:
            self._session.finish_writing()
        self._is_autosave = False

    def asked(self, params: object) -> None:
        match params:
            case types.CodeActionParams(context=context) if (
                any("source" in kind for kind in context.only or ())  # such as all fixes, on saving
                or context.trigger_kind == types.CodeActionTriggerKind.Invoked
            ):
                self._session.finish_writing()
            case types.CodeActionParams(text_document=document, range=where):
                self._at(document.uri, where.start, where.end)
            case types.HoverParams(text_document=document, position=position):
                self._at(document.uri, position, position)

    def _at(self, uri: str, start: types.Position, end: types.Position) -> None:
        if found := self._session.documents.find(uri):
            document, buffer = found
            self._session.cursor_at(document.path, range(buffer.point(start)[0], buffer.point(end)[0] + 1))
