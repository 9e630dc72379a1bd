"""A progress bar, which appears only on a terminal and only once a run turns out long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(
    total: int, unit: str = "files", *, at_once: bool = False
) -> Iterator[Callable[[int], None]]:
    due = time.monotonic() + (-1 if at_once else _QUIET_SECONDS) if sys.stderr.isatty() else float("inf")
    done = 0
    bar: Any = None

    def advance(count: int) -> None:
        nonlocal bar, done
        done += count
        if bar is not None:
            bar.update(count)
        elif time.monotonic() > due:
            from tqdm import tqdm  # slow to import

            bar = stack.enter_context(tqdm(total=total, initial=done, unit=f" {unit}", leave=False))

    with ExitStack() as stack:
        if at_once:
            advance(0)
        yield advance
