"""The `json` format."""

import json
from functools import partial
from typing import Any

from gradsense.cli.output.outcome import Printable, counts_by_rule
from gradsense.display.places import place_of, shown_path
from gradsense.findings import Finding, Span
from gradsense.flow.gaps import EXPLANATIONS, TrainingStep


def render(outcome: Printable) -> str:
    report = outcome.report
    document = {
        "files_checked": len(report.files),
        "diagnostics": [_diagnostic(finding, outcome) for finding in report.findings],
        "fixed": outcome.fixed_count,
        "problems": [{"path": shown_path(path), "message": message} for path, message in report.problems],
        **outcome.extra,
    }
    if outcome.with_steps:
        document["training_steps"] = [_step(step, outcome) for step in report.steps]
    if outcome.statistics:
        keys = ("rule", "severity", "count", "safe_fixes")
        document["statistics"] = [
            dict(zip(keys, row, strict=True)) for row in counts_by_rule(report.findings)
        ]
    return serialised(document)


def serialised(document: object) -> str:
    """Pure ASCII, and inert in a CI log or a web page. Without `indent`, json is five times faster."""
    return json.dumps(document).replace("<", "\\u003c").replace("##", "#\\u0023") + "\n"


def _located(outcome: Printable, span: Span) -> dict[str, Any]:
    return {key: value for key, value in place_of(span, outcome.source_of)._asdict().items() if value}


def _step(step: TrainingStep, outcome: Printable) -> dict[str, Any]:
    gaps = [{"reason": why, "message": EXPLANATIONS[why], **_located(outcome, at)} for at, why in step.gaps]
    return {**_located(outcome, step.site), "followed": step.followed, "gaps": gaps}


def _diagnostic(finding: Finding, outcome: Printable) -> dict[str, Any]:
    located = partial(_located, outcome)
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "evidence": finding.evidence,
        **located(finding.span),
        "related": [{**located(span), "message": message} for span, message in finding.related],
        "fixes": [
            {
                "title": fix.title,
                "safety": fix.safety,
                "automatic": fix.automatic,
                "edits": [{**located(span), "text": text} for span, text in fix.edits],
            }
            for fix in finding.fixes
        ],
        "advice": finding.help,
        "observed": finding.observed,
    }
