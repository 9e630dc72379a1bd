"""Runs compiled code eagerly: torch.compile would trace the recorder, and hide the operations from it."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

from .hooks import when_imported


class EagerExecution:
    def __init__(self) -> None:
        self._undo = contextlib.ExitStack()
        self._is_wanted = False

    def start(self) -> None:
        self._is_wanted = True
        when_imported("torch._dynamo", self._switch_off)

    def stop(self) -> None:
        self._is_wanted = False
        self._undo.close()

    def _switch_off(self, dynamo: object) -> None:
        if self._is_wanted:
            self._undo.enter_context(compiling(False))


def compiling(is_on: bool = True) -> Any:
    """A context manager."""
    compiler = sys.modules["torch"].compiler
    if hasattr(compiler, "set_stance"):  # from torch 2.6
        return compiler.set_stance("default" if is_on else "force_eager")
    return importlib.import_module("torch._dynamo").config.patch(disable=not is_on)
