"""Operations on places as they are on disk, which pass the overlay by."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import stat
from io import FileIO

# Bound now, these stay the real functions when `os` is redirected.
from os import access, chmod, link, listdir, lstat, mkdir, readlink, replace, symlink, unlink, utime
from os import stat as _follow

from ..protocol import is_within

# Disks and their files have this prefix too.
_WINDOWS_STREAM = re.compile(r"\\\\\.\\(pipe\\|(nul|con|conin\$|conout\$|com\d+)$)", re.IGNORECASE)


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def mode_of(path: str) -> int:
    """Zero if nothing is there."""
    try:
        return lstat(path).st_mode
    except OSError:
        return 0


def is_stream(path: str) -> bool:
    """Whether what is written there is passed on, and replaces no stored data."""
    if _WINDOWS_STREAM.match(path):
        return True
    mode = mode_of(path)
    return stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or (bool(mode) and is_within(path, "/proc"))


def is_whole(place: str) -> bool:
    """A relative link may lead to a file that is in another layer."""
    if stat.S_ISDIR(mode_of(place)):
        return all(is_whole(os.path.join(place, name)) for name in listdir(place))
    return access(place, os.F_OK)


def is_same_file(path: str, place: str) -> bool:
    with contextlib.suppress(OSError):
        return path == place or os.path.samestat(_follow(path), lstat(place))
    return False


def try_to_replace(source: str, target: str) -> bool:
    """False across file systems, and across folders under the first version of Landlock."""
    try:
        replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def move_file(source: str, target: str) -> None:
    """The target is never opened: it may be a link, and we may be killed midway."""
    if not try_to_replace(source, target):
        copy(source, temporary := _temporary_name(target), keep_content=True)
        replace(temporary, target)
        unlink(source)


def copy_up(source: str, target: str, keep_content: bool) -> None:
    """Workers may open one file at once: each must find the whole of it, and all the same copy."""
    if not (keep_content and stat.S_ISREG(mode_of(source))):
        copy(source, target, keep_content)
        return
    copy(source, temporary := _temporary_name(target), keep_content)
    try:
        link(temporary, target)
    except FileExistsError:
        pass
    except OSError:  # a disk without hard links
        replace(temporary, target)
    with contextlib.suppress(OSError):
        unlink(temporary)


def _temporary_name(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".gradsense-{os.urandom(8).hex()}")


def make_folders(folder: str) -> None:
    if not mode_of(folder):
        make_folders(os.path.dirname(folder))
        with contextlib.suppress(FileExistsError):
            mkdir(folder)


def copy(source: str, target: str, keep_content: bool) -> None:
    status = lstat(source)
    if stat.S_ISDIR(status.st_mode):
        make_folders(target)
    elif stat.S_ISLNK(status.st_mode):
        symlink(readlink(source), target)
    else:
        with FileIO(target, "w") as new:
            if keep_content and stat.S_ISREG(status.st_mode):
                with FileIO(source) as old:
                    shutil.copyfileobj(old, new, 1 << 20)
        chmod(target, stat.S_IMODE(status.st_mode))
        utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
