"""What both sides of a probe agree on: the request, and the scratch folder that they talk through.

The request comes as one line on standard input. Each process answers in a file of its own, so any
number of ranks can report, and what a process said before a crash is not lost.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from io import FileIO
from typing import IO, Any, Literal, NamedTuple

SCRATCH_VARIABLE = "GRADSENSE_SCRATCH"
USER_TEMPORARY_VARIABLE = "GRADSENSE_USER_TMPDIR"
AGENT_FOLDER = os.path.dirname(os.path.abspath(__file__))
STARTUP_FOLDER = os.path.join(AGENT_FOLDER, "startup")
BOOT = os.path.join(AGENT_FOLDER, "boot.py")
DELETIONS = ".gradsense-deleted"  # in the mirror of a folder, holds a marker for each name that has gone
_SHARES = "UNC"  # stands for the two backslashes before a server's name

Device = Literal["auto", "cpu", "cuda"]
TargetKind = Literal["script", "module", "notebook", "model", "library"]
ClassOutcome = Literal[
    "ran", "skipped", "not-imported", "not-built", "failed", "timeout", "crashed", "not-reached"
]


class ModuleClass(NamedTuple):
    """One class of a library."""

    number: int
    path: str
    name: str
    line: int
    module: str  # the dotted name of its file
    folders: Sequence[str]  # to import from; that name counts from the first
    is_imported: bool = True  # by another file of the library
    init: str = ""
    input: str = ""


class Request(NamedTuple):
    kind: TargetKind
    target: str  # a path, or a module's name
    args: Sequence[str] = ()
    cells: Sequence[int] = ()  # the first line of each cell in a notebook's joined text
    model: str = ""  # the class, with expressions for an instance and for its input
    init: str = ""
    input: str = ""
    device: Device = "auto"
    steps: int | None = None
    unsaved: Sequence[str] = ()  # files whose text lies in the scratch folder
    writable: Sequence[str] = ()
    store: str = ""  # where probes keep downloads and kernels for each other
    allow_subprocesses: bool = False
    allow_network: bool = False
    landlock: bool = True
    seed: int | None = None  # None leaves the random numbers alone
    gradcheck: Mapping[str, Any] | None = None  # makes it a baseline or a trial, in place of a recorded run
    classes: Sequence[ModuleClass] = ()  # of a library
    forks: int = 0  # how many of them run at once; with 0, they run in the process itself
    seconds: float = 0  # for each of them


class Scratch:
    def __init__(self, root: str) -> None:
        self.root = root
        self.files = os.path.join(root, "files")  # redirected writes, under their absolute paths
        self.deleted = os.path.join(root, "deleted")  # markers of redirected deletions
        self.messages = os.path.join(root, "messages")
        self.temporary = os.path.join(root, "tmp")
        self.request = os.path.join(root, "request.json")  # for the processes that the program starts
        self.stop = os.path.join(root, "stop")  # exists once every process should report
        self.channel = ""  # the file that this process answers in, if it is not named after the process

    def marker(self, path: str) -> str:
        """Of a deleted file. It bears the file's name, so that a disk which ignores case does so here too."""
        folder, _, name = path.rpartition(os.sep)
        return f"{mirrored(self.deleted, folder + os.sep)}{os.sep}{DELETIONS}{os.sep}{name}"

    def read_request(self) -> Request:
        with FileIO(self.request) as file:
            return Request(**json.load(file))

    def send(self, kind: str, **fields: object) -> None:
        line = json.dumps({"kind": kind, **fields}, default=str) + "\n"
        # Not `open`, which is redirected.
        with FileIO(os.path.join(self.messages, self.channel or str(os.getpid())), "a") as file:
            file.write(line.encode())


class CacheFolder:
    """What outlasts a probe, in gradsense's own cache."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.downloads = os.path.join(root, "downloads")  # with Triton's kernels, under their absolute paths
        self.extensions = os.path.join(root, "extensions")  # a build folder for each
        self.drivers = os.path.join(root, "drivers")  # what a GPU's driver compiles
        self.memories = os.path.join(root, "memories")  # what each program did with its downloads


class Checksum:
    """Of the body of a response, or of a file that may hold one."""

    def __init__(self) -> None:
        self.value = (0, 0)  # the size comes first

    def add(self, data: bytes | memoryview) -> None:
        self.value = (self.value[0] + len(data), zlib.crc32(data, self.value[1]))

    @classmethod
    def of(cls, file: IO[bytes] | FileIO) -> Checksum:
        checksum = cls()
        while data := file.read(1 << 20):
            checksum.add(data)
        return checksum


def stamp(status: os.stat_result) -> tuple[int, int, int]:
    """Stays the same when a file is renamed, and not when it is written."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def mirrored(root: str, path: str) -> str:
    """The place of an absolute path in a tree that mirrors the file system."""
    if os.sep == "/":
        return (root + path).rstrip("/")
    drive, rest = os.path.splitdrive(path)
    top = _SHARES + drive[1:] if drive.startswith(os.sep) else drive.rstrip(":")
    return os.path.join(root, top, rest.lstrip(os.sep)).rstrip(os.sep)


def unmirrored(root: str, path: str) -> str:
    rest = path[len(root) + 1 :]
    if os.sep == "/":
        return "/" + rest
    top, _, rest = rest.partition(os.sep)
    return os.sep * 2 + rest if top == _SHARES else f"{top}:{os.sep}{rest}"


def is_within(path: str, folder: str) -> bool:
    if os.sep != "/":
        path, folder = os.path.normcase(path), os.path.normcase(folder)
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)
