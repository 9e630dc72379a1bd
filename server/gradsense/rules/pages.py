"""The manual pages of the rules, as Markdown."""

from collections.abc import Collection, Iterable

from gradsense.rules.rule import Rule

PREVIEW = "off unless it is selected by name, or with `--preview` or the setting `preview`"


def page(rule: Rule) -> str:
    found_by = "by running the code, with `gradsense probe`" if rule.probe_only else "by `gradsense check`"
    sections = [
        f"# {rule.name}",
        rule.summary,
        f"Family: {rule.family}. Severity: {rule.severity}. Found {found_by}.",
        *([f"This rule is in preview: it is {PREVIEW}."] if rule.preview else []),
        rule.explanation.strip(),
        "## Example",
        f"```python\n{rule.bad.strip()}\n```",
        "Write instead:",
        f"```python\n{rule.good.strip()}\n```",
    ]
    return "\n\n".join(sections) + "\n"


def headline(rule: Rule) -> str:
    """A rule's line in a list of rules."""
    return f"(preview) {rule.summary}" if rule.preview else rule.summary


def manual(rules: Collection[Rule]) -> dict[str, str]:
    """The text of each file in docs/rules, by name."""
    return {f"{rule.name}.md": page(rule) for rule in rules} | {"README.md": index(rules)}


def index(rules: Iterable[Rule]) -> str:
    rows = [
        f"| {rule.family} | [{rule.name}]({rule.name}.md) | {rule.severity} | {headline(rule)} |"
        for rule in rules
    ]
    lines = [
        "# Rules",
        "",
        "`gradsense rule NAME` prints any of these pages. The severity is the highest that a rule reports.",
        f"A rule in preview is {PREVIEW}.",
        "",
        "| family | rule | severity | what it finds |",
        "|---|---|---|---|",
        *rows,
    ]
    return "\n".join(lines) + "\n"
