"""Lets a program import what it has just written, and load what it has just compiled."""

from __future__ import annotations

import _io
import copy
import io
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from os import F_OK, access
from os import stat as real_stat
from typing import Any

from ..hooks import intercept
from .overlay import Overlay


class _System:
    """Stands in for the built-in module through which the import system sees files."""

    def __init__(self, overlay: Overlay, real: Any) -> None:
        self._overlay = overlay
        self._real = real
        self._signs: dict[str, list[str] | None] = {}

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, function := getattr(os if hasattr(os, name) else self._real, name))
        return function

    def stat(self, path: str) -> os.stat_result:
        if self._is_plain(path):
            return real_stat(path)
        # A folder is listed again when its time changes, and that of the real folder never does.
        seen = self._overlay.resolve(path)
        return real_stat(self._overlay.shadow_of(seen) or self._overlay.for_reading(seen))

    def open_code(self, original: Callable[[str], Any], path: str) -> Any:
        return original(path if self._is_plain(path) else self._overlay.place_of(path))

    def _is_plain(self, path: str) -> bool:
        """A short cut, since importing torch comes here 9,000 times."""
        folder = path.rpartition(os.sep)[0]
        if folder not in self._signs:
            seen = self._overlay.resolve(folder) if os.path.isabs(folder) else None
            is_real = seen and self._overlay.is_real(seen) and self._overlay.place_of(folder) == folder
            self._signs[folder] = self._overlay.signs_of_change(seen) if seen and is_real else None
        signs = self._signs[folder]
        return signs is not None and not any(access(sign, F_OK) for sign in signs)


def install(overlay: Overlay) -> None:
    def create_module(original: Callable[..., Any], loader: object, spec: ModuleSpec) -> Any:
        located = copy.copy(spec)
        located.origin = spec.origin and overlay.place_of(spec.origin)
        return original(loader, spec if located.origin == spec.origin else located)

    def load_library(
        original: Callable[..., None], library: object, name: Any, *args: Any, **kw: Any
    ) -> None:
        is_path = name and os.path.dirname(name)  # a bare name is searched for
        original(library, overlay.place_of(os.fsdecode(name)) if is_path else name, *args, **kw)

    machinery = vars(sys.modules["_frozen_importlib_external"])
    machinery["_os"] = system = _System(overlay, machinery["_os"])
    intercept("io", "open_code", system.open_code)
    vars(_io)["open_code"] = io.open_code
    intercept("importlib.machinery", "ExtensionFileLoader.create_module", create_module)
    intercept("ctypes", "CDLL.__init__", load_library)
