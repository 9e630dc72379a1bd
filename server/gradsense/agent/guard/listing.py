"""What `os.scandir` returns for a folder that the overlay has changed."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any


class Entry:
    """Stands in for os.DirEntry, which cannot be constructed."""

    def __init__(self, folder: Any, name: Any, is_relative: bool) -> None:
        self.name = name
        self._place = os.path.join(folder, name)
        self.path = name if is_relative else self._place

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._place, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self._place) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self._place) and (follow_symlinks or not self.is_symlink())

    def is_symlink(self) -> bool:
        return os.path.islink(self._place)

    def is_junction(self) -> bool:
        return False


class Listing:
    def __init__(self, folder: Any, names: Iterable[Any], is_relative: bool = False) -> None:
        """`is_relative`: the folder was given as a descriptor."""
        self._entries = (Entry(folder, name, is_relative) for name in names)

    def __iter__(self) -> Listing:
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> Listing:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()
