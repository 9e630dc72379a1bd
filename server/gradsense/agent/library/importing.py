"""Importing the files of a library into one process."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from ..failures import Refusal
from ..hooks import intercept
from ..models import imports
from ..protocol import ModuleClass, Scratch
from ..user_code import is_user_file
from . import scripts


class Importer:
    def __init__(self, scratch: Scratch, classes: Sequence[ModuleClass]) -> None:
        self._scratch = scratch
        self._classes: dict[str, list[ModuleClass]] = {}
        for one in classes:
            self._classes.setdefault(os.path.realpath(one.path), []).append(one)
        self._failures: dict[str, BaseException] = {}
        self._search_path = list(sys.path)
        self._folders: Sequence[str] = ()
        intercept("importlib.machinery", "SourceFileLoader.get_code", self._get_code)

    def module_of(self, wanted: ModuleClass) -> ModuleType:
        """Raises whatever the import of the file, or of a package above it, has raised."""
        self._enter(wanted.folders)
        *packages, _ = parts = wanted.module.split(".")
        for depth in range(1, len(parts)):
            folder = os.path.join(wanted.folders[0], *packages[:depth])
            self._import(".".join(packages[:depth]), folder)
        return self._import(wanted.module, wanted.path)

    def _import(self, name: str, path: str) -> ModuleType:
        if path not in self._failures:
            self._scratch.send("importing", path=path)
            try:
                with contextlib.suppress(Exception):
                    return _import(name, path)
                with imports.forgiving(path) as skipped:  # the classes may not need what is missing
                    module = _import(name, path)
                if skipped:
                    self._scratch.send("note", text=f"In {name}:{imports.summary(skipped)}")
                return module
            except BaseException as error:
                self._failures[path] = error
            finally:
                self._scratch.send("importing", path="")
        raise self._failures[path]

    def _enter(self, folders: Sequence[str]) -> None:
        """Two folders of scripts may each have a `utils` of their own."""
        if folders != self._folders:
            self._folders, sys.path[:] = folders, [*folders, *self._search_path]
            names = {os.path.splitext(entry)[0] for entry in os.listdir(folders[0])}
            for name, module in list(sys.modules.items()):
                file = name.partition(".")[0] in names and vars(module).get("__file__")
                if file and is_user_file(file):
                    del sys.modules[name]

    def _get_code(self, original: Callable[..., CodeType], loader: SourceFileLoader, name: str) -> CodeType:
        """Of a script, and of a file that nothing imports, only what its classes need is run."""
        if is_user_file(loader.path):
            classes = self._classes.get(os.path.realpath(loader.path), [])
            text, is_entry = loader.get_data(loader.path), bool(classes) and not classes[0].is_imported
            if is_entry or scripts.MAY_WORK.search(text):
                tree = ast.parse(text, loader.path)
                if is_entry or scripts.is_script(tree):
                    tree = scripts.reduced(tree, [one.name for one in classes])
                return compile(tree, loader.path, "exec", dont_inherit=True)
        return original(loader, name)


def _import(name: str, path: str) -> ModuleType:
    if "." in name or os.path.isdir(path) or os.path.basename(path) == "__init__.py":
        module = importlib.import_module(name)
        if not _is_from(module, path):
            raise Refusal(f"the name {name} is taken by {getattr(module, '__file__', 'another module')}")
        return module
    if name in sys.modules and _is_from(sys.modules[name], path):
        return sys.modules[name]
    name += "_" * (name in sys.modules)  # a file may bear the name of a standard module
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, path))
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _is_from(module: ModuleType, path: str) -> bool:
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return os.path.realpath(path) in map(os.path.realpath, filter(None, places))
