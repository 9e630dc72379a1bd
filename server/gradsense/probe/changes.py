"""What a run changed: in its scratch folder, and really."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator

from gradsense.agent.protocol import DELETIONS, Scratch, unmirrored

FileState = tuple[int, ...]

_HOUSEKEEPING = re.compile(r".*\.lock|fontlist-v[\d.]+json")


def files_in(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Every entry below `root` with its status, including folders and links. No link is followed."""
    folders = [root]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    yield entry.path, (status := os.lstat(entry))  # on Windows, `entry.stat` has no inode
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(entry.path)


def shadows(scratch: Scratch) -> dict[str, os.stat_result]:
    """The files that the program believes it wrote."""
    found = files_in(scratch.files)
    return {unmirrored(scratch.files, path): s for path, s in found if not stat.S_ISDIR(s.st_mode)}


def redirected(scratch: Scratch) -> set[str]:
    """The real paths that the program believes it wrote or deleted."""
    markers = (os.path.split(path) for path, _ in files_in(scratch.deleted))
    return {path for path, status in shadows(scratch).items() if _is_news(path, status)} | {
        os.path.join(unmirrored(scratch.deleted, os.path.dirname(folder)), name)
        for folder, name in markers
        if os.path.basename(folder) == DELETIONS
    }


def _is_news(path: str, copy: os.stat_result) -> bool:
    """Whether a copy is worth reporting: it is no library's housekeeping, nor a file that was only read."""
    try:
        real = os.lstat(path)
    except OSError:
        return not _HOUSEKEEPING.fullmatch(os.path.basename(path))
    return (real.st_size, real.st_mtime_ns, real.st_mode) != (copy.st_size, copy.st_mtime_ns, copy.st_mode)


class Snapshot:
    """The state of the writable folders. Comparing two shows the changes of any program, however made."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._states: dict[str, FileState] = {}
        for folder in folders:
            with contextlib.suppress(OSError):
                self._states[folder] = _state(os.lstat(folder))
            self._states.update((path, _state(status)) for path, status in files_in(folder))

    def written_since(self, before: "Snapshot") -> tuple[str, ...]:
        return _innermost(path for path, state in self._states.items() if before._states.get(path) != state)

    def deleted_since(self, before: "Snapshot") -> tuple[str, ...]:
        return _innermost(before._states.keys() - self._states.keys())


def _state(status: os.stat_result) -> FileState:
    if stat.S_ISDIR(status.st_mode):  # its times only follow from its content
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _innermost(paths: Iterable[str]) -> tuple[str, ...]:
    """The paths, sorted, without the folders in which another of them lies."""
    found = set(paths)
    return tuple(sorted(found - set(map(os.path.dirname, found))))
