"""The language server's life: it starts on standard input and output, and ends with its client."""

import asyncio
import gc
import logging
import os
import signal
import sys
from importlib.metadata import version
from typing import BinaryIO, NoReturn

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradsense.lsp.client import Client
from gradsense.lsp.connection import ClientConnection, Phase
from gradsense.lsp.features import Features
from gradsense.lsp.session import Session

_POLL_SECONDS = 1.0
_PYTHON_CELLS = types.NotebookDocumentFilterWithNotebook("*", [types.NotebookCellLanguage("python")])


class Server(LanguageServer):
    def __init__(self) -> None:
        notebooks = types.NotebookDocumentSyncOptions([_PYTHON_CELLS], save=True)
        super().__init__("gradsense", version("gradsense"), types.TextDocumentSyncKind.Full, notebooks)
        self._features: Features | None = None
        self._has_shut_down = False
        self.feature(types.INITIALIZE)(lambda params: self._begin(params))
        self.feature(types.SHUTDOWN)(lambda params: self._shut_down())
        self.feature(types.EXIT)(lambda params: self.leave())

    def report_server_error(self, error: Exception, source: object) -> None:
        """To the log: a pop-up on each keystroke would be worse than the fault."""
        logging.error("%s", error, exc_info=error)

    def phase(self) -> Phase:
        return "shut down" if self._has_shut_down else "running" if self._features else "starting"

    def leave(self) -> NoReturn:
        """At once: a thread that waits for input would keep Python from exiting."""
        try:
            self._release()
        finally:
            os._exit(0 if self._has_shut_down else 1)

    def _begin(self, params: types.InitializeParams) -> None:
        encoding = types.PositionEncodingKind(self.workspace.position_encoding).value
        self._features = Features(Session(Client(self, params), encoding))
        # A client in another container or machine names a process that means nothing here.
        self._poll(params.process_id if _is_alive(params.process_id) else None)
        if sys.platform != "win32":
            for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(ending, self.leave)
        gc.freeze()  # the collector need never walk the protocol's thousands of classes

    def _poll(self, client_process: int | None) -> None:
        if client_process and not _is_alive(client_process):
            self.leave()
        asyncio.get_running_loop().call_later(_POLL_SECONDS, self._poll, client_process)
        if self._features:
            self._features.session.look_at_disk()

    def _shut_down(self) -> None:
        self._has_shut_down = True
        self._release()

    def _release(self) -> None:
        features, self._features = self._features, None
        if features:
            features.close()


def serve() -> None:
    logging.basicConfig(format="%(name)s: %(message)s", level=logging.ERROR)
    server = Server()
    try:
        asyncio.run(ClientConnection(server, server.phase).listen(*_private_streams()))
    except Exception:
        logging.exception("the connection to the editor failed")
    server.leave()


def _private_streams() -> tuple[BinaryIO, BinaryIO]:
    """No stray `print` or child process can disturb the protocol, since none can reach it."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams


def _is_alive(process: int | None) -> bool:
    if not process or process < 0 or sys.platform == "win32":  # where signal 0 is Ctrl+C
        return False
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True
