"""Which files git tracks, read from its index.

Asking git would start a program under the project's own configuration, and fails where git is missing or
distrusts the folder's owner, as in a container.
"""

import os
import re
import struct
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from gradsense.source.files import stamp

_SUBMODULE = 0o160000
_EXTENDED = 0x4000


def is_tracked(repository: str, path: str) -> bool:
    names, name = _names_in(repository), _name(repository, path)
    at = bisect_left(names, name)
    return names[at : at + 1] == [name]


def holds_tracked(repository: str, folder: str, suffixes: tuple[str, ...]) -> bool:
    """Whether a submodule, or a tracked file of one of these kinds, is at or under the folder."""
    names, prefix = _names_in(repository), _name(repository, folder) + "/"
    inside = takewhile(lambda name: name.startswith(prefix), islice(names, bisect_left(names, prefix), None))
    return any(name.endswith((*suffixes, "/")) for name in inside)


def _name(repository: str, path: str) -> str:
    """In lower case: where the disk ignores case, git keeps the spelling that it first saw."""
    return path[len(os.path.join(repository, "")) :].replace(os.sep, "/").lower()


def _names_in(repository: str) -> list[str]:
    folder = os.path.join(repository, ".git")
    if link := _content(folder):  # a submodule, or a second work tree
        folder = os.path.join(repository, os.fsdecode(link.removeprefix(b"gitdir:").strip()))
    return _names(folder, stamp(os.path.join(folder, "index")))


@lru_cache(maxsize=32)
def _names(folder: str, index_stamp: object) -> list[str]:
    """Sorted, with a slash after each submodule."""
    if index_stamp is None:
        return []
    common = os.path.join(folder, os.fsdecode(_content(os.path.join(folder, "commondir")).strip()))
    is_sha256 = re.search(rb"(?i)objectformat\s*=\s*sha256", _content(os.path.join(common, "config")))
    hash_bytes = 32 if is_sha256 else 20
    try:
        parts = [name for name in os.listdir(folder) if name == "index" or name.startswith("sharedindex.")]
        indexes = (_content(os.path.join(folder, name)) for name in parts)
        return sorted(name for index in indexes for name in _entries(index, hash_bytes))
    except (OSError, ValueError, IndexError, struct.error):  # damaged, so that git cannot read it either
        return []


def _entries(index: bytes, hash_bytes: int) -> Iterator[str]:
    """Versions 2 to 4 of gitformat-index(5)."""
    version, count = struct.unpack_from(">4xII", index)
    fixed = struct.Struct(f">24xI12x{hash_bytes}xH")
    at, name = 12, b""
    for _ in range(count):
        mode, flags = fixed.unpack_from(index, at)
        start, kept = at + fixed.size + 2 * bool(flags & _EXTENDED), b""
        if version == 4:  # a name is the last one, less so many bytes, with a new ending
            dropped = index[start] & 0x7F
            while index[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | index[start] & 0x7F
            start, kept = start + 1, name[: len(name) - dropped]
        end = index.index(b"\0", start)
        name = kept + index[start:end]
        at = end + 1 if version == 4 else at + (end - at) // 8 * 8 + 8
        yield os.fsdecode(name).lower() + "/" * (mode == _SUBMODULE)


def _content(path: str) -> bytes:
    if not os.path.isfile(path):  # a pipe would never end
        return b""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
