"""Getting a model's file past imports that fail: the class may well not need them."""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

from ..protocol import is_within
from . import project

_TOP = "_gradsense_project"


class AbsentImport(ImportError):
    """Something was used whose import had been skipped."""


class _Absence(type):
    """A name from an import that failed. While files load it can be a base, a decorator or an annotation."""

    is_loading = False
    reason: str

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls._itself()

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        is_decorating = _Absence.is_loading and len(args) == 1 and callable(args[0])
        return args[0] if is_decorating else cls._itself()

    def _itself(cls, *args: object) -> Any:
        if not _Absence.is_loading:
            raise AbsentImport(cls.reason)
        return cls

    __getitem__ = __or__ = __ror__ = _itself

    def __iter__(cls) -> Iterator[Any]:
        return iter(())


def _absent(error: BaseException) -> Any:
    return _Absence("Absent", (), {"reason": f"it needs an import that failed: {error}", "__all__": []})


def summary(skipped: list[str]) -> str:
    return f" Skipped, since they failed: {'; '.join(dict.fromkeys(skipped))}." if skipped else ""


def package_around(path: str) -> str:
    """A package for the relative imports of a file whose folder has no `__init__.py`."""
    if not any(isinstance(node, ast.ImportFrom) and node.level for node in project.tree_of(path).body):
        return ""
    sys.modules[_TOP] = top = ModuleType(_TOP)
    top.__path__ = [os.path.dirname(project.root_of(path))]
    return ".".join([_TOP, *os.path.relpath(os.path.dirname(path), top.__path__[0]).split(os.sep)])


def import_package(name: str) -> None:
    """If a package's `__init__.py` fails, its files may still load."""
    parts = name.split(".")
    for end in range(1, len(parts) + 1):
        try:
            importlib.import_module(".".join(parts[:end]))
        except (Exception, SystemExit):
            sys.modules[".".join(parts[:end])] = bare = ModuleType(".".join(parts[:end]))
            bare.__path__ = [os.path.join(sys.path[0], *parts[:end])]


@contextlib.contextmanager
def forgiving(path: str) -> Iterator[list[str]]:
    """Within it, a failed import of the project's own gives names that raise when they are used."""
    skipped: list[str] = []
    original, root = builtins.__import__, project.root_of(path)

    def forgive(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if not _Absence.is_loading or not _is_unguarded(sys._getframe(1), root):
            return original(name, globals, locals, fromlist, level)
        try:
            try:
                module = original(name, globals, locals, fromlist, level)
            except ModuleNotFoundError as error:
                if level or not _add_root(name, error, path):
                    raise
                module = original(name, globals, locals, fromlist, level)
        except (Exception, SystemExit) as error:
            skipped.append(f"import {'.' * level}{name} ({error})")
            return _absent(error)
        # In a cycle of imports, Python finds a submodule that its package does not hold yet.
        wanted = [each for each in fromlist or () if f"{module.__name__}.{each}" not in sys.modules]
        lacking = [each for each in wanted if each != "*" and not hasattr(module, each)]
        if not lacking:
            return module
        skipped.append(f"from {name} import {', '.join(lacking)}")
        copy, absent = ModuleType(module.__name__), _absent(ImportError(skipped[-1]))
        vars(copy).update(vars(module), **dict.fromkeys(lacking, absent))
        return copy

    builtins.__import__, _Absence.is_loading = forgive, True
    try:
        yield skipped
    finally:
        _Absence.is_loading = False
        if builtins.__import__ is forgive:
            builtins.__import__ = original


def _is_unguarded(frame: FrameType, root: str) -> bool:
    """Whether it is the project's own import, and no `try` waits for it to fail."""
    path = frame.f_code.co_filename
    if not is_within(path, root) or re.search(r"-packages\b", path[len(root) :]):
        return False
    statements = (
        node for node in project.tree_of(path).body if isinstance(node, (ast.Import, ast.ImportFrom))
    )
    return any(node.lineno <= frame.f_lineno <= (node.end_lineno or 0) for node in statements)


def _add_root(name: str, error: ModuleNotFoundError, path: str) -> bool:
    """Puts on the path the nearest folder of the project that holds the module."""
    if not f"{name}.".startswith(f"{error.name}."):
        return False
    relative = os.sep + name.replace(".", os.sep)
    for file in project.files_near(path):
        for ending in (f"{relative}.py", relative + os.sep):
            if ending in file and (folder := file[: file.rindex(ending)]) not in sys.path[:1]:
                if _is_in_another_package(folder, path):
                    continue
                top = name.partition(".")[0]
                if top != error.name:  # a module of the same name stood in the way
                    if not is_within(
                        getattr(sys.modules.get(top), "__file__", None) or path, project.root_of(path)
                    ):
                        return False
                    sys.modules.pop(top, None)
                sys.path.insert(0 if top != error.name else len(sys.path), folder)
                return True
    return False


def _is_in_another_package(folder: str, path: str) -> bool:
    """Whose modules are its own, though one may be named after the library that is missing."""
    package = ""
    while folder != package and os.path.exists(os.path.join(folder, "__init__.py")):
        package, folder = folder, os.path.dirname(folder)
    return bool(package) and not is_within(path, package)
