"""Modules that were loaded before the guard may hold the functions that it replaces."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

# They define the real functions.
_SOURCES = ("posix", "nt", "_io")


def update(replacements: Mapping[int, object]) -> None:
    """As their globals, in their classes, or as default arguments. The keys are ids of real functions."""
    ours = __name__.partition(".")[0]
    for name, module in list(sys.modules.items()):
        if name not in _SOURCES and name.partition(".")[0] != ours and hasattr(module, "__dict__"):
            _update(module, name, replacements)


def _update(holder: Any, module: str, replacements: Mapping[int, object]) -> None:
    for name, value in list(vars(holder).items()):
        kind = type(value)
        if new := replacements.get(id(value.__func__ if kind is staticmethod else value)):
            setattr(holder, name, new)
        elif kind is FunctionType and value.__defaults__:
            value.__defaults__ = tuple(replacements.get(id(item), item) for item in value.__defaults__)
        elif issubclass(kind, type) and value.__module__ == module and not isinstance(holder, type):
            _update(value, module, replacements)
