"""The value of the JSON key `map`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gradsense.display.places import place_of, shown_path
from gradsense.findings import Span
from gradsense.gradient_map.view import Cell, Column, GradientMap, Row, Table
from gradsense.source.text import Source
from gradsense.trace import Basis


def as_json(maps: Sequence[GradientMap], source_of: Callable[[str], Source]) -> dict[str, Any]:
    located = partial(place_as_json, source_of=source_of)

    def term(program: str, table: Table, column: Column) -> dict[str, Any]:
        term, rows = column.term, {row.name: row for row in table.rows}
        return {
            "name": term.name,
            **located(term.site),
            "backward": {**located(table.site), "optimizers": table.optimizers, **_basis(table.basis)},
            **({"program": shown_path(program)} if program else {}),
            "weight": _finite(term.weight),
            **({"weight_text": term.weight_text} if term.weight_text else {}),
            "constant": term.constant,
            **_basis(term.basis),
            "modules": {name: module(cell, rows[name]) for name, cell in column.cells.items()},
        }

    def module(cell: Cell, row: Row) -> dict[str, Any]:
        details = {
            "frozen_at": located(cell.frozen_at),
            "history": [{"step": step, "norm": _finite(norm)} for step, norm in cell.history],
            "parameters": dict(cell.exceptions),
            "target": row.is_target,
        }
        stops = [located(stop.site) for stop in cell.stops]
        return {
            "state": cell.state,
            "norm": _finite(cell.norm),
            "stops": list({tuple(stop.values()): stop for stop in stops}.values()),
            "stepped": row.stepped,
            **_basis(cell.basis),
            **{key: value for key, value in details.items() if value},
        }

    return {
        "terms": [
            term(one.program, table, column)
            for one in maps
            for table in one.tables
            for column in table.columns
        ],
        "unused": [
            {"module": name, "reason": reason, **located(site)}
            for one in maps
            for name, reason, site in one.unused
        ],
    }


def place_as_json(span: Span | None, source_of: Callable[[str], Source]) -> dict[str, Any]:
    place = place_of(span, source_of)._asdict() if span else {}
    return {key: place[key] for key in ("path", "cell", "line") if place.get(key)}


def _basis(basis: Basis) -> dict[str, str]:
    return {"basis": basis.kind, **({"reason": basis.reason} if basis.reason else {})}


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
