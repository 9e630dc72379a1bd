"""Judges what Python code sends through a socket, whichever client it uses.

A connection is opened as asked, since only its first bytes show what it is for. TLS is judged before it is
encrypted.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from ..hooks import intercept, when_imported
from . import kernel
from .listeners import DNS_PORT, Address, Listeners, shown
from .reads import NotARead, RequestState
from .refusals import Refusals, Refused

Original = Callable[..., Any]

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_UNIX = getattr(socket, "AF_UNIX", None)
_HELLO = 43  # the bytes of a TLS greeting up to the end of its random number


class Connection:
    """What a client sends over one connection, or over one layer of TLS in it."""

    def __init__(self) -> None:
        self.peer: Address | None = None
        self.is_own = False
        self.is_encrypted = False  # then the stream inside it is judged
        self.progress = RequestState()
        self.refusal: tuple[object, ...] = ()  # the arguments of the error, once there has been one


class SocketGuard:
    def __init__(self, listeners: Listeners, refusals: Refusals) -> None:
        self._listeners, self._refusals = listeners, refusals
        # Accepted connections and socket pairs have no stream, and are not judged.
        self._streams: WeakKeyDictionary[Any, Connection] = WeakKeyDictionary()
        self._outputs: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()  # of TLS that is yet to greet
        self._greetings: WeakValueDictionary[bytes, Connection] = WeakValueDictionary()

    def install(self) -> None:
        wrappers: dict[str, dict[str, Callable[..., Any]]] = {
            "socket": {
                "socket.bind": self._bind,
                "socket.listen": self._listen,
                "socket.connect": self._connect,
                "socket.connect_ex": self._connect,
                "socket.send": self._send,
                "socket.sendall": self._send,
                "socket.sendto": self._send_to,
                "socket.sendmsg": self._send_message,
                "socket.sendfile": self._bypass,
                "socket.recv": self._receive,
                "socket.recv_into": self._receive,
                "socket.detach": self._hand_over,
                "socket.dup": self._hand_over,
            },
            "ssl": {
                "SSLContext.set_alpn_protocols": _without_http2,
                "SSLContext.wrap_socket": self._wrap_socket,
                "SSLContext.wrap_bio": self._wrap_memory,
                "SSLObject.do_handshake": self._greet,
                "SSLObject.write": self._write,
                "SSLObject.read": self._receive,
                "SSLSocket.read": self._receive,
                "SSLSocket.write": self._write,
                "SSLSocket.send": self._write,
            },
            "OpenSSL.SSL": dict.fromkeys(
                ("Connection.send", "Connection.write", "Connection.sendall"), self._write_for_socket
            ),
            "asyncio.windows_events": {  # Windows' event loop does not use a socket's own methods
                "IocpProactor.connect": _for_proactor(self._connect),
                "IocpProactor.send": _for_proactor(self._send),
                "IocpProactor.sendto": _for_proactor(self._send_to),
                "IocpProactor.sendfile": _for_proactor(self._bypass),
            },
        }
        for module, functions in wrappers.items():
            for name, wrapper in functions.items():
                intercept(module, name, wrapper)
        when_imported("uvloop", _use_python_sockets)

    def _bind(self, bind: Original, sock: socket.socket, address: Any) -> None:
        bind(sock, address)
        if sock.type == socket.SOCK_DGRAM:
            self._register(sock)

    def _listen(self, listen: Original, sock: socket.socket, *backlog: int) -> None:
        while True:
            with contextlib.suppress(InterruptedError):  # while it waited for the supervisor
                listen(sock, *backlog)
                return self._register(sock)

    def _register(self, sock: socket.socket) -> None:
        if address := _address(sock, sock.getsockname()):
            self._listeners.add(sock.type, address)

    def _connect(self, connect: Original, sock: socket.socket, address: Any) -> Any:
        if sock.family in _INTERNET:
            self._streams[sock] = Connection()
        elif sock.family == _UNIX:
            path = os.fsdecode(address)
            if (path[:1] == "\0" or os.path.exists(path)) and not self._listeners.owns(sock.type, path):
                raise self._refusals.refuse(f"a connection to {path.replace(chr(0), '@')}")
        return kernel.connect_from_python(connect, sock, address)

    def _send(self, send: Original, sock: Any, data: Any, *args: Any) -> Any:
        if sock.type == socket.SOCK_STREAM:
            return self._write(send, sock, data, *args)
        self._check_datagram(sock, _peer(sock))
        return send(sock, data, *args)

    def _send_to(self, send: Original, sock: socket.socket, data: Any, *args: Any) -> Any:
        self._check_datagram(sock, _address(sock, args[-1]) if args and args[-1] else _peer(sock))
        return send(sock, data, *args)

    def _send_message(self, send: Original, sock: socket.socket, buffers: Any, *args: Any) -> Any:
        if args[2:] and args[2]:
            return self._send_to(send, sock, buffers, *args)
        if sock not in self._streams:
            return send(sock, buffers, *args)
        return self._send(lambda sock, data: send(sock, [data], *args), sock, b"".join(buffers))

    def _check_datagram(self, sock: socket.socket, address: Address | None) -> None:
        if not address or (not isinstance(address, str) and address[1] == DNS_PORT):
            return
        numeric = address
        if not isinstance(address, str):
            with contextlib.suppress(socket.gaierror):  # as for "<broadcast>"
                numeric = str(socket.getaddrinfo(address[0] or None, None, sock.family)[0][4][0]), address[1]
        if not self._listeners.owns(sock.type, numeric):
            raise self._refusals.refuse(f"a datagram to {shown(address)}")

    def _write_for_socket(self, send: Original, connection: Any, buf: Any, *args: Any, **kwargs: Any) -> Any:
        return self._write(lambda _, data: send(connection, data, *args, **kwargs), connection._socket, buf)

    def _write(self, send: Original, carrier: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        stream = self._stream_of(carrier)
        if stream is None or stream.is_encrypted:
            return send(carrier, data, *args, **kwargs)
        inner = self._greetings.pop(bytes(memoryview(data)[:_HELLO]), None) if self._greetings else None
        if inner is not None:
            inner.peer, inner.is_own, stream.is_encrypted = stream.peer, stream.is_own, True
        if stream.is_own or stream.is_encrypted:
            return send(carrier, data, *args, **kwargs)
        before, content = stream.progress, bytes(data)
        self._judge(stream, content)
        sent = send(carrier, data, *args, **kwargs)
        stream.progress = before.after(content[:sent] if isinstance(sent, int) else content)
        return sent

    def _stream_of(self, carrier: Any) -> Connection | None:
        stream = None if carrier is None else self._streams.get(carrier)
        if stream is not None and stream.peer is None and isinstance(carrier, socket.socket):
            stream.peer = _peer(carrier)  # not known before, if the socket does not block
            stream.is_own = stream.peer is not None and self._listeners.owns(carrier.type, stream.peer)
        return stream

    def _judge(self, stream: Connection, content: bytes) -> None:
        if stream.refusal:
            raise Refused(*stream.refusal)
        try:
            stream.progress.after(content)
        except NotARead as request:
            host = request.host or (shown(stream.peer) if stream.peer else "a server")
            stream.refusal = self._refusals.refuse(f"{request.what} to {host}{request.path}").args
            raise Refused(*stream.refusal) from None

    def _receive(self, receive: Original, carrier: Any, *args: Any, **kwargs: Any) -> Any:
        """httpx ignores an error in sending, and would wait for an answer."""
        stream = self._streams.get(carrier)
        if stream is not None and stream.refusal:
            raise Refused(*stream.refusal)
        return receive(carrier, *args, **kwargs)

    def _bypass(self, function: Original, sock: socket.socket, *args: Any, **kwargs: Any) -> Any:
        """A call after which we could not see what is sent."""
        stream = self._stream_of(sock)
        if stream is not None and stream.peer and not stream.is_own:
            raise self._refusals.refuse(f"a connection to {shown(stream.peer)}")
        return function(sock, *args, **kwargs)

    def _hand_over(self, function: Original, sock: socket.socket) -> Any:
        return self._bypass(function, sock) if sock.type == socket.SOCK_STREAM else function(sock)

    def _wrap_socket(self, wrap: Original, context: Any, sock: Any, *args: Any, **kwargs: Any) -> Any:
        stream = self._streams.pop(sock, None)
        secure = wrap(context, sock, *args, **kwargs)
        if stream is not None:
            self._streams[secure] = stream
        return secure

    def _wrap_memory(
        self, wrap: Original, context: Any, incoming: Any, outgoing: Any, *args: Any, **kwargs: Any
    ) -> Any:
        secure = wrap(context, incoming, outgoing, *args, **kwargs)
        if not secure.server_side:
            self._streams[secure], self._outputs[secure] = Connection(), outgoing
        return secure

    def _greet(self, shake_hands: Original, secure: Any) -> None:
        """TLS in memory, as asyncio's is, does not know its socket. We know that by the greeting it sends."""
        try:
            shake_hands(secure)
        finally:
            if (output := self._outputs.pop(secure, None)) is not None:
                output.write(greeting := output.read())
                self._greetings[greeting[:_HELLO]] = self._streams[secure]


def _address(sock: socket.socket, name: Any) -> Address | None:
    if sock.family in _INTERNET:
        return name[0], name[1]
    return os.fsdecode(name) if sock.family == _UNIX else None


def _peer(sock: socket.socket) -> Address | None:
    try:
        return _address(sock, socket.SocketType.getpeername(sock))  # a SOCKS client's own names the far end
    except OSError:
        return None


def _without_http2(offer: Original, context: Any, alpn_protocols: Any) -> None:
    """Clients fall back on HTTP/1.1, which we can read."""
    offer(context, [name for name in alpn_protocols if name != "h2"])


def _for_proactor(wrapper: Callable[..., Any]) -> Callable[..., Any]:
    def adapted(method: Original, proactor: Any, *args: Any, **kwargs: Any) -> Any:
        return wrapper(method.__get__(proactor), *args, *kwargs.values())

    return adapted


def _use_python_sockets(uvloop: Any) -> None:
    uvloop.Loop = sys.modules["asyncio"].SelectorEventLoop
