"""What `--diff` prints."""

import difflib
import io
import os
import re
import sys
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path

from gradsense.cli.output.outcome import count_fixable
from gradsense.display.escaping import counted, printable
from gradsense.display.places import shown_path
from gradsense.source import files
from gradsense.workspace.fixing import Change, Fixed

PASSES_BYTES = "surrogateescape"


def prepare(stream: io.TextIOWrapper) -> None:
    """A piped diff is for `patch`: it holds each file's own bytes, whatever the system's code page."""
    if not stream.isatty():
        stream.reconfigure(encoding="utf-8", errors=PASSES_BYTES, newline="")


def render(changes: Iterable[Change]) -> str:
    return "".join(line for change in changes for texts in _texts(change) for line in _diff(*texts))


def summary(fixed: Fixed, unsafe_tried: bool) -> str:
    text = f"Would fix {counted(len(fixed.applied), 'finding')} in {counted(len(fixed.changes), 'file')}."
    if not unsafe_tried and (unsafe := count_fixable(fixed.report.findings, "unsafe")):
        text += f" {counted(unsafe, 'unsafe fix')} can be shown with --unsafe-fixes."
    if left := sum(finding.severity != "info" for finding in fixed.report.findings):
        text += f" Errors and warnings left: {left}."
    return text


def _texts(change: Change) -> Iterator[tuple[str, str, str, str]]:
    """A name, the old and new text, and the encoding to print them in."""
    before, after = change
    name = shown_path(before.path)
    if before.cells is not None and after.cells is not None:
        for old, new in zip(before.cells, after.cells, strict=True):
            yield f"{name}:cell {old.number}", old.text + "\n", new.text + "\n", "utf-8"
    else:
        yield name, *(_as_on_disk(change) or (before.text, after.text, "utf-8"))


def _as_on_disk(change: Change) -> tuple[str, str, str] | None:
    """With the file's own line ends, if standard output passes bytes on as they are."""
    before, after = change
    if sys.stdout.errors != PASSES_BYTES or not os.path.isfile(before.path):
        return None
    try:
        data = Path(before.path).read_bytes()
        fixed = files.rewritten(data, before, after)
    except (OSError, files.FileError):  # the text came on standard input, or cannot be saved
        return None
    encoding = tokenize.detect_encoding(iter(data.splitlines(True)).__next__)[0].removesuffix("-sig")
    return data.decode(encoding), fixed.decode(encoding), encoding


def _diff(name: str, before: str, after: str, encoding: str) -> Iterator[str]:
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    name = printable(name) + "\t" * (" " in name)  # tells `patch` where a name with spaces ends
    for number, line in enumerate(difflib.unified_diff(old, new, name, name)):
        text = _inert(line.removesuffix("\n"))
        yield (text if number < 2 else text.encode(encoding).decode(errors=PASSES_BYTES)) + "\n"
        if not line.endswith("\n"):
            yield "\\ No newline at end of file\n"


def _inert(line: str) -> str:
    """Tabs, form feeds, a byte order mark and a line's end stay, so that `patch` can apply the diff."""
    line = re.sub(
        r"(^.\ufeff|[\t\f]|\r$)|((?:[^\t\f\r]|\r(?!$))+)", lambda match: match[1] or printable(match[2]), line
    )
    return line.replace("::", ":\\:", 1) if re.match(r"\s*::[A-Za-z-]+( .*)?::", line) else line
