"""Tells from the bytes that a client sends whether it only reads."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

_REQUEST_LINE = re.compile(rb"([A-Z]+) (\S+) HTTP/1\.[01]\r?\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_HEADER = re.compile(r"^([\w-]+):[ \t]*(.*?)\s*$", re.MULTILINE)
_READING = (b"GET", b"HEAD", b"CONNECT")  # what follows a CONNECT to a proxy is judged in its turn
_READING_POSTS = re.compile(r".*/api/(validate-yaml|[a-z]+s/[^/]+(/[^/]+)?/paths-info(/[^/]+)?)")
_UNFINISHED_LINE = re.compile(rb"(GET|HEAD) [/h]\S*( [HTP/1.0]*\r?)?|G|GET? ?|H|HE|HEAD? ?")
# Paths hold tokens too, as those of webhooks do, so only a first word is shown.
_PLAIN_START = re.compile(r"/([a-z]{1,12}|v\d)(?=/|$)|")


class NotARead(Exception):
    """Says what is being sent, without anything that could be secret."""

    def __init__(self, what: str = "data", host: str = "", path: str = "") -> None:
        self.what, self.host, self.path = what, host, path


class RequestState(NamedTuple):
    """How far one connection has come. Immutable, so that bytes can be judged before they are sent."""

    phase: Literal["http", "socks"] = "http"
    head: bytes = b""  # of a request, as far as it has been sent
    body: int = 0  # bytes still to come

    def after(self, data: bytes) -> RequestState:
        """Raises NotARead."""
        if self.phase == "socks" or (self == RequestState() and data[:1] in (b"\4", b"\5")):
            return self._after_socks(data)
        if len(data) <= self.body:
            return self._replace(body=self.body - len(data))
        rest = self.head + data[self.body :]
        while end := _END_OF_HEAD.search(rest):
            following = end.end() + _judge(rest[: end.end()])
            if following >= len(rest):
                return RequestState(body=following - len(rest))
            rest = rest[following:]
        if not _UNFINISHED_LINE.fullmatch(rest):
            _judge(rest.rpartition(b"\n")[0] + b"\n")
        return RequestState(head=rest)

    def _after_socks(self, data: bytes) -> RequestState:
        """A SOCKS proxy is greeted, perhaps given a password, and asked to connect."""
        if self.phase == "http":
            if data[:1] == b"\5" and data[1:2] and len(data) == 2 + data[1]:
                return RequestState("socks")
            if data.startswith(b"\4\1") and data.endswith(b"\0"):
                return RequestState()
        elif data.startswith(b"\5\1\0"):
            return RequestState()
        elif data[:1] in (b"", b"\1"):
            return self
        raise NotARead


def _judge(head: bytes) -> int:
    """The length of the request's body."""
    line = _REQUEST_LINE.match(head)
    if not line:
        raise NotARead
    headers = {name.lower(): value for name, value in _HEADER.findall(head[line.end() :].decode("latin-1"))}
    target = line[2].decode("latin-1")
    path = urlsplit(target).path if target.startswith("http") else target.partition("?")[0]
    length = headers.get("content-length", "0")
    is_read = line[1] in _READING or (line[1] == b"POST" and _READING_POSTS.fullmatch(path))
    if is_read and length.isdecimal() and not {"upgrade", "transfer-encoding"} & headers.keys():
        return int(length)
    shown = _PLAIN_START.match(path)
    assert shown
    raise NotARead(
        "a websocket"
        if headers.get("upgrade", "").lower() == "websocket"
        else f"a {line[1].decode()} request",
        headers.get("host", "").rpartition("@")[2],
        shown[0] + "/..." * (path.rstrip("/") != shown[0]),
    )
