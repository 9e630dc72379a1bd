"""What gradsense reports: plain data that every layer shares."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "info"]
Safety = Literal["safe", "unsafe"]
Witness = Literal["static", "probe"]


class Span(NamedTuple):
    """Lines and columns count from 1, in code points; the end is exclusive.

    In a notebook, lines count through the joined code cells; front ends map them back.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int


class Edit(NamedTuple):
    span: Span
    text: str


class Fix(NamedTuple):
    title: str
    safety: Safety
    edits: tuple[Edit, ...]
    automatic: bool = True  # False if only the author can choose it, so `--fix` does not
    stops: bool = False  # it adds a stop-gradient


class Related(NamedTuple):
    span: Span
    message: str


class Finding(NamedTuple):
    rule: str
    severity: Severity
    message: str
    span: Span
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()  # the likeliest first; only that one is applied by --fix
    advice: str = ""  # what to write by hand
    evidence: tuple[Witness, ...] = ("static",)
    observed: str = ""  # what a probe measured
    preview: bool = False  # shown only to those who ask for it
    is_assumed: bool = False  # it holds under the proviso that ends its message

    @property
    def help(self) -> str:
        """The advice, unless a fix settles the matter."""
        return "" if any(fix.automatic for fix in self.fixes) else self.advice

    def without_fixes(self) -> "Finding":
        """It reads the same."""
        return self._replace(fixes=(), advice=self.help)


def alternatives(fixes: Iterable[Fix | None]) -> tuple[Fix, ...]:
    """The fixes of one finding. If only some of them stop a gradient, the choice is the author's."""
    found = tuple(filter(None, fixes))
    if len({fix.stops for fix in found}) > 1:
        return tuple(fix._replace(automatic=False) for fix in found)
    return found
