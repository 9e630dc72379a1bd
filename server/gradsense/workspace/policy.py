"""What the user asked not to see, or to see differently: settings and suppression comments."""

from collections.abc import Iterable, Iterator, Sequence

from gradsense.findings import Finding
from gradsense.rules.catalogue import FAMILY_OF, RULES
from gradsense.source.settings import Settings, unknown
from gradsense.source.suppressions import Suppression


def rule_names() -> list[str]:
    """Everything that a setting or a suppression can name."""
    return ["ALL", *RULES, *dict.fromkeys(FAMILY_OF.values())]


def unsuppressed(findings: Sequence[Finding], suppressions: Sequence[Suppression]) -> list[Finding]:
    hidden = {id(finding) for _, covered in _coverage(suppressions, findings) for finding in covered}
    return [finding for finding in findings if id(finding) not in hidden]


def selected(findings: Iterable[Finding], settings: Settings) -> Iterator[Finding]:
    """The findings that the settings ask for, with the severities that they give."""
    for finding in findings:
        rule, family = finding.rule, FAMILY_OF[finding.rule]
        if settings.reports(rule, family, finding.span.path, in_preview=finding.preview):
            chosen = (settings.severity.get(name) for name in (rule, family, "ALL"))
            yield finding._replace(severity=next(filter(None, chosen), finding.severity))


def is_off(rule: str, path: str, settings: Settings) -> bool:
    """Whether the settings keep a rule from reporting in a file."""
    if rule not in RULES:
        return False
    return not settings.reports(rule, FAMILY_OF[rule], path, in_preview=RULES[rule].preview)


def unused(suppressions: Sequence[Suppression], findings: Sequence[Finding]) -> Iterator[Finding]:
    for suppression, covered in _coverage(suppressions, findings):
        name = suppression.name
        if covered or name == "unused-suppression" or (name in RULES and RULES[name].probe_only):
            continue
        if name == "ALL":
            message = "this comment suppresses nothing"
        elif name in rule_names():
            message = f"there is no `{name}` finding here to suppress"
        else:
            message = unknown("rule or family", name, rule_names())
        advice = "correct or remove the comment, unless it is for a finding that only a probe makes"
        yield RULES["unused-suppression"].finding(suppression.span, message, advice=advice)


def _coverage(
    suppressions: Sequence[Suppression], findings: Sequence[Finding]
) -> Iterator[tuple[Suppression, list[Finding]]]:
    by_line: dict[int, list[Finding]] = {}
    for finding in findings:
        by_line.setdefault(finding.span.line, []).append(finding)
    for suppression in suppressions:
        lines = {*suppression.lines, suppression.span.line} & by_line.keys()
        yield suppression, [f for line in lines for f in by_line[line] if _names(suppression, f)]


def _names(suppression: Suppression, finding: Finding) -> bool:
    if finding.span == suppression.span:  # or a blanket comment would hide the report of its own disuse
        return suppression.name == finding.rule
    return suppression.name in (finding.rule, FAMILY_OF[finding.rule], "ALL")
