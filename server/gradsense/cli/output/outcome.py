"""What a format is given to render."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from gradsense.findings import Finding, Safety
from gradsense.source.text import Source
from gradsense.workspace.report import CheckReport


class Printable(NamedTuple):
    report: CheckReport
    source_of: Callable[[str], Source]
    fixed_count: int
    extra: Mapping[str, Any]  # more fields for JSON
    concise: bool
    statistics: bool
    sum_up_info: bool
    colour: bool
    unsafe_tried: bool = False  # so the unsafe fixes that are left have been refused
    with_steps: bool = False  # say how much was understood, which a probe need not
    with_gaps: bool = False


def counts_by_rule(findings: Iterable[Finding]) -> list[tuple[str, str, int, int]]:
    """Rule, severity, number of findings and number with a safe fix; the most frequent first."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.rule, finding.severity), []).append(finding)
    rows = [(*key, len(group), count_fixable(group, "safe")) for key, group in groups.items()]
    return sorted(rows, key=lambda row: (-row[2], row[0]))


def count_fixable(findings: Iterable[Finding], safety: Safety) -> int:
    return sum(
        1 for finding in findings for fix in finding.fixes[:1] if fix.automatic and fix.safety == safety
    )
