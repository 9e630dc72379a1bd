"""The items of the trace that were noted when they happened, since their graphs do not last."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..core.sender import Incident, plain
from .numbering import RunNumbering


def export(incidents: Iterable[Incident], numbering: RunNumbering) -> dict[str, list[Any]]:
    def converted(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: converted(field) for name, field in value.items()}
        if isinstance(value, list):
            return list(map(converted, value))
        return numbering.of(value) if isinstance(value, set) else plain(value)

    fields: dict[str, list[Any]] = {}
    for incident in incidents:
        for name, items in incident.items.items():
            fields.setdefault(name, []).extend(map(converted, items))
    return fields
