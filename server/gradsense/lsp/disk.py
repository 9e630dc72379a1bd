"""Notices changes made outside the editor. It polls, since not every editor can watch files."""

import os
from collections.abc import Collection, Iterable

from gradsense.source.configuration import CONFIG_NAMES
from gradsense.source.discovery import ancestors
from gradsense.source.files import stamp


class DiskWatch:
    def __init__(self) -> None:
        self._stamps: dict[str, object] = {}

    def watch(self, paths: Iterable[str]) -> None:
        """A path that was already watched keeps its old stamp, so that no change slips by."""
        self._stamps = {path: self._stamps[path] if path in self._stamps else stamp(path) for path in paths}

    def has_changed(self) -> bool:
        before, self._stamps = self._stamps, {path: stamp(path) for path in self._stamps}
        return before != self._stamps


def surroundings(paths: Iterable[str]) -> set[str]:
    """The files that may configure these, and their own folders, where a missing import may appear."""
    folders = {os.path.dirname(path) for path in paths}
    return folders | files_above(folders, (*CONFIG_NAMES, ".gitignore"))


def files_above(folders: set[str], names: Collection[str] = CONFIG_NAMES) -> set[str]:
    """Where files of these names would lie, in these folders or any around them."""
    return {
        os.path.join(folder, name) for folder in folders.union(*map(ancestors, folders)) for name in names
    }
