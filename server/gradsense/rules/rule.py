"""What every rule consists of."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

from gradsense.findings import Finding, Fix, Related, Severity, Span, alternatives

# Off for an editor's draft, which shows none. To build one may take a walk through the whole file.
WANTS_FIXES = ContextVar("wants_fixes", default=True)


class Rule(NamedTuple):
    name: str
    family: str
    severity: Severity  # the highest that it reports
    summary: str
    explanation: str  # Markdown
    bad: str  # a whole program that has the fault
    corrections: Mapping[str, str]  # the replacements that make it the good example
    # Takes a fact of the kind that the catalogue lists for this rule, and a Context.
    check: Callable[[Any, Any], Iterable[Finding]] | None = None
    probe_only: bool = False
    preview: bool = False  # its precision on real code is unmeasured or low, so it is off by default

    @property
    def good(self) -> str:
        program = self.bad
        for wrong, right in self.corrections.items():
            program = program.replace(wrong, right)
        return program

    def finding(
        self,
        span: Span,
        message: str,
        *,
        related: Iterable[tuple[Span | None, str]] = (),
        fixes: Iterable[Fix | None] = (),
        advice: str = "",
        severity: Severity | None = None,
        preview: bool = False,
    ) -> Finding:
        """Unknown places and impossible fixes are left out. `preview` is for one kind of a stable rule."""
        ends = {place: Related(place, note) for place, note in related if place and place != span}
        return Finding(
            self.name,
            severity or self.severity,
            message,
            span,
            tuple(ends.values()),
            alternatives(fixes),
            advice,
            preview=preview or self.preview,
        )
