"""The addresses at which the probe's own processes listen. They share them as files in the scratch folder."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
import struct
from collections.abc import Iterator
from io import FileIO
from typing import Union

from ..protocol import Scratch

# A host and a port, or a Unix socket's path, where "@" starts an abstract name.
Address = Union[tuple[str, int], str]
DNS_PORT = 53

_ANYWHERE = ("0.0.0.0", "::")
_LISTENING = "0A"


class Listeners:
    def __init__(self, scratch: Scratch) -> None:
        self._folder = scratch.root

    def add(self, kind: int, address: Address) -> None:
        self._mark((int(kind), _canonical(address)))

    def add_inode(self, inode: str) -> None:
        """A socket of native code, which is known only by its number in /proc."""
        self._mark(inode)

    def owns(self, kind: int, address: Address) -> bool:
        address = _canonical(address)
        if isinstance(address, str):
            bound: list[Address] = [address]
        elif is_local(address[0]):
            bound = [(host, address[1]) for host in (address[0], *_ANYWHERE)]
        else:
            return False
        if any(self._is_marked((int(kind), place)) for place in bound):
            return True
        return kind == socket.SOCK_STREAM and any(map(self._is_marked, inodes_at(address)))

    def _mark(self, key: object) -> None:
        FileIO(self._marker(key), "a").close()  # `open` is redirected

    def _is_marked(self, key: object) -> bool:
        return os.path.exists(self._marker(key))

    def _marker(self, key: object) -> str:
        return os.path.join(self._folder, "listener-" + hashlib.sha256(ascii(key).encode()).hexdigest()[:32])


def is_local(host: str) -> bool:
    """Only this machine's own addresses can be bound."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family) as trial:
        socket.SocketType.bind(trial, (host, 0))
        return True
    return False


def inodes_at(address: Address) -> Iterator[str]:
    """The sockets that listen at a local address. Only Linux tells."""
    address = _canonical(address)
    if isinstance(address, str):
        yield from (row[6] for row in _table("unix", 7) if row[7:] and _canonical(row[7]) == address)
        return
    for row in (*_table("tcp"), *_table("tcp6")):
        host, _, port = row[1].partition(":")
        if row[3] == _LISTENING and int(port, 16) == address[1]:
            packed = b"".join(struct.pack("=I", int(host[i : i + 8], 16)) for i in range(0, len(host), 8))
            if _plain(unpacked(packed)) in (address[0], *_ANYWHERE):
                yield row[9]


def unpacked(host: bytes) -> str:
    return socket.inet_ntop(socket.AF_INET if len(host) == 4 else socket.AF_INET6, host)


def shown(address: Address) -> str:
    if isinstance(address, str):
        return address
    host, port = _plain(address[0]), address[1]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _table(name: str, splits: int = -1) -> list[list[str]]:
    with contextlib.suppress(OSError), FileIO(f"/proc/net/{name}") as file:
        return [line.split(None, splits) for line in os.fsdecode(file.read()).splitlines()[1:]]
    return []


def _canonical(address: Address) -> Address:
    if not isinstance(address, str):
        return _plain(address[0]), address[1]
    return address.replace("\0", "@") if address[:1] in "@\0" else os.path.abspath(address)


def _plain(host: str) -> str:
    return host.removeprefix("::ffff:") if "." in host else host
