"""Users' text and code, as HTML."""

from collections.abc import Callable
from html import escape
from typing import NamedTuple

from gradsense.display.escaping import printable
from gradsense.display.places import readable
from gradsense.findings import Span
from gradsense.workspace.probing.job import Outcome


class PageHost(NamedTuple):
    """What an editor adds to the page."""

    address: Callable[[Span], str] | None = None  # of a line, for a link
    reworded: Callable[[str], str] = str  # a sentence that may name options of the command line
    notice: str = ""  # HTML, which stays in sight and dims the rest

    def link(self, html: str, span: Span | None) -> str:
        return f'<a href="{escape(self.address(span))}">{html}</a>' if self.address and span else html


def plain(text: str) -> str:
    return escape(printable(text))


def prose(text: str) -> str:
    """Messages quote code between backticks."""
    parts = map(plain, text.split("`"))
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(parts))


def excerpt(span: Span, outcome: Outcome, host: PageHost) -> str:
    source = readable(span.path, outcome.workspace.source)
    if source is None or span.line > len(source.lines):
        return ""
    line = source.lines[span.line - 1]
    start, end = span.column - 1, span.end_column - 1 if span.end_line == span.line else len(line)
    code = f"{plain(line[:start].lstrip())}<mark>{plain(line[start:end])}</mark>{plain(line[end:])}"
    return f"<pre>{host.link(code, span)}</pre>"


def unbroken(numbers: str) -> str:
    """A range that a narrow page breaks only between its ends."""
    return "..<wbr>".join(f'<span class="number">{plain(end)}</span>' for end in numbers.split(".."))
