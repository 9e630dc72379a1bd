"""Lets a program import what it has just written, and load what it has just compiled."""

from __future__ import annotations

import copy
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from os import stat as real_stat
from typing import Any

from ..hooks import intercept
from .overlay import Overlay


class _System:
    """Stands in for the built-in module through which the import system sees files."""

    def __init__(self, overlay: Overlay, real: Any) -> None:
        self._overlay = overlay
        self._real = real

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, function := getattr(os if hasattr(os, name) else self._real, name))
        return function

    def stat(self, path: str) -> os.stat_result:
        # A folder is listed again when its time changes, and that of the real folder never does.
        seen = self._overlay.resolve(path)
        return real_stat(self._overlay.shadow_of(seen) or self._overlay.for_reading(seen))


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
    machinery["_os"] = _System(overlay, machinery["_os"])
    intercept("importlib.machinery", "ExtensionFileLoader.create_module", create_module)
    intercept("ctypes", "CDLL.__init__", load_library)
