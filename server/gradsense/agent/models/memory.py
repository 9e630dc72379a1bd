"""Keeping a guess from using up the machine's memory."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator

import torch

_ASSUMED_MEMORY = 16 << 30


class TooLarge(BaseException):
    """Ends a construction, past the model's own handlers."""


def room() -> int:
    """The bytes that weights may take, leaving as much for gradients and twice that for the rest."""
    total = _ASSUMED_MEMORY
    with contextlib.suppress(AttributeError, ValueError, OSError):
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        total = min(total, int(limit.read()))
    return total // 4


@contextlib.contextmanager
def weights_within(limit: int) -> Iterator[None]:
    """A parameter is registered before it is filled, so before it takes any memory."""
    total = 0

    def count(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        nonlocal total
        total += size_of(parameter) if parameter is not None and not parameter.is_meta else 0
        if total > limit:
            raise TooLarge("its weights are too large")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def size_of(parameter: torch.Tensor) -> int:
    is_lazy = isinstance(parameter, torch.nn.UninitializedParameter)
    return 0 if is_lazy else parameter.numel() * parameter.element_size()


@contextlib.contextmanager
def allocations_within(limit: int) -> Iterator[None]:
    """Makes a larger allocation raise, where Linux would grant it and then kill the process."""
    if sys.platform != "linux" or torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(OSError, ValueError), open("/proc/self/statm") as status:
        wanted = int(status.read().split()[5]) * resource.getpagesize() + limit
        resource.setrlimit(resource.RLIMIT_DATA, (wanted if soft < 0 else min(soft, wanted), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
