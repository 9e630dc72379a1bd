"""Lets whoever started a long analysis hold it or end it, at points where that does no harm."""

from collections.abc import Callable
from contextvars import ContextVar

# Each thread has its own. It may block, so it is never called under a lock, nor in a `cached_property`.
CHECKPOINT: ContextVar[Callable[[], None]] = ContextVar("checkpoint", default=lambda: None)


def checkpoint() -> None:
    """May raise a BaseException, which nothing on the way must catch."""
    CHECKPOINT.get()()
