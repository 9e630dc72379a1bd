"""The `full` and `concise` formats."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from gradsense.cli.output.outcome import Printable, count_fixable, counts_by_rule
from gradsense.display.escaping import counted, line_start, printable
from gradsense.display.places import Place, place_of, readable
from gradsense.display.remarks import notes_on
from gradsense.findings import Finding, Span
from gradsense.flow.gaps import EXPLANATIONS
from gradsense.source.settings import SEVERITIES

_STYLES = {"error": "1;31", "warning": "1;33", "info": "1;36", "frame": "1;34", "strong": "1"}
_EXCERPT_WIDTH = 160


def render(outcome: Printable) -> str:
    return "".join(line + "\n" for line in _Page(outcome).lines())


class _Page:
    def __init__(self, outcome: Printable) -> None:
        self._outcome = outcome

    def lines(self) -> Iterator[str]:
        outcome = self._outcome
        summed_up = []
        for finding in outcome.report.findings:
            if outcome.statistics or (outcome.sum_up_info and finding.severity == "info"):
                summed_up.append(finding)
            elif outcome.concise:
                place = place_of(finding.span, outcome.source_of)
                yield f"{line_start(place.label())}: {self._title(finding)}"
            else:
                yield from self._in_full(finding)
        if outcome.with_gaps:
            yield from self._gaps()
        yield from self._counts(summed_up)
        if summed_up and not outcome.statistics:
            yield "--show-info lists these."
        yield from self._summary()

    def _paint(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self._outcome.colour else text

    def _title(self, finding: Finding) -> str:
        label = self._paint(finding.severity, f"{finding.severity}[{finding.rule}]")
        return f"{label}: {self._paint('strong', printable(finding.message))}"

    def _in_full(self, finding: Finding) -> Iterator[str]:
        place = place_of(finding.span, self._outcome.source_of)
        yield self._title(finding)
        yield f"  {self._paint('frame', '-->')} {printable(place.label())}"
        yield from self._excerpt(finding, place)
        for span, message in finding.related:
            label = place_of(span, self._outcome.source_of).label(with_column=False)
            yield f"  {self._paint('frame', ':::')} {printable(label)}  {printable(message)}"
        for label, text in notes_on(finding):
            yield f"  {self._paint('strong', label)}: {printable(text)}"
        yield ""

    def _excerpt(self, finding: Finding, place: Place) -> Iterator[str]:
        span = finding.span
        source = readable(span.path, self._outcome.source_of)
        if source is None or span.line > len(source.lines):
            return
        line = source.lines[span.line - 1]
        start, end = span.column - 1, span.end_column - 1 if span.end_line == span.line else len(line)
        left = max(min(start - _EXCERPT_WIDTH // 2, len(line) - _EXCERPT_WIDTH), 0)
        right = left + _EXCERPT_WIDTH
        before = "..." * (left > 0) + _visible(line[left:start])
        marked = _visible(line[start : min(end, right)])
        shown = "..." * (left > 0) + _visible(line[left:right]) + "..." * (len(line) > right)
        number = f"{place.line:2}"
        yield f"{self._paint('frame', f'{number} |')} {shown}".rstrip()
        carets = self._paint(finding.severity, "^" * max(_width(marked), 1))
        yield f"{self._paint('frame', ' ' * len(number) + ' |')} {' ' * _width(before)}{carets}"

    def _counts(self, findings: Sequence[Finding]) -> Iterator[str]:
        rows = counts_by_rule(findings)
        for rule, severity, count, safe in rows:
            label = self._paint(severity, f"{severity}[{rule}]")
            yield f"{count:{len(str(rows[0][2]))}} {label}" + (f"  ({safe} with a safe fix)" if safe else "")

    def _gaps(self) -> Iterator[str]:
        def label(span: Span) -> str:
            return printable(place_of(span, self._outcome.source_of).label(with_column=False))

        for step in self._outcome.report.steps:
            if step.gaps:
                state = "followed, with gaps" if step.followed else "not followed"
                yield f"{line_start(label(step.site))}: {self._paint('strong', f'training step {state}')}"
                for place, reason in dict.fromkeys((label(site), reason) for site, reason in step.gaps):
                    yield f"  {self._paint('frame', f'gap[{reason}]')} {place}: {EXPLANATIONS[reason]}"
                yield from () if self._outcome.concise else ("",)

    def _steps(self) -> str:
        steps = self._outcome.report.steps
        if not steps:
            return "Found no training step to follow."
        followed = sum(step.followed for step in steps)
        text = f"Followed {followed} of {counted(len(steps), 'training step')} from model to optimizer"
        has_more = any(step.gaps for step in steps) and not self._outcome.with_gaps
        return f"{text}; --explain-gaps says what was not read." if has_more else f"{text}."

    def _summary(self) -> Iterator[str]:
        report = self._outcome.report
        if self._outcome.fixed_count:
            yield f"Fixed {counted(self._outcome.fixed_count, 'finding')}."
        counts = Counter(finding.severity for finding in report.findings)
        found = ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity])
        checked = f"Checked {counted(len(report.files), 'file')}"
        yield f"{checked}: {found or 'no findings'}." if report.files else "Checked no files."
        if report.files and self._outcome.with_steps:
            yield self._steps()
        # A file with a syntax error is never rewritten.
        broken = {finding.span.path for finding in report.findings if finding.rule == "syntax-error"}
        fixable = [finding for finding in report.findings if finding.span.path not in broken]
        if safe := count_fixable(fixable, "safe"):
            yield f"{counted(safe, 'safe fix')} can be applied with --fix."
        if not self._outcome.unsafe_tried and (unsafe := count_fixable(fixable, "unsafe")):
            yield f"{counted(unsafe, 'unsafe fix')} can be applied with --fix --unsafe-fixes."
        if any(finding.fixes and finding.span.path in broken for finding in report.findings):
            yield "--fix leaves a file alone while it has a syntax error."


def _visible(code: str) -> str:
    return printable(code.replace("\t", "    ").replace("\f", ""))


def _width(text: str) -> int:
    """In terminal cells."""
    if text.isascii():
        return len(text)
    spacing = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in spacing)
