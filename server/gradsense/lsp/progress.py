"""Shows a probe at work: an indicator, if the editor has them, and the program's output."""

import contextlib
import uuid
from collections.abc import AsyncIterator, Callable, Iterator

from lsprotocol import types

from gradsense.lsp.client import Client, unlinked


@contextlib.asynccontextmanager
async def progress(
    client: Client, title: str, on_cancel: Callable[[], None]
) -> AsyncIterator[Callable[[str], None]]:
    """Yields the function that updates its text."""
    if not client.can("window.work_done_progress"):
        yield lambda message: None
        return
    indicators, token = client.server.work_done_progress, str(uuid.uuid4())
    await indicators.create_async(token)
    indicators.tokens[token].add_done_callback(lambda cancelled: on_cancel())
    indicators.begin(token, types.WorkDoneProgressBegin(unlinked(title), cancellable=True))
    try:
        yield lambda message: indicators.report(
            token, types.WorkDoneProgressReport(message=unlinked(message))
        )
    finally:
        indicators.end(token, types.WorkDoneProgressEnd())


@contextlib.contextmanager
def logged_output(client: Client) -> Iterator[Callable[[str], None]]:
    """Output arrives in scraps, and the log takes lines. Of a redrawn progress bar the last state is kept."""
    unfinished = ""

    def write(scrap: str) -> None:
        nonlocal unfinished
        *lines, unfinished = (unfinished + scrap).split("\n")
        if lines:
            client.log("\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines))

    try:
        yield write
    finally:
        write("\n" if unfinished else "")
