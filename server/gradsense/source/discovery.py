"""Which files a folder stands for."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from gradsense.source import tracked
from gradsense.source.configuration import Configuration
from gradsense.source.settings import compiled, matches

_SUFFIXES = (".py", ".pyw", ".ipynb")
# Folders that other tools fill with copies.
_TOOL_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".ipynb_checkpoints", "__pycache__", "__MACOSX", "node_modules"}
    | {".eggs", "__pypackages__", "site-packages", "dist-packages"}
)

_Ignores = tuple[tuple[str, tuple[str, ...]], ...]  # each folder with its patterns, innermost first


class Discovered(NamedTuple):
    files: list[str]  # absolute, and each real file once
    problems: list[tuple[str, str]]  # a path, and what is wrong with it


def discover(paths: Iterable[str], configuration: Configuration, exclude: tuple[str, ...] = ()) -> Discovered:
    """A named path is always taken. `exclude` counts from the working folder. Raises ConfigError."""
    problems: list[tuple[str, str]] = []
    by_real_path: dict[str, str] = {}
    for named in paths:
        path = os.path.abspath(named)
        if os.path.isdir(path):
            root = os.getcwd() if os.path.join(path, "").startswith(os.path.join(os.getcwd(), "")) else path
            walk = _Walk(path, configuration, problems).files()
            found = [file for file in walk if not matches(exclude, root, file)]
        elif named and os.path.lexists(path):
            configuration.for_folder(os.path.dirname(path))
            found = [path]
        else:
            problems.append((path, "no such file or folder"))
            continue
        for file in found:
            real = os.path.realpath(file)
            if real not in by_real_path or file == real:
                by_real_path[real] = file
    return Discovered(sorted(by_real_path.values()), problems)


def files_under(folder: str, configuration: Configuration, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Those of these kinds that are not excluded. Raises ConfigError."""
    return _Walk(folder, configuration, [], suffixes).files()


def is_excluded(path: str, configuration: Configuration) -> bool:
    """Whether a check of the whole project would pass this file by. Raises ConfigError."""
    if not os.path.isabs(path):
        return False
    for folder in ancestors(path):
        settings = configuration.for_folder(folder)
        if matches(settings.exclude, settings.root, path):
            return True
        if os.path.basename(folder) in _TOOL_FOLDERS or _is_installation(folder, path):
            return True
        if _is_repository(folder):
            break
    respect_gitignore = configuration.for_folder(os.path.dirname(path)).respect_gitignore
    is_ignored = respect_gitignore and _is_ignored(_ignores_above(path), path, is_folder=False)
    return is_ignored and not _is_tracked(repository_of(os.path.dirname(path)), path)


def repository_of(folder: str) -> str | None:
    """The top of the git work tree that a folder lies in."""
    return next(filter(_is_repository, (folder, *ancestors(folder))), None)


def is_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def ancestors(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield parent
        path = parent


class _Walk:
    def __init__(
        self,
        top: str,
        configuration: Configuration,
        problems: list[tuple[str, str]],
        suffixes: tuple[str, ...] = _SUFFIXES,
    ) -> None:
        self._suffixes = suffixes
        self._top = top
        self._configuration = configuration
        self._problems = problems

    def files(self) -> Iterator[str]:
        ignores = _ignores_above(self._top)
        if _is_ignored(ignores, self._top, is_folder=True):  # but it was asked for
            ignores = ()
        pending = [(self._top, ignores)]
        while pending:
            folder, ignores = pending.pop()
            ignores = _ignores_in(folder) + (() if _is_repository(folder) else ignores)
            for entry, is_folder in self._wanted(folder, ignores):
                if is_folder:
                    pending.append((entry, ignores))
                else:
                    yield entry

    def _wanted(self, folder: str, ignores: _Ignores) -> Iterator[tuple[str, bool]]:
        settings = self._configuration.for_folder(folder)
        exclude = (
            () if matches(settings.exclude, settings.root, self._top, is_folder=True) else settings.exclude
        )
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            self._problems.append((folder, f"cannot be read: {error.strerror}"))
            return
        repository = cache(partial(repository_of, folder))
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder:
                wanted = entry.name not in _TOOL_FOLDERS and not is_environment(entry.path)
            else:  # `._name` holds what macOS knows about `name`; a dangling link may be an editor's lock
                is_code = entry.name.lower().endswith(self._suffixes) and not entry.name.startswith("._")
                wanted = is_code and os.path.isfile(entry.path)
            if not wanted or matches(exclude, settings.root, entry.path, is_folder=is_folder):
                continue
            is_ignored = settings.respect_gitignore and _is_ignored(ignores, entry.path, is_folder=is_folder)
            if not is_ignored or _is_tracked(repository(), entry.path, self._suffixes * is_folder):
                yield entry.path, is_folder


def _is_installation(folder: str, path: str) -> bool:
    """Whether `path` belongs to an environment or a standard library at `folder`."""
    if os.path.dirname(path) != folder and is_environment(folder):
        return os.path.relpath(path, folder).split(os.sep)[0].lower() in ("lib", "lib64", "bin", "scripts")
    return all(os.path.exists(os.path.join(folder, name)) for name in ("os.py", "site.py", "encodings"))


def _is_repository(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def _is_tracked(repository: str | None, path: str, holding: tuple[str, ...] = ()) -> bool:
    """Git ignores nothing that it tracks. A folder must hold such a file, with one of these endings."""
    if repository is None:
        return False
    return (
        tracked.holds_tracked(repository, path, holding) if holding else tracked.is_tracked(repository, path)
    )


def _is_ignored(ignores: _Ignores, path: str, *, is_folder: bool) -> bool:
    for folder, patterns in ignores:
        verdict = matches(patterns, folder, path, is_folder=is_folder)
        if verdict is not None:
            return verdict
    return False


def _ignores_above(path: str) -> _Ignores:
    """Those of the enclosing repository; outside one, a stray file far above has no say."""
    ignores: _Ignores = ()
    if not _is_repository(path):
        for folder in ancestors(path):
            ignores += _ignores_in(folder)
            if _is_repository(folder):
                return ignores
    return ()


def _ignores_in(folder: str) -> _Ignores:
    patterns: list[str] = []
    for name in (os.path.join(".git", "info", "exclude"), ".gitignore"):
        try:
            with open(os.path.join(folder, name), encoding="utf-8-sig", errors="surrogateescape") as file:
                patterns += [line for line in file.read().split("\n") if line and line[0] != "#"]
        except OSError:
            continue
    return ((folder, tuple(filter(_is_valid, patterns))),) if patterns else ()


def _is_valid(pattern: str) -> bool:
    """Git passes over a pattern that it cannot use."""
    try:
        compiled((pattern,))
    except ValueError:
        return False
    return True
