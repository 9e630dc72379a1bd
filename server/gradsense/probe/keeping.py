"""Keeping a run's finished downloads and compiled kernels, so that the next probe finds them."""

import collections
import contextlib
import hashlib
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gradsense.agent.protocol import CacheFolder, Checksum, Request, Scratch, is_within, mirrored, stamp
from gradsense.probe import changes
from gradsense.probe.report import Report
from gradsense.probe.transcript import Message


class Memory(NamedTuple):
    """What is remembered of one target's kept downloads, and of the files that came after them."""

    # A program may take its download as a sign that it has also made other files, which we do not keep.

    kept: Sequence[str] = ()  # the downloads that no library looks after
    missing: Sequence[str] = ()  # the names of those other files, and of their folders
    was_cut_short: bool = False  # so there is no telling what else is missing
    needed: Sequence[str] = ()  # the names that it failed without


class Kept(NamedTuple):
    files: int = 0
    managed: frozenset[str] = frozenset()  # a library's entries in its cache


class KeptDownloads:
    def __init__(self, request: Request) -> None:
        self._store = CacheFolder(request.store)
        name = hashlib.sha256(os.fsencode(request.target)).hexdigest()
        self._memory_file = Path(self._store.memories, name)
        self._memory = Memory()
        with contextlib.suppress(OSError, ValueError, TypeError):
            self._memory = Memory(*json.loads(self._memory_file.read_text()))

    def keep(self, scratch: Scratch, finished: Sequence[Message], report: Report) -> Kept:
        """Moves the run's finished downloads and kernels into the cache."""
        if not finished:
            return Kept()
        files = changes.shadows(scratch)
        managed = _stamped(files, [message for message in finished if message.get("managed")])
        others = {path: status for path, status in files.items() if path not in managed}
        loose = _stamped(others, finished) | _received(scratch, others, finished)
        missing = sorted(_names(others.keys() - loose) - _names(loose))
        if set(missing) & set(self._memory.needed):
            loose = set()
        kept = [path for path in managed | loose if self._keep_file(mirrored(scratch.files, path), path)]
        if loose:
            was_cut_short = report.ending in ("timeout", "cancelled") and not report.backwards
            every = sorted(loose.union(self._memory.kept))
            self._remember(Memory(every, missing, was_cut_short, self._memory.needed))
        return Kept(len(kept), frozenset(managed))

    def forget_if_to_blame(self, report: Report) -> bool:
        """Drops the kept downloads and returns True, if the run may have failed for finding only them."""
        memory = self._memory
        needed = sorted(set(re.split(r"[\\/'\"]|[.:,]?(?:\s|$)", report.error)).intersection(memory.missing))
        if report.ending != "crashed" or report.backwards or not (needed or memory.was_cut_short):
            return False
        for path in memory.kept:
            place = mirrored(self._store.downloads, path)
            with contextlib.suppress(OSError):
                os.unlink(place)
                while is_within(os.path.dirname(place := os.path.dirname(place)), self._store.downloads):
                    os.rmdir(place)
        self._remember(Memory(needed=needed))
        return True

    def _remember(self, memory: Memory) -> None:
        self._memory = memory
        with contextlib.suppress(OSError):
            self._memory_file.write_text(json.dumps(memory))

    def _keep_file(self, source: str, path: str) -> bool:
        target = mirrored(self._store.downloads, path)
        folder = os.path.dirname(target)
        if os.path.lexists(path) or os.path.realpath(folder) != folder:  # a kept link could lead anywhere
            return False
        # A full cache only costs another download. A probe that runs meanwhile sees no half file.
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=self._store.root) as staging:
            os.makedirs(folder, exist_ok=True)
            os.replace(shutil.move(source, os.path.join(staging, "file")), target)
            return True
        return False


def _names(paths: Iterable[str]) -> set[str]:
    """The names of these files, and of the folders that they lie in."""
    return {name for path in paths for name in path.split(os.sep)}


def _stamped(files: dict[str, os.stat_result], messages: Sequence[Message]) -> set[str]:
    """The files that are still as a library left them, perhaps under another name."""
    stamps = {tuple(found) for message in messages for found in message.get("stamps", ())}
    return {path for path, status in files.items() if stamp(status) in stamps}


def _received(scratch: Scratch, files: dict[str, os.stat_result], messages: Sequence[Message]) -> set[str]:
    """The first file that holds each whole response. A later one is the program's own copy."""
    bodies = collections.Counter(tuple(message["body"]) for message in messages if "body" in message)
    sizes = {size for size, _ in bodies if size}
    found = set()
    for path, status in sorted(files.items(), key=lambda item: item[1].st_ctime_ns):
        if stat.S_ISREG(status.st_mode) and status.st_size in sizes:
            with contextlib.suppress(OSError), open(mirrored(scratch.files, path), "rb") as file:
                body = Checksum.of(file).value
                if bodies[body] > 0:
                    bodies[body] -= 1
                    found.add(path)
    return found
