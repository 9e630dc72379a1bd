"""One diagnostic for a fault that both witnesses report."""

from collections.abc import Iterable

from gradsense.findings import Finding, Fix, Related, Span, alternatives
from gradsense.rules.catalogue import RULES
from gradsense.source.editing import share_a_line, touch
from gradsense.source.settings import SEVERITIES
from gradsense.workspace.merging import distinct


def merge(static: Iterable[Finding], live: Iterable[Finding]) -> list[Finding]:
    """A run confirms static findings but withdraws none: it saw one device, one input and one path."""
    unconfirmed, seen = list(static), list(live)
    merged = []
    for is_same in (_is_identical, _is_on_same_lines, _is_described_otherwise, _is_other_end):
        for finding in list(seen):
            same = next((other for other in unconfirmed if is_same(other, finding)), None)
            if same:
                merged.append(_combined(same, finding))
                unconfirmed.remove(same)
                seen.remove(finding)
    faults = [finding for finding in (*merged, *seen) if finding.severity != "info" and not finding.preview]
    # A modern spelling of a line is beside the point once that line is known to lose a gradient.
    remaining = [
        finding
        for finding in unconfirmed
        if finding.severity != "info" or not any(_starts_alike(finding.span, fault.span) for fault in faults)
    ]
    return distinct([*merged, *seen, *remaining])


def _starts_alike(one: Span, other: Span) -> bool:
    return one[:3] == other[:3]


def _is_identical(one: Finding, other: Finding) -> bool:
    return (one.rule, one.span) == (other.rule, other.span)


def _is_on_same_lines(one: Finding, other: Finding) -> bool:
    return one.rule == other.rule and share_a_line(one.span, other.span)


def _is_described_otherwise(one: Finding, other: Finding) -> bool:
    """As within one witness, one site gets one diagnostic; so do neighbouring sites of one family."""
    is_akin = RULES[one.rule].family == RULES[other.rule].family and touch(one.span, other.span)
    is_same = is_akin or one.span == other.span
    return is_same and one.preview == other.preview and "info" not in (one.severity, other.severity)


def _is_other_end(one: Finding, other: Finding) -> bool:
    """Under one rule, either names the other's place as related to its own."""
    is_alike = (one.rule, one.preview) == (other.rule, other.preview)
    is_linked = _refers_to(one, other.span) or _refers_to(other, one.span)
    return is_alike and is_linked and "info" not in (one.severity, other.severity)


def _refers_to(finding: Finding, place: Span) -> bool:
    return any(touch(related.span, place) for related in finding.related)


def _combined(static: Finding, live: Finding) -> Finding:
    """Reading the code knows the user's names and every use of a value, so its account and fix lead."""
    first, second = (static, live) if static.rule == live.rule else (live, static)
    if SEVERITIES.index(second.severity) < SEVERITIES.index(first.severity):
        first, second = second, first
    fixes: dict[object, Fix] = {}
    for fix in (*static.fixes, *live.fixes):
        fixes.setdefault(frozenset(fix.edits), fix)
    lines = {related.span[:2] for related in first.related}
    others = second.related
    if not share_a_line(first.span, second.span):
        lines.add(first.span[:2])
        others = (Related(second.span, second.message), *others)
    return first._replace(
        related=(*first.related, *(related for related in others if related.span[:2] not in lines)),
        fixes=alternatives(fixes.values()),
        advice=first.advice or second.advice,
        evidence=("static", "probe"),
        observed=live.observed,
    )
