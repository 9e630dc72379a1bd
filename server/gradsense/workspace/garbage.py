"""Keeps the cycle collector from walking syntax trees over and over, which doubles the cost of a check."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS_ALLOWED = 1000
_FILES_BETWEEN_FULL_COLLECTIONS = 500
_OBJECTS_LEFT_BEHIND = 1_000_000  # about 150 MB, and all that the check of a usual project makes

_may_leave = 0  # objects


def leave_garbage_behind(processes: int = 1) -> None:
    """For a process that ends after one check: its first garbage is never collected, which saves a tenth."""
    global _may_leave
    _may_leave = _OBJECTS_LEFT_BEHIND // processes


@contextmanager
def collection_paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def collect_if_due() -> None:
    """Call between files. The last file's objects are still in the CPU's cache, and are walked only once."""
    global _may_leave
    young, files, _ = gc.get_count()
    if young < _may_leave:
        _may_leave -= young
        gc.freeze()
    elif young > _NEW_OBJECTS_ALLOWED:
        gc.collect(0 if files < _FILES_BETWEEN_FULL_COLLECTIONS else 2)
