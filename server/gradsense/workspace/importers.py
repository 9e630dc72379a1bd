"""Which project files may import a given one. A fault in a model often shows only through its callers."""

import os
import re
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gradsense.source import files
from gradsense.source.configuration import Configuration
from gradsense.source.discovery import discover
from gradsense.source.settings import ConfigError
from gradsense.workspace.policy import rule_names
from gradsense.workspace.searching import REST_PER_WALK

MAX_IMPORTERS = 12
_IMPORT = re.compile(r"^[ \t]*(?:from|import)[ \t][^(\n]*(?:\([^)]*)?", re.MULTILINE)


class _Outline(NamedTuple):
    stamp: object
    imported_words: frozenset[str]
    trains: bool


class ImporterSearch:
    """Goes by names alone, since a wrong guess costs only time. It shares nothing with a Workspace."""

    def __init__(self) -> None:
        self._outlines: dict[str, _Outline] = {}
        self._walks: dict[str, tuple[float, list[str]]] = {}  # by folder: until when, and its files

    def importers(self, paths: Sequence[str], folders: Iterable[str]) -> list[str]:
        """Direct or not. Those that run a backward come first, then the nearest."""
        try:
            candidates = list(dict.fromkeys(path for folder in folders for path in self._files_in(folder)))
        except ConfigError:  # which a check reports
            return []
        outlines = self._outlines = {path: self._outline(path) for path in candidates}
        found: list[str] = []
        unreached = [path for path in candidates if path not in paths]
        while names := set(map(_module_name, paths)):
            paths = [path for path in unreached if names & outlines[path].imported_words]
            unreached = [path for path in unreached if not names & outlines[path].imported_words]
            found += paths
        return sorted(found, key=lambda path: not outlines[path].trains)[:MAX_IMPORTERS]

    def _files_in(self, folder: str) -> list[str]:
        """A folder may hold a data set of a million files, so the slower a walk is, the rarer."""
        if folder not in self._walks or self._walks[folder][0] < time.monotonic():
            started = time.thread_time()
            found = discover([folder], Configuration(rule_names)).files
            self._walks[folder] = time.monotonic() + REST_PER_WALK * (time.thread_time() - started), found
        return self._walks[folder][1]

    def _outline(self, path: str) -> _Outline:
        stamp, known = files.stamp(path), self._outlines.get(path)
        if known and known.stamp == stamp:
            return known
        try:
            text = files.read(path).text
        except files.FileError:
            text = ""
        words = frozenset(re.findall(r"\w+", " ".join(_IMPORT.findall(text))))
        return _Outline(stamp, words, "backward" in text)


def _module_name(path: str) -> str:
    stem = os.path.splitext(path)[0]
    return os.path.basename(os.path.dirname(stem) if os.path.basename(stem) == "__init__" else stem)
