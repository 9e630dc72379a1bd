"""Reads the client's messages, and answers each request that must not reach a handler.

pygls alone leaves a request unanswered if it cannot be parsed, or comes after the shutdown.
"""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from typing import Any, BinaryIO, Literal

from lsprotocol import types
from pygls.io_ import StdoutWriter
from pygls.lsp.server import LanguageServer

Phase = Literal["starting", "running", "shut down"]

# Not anchored: the body of a message that had no length runs into the next header.
_LENGTH = re.compile(rb"content-length:\s*(\d{1,9})\s*$", re.IGNORECASE)
_Codes = types.ErrorCodes


class _UnfitMessageError(Exception):
    """Its arguments are the error code and the message."""


class ClientConnection:
    def __init__(self, server: LanguageServer, phase: Callable[[], Phase]) -> None:
        self._server = server
        self._protocol = server.protocol
        self._phase = phase

    async def listen(self, incoming: BinaryIO, outgoing: BinaryIO) -> None:
        """Until the input ends."""
        self._protocol.set_writer(StdoutWriter(outgoing))
        loop = asyncio.get_running_loop()
        while (
            body := await loop.run_in_executor(self._server.thread_pool, _next_body, incoming)
        ) is not None:
            try:
                self._receive(body)
            except BrokenPipeError:
                return
            except Exception:  # in a notification or a response: pygls answers for a request's handler
                logging.exception("a message was ignored")

    def _receive(self, body: bytes) -> None:
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            self._refuse(None, _Codes.ParseError, f"Expected JSON after a Content-Length header: {error}")
            return
        if not isinstance(message, dict):
            self._refuse(None, _Codes.InvalidRequest, "A message must be one JSON object.")
        elif "method" not in message and ("result" in message or "error" in message):
            self._receive_response(message)
        elif "id" in message and not _is_id(message["id"]):
            self._refuse(None, _Codes.InvalidRequest, "An id must be a string or a whole number.")
        else:
            self._receive_call(message)

    def _receive_call(self, message: dict[str, Any]) -> None:
        try:
            self._protocol.handle_message(self._structured(message))
        except _UnfitMessageError as error:
            if "id" in message or not isinstance(message.get("method"), str):
                self._refuse(message.get("id"), *error.args)
            elif error.args[0] != _Codes.MethodNotFound:
                logging.error("%s was ignored. %s", message["method"], error.args[1])

    def _structured(self, message: dict[str, Any]) -> Any:
        """Raises _UnfitMessageError."""
        method, phase = message.get("method"), self._phase()
        if message.get("jsonrpc") != "2.0" or not isinstance(method, str):
            raise _UnfitMessageError(_Codes.InvalidRequest, 'A message needs "jsonrpc": "2.0" and a method.')
        if phase == "starting" and method not in (types.INITIALIZE, types.EXIT):
            raise _UnfitMessageError(_Codes.ServerNotInitialized, "Send initialize first.")
        if phase == "shut down" and method != types.EXIT:
            raise _UnfitMessageError(_Codes.InvalidRequest, "The server has shut down.")
        if phase == "running" and method == types.INITIALIZE:
            raise _UnfitMessageError(_Codes.InvalidRequest, "The server is initialized already.")
        is_request = self._protocol.get_result_type(method) is not None
        if not self._protocol.get_message_type(method) or is_request != ("id" in message):
            raise _UnfitMessageError(_Codes.MethodNotFound, f"There is no such request as {method}.")
        # Clients differ in how they spell the absence of parameters.
        if method in (types.SHUTDOWN, types.EXIT, types.INITIALIZED):
            message = message | {"params": {} if method == types.INITIALIZED else None}
        try:
            known = ("jsonrpc", "id", "method", "params")
            return self._protocol.structure_message({key: message[key] for key in known if key in message})
        except Exception as error:
            raise _UnfitMessageError(_Codes.InvalidParams, f"The parameters do not fit {method}.") from error

    def _receive_response(self, message: dict[str, Any]) -> None:
        """One that cannot be read counts as an error, so that nothing waits for it for ever."""
        if not _is_id(message.get("id")):
            return
        frame = {"jsonrpc": "2.0", "id": message["id"]}
        kind = "error" if message.get("error") else "result"
        try:
            response = self._protocol.structure_message(frame | {kind: message.get(kind)})
        except Exception:
            error = types.ResponseError(_Codes.InvalidParams, "The editor's answer cannot be read.")
            response = types.ResponseErrorMessage(id=message["id"], error=error)
        self._protocol.handle_message(response)

    def _refuse(self, request: int | str | None, code: int, reason: str) -> None:
        self._protocol._send_data(
            {"jsonrpc": "2.0", "id": request, "error": {"code": code, "message": reason}}
        )


def _is_id(value: object) -> bool:
    return type(value) in (int, str)


def _next_body(stream: BinaryIO) -> bytes | None:
    """Empty if the headers give no length, and None at the end of the input."""
    length, has_headers = 0, False
    while line := stream.readline():
        if found := _LENGTH.search(line):
            length = int(found[1])
        if line.strip():
            has_headers = True
        elif has_headers:
            return stream.read(length)
    return None
