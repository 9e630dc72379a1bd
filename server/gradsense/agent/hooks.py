"""Changing a library once the program has imported it, without importing it ourselves."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Callback = Callable[[ModuleType], object]


class _Finder:
    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callback]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, name)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, name: str) -> None:
        self._loader = loader
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in _finder.callbacks.pop(self._name, ()):
            callback(sys.modules.get(self._name, module))


_finder = _Finder()


def when_imported(name: str, callback: Callback) -> None:
    if name in sys.modules:
        callback(sys.modules[name])
        return
    _finder.callbacks.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _when_finished(module: ModuleType, callback: Callback) -> None:
    """For a module that is half imported, and so has passed our finder. Nothing is done for any other."""
    spec = getattr(module, "__spec__", None)
    if spec is None or not getattr(spec, "_initializing", False):
        return
    plain = type(spec)

    def set_attribute(self: ModuleSpec, name: str, value: object) -> None:
        if name == "_initializing" and not value:  # the last thing that an import does, even if it fails
            self.__class__ = plain
            setattr(self, name, value)
            when_imported(self.name, callback)
        else:
            object.__setattr__(self, name, value)

    spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute})


class StandIn:
    """Like the built-in function that it replaces, it can be pickled, and never becomes a method."""

    def __init__(self, module: str, name: str, original: Any, wrapper: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self.__module__, self.__qualname__ = module, name
        self._call = functools.partial(wrapper, original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__qualname__


def intercept(module: str, attribute: str, wrapper: Callable[..., Any]) -> None:
    """Send calls of a library's function to `wrapper(original, *args, **kwargs)`, if it has that function."""

    def replace(library: ModuleType) -> None:
        *parents, name = attribute.split(".")
        owner: Any = library
        for parent in parents:
            owner = getattr(owner, parent, None)
        original = None if owner is None else getattr(owner, name, None)
        if original is None:  # perhaps not yet: the library may be what is importing torch
            _when_finished(library, replace)
            return
        if not parents and (inspect.isbuiltin(original) or isinstance(original, StandIn)):
            setattr(owner, name, StandIn(module, name, original, wrapper))
            return

        @functools.wraps(original, updated=())
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        is_static = parents and isinstance(inspect.getattr_static(owner, name, None), staticmethod)
        setattr(owner, name, staticmethod(intercepted) if is_static else intercepted)

    when_imported(module, replace)
