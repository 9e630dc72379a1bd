"""The `github` format: annotations for GitHub Actions."""

from collections.abc import Iterable

from gradsense.cli.output.outcome import Printable
from gradsense.display.escaping import printable
from gradsense.display.places import Place, place_of
from gradsense.display.remarks import notes_on
from gradsense.findings import Finding

_COMMANDS = {"error": "error", "warning": "warning", "info": "notice"}


def render(outcome: Printable) -> str:
    return "".join(_annotation(finding, outcome) for finding in outcome.report.findings)


def _annotation(finding: Finding, outcome: Printable) -> str:
    place = place_of(finding.span, outcome.source_of)
    lines = [
        f"{place.label()}: {finding.message}",
        *(f"{place_of(span, outcome.source_of).label()}: {message}" for span, message in finding.related),
        *(f"{label}: {text}" for label, text in notes_on(finding)),
    ]
    return annotation(_COMMANDS[finding.severity], finding.rule, place, lines)


def annotation(command: str, title: str, place: Place | None, lines: Iterable[str]) -> str:
    properties: dict[str, object] = {"title": f"gradsense ({title})"}
    properties |= {"file": place.repository_path()} if place else {}
    if place and place.cell is None:  # GitHub counts the lines of a notebook's JSON
        properties |= {"line": place.line, "endLine": place.end_line}
        if place.line == place.end_line:  # it refuses columns across lines
            properties |= {"col": place.column, "endColumn": place.end_column}
    listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
    return f"::{command} {listed}::{'%0A'.join(map(_data, lines))}\n"


def _data(text: str) -> str:
    return printable(text).replace("%", "%25")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
