"""The functions and classes of `torch.cuda` that raise without a GPU."""

from __future__ import annotations

import contextlib
import functools
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from ..hooks import intercept
from ..user_code import is_user_file
from .stand_in import gpu

_MEMORY = 16 << 30
_NAME = "CPU stand-in"
_IDLE = """init synchronize ipc_collect reset_peak_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_accumulated_memory_stats set_per_process_memory_fraction set_stream
    set_sync_debug_mode set_rng_state set_rng_state_all nvtx.range_push nvtx.range_pop nvtx.mark
    profiler.start profiler.stop"""


class IdleEvent:
    """The CPU has finished whatever it was asked, so there is nothing to wait for."""

    def __init__(self, *_: object, **__: object) -> None:
        self.record()

    def record(self, stream: object = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: IdleEvent) -> float:
        return 1000 * (end._time - self._time)

    def query(self) -> bool:
        return True

    def synchronize(self, *_: object, **__: object) -> None:
        pass

    wait = synchronize


class IdleStream(contextlib.nullcontext):  # type: ignore[type-arg]
    cuda_stream = 0
    query = IdleEvent.query
    synchronize = wait_stream = wait_event = IdleEvent.synchronize

    def __init__(self, *_: object, **__: object) -> None:
        super().__init__(self)

    def record_event(self, event: IdleEvent | None = None) -> IdleEvent:
        event = event or IdleEvent()
        event.record()
        return event


_ANSWERS: dict[str, Callable[[], object]] = {
    **dict.fromkeys(_IDLE.split(), lambda: None),
    **dict.fromkeys(("current_device", "utilization", "memory_usage"), lambda: 0),
    **dict.fromkeys(("current_stream", "default_stream", "stream", "Stream.__new__"), IdleStream),
    "Event.__new__": IdleEvent,
    "get_device_name": lambda: _NAME,
    "get_device_capability": lambda: (8, 0),
    "get_device_properties": lambda: SimpleNamespace(
        name=_NAME, major=8, minor=0, total_memory=_MEMORY, multi_processor_count=1
    ),
    "mem_get_info": lambda: (_MEMORY, _MEMORY),
    "memory_summary": lambda: "",
    "get_rng_state": torch.get_rng_state,
}


def install() -> None:
    for name, answer in _ANSWERS.items():
        intercept("torch.cuda", name, functools.partial(_serve, answer))
    intercept("torch.cuda", "set_device", _set_device)
    intercept("torch.cuda", "device.__init__", _select_device)


def is_called_by_user() -> bool:
    """For a wrapper that `intercept` calls."""
    return is_user_file(sys._getframe(3).f_code.co_filename)


def _serve(answer: Callable[[], object], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    # A library may call these to learn, from the error, that there is no GPU.
    if not (gpu.is_used or is_called_by_user()):
        return original(*args, **kwargs)
    gpu.use()
    return answer()


def _set_device(original: Any, device: Any) -> None:
    if device != -1:  # which stands for the CPU
        gpu.use()


def _select_device(original: Any, context: Any, device: Any) -> None:
    if gpu.is_used or (device not in (-1, None) and is_called_by_user()):
        gpu.use()
        device = -1  # which selects nothing
    original(context, device)
