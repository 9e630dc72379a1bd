"""Searches a project for what no import leads to: the members of a registry, settings and requirements."""

import copy
import os
import re
import time
from functools import cache
from hashlib import sha1
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from gradsense.source import files
from gradsense.source.configuration import Configuration
from gradsense.source.discovery import files_under
from gradsense.source.settings import ConfigError

PYTHON, YAML = (".py",), (".yaml", ".yml")
_OTHERS = (".ipynb", "requirements.txt", "pyproject.toml", "readme.md")
MOST_FILES = 5000
MOST_FOUND = 64
LARGEST = 200_000  # bytes; a larger file is data
LARGEST_NOTEBOOK, _LONGEST_CODE = 20_000_000, 1000
_QUICK_WALK = 0.02  # seconds
REST_PER_WALK = 100  # times as long as it took
# The parser in C overflows the stack on deep nesting, which takes one of these for each level.
_OPENERS, _MOST_OPENERS = b"[{-?:", 1000


class Search(NamedTuple):
    root: str
    near: str  # a folder
    suffixes: tuple[str, ...]
    pattern: str


Hits = tuple[tuple[str, bytes], ...]  # each file, with a digest of what it holds


class Searcher:
    """It may be kept: each search after `refresh` notices what has changed on disk."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._walks: dict[str, tuple[float, list[str]]] = {}  # by root: until when, and its files
        self._contents: dict[str, tuple[object, bytes]] = {}
        self._documents: dict[str, tuple[bytes, object]] = {}  # by path, so that an edit replaces its entry
        self._matching: dict[tuple[str, tuple[str, ...], str], Hits] = {}

    def refresh(self) -> None:
        """A folder may hold a data set of a million files, so the slower a walk is, the rarer."""
        walks = self._walks.copy()  # another thread may be adding one
        self._walks = {root: walk for root, walk in walks.items() if walk[0] > time.monotonic()}
        self._matching = {}

    def refreshed(self) -> "Searcher":
        """A copy, so that the threads which are using this one can go on."""
        other = copy.copy(self)
        other.refresh()
        return other

    def find(self, search: Search) -> Hits:
        root, near, suffixes, pattern = search
        if (root, suffixes, pattern) not in self._matching:
            matches = re.compile(pattern.encode(errors="replace")).search
            paths = (path for path in self._files(root) if path.lower().endswith(suffixes))
            contents = ((path, self._content(path)) for path in paths)
            self._matching[root, suffixes, pattern] = tuple(
                (path, sha1(data, usedforsecurity=False).digest()) for path, data in contents if matches(data)
            )
        hits = self._matching[root, suffixes, pattern]
        return tuple(sorted(hits, key=lambda hit: -len(os.path.commonpath((near, hit[0]))))[:MOST_FOUND])

    def text(self, path: str) -> str:
        return self._content(path).decode(errors="replace")

    def document(self, path: str) -> object:
        """None if it is no YAML: the program may never load that file, so it is no fault of the program."""
        data = self._content(path)
        if path not in self._documents or self._documents[path][0] != data:
            self._documents[path] = data, _parse(data)
        return self._documents[path][1]

    def _files(self, root: str) -> list[str]:
        if root not in self._walks:
            started = time.thread_time()
            try:
                found = sorted(
                    islice(files_under(root, self._configuration, PYTHON + YAML + _OTHERS), MOST_FILES)
                )
            except ConfigError:  # which a check of that folder reports
                found = []
            taken = time.thread_time() - started
            self._walks[root] = time.monotonic() + REST_PER_WALK * taken * (taken > _QUICK_WALK), found
        return self._walks[root][1]

    def _content(self, path: str) -> bytes:
        stamp = files.stamp(path)
        if path not in self._contents or self._contents[path][0] != stamp:
            try:
                with open(path, "rb") as file:
                    data = _without_outputs(file) if path.endswith(".ipynb") else file.read(LARGEST + 1)
            except OSError:
                data = b""
            self._contents[path] = stamp, data if len(data) <= LARGEST else b""
        return self._contents[path][1]


def _without_outputs(notebook: BinaryIO) -> bytes:
    """Its text; for a large one, without the long lines that hold its images."""
    data = notebook.read(LARGEST_NOTEBOOK + 1)
    if not LARGEST < len(data) <= LARGEST_NOTEBOOK:
        return data
    return b"\n".join(line for line in data.split(b"\n") if len(line) < _LONGEST_CODE)


def _parse(data: bytes) -> object:
    import yaml

    is_shallow = sum(map(data.count, _OPENERS)) <= _MOST_OPENERS
    try:
        return next(yaml.load_all(data, _loader(is_shallow)), None)
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


@cache
def _loader(in_c: bool) -> Any:
    """A safe loader that reads a value with a tag of its own, such as `!include`, as null."""
    import yaml

    loader: Any = type(
        "Loader", (yaml.CSafeLoader if in_c and yaml.__with_libyaml__ else yaml.SafeLoader,), {}
    )
    loader.add_constructor(None, lambda *_: None)
    return loader
