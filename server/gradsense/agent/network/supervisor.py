"""A process of its own that decides on the connections of native code and of other programs.

It cannot be a thread of the program, whose native code may connect while it holds the interpreter's lock.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import select
import signal
import socket
import struct
import sys
from pathlib import Path

from ..protocol import Scratch
from . import downloaders, kernel
from .listeners import DNS_PORT, Address, Listeners, inodes_at, is_local, shown, unpacked
from .refusals import Refusals

_RECEIVE, _ANSWER = 0xC0502100, 0xC0182101
_NOTIFICATION = struct.Struct("=QI4xi12x3Q24x")  # its number, the thread, the call, three arguments
_RESPONSE = struct.Struct("=Q8xiI")
_CONTINUE = 1
_LONGEST_ADDRESS = 128
_SECONDS_TO_READ = 2
# What the C library asks about names and users, and what graphics and GPU drivers talk to.
_SYSTEM_SERVICES = re.compile(
    r"(/var)?/(run|lib)/(\.?nscd|systemd|dbus|sss|avahi|samba|nslcd|nvidia).*|@?/tmp/(\.X11-unix|nvidia).*"
    r"|@(nvidia|cuda).*|/run/user/\d+/wayland.*"
)
_FABRIC_MANAGER = ("127.0.0.1", 6666)


class Supervisor:
    def __init__(self, scratch: Scratch, channel: socket.socket) -> None:
        self._channel = channel
        self._listeners, self._refusals = Listeners(scratch), Refusals(scratch)
        self._scratch = scratch

    def serve(self, listener: int) -> None:
        """Until the last process of the probe has gone."""
        calls, poll = kernel.machine(), select.poll()
        assert calls
        poll.register(listener, select.POLLIN)
        while poll.poll()[0][1] & select.POLLIN:
            notification = bytearray(_NOTIFICATION.size)
            with contextlib.suppress(FileNotFoundError):  # the caller has been interrupted or killed
                fcntl.ioctl(listener, _RECEIVE, notification)
                number, thread, call, *arguments = _NOTIFICATION.unpack(notification)
                error = self._decide(thread, call == calls.listen, *arguments)
                fcntl.ioctl(listener, _ANSWER, _RESPONSE.pack(number, -error, 0 if error else _CONTINUE))

    def _decide(self, thread: int, is_listening: bool, descriptor: int, place: int, length: int) -> int:
        """The error that the call fails with, or zero."""
        descriptor &= 0xFFFFFFFF
        link = f"/proc/{thread}/fd/{descriptor}"
        try:
            if is_listening:
                self._listeners.add_inode(os.readlink(link).strip("socket:[]"))
                return 0
            flags = Path(f"/proc/{thread}/fdinfo/{descriptor}").read_text().partition("flags:")[2].split()[0]
            if int(flags, 8) & kernel.FROM_PYTHON or os.getxattr(link, "system.sockprotoname")[:3] == b"UDP":
                return 0  # the C library connects UDP sockets to sort the addresses of a name
            address = _decode(self.read(thread, place, min(length & 0xFFFFFFFF, _LONGEST_ADDRESS)), thread)
            return 0 if address is None else self._judge(thread, address)
        except PermissionError:
            text = (
                "This system hides the connections of native code from the probe, so they were not guarded."
            )
            self._scratch.send("note", text=text)
            return 0
        except (OSError, ValueError):  # the call is wrong, or its caller is gone
            return 0 if is_listening else errno.EINVAL

    def _judge(self, thread: int, address: Address) -> int:
        if isinstance(address, str):
            if _SYSTEM_SERVICES.fullmatch(address) or not (address[0] == "@" or os.path.exists(address)):
                return 0
        elif address[1] == DNS_PORT or address == _FABRIC_MANAGER:
            return 0
        is_here = isinstance(address, str) or is_local(address[0])
        is_awaited = is_here and not any(inodes_at(address))  # as by ranks before their store listens
        if self._listeners.owns(socket.SOCK_STREAM, address) or downloaders.is_downloading(thread):
            return 0
        if is_awaited:
            return errno.ECONNREFUSED
        program = os.path.basename(os.readlink(f"/proc/{thread}/exe"))
        self._refusals.refuse_native(shown(address), program)
        return errno.EPERM

    def read(self, *span: int) -> bytes:
        with contextlib.suppress(PermissionError):
            return kernel.read_memory(*span)
        request, reply = kernel.READ_REQUEST.pack(*span), b"?"
        with contextlib.suppress(OSError):
            self._channel.send(request)
            while reply and not reply.startswith(request):  # an earlier reply may have come late
                reply = self._channel.recv(len(request) + _LONGEST_ADDRESS)
        if not reply.startswith(request) or reply == request:
            raise PermissionError
        return reply[len(request) :]


def _decode(raw: bytes, thread: int) -> Address | None:
    """None for a family that does not lead to a server."""
    family, port = int.from_bytes(raw[:2], sys.byteorder), int.from_bytes(raw[2:4], "big")
    if family in (socket.AF_INET, socket.AF_INET6):
        return unpacked(raw[4:8] if family == socket.AF_INET else raw[8:24]), port
    if family != socket.AF_UNIX:
        return None
    if raw[2:3] == b"\0":
        return os.fsdecode(raw[2:]).replace("\0", "@")
    return os.path.join(os.readlink(f"/proc/{thread}/cwd"), os.fsdecode(raw[2:].partition(b"\0")[0]))


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # the program may signal its whole group, and go on
    scratch, channel = Scratch(sys.argv[2]), socket.socket(fileno=int(sys.argv[3]))
    for listener in socket.recv_fds(channel, 16, 1)[1]:
        channel.settimeout(_SECONDS_TO_READ)
        Supervisor(scratch, channel).serve(listener)
