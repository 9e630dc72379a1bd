"""The `sarif` format: SARIF 2.1.0, for code scanning."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gradsense.cli.output.fingerprints import LineHashes
from gradsense.cli.output.json import serialised
from gradsense.cli.output.outcome import Printable
from gradsense.display.places import Place, place_of, readable, shown_path
from gradsense.display.remarks import notes_on
from gradsense.findings import Finding, Fix
from gradsense.rules.catalogue import RULES
from gradsense.rules.pages import page

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}

_Json = dict[str, Any]


def render(outcome: Printable) -> str:
    report = outcome.report
    names = sorted({finding.rule for finding in report.findings})
    notifications = [
        {"level": "error", "message": _message(f"{shown_path(path)}: {message}")}
        for path, message in report.problems
    ]

    @cache
    def hashes_of(path: str) -> LineHashes:
        source = readable(path, outcome.source_of)
        return LineHashes(source.text if source else "")

    run = {
        "tool": {
            "driver": {"name": "gradsense", "version": version("gradsense"), "rules": [*map(_rule, names)]}
        },
        "columnKind": "unicodeCodePoints",
        "invocations": [
            {"executionSuccessful": not notifications, "toolExecutionNotifications": notifications}
        ],
        "results": [_result(finding, outcome, hashes_of) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return serialised({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _rule(name: str) -> _Json:
    rule = RULES[name]
    return {
        "id": name,
        "name": name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(" ".join(rule.explanation.strip().partition("\n\n")[0].split())),
        "help": _message(rule.explanation.strip()) | {"markdown": page(rule)},
        "defaultConfiguration": {"level": _LEVELS[rule.severity]},
        "properties": {"tags": [rule.family]},
    }


def _result(finding: Finding, outcome: Printable, hashes_of: Callable[[str], LineHashes]) -> _Json:
    place = place_of(finding.span, outcome.source_of)
    lines = [finding.message, *(f"{label}: {text}" for label, text in notes_on(finding))]
    return {
        "ruleId": finding.rule,
        "level": _LEVELS[finding.severity],
        "message": _message("\n".join(lines)),
        "locations": [_location(place)],
        "partialFingerprints": {
            "primaryLocationLineHash": hashes_of(finding.span.path).at(finding.span.line)
        },
        "relatedLocations": [
            {"id": number, "message": _message(message), **_location(place_of(span, outcome.source_of))}
            for number, (span, message) in enumerate(finding.related, 1)
        ],
        "fixes": [fix for fix in (_fix(fix, outcome) for fix in finding.fixes) if fix],
        "properties": {"evidence": finding.evidence},
    }


def _fix(fix: Fix, outcome: Printable) -> _Json | None:
    replacements: dict[str, list[_Json]] = {}
    for span, text in fix.edits:
        place = place_of(span, outcome.source_of)
        if place.cell:
            return None
        replacement = {"deletedRegion": _region(place), "insertedContent": {"text": text}}
        replacements.setdefault(_uri(place), []).append(replacement)
    return {
        "description": _message(fix.title),
        "artifactChanges": [
            {"artifactLocation": {"uri": uri}, "replacements": r} for uri, r in replacements.items()
        ],
        "properties": {"safety": fix.safety},
    }


def _location(place: Place) -> _Json:
    """A region counts the lines of the file, which for a notebook is JSON: there, name the cell."""
    region = _region(Place(place.path, 1, 1, 1, 2) if place.cell else place)
    location: _Json = {"physicalLocation": {"artifactLocation": {"uri": _uri(place)}, "region": region}}
    if place.cell:
        location["logicalLocations"] = [{"name": f"cell {place.cell}, line {place.line}"}]
        location["properties"] = {"cell": place.cell, **_region(place)}
    return location


def _region(place: Place) -> _Json:
    return dict(zip(("startLine", "startColumn", "endLine", "endColumn"), place[1:5], strict=True))


def _uri(place: Place) -> str:
    path = place.repository_path()
    return Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))


def _message(text: str) -> _Json:
    """Plain text in SARIF can still hold a link, as `[text](target)`, and a placeholder, as `{0}`."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", text)}
