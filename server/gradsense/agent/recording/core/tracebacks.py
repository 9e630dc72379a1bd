"""Where an exception was raised, and whether the code is to blame."""

from __future__ import annotations

import re

from .sites import CallSite, Locator

MODIFIED = "modified by an inplace operation"
FREED = "a second time"
_RESOURCES = re.compile(r"memory|alloc|CUDA error|cuDNN|NCCL|gloo|Connection|timed? ?out", re.IGNORECASE)


def raised_at(locator: Locator, error: BaseException) -> CallSite | None:
    site, trace = None, error.__traceback__
    while trace is not None:
        if locator.is_user(trace.tb_frame.f_code):
            site = locator.at(trace.tb_frame.f_code, trace.tb_lasti, trace.tb_lineno)
        trace = trace.tb_next
    return site


def is_about_resources(error: BaseException) -> bool:
    """Whether an error is about memory, a device or the network, and so says nothing of the code."""
    return isinstance(error, (MemoryError, OSError)) or bool(_RESOURCES.search(str(error)))
