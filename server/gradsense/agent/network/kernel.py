"""Linux's seccomp: each `connect` and `listen`, in any process of the probe, waits for the supervisor.

Landlock could only allow ports, and a port says nothing about who listens at it.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import re
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from io import FileIO
from typing import Any, NamedTuple

from ..protocol import AGENT_FOLDER, Scratch

FROM_PYTHON = os.O_APPEND  # means nothing to a socket, and shows in /proc
READ_REQUEST = struct.Struct("=QQQ")  # a process, an address in it, and a length


class Machine(NamedTuple):
    architecture: int
    seccomp: int
    connect: int
    listen: int


_MACHINES = {"x86_64": Machine(0xC000003E, 317, 42, 50), "aarch64": Machine(0xC00000B7, 277, 203, 201)}
_OLDEST_LINUX = (5, 8)
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER = 1
_FULL_SPEED, _NEW_LISTENER = 4, 8  # without the first, older kernels switch off speculation
_NO_NEW_PRIVILEGES, _SET_PTRACER = 38, 0x59616D61

_START = "import sys; sys.path.append(sys.argv[1]); from agent.network.supervisor import main; main()"


def machine() -> Machine | None:
    """None where the kernel cannot do this."""
    if sys.platform != "linux" or sys.maxsize < 2**32:
        return None
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    return _MACHINES.get(os.uname().machine) if release >= _OLDEST_LINUX else None


def confine(scratch: Scratch) -> None:
    """Needed once: threads and child processes inherit it. Raises OSError."""
    calls = machine()
    if calls is None:
        raise OSError("it needs Linux 5.8 on x86-64 or ARM64")
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs, contextlib.ExitStack() as on_failure:
        on_failure.enter_context(ours)
        _prctl(_SET_PTRACER, _start_supervisor(scratch, theirs.fileno()))
        listener = _install_filter(calls)
        socket.send_fds(ours, [b"listener"], [listener])
        os.close(listener)
        on_failure.pop_all()
    threading.Thread(target=read_for_supervisor, args=(ours,), name="gradsense", daemon=True).start()


def connect_from_python(connect: Callable[..., Any], sock: socket.socket, address: Any) -> Any:
    """Tells the supervisor that this connection is judged by what is sent over it."""
    if sys.platform != "linux" or sock.fileno() < 0:
        return connect(sock, address)
    import fcntl

    fcntl.fcntl(sock, fcntl.F_SETFL, fcntl.fcntl(sock, fcntl.F_GETFL) | FROM_PYTHON)
    while True:
        # A signal can end the wait for the supervisor. Python then believes that the connection was begun.
        with contextlib.suppress(InterruptedError):
            result = connect(sock, address)
            if result != errno.EINTR and (result or not _was_never_begun(sock)):
                return result


def _was_never_begun(sock: socket.socket) -> bool:
    if sock.type != socket.SOCK_STREAM:
        return False
    if sock.family in (socket.AF_INET, socket.AF_INET6):
        return not sock.getsockname()[1]
    try:
        socket.SocketType.getpeername(sock)
    except OSError as error:
        return error.errno == errno.ENOTCONN and sock.family == socket.AF_UNIX
    return False


def read_memory(process: int, address: int, length: int) -> bytes:
    with FileIO(f"/proc/{process}/mem") as memory:
        return os.pread(memory.fileno(), length, address)


def _start_supervisor(scratch: Scratch, channel: int) -> int:
    """Through a shell, so that it is no child that the program could wait for."""
    python = [sys.executable, "-BSs", "-c", _START, os.path.dirname(AGENT_FOLDER), scratch.root, str(channel)]
    shell = subprocess.run(
        ["/bin/sh", "-c", '"$@" >/dev/null 2>&1 & echo $!', "sh", *python],
        cwd=scratch.messages,  # where no module lies
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        pass_fds=[channel],
        stdout=subprocess.PIPE,
    )
    if not shell.stdout:
        raise OSError("its supervisor did not start")
    return int(shell.stdout)


def _install_filter(calls: Machine) -> int:
    instructions = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, 3, calls.architecture),
        (_LOAD, 0, 0, 0),
        (_JUMP_IF_EQUAL, 2, 0, calls.connect),
        (_JUMP_IF_EQUAL, 1, 0, calls.listen),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _NOTIFY),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *row) for row in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    _prctl(_NO_NEW_PRIVILEGES, 1)
    numbers = map(ctypes.c_long, (calls.seccomp, _SET_FILTER, _FULL_SPEED | _NEW_LISTENER))
    listener: int = ctypes.CDLL(None, use_errno=True).syscall(*numbers, program)
    if listener < 0:
        raise OSError(f"seccomp: {os.strerror(ctypes.get_errno())}")
    return listener


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def read_for_supervisor(channel: socket.socket) -> None:
    """Under Yama, as on Ubuntu, only an ancestor may read a process's memory."""
    with contextlib.suppress(OSError):
        while request := channel.recv(READ_REQUEST.size):
            content = b""
            with contextlib.suppress(OSError):
                content = read_memory(*READ_REQUEST.unpack(request))
            channel.send(request + content)
