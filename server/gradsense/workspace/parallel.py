"""Shares files out among processes, where there is enough work to repay starting them."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gradsense.source.text import Source
from gradsense.workspace.garbage import collect_if_due, collection_paused, leave_garbage_behind
from gradsense.workspace.inspection import Inspection

if TYPE_CHECKING:
    from gradsense.workspace.workspace import Options, Workspace

_BYTES_PER_PROCESS = 200_000
_BATCHES_PER_PROCESS = 3  # of the work that is left: batches shrink, so all processes end together

_workspace: "Workspace"  # that of a worker process


def inspect_each(workspace: "Workspace", paths: Sequence[str]) -> Iterator[tuple[str, Inspection]]:
    sizes = [_size(path) for path in paths] if workspace.options.jobs > 1 else []
    jobs = min(workspace.options.jobs, len(paths), sum(sizes) // _BYTES_PER_PROCESS)
    if jobs < 2:
        for index, path in enumerate(paths):
            if index:
                collect_if_due()
            yield path, workspace.inspect(path)
        return
    from concurrent.futures import ProcessPoolExecutor, as_completed

    options = workspace.options._replace(jobs=1, overrides=dict(workspace.options.overrides))
    start = (type(workspace), options, workspace.python, list(workspace.store.overlays.values()), jobs)
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker, initargs=start)
    try:
        for done in as_completed([pool.submit(_inspect, batch) for batch in _batches(paths, sizes, jobs)]):
            yield from done.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(paths: Sequence[str], sizes: list[int], jobs: int) -> Iterator[Sequence[str]]:
    """Runs of neighbours, which tend to import the same files."""
    left = sum(sizes)
    start = taken = 0
    for end, size in enumerate(sizes, 1):
        taken += size
        if taken >= min(left / (jobs * _BATCHES_PER_PROCESS), 10 * _BYTES_PER_PROCESS) or end == len(sizes):
            yield paths[start:end]
            start, left, taken = end, left - taken, 0


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _start_worker(
    kind: "type[Workspace]", options: "Options", python: str | None, texts: list[Source], jobs: int
) -> None:
    import signal
    import threading

    global _workspace
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    threading.Thread(target=_end_with_parent, daemon=True).start()
    leave_garbage_behind(jobs)
    _workspace = kind(options).variant(texts)
    _workspace.python = python


def _end_with_parent() -> None:
    """Or a worker whose parent was killed would wait for its next batch for ever."""
    from multiprocessing import parent_process

    if parent := parent_process():
        parent.join()
        os._exit(1)


def _inspect(paths: Sequence[str]) -> list[tuple[str, Inspection]]:
    with collection_paused():
        collect_if_due()
        return list(inspect_each(_workspace, paths))
