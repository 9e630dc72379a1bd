"""Ends every process of a probe once the program has ended, or gradsense has let go of it.

A process group would not do: daemons, and torchrun's ranks, start sessions of their own.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import struct
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from .protocol import SCRATCH_VARIABLE

_ADOPT_ORPHANS = 36  # PR_SET_CHILD_SUBREAPER
_JOB_LIMITS, _KILL_ON_CLOSE, _SIZE_OF_LIMITS = 9, 0x2000, 144
# These free the program's shared memory once it has gone, and then end by themselves.
_CLEANERS = ("resource_tracker import main", "torch_shm_manager")
_SECONDS_TO_CLEAN = 3.0
_SECONDS_TO_DIE = 5.0

Processes = dict[int, str]  # with their command lines


def start(scratch: str) -> None:
    """Returns in the process that is to run the program. On POSIX, the caller stays behind as its keeper."""
    if sys.platform == "win32":
        _join_job()
        return
    adopts = sys.platform == "linux" and not ctypes.CDLL(None).prctl(_ADOPT_ORPHANS, ctypes.c_ulong(1))
    reading, writing = os.pipe()
    if program := os.fork():
        os.close(reading)
        _keep(program, writing, _children if adopts else lambda: marked_processes(scratch))
    os.dup2(reading, 0)
    os.close(reading)
    os.close(writing)


def _keep(program: int, request_pipe: int, find: Callable[[], Processes]) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)  # the program may signal its whole group
    status = _wait(program, request_pipe)
    _end_all(find, patience=0 if status == 0 else _SECONDS_TO_CLEAN)
    if select.select([0], [], [], 0)[0] and not os.read(0, 1):  # gradsense has let go, and may be dead
        os.killpg(0, signal.SIGKILL)
    if os.WIFSIGNALED(status):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            signal.signal(os.WTERMSIG(status), signal.SIG_DFL)
        os.kill(os.getpid(), os.WTERMSIG(status))
    os._exit(os.WEXITSTATUS(status))


def _wait(program: int, request_pipe: int) -> int:
    """Passes standard input on, and kills the program when that is closed."""
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while (status := _reap().get(program)) is None:
        if woken in select.select([0, woken], [], [])[0]:
            os.read(woken, 4096)
        elif data := os.read(0, 4096):
            with contextlib.suppress(BrokenPipeError):
                os.write(request_pipe, data)
        else:
            os.kill(program, signal.SIGKILL)
            return os.waitpid(program, 0)[1]
    return status


def _reap() -> dict[int, int]:
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = ended[1]
    return statuses


def _end_all(find: Callable[[], Processes], patience: float) -> None:
    began = time.monotonic()
    while (processes := find()) and (spent := time.monotonic() - began) < _SECONDS_TO_DIE:
        for process, command in processes.items():
            if spent >= patience or not any(cleaner in command for cleaner in _CLEANERS):
                with contextlib.suppress(OSError):
                    os.kill(process, signal.SIGKILL)
        time.sleep(0.002)
        _reap()


def _children() -> Processes:
    """Their own children become ours as they die."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                with open(f"/proc/{name}/cmdline", errors="replace") as command:
                    found[int(name)] = command.read()
    return found


def marked_processes(scratch: str) -> Processes:
    """Where orphans cannot be adopted: a fork has our command line, and a new program our variable."""
    import subprocess

    marks = (f"boot.py {scratch} ", f" {SCRATCH_VARIABLE}={scratch} ")
    command = ["/bin/ps", "-axEww" if sys.platform == "darwin" else "axeww", "-o", "pid=,command="]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except OSError:  # the process group is still killed
        return {}
    rows = (f"{line} ".lstrip().partition(" ") for line in listing.splitlines())
    found = {int(pid): text for pid, _, text in rows if pid.isdigit() and any(m in text for m in marks)}
    return {process: text for process, text in found.items() if process not in (os.getpid(), os.getpgrp())}


def _join_job() -> None:
    """Windows ends a job's processes with its last handle, which is ours."""
    kernel = vars(ctypes)["WinDLL"]("kernel32")
    job, this_process = ctypes.c_void_p(kernel.CreateJobObjectW(None, None)), ctypes.c_void_p(-1)
    limits = struct.pack("16xI", _KILL_ON_CLOSE).ljust(_SIZE_OF_LIMITS, b"\0")
    kernel.SetInformationJobObject(job, _JOB_LIMITS, limits, len(limits))
    kernel.AssignProcessToJobObject(job, this_process)
