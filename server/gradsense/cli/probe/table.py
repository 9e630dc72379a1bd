"""The gradient-flow table, and the rest of what a run adds to the findings."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from gradsense.cli.output.escaping import counted, line_start, printable
from gradsense.cli.output.places import place_of, shown_path
from gradsense.findings import Span
from gradsense.probe.report import ModuleFlow
from gradsense.workspace.probing.job import Outcome

_MOST_ROWS = 40
_RUN_SHOWN = 2  # of a long run of modules in one state: so many at each end


def render(outcome: Outcome, *, with_flow: bool = True) -> str:
    """A failure is left out: it is reported as an error."""
    lines = list(_table(outcome)) if with_flow else []
    lines += [f"note: {printable(note)}" for note in outcome.notes]
    if not outcome.report.failure:
        lines.append(printable(outcome.summary))
    return "".join(f"{line}\n" for line in lines)


def as_json(outcome: Outcome) -> dict[str, Any]:
    def located(span: Span | None) -> dict[str, Any] | None:
        place = span and place_of(span, outcome.workspace.source)._asdict()
        return {key: value for key, value in place.items() if value} if place else None

    def measured(row: Any) -> dict[str, Any]:
        return {**row._asdict(), "norm": row.norm if row.norm is None or math.isfinite(row.norm) else None}

    report = outcome.report
    return {
        **{name: getattr(report, name) for name in ("ending", "steps", "backwards", "processes", "python")},
        "summary": outcome.summary,
        "notes": outcome.notes,
        **{
            name: list(map(shown_path, getattr(report, name)))
            for name in ("redirected", "written", "deleted")
        },
        "kernel_guard": report.kernel_guard,
        "unreached": list(map(located, outcome.unreached)),
        "flow": [
            measured(row)
            | {"made": located(row.made), "cut": located(row.cut)}
            | {"parameters": list(map(measured, row.parameters))}
            for row in report.flow
        ],
    }


def name_of(row: ModuleFlow) -> str:
    return row.module or row.type


def status_of(row: ModuleFlow) -> str:
    return row.status.replace("not-", "not ")


def norm_of(norm: float | None) -> str:
    return "-" if norm is None else f"{norm:.3g}"


def label(span: Span, outcome: Outcome) -> str:
    return place_of(span, outcome.workspace.source).label(with_column=False)


def _table(outcome: Outcome) -> Iterator[str]:
    if not outcome.report.flow:
        return
    rows = [("module", "type", "gradient", "norm", "")]
    for row in _abridged(outcome.report.flow):
        if isinstance(row, str):
            rows.append((row, "", "", "", ""))
        else:
            remark = "in no optimizer" if row.is_bystander and outcome.report.steps else ""
            remark = printable(f"cut at {label(row.cut, outcome)}") if row.cut else remark
            rows.append(
                (line_start(name_of(row)), printable(row.type), status_of(row), norm_of(row.norm), remark)
            )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for cells in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()
    yield ""


def _abridged(flow: Sequence[ModuleFlow]) -> Iterator[ModuleFlow | str]:
    for _, group in groupby(flow, key=lambda row: (row.status, row.cut)):
        rows = list(group)
        hidden = len(rows) - 2 * _RUN_SHOWN
        if len(flow) <= _MOST_ROWS or hidden < 2:
            yield from rows
        else:
            yield from rows[:_RUN_SHOWN]
            yield f"... {counted(hidden, 'module')} alike"
            yield from rows[-_RUN_SHOWN:]
