"""What both sides of a probe agree on: the request, and the scratch folder that they talk through.

The request comes as one line on standard input. Each process answers in a file of its own, so any
number of ranks can report, and what a process said before a crash is not lost.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from io import FileIO
from typing import Literal, NamedTuple

SCRATCH_VARIABLE = "GRADSENSE_SCRATCH"
STARTUP_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")

Device = Literal["auto", "cpu", "cuda"]
TargetKind = Literal["script", "module", "notebook", "model"]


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
    downloads: str = ""  # where earlier probes left the data that they fetched
    allow_subprocesses: bool = False
    allow_network: bool = False
    landlock: bool = True


class Scratch:
    def __init__(self, root: str) -> None:
        self.root = root
        self.files = os.path.join(root, "files")  # redirected writes, under their absolute paths
        self.deleted = os.path.join(root, "deleted")  # a marker for each redirected deletion
        self.messages = os.path.join(root, "messages")
        self.temporary = os.path.join(root, "tmp")
        self.request = os.path.join(root, "request.json")  # for the processes that the program starts
        self.stop = os.path.join(root, "stop")  # exists once every process should report

    def send(self, kind: str, **fields: object) -> None:
        line = json.dumps({"kind": kind, **fields}, default=str) + "\n"
        with FileIO(os.path.join(self.messages, str(os.getpid())), "a") as file:  # `open` is redirected
            file.write(line.encode())


def mirrored(root: str, path: str) -> str:
    """The place of an absolute path in a tree that mirrors the file system."""
    drive, rest = os.path.splitdrive(path)
    return os.path.join(root, drive.replace(":", "").lstrip("\\"), rest.lstrip(os.sep)).rstrip(os.sep)


def unmirrored(root: str, path: str) -> str:
    rest = path[len(root) + 1 :]
    return f"{rest[:1]}:{rest[1:] or os.sep}" if os.name == "nt" else os.sep + rest


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)
