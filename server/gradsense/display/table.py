"""The gradient map, the state of each module, and the rest of what a run adds to the findings."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from gradsense.display import map_text
from gradsense.display.escaping import counted, line_start, printable
from gradsense.display.places import place_of, shown_path
from gradsense.findings import Span
from gradsense.gradient_map.folding import collapsed, folded
from gradsense.probe.gradcheck.results import CheckedBackward, Departure
from gradsense.probe.report import ModuleFlow, ParameterFlow
from gradsense.workspace.probing import gradchecking, wording
from gradsense.workspace.probing.job import Outcome

_MOST_FROZEN = 8  # more are only counted
_MOST_ABSENT = 2  # with more modules that get no gradient, those with one reason and one parent share a line
_NAME_WIDTH = 44  # a longer name has a line to itself


class Line(NamedTuple):
    name: str
    type: str
    status: str
    norm: str
    remark: str


def render(outcome: Outcome, *, with_flow: bool = True) -> str:
    """A failure is left out: it is reported as an error."""
    lines = [*_map(outcome), *_table(outcome)] if with_flow else []
    if outcome.report.gradcheck:
        lines += map(printable, gradchecking.lines(outcome.report.gradcheck, outcome.place))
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

    def parameter(row: ParameterFlow) -> dict[str, Any]:
        return measured(row) | {"reason_at": located(row.reason_at)}

    def departure(row: Departure) -> dict[str, Any]:
        return row._asdict() | {"site": located(row.site), "modules": dict(row.modules)}

    def checked(row: CheckedBackward) -> dict[str, Any]:
        departures = {name: list(map(departure, getattr(row, name))) for name in ("faults", "held")}
        return row._asdict() | {"site": located(row.site)} | departures

    report, gradcheck = outcome.report, outcome.report.gradcheck
    return {
        **{name: getattr(report, name) for name in ("ending", "steps", "backwards", "processes", "python")},
        "summary": outcome.summary,
        "notes": outcome.notes,
        **{
            name: list(map(shown_path, getattr(report, name)))
            for name in ("redirected", "written", "deleted")
        },
        "kernel_guard": report.kernel_guard,
        "gradcheck": gradcheck
        and {
            "verdict": gradcheck.verdict,
            "reason": gradcheck.reason,
            "backwards": list(map(checked, gradcheck.backwards)),
        },
        "unreached": list(map(located, outcome.unreached)),
        "flow": [
            measured(row)
            | {"made": located(row.made), "cut": located(row.cut)}
            | {"parameters": list(map(parameter, row.parameters))}
            | {
                "since": row.worst.since,
                "reason": row.worst.reason,
                "reason_at": located(row.worst.reason_at),
            }
            for row in report.flow
        ],
    }


def name_of(row: ModuleFlow) -> str:
    return row.module or row.type


def norm_of(norm: float | None) -> str:
    return "-" if norm is None else map_text.rounded(norm, 3)


def label(span: Span, outcome: Outcome) -> str:
    if outcome.shown_from:
        return outcome.place(span.path, span.line)
    return place_of(span, outcome.workspace.source).label(with_column=False)


def _rows(outcome: Outcome) -> Iterator[ModuleFlow]:
    """The modules, with each bare parameter by itself."""
    for row in outcome.report.flow:
        if not row.has_layers:
            yield row
        for one in row.parameters if row.has_layers else ():
            cut = row.cut if one.status == row.status else None
            yield ModuleFlow(one.name, "Parameter", one.status, one.norm, row.made, cut, (one,))


def _remark(row: ModuleFlow, outcome: Outcome) -> str:
    is_unheld = row.is_never_trained and outcome.report.steps
    reason = wording.reason(row, lambda span: label(span, outcome))
    alike = [one.name.rpartition(".")[2] for one in row.parameters if one.status == row.status]
    is_part = row.status != "healthy" and any(one.status == "healthy" for one in row.parameters)
    return ", ".join(
        filter(
            None,
            [f"only its {' and '.join(alike)}" * is_part, reason, "in no optimizer" if is_unheld else ""],
        )
    )


def _map(outcome: Outcome) -> list[str]:
    """Without the modules that no loss depends on, which the table of states has."""
    drawn = map_text.render(outcome.map._replace(unused=()), outcome.workspace.source)
    return ["", *drawn.splitlines()] if drawn else []


def states(outcome: Outcome) -> Iterator[tuple[Line, list[ModuleFlow]]]:
    """The lines of the table, each with the modules that it stands for."""
    flow = {name_of(row): row for row in _rows(outcome)}
    looks = {name: (row.type, wording.status(row.worst), _remark(row, outcome)) for name, row in flow.items()}
    frozen = [name for name, row in flow.items() if row.status == "frozen"]
    by_freeze: dict[str, list[str]] = {}
    for name in frozen if len(frozen) > _MOST_FROZEN else ():
        by_freeze.setdefault(looks.pop(name)[2], []).append(name)
    for remark, names in by_freeze.items():
        yield Line(counted(len(names), "module"), "", "frozen", "-", remark), [flow[name] for name in names]
    absent = {name: look[1:] for name, look in looks.items() if flow[name].status in ("none", "frozen")}
    parents = collapsed(absent, flow.keys() - absent.keys()) if len(absent) > _MOST_ABSENT else {}
    parent_of = {name: parent for parent, names in parents.items() if len(names) > 1 for name in names}
    looks = {
        parent_of.get(name, name): ("", *look[1:]) if name in parent_of else look
        for name, look in looks.items()
    }
    for name, rows in folded(looks, least=4).items():
        kind, status, remark = looks[rows[0]]
        members = [member for row in rows for member in parents.get(row, [row])]
        norms = sorted(norm for member in members if (norm := flow[member].norm) is not None)
        size = (
            "..".join(map(map_text.rounded, (norms[0], norms[-1])))
            if len(set(norms)) > 1
            else norm_of(min(norms, default=None))
        )
        yield (
            Line(name, kind.removeprefix("NonDynamicallyQuantizable"), status, size, remark),
            [flow[member] for member in members],
        )


def _table(outcome: Outcome) -> Iterator[str]:
    rows = [(line_start(line.name), *map(printable, line[1:])) for line, _ in states(outcome)]
    if not rows:
        return
    rows.insert(0, ("module", "type", "gradient", "norm", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = min(_NAME_WIDTH, map_text.WIDTH - sum(width + 2 for width in widths[1:4]))
    widths[0] = max((len(row[0]) for row in rows if len(row[0]) <= room), default=len("module"))
    yield ""
    for *cells, remark in rows:
        if len(cells[0]) > widths[0]:
            yield cells[0]
            cells[0] = ""
        line = "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=False))
        line = line if len(line) + 2 + len(remark) <= map_text.WIDTH else line.rstrip()
        is_too_long = remark and len(line) + 2 + len(remark) > map_text.WIDTH
        yield from [line.rstrip(), f"    {remark}"] if is_too_long else [f"{line}  {remark}".rstrip()]
    yield ""
