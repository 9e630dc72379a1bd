"""Makes deep recursion possible and cheap: each level of the user's code takes several of ours."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

STACK_DEPTH = 5000  # frames
SPARE_WORDS = 1 << 16


def with_deep_stack(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with room on Python's stack for all that it calls."""

    def call(*args: P.args, **keywords: P.kwargs) -> T:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), STACK_DEPTH))
        return function(*args, **keywords)

    # CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses an edge, which
    # can be a third of an analysis. A frame just over a power of two gets a chunk of twice its size.
    call.__code__ = call.__code__.replace(co_stacksize=SPARE_WORDS)
    return wraps(function)(call)
