"""Which project file an import means, judged from the folders alone."""

import os
import sys
from collections.abc import Callable, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from gradsense.source.discovery import ancestors
from gradsense.source.settings import Settings

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "gradsense.toml", ".gradsense.toml", ".git")
_ROOT_FILES = ("README.md", "readme.md", "README.rst", "LICENSE", "requirements.txt", "environment.yml")
_DEEPEST_UNMARKED = 5
_SHARED_FOLDERS = (os.path.expanduser("~"), os.path.abspath(os.sep))
_KNOWN_BY_TABLE = ("torch", "numpy")


class Import(NamedTuple):
    name: str
    level: int
    folder: str  # the importer's
    runnable: bool  # the importer could be run as a script, which puts its folder on the path
    added: tuple[str, ...] = ()  # the folders that the program puts there; relative to where it is started


class ImportIndex:
    def __init__(self, settings_for: Callable[[str], Settings], is_open: Callable[[str], bool]) -> None:
        self._settings_for = settings_for
        self._is_open = is_open
        self._resolved: dict[Import, str | None] = {}
        self._exists: dict[str, bool] = {}

    def resolve(self, wanted: Import) -> str | None:
        if wanted not in self._resolved:
            found = map(self._module_at, self._candidates(wanted)) if os.path.isabs(wanted.folder) else ()
            self._resolved[wanted] = next(filter(None, found), None)
        return self._resolved[wanted]

    def _candidates(self, wanted: Import) -> Iterator[str]:
        parts = wanted.name.split(".") if wanted.name else []
        if wanted.level:
            package = os.path.normpath(os.path.join(wanted.folder, *[os.pardir] * (wanted.level - 1)))
            yield os.path.join(package, *parts) if parts else os.path.join(package, "__init__")
        elif parts and parts[0] not in _KNOWN_BY_TABLE:
            yield from (os.path.join(root, *parts) for root in self._roots(wanted, parts[0]))

    def _roots(self, wanted: Import, top_name: str) -> Iterator[str]:
        folder = outside = wanted.folder
        while self._is_package(outside) and outside != os.path.dirname(outside):
            outside = os.path.dirname(outside)
        if outside == folder:
            yield folder
        if top_name in sys.stdlib_module_names:
            return
        yield outside
        yield from self._settings_for(folder).src
        project = self._folders_of_project(outside)
        for root in project:
            yield from (root, os.path.join(root, "src"))
        if not project:  # a loose file above is a stranger, but a folder of this name is not
            for root in islice(ancestors(outside), 2):
                if self._has(os.path.join(root, top_name, "")):
                    yield root
        if wanted.runnable:
            yield folder
        for added in wanted.added:
            yield from (os.path.normpath(os.path.join(start, added)) for start in (folder, *project))

    def root_of(self, folder: str) -> str:
        """That of its project, or else the folder itself."""
        return (self._folders_of_project(folder) or [folder])[-1]

    def _folders_of_project(self, folder: str) -> list[str]:
        """From `folder` up to the root of its project; none if it is in no project."""
        chain = []
        for above in (folder, *ancestors(folder)):
            chain.append(above)
            if any(self._has(os.path.join(above, mark)) for mark in _PROJECT_MARKS):
                return chain
        # A download has no `.git`. Its root is the outermost of the near folders that look like one.
        near = takewhile(lambda above: above not in _SHARED_FOLDERS, chain[:_DEEPEST_UNMARKED])
        roots = [
            n for n, above in enumerate(near) if any(self._has(os.path.join(above, m)) for m in _ROOT_FILES)
        ]
        return chain[: roots[-1] + 1] if roots else []

    def _module_at(self, stem: str) -> str | None:
        return next(filter(self._has, (os.path.join(stem, "__init__.py"), stem + ".py")), None)

    def _is_package(self, folder: str) -> bool:
        return self._has(os.path.join(folder, "__init__.py"))

    def _has(self, path: str) -> bool:
        if path not in self._exists:
            self._exists[path] = self._is_open(path) or os.path.exists(path)
        return self._exists[path]
