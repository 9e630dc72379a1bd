"""Names the user's files that a run depends on, so that an editor can tell when its results are old."""

from __future__ import annotations

import contextlib
import os
from importlib.util import source_from_cache

from .protocol import Scratch, is_within
from .user_code import is_user_file

SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin")
_MOST_SETTINGS = 64  # more are a data set


class UsedFiles:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._seen: set[str] = set()
        self._settings = 0

    def imported(self, path: str) -> None:
        """Given a module's source, or its cached bytecode."""
        if "-packages" not in path:  # a short cut, for torch's thousands
            with contextlib.suppress(ValueError):
                self._send(source_from_cache(path) if path.endswith(".pyc") else path)

    def read(self, path: str) -> None:
        if path.endswith(SETTINGS_SUFFIXES) and self._settings < _MOST_SETTINGS:
            self._settings += self._send(path)

    def _send(self, path: str) -> bool:
        if path in self._seen or not is_user_file(path) or is_within(path, self._scratch.root):
            return False
        self._seen.add(path)
        with contextlib.suppress(OSError):  # the program may have used up the descriptors or the disk
            self._scratch.send("used", path=os.path.abspath(path))
        return True
