"""The `github` format: annotations for GitHub Actions."""

from gradsense.cli.output.escaping import printable
from gradsense.cli.output.outcome import Printable, notes_on
from gradsense.cli.output.places import place_of
from gradsense.findings import Finding

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}


def render(outcome: Printable) -> str:
    return "".join(_annotation(finding, outcome) for finding in outcome.report.findings)


def _annotation(finding: Finding, outcome: Printable) -> str:
    place = place_of(finding.span, outcome.source_of)
    properties: dict[str, object] = {"title": f"gradsense ({finding.rule})", "file": place.portable_path()}
    if place.cell is None:  # GitHub counts the lines of a notebook's JSON
        properties |= {"line": place.line, "endLine": place.end_line}
        if place.line == place.end_line:  # it refuses columns across lines
            properties |= {"col": place.column, "endColumn": place.end_column}
    lines = [
        f"{place.label()}: {finding.message}",
        *(f"{place_of(span, outcome.source_of).label()}: {message}" for span, message in finding.related),
        *(f"{label}: {text}" for label, text in notes_on(finding)),
    ]
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
    return f"::{_COMMANDS[finding.severity]} {listed}::{'%0A'.join(map(_data, lines))}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
