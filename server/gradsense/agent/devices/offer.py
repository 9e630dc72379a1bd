"""Offers the stand-in to a program, and follows it into the places that a function mode does not reach."""

from __future__ import annotations

import ast
import functools
import sys
import warnings
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..hooks import intercept
from ..protocol import AGENT_FOLDER
from ..recording.core import syntax
from ..recording.core.calls import is_torch
from ..recording.core.sites import Locator
from ..user_code import is_user_file, user_place
from . import constructors, cuda_functions, parallel, placement
from .stand_in import gpu

_NOTE = (
    "The CPU stood in for the GPU that the program asks for{place}. "
    "CUDA's own kernels did not run, and its autocast did not lower the precision."
)
_NO_CHOICES = ("print", "exit", "manual_seed", "manual_seed_all", "empty_cache", "synchronize")
_locator = Locator(is_user_file)
_idle_scalers: weakref.WeakKeyDictionary[Any, Callable[[Any], None]] = weakref.WeakKeyDictionary()


def install(note: Callable[[str], None]) -> None:
    """Call it before the recorder is installed."""
    gpu.is_offered = True
    gpu.on_first_use += [lambda: note(_NOTE.format(place=user_place())), _follow]
    for part in (constructors, cuda_functions, parallel):
        part.install()
    intercept("torch.cuda", "is_available", _is_available)
    intercept("torch.cuda", "device_count", _device_count)
    intercept("torch.amp", "GradScaler.__init__", _make_scaler)
    intercept("torch.autograd", "_engine_run_backward", _served)


def _follow() -> None:
    warnings.filterwarnings("ignore", ".*(Disabling autocast|'pin_memory' argument is set)")
    intercept("threading", "Thread._bootstrap_inner", _served)
    for kind in ("ScriptFunction", "ScriptMethod"):
        intercept("torch._C", f"{kind}.__call__", _run_script)
    for scaler, enable in list(_idle_scalers.items()):
        enable(scaler)


def _served(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not gpu.is_used:
        return original(*args, **kwargs)
    with gpu.serving():
        return original(*args, **kwargs)


def _run_script(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return placement.pass_on((*args, *kwargs.values()), original(*args, **kwargs))


def _make_scaler(original: Any, scaler: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
    """A scaler is no request for a GPU: torch switches it off without one. It is on once one is used."""

    def enable(scaler: Any) -> None:
        original(scaler, "cpu", *args, **kwargs)

    if device == "cuda" and gpu.is_used:
        enable(scaler)
        return
    original(scaler, device, *args, **kwargs)
    if device == "cuda":
        _idle_scalers[scaler] = enable


def _is_available(original: Any) -> Any:
    _note_question(sys._getframe(2))
    return original()


def _device_count(original: Any) -> Any:
    if gpu.is_used and cuda_functions.is_called_by_user():
        return 1
    _note_question(sys._getframe(2))
    return original()


def _note_question(frame: FrameType) -> None:
    if not (gpu.is_in_doubt or is_torch(frame.f_code) or frame.f_code.co_filename.startswith(AGENT_FOLDER)):
        site = _locator.direct(frame)
        gpu.is_in_doubt = site is None or _may_choose_a_device(site.statement)


@functools.cache
def _may_choose_a_device(statement: ast.AST) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_may_choose_a_device, (*statement.body, *statement.orelse)))
    if isinstance(statement, ast.Expr):
        return syntax.called(statement.value) not in _NO_CHOICES
    return not isinstance(statement, (ast.Assert, ast.Raise))
