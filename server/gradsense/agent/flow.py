"""The words for a gradient's state, and how those of parameters and of shards add up. Needs no torch."""

from __future__ import annotations

import math
from typing import Any, Literal, get_args

Json = dict[str, Any]
# The worst first. redundant: a bias or scale that a later norm cancels, in a layer that trains.
Status = Literal[
    "non-finite", "none", "zero", "dead", "round-off", "vanishing", "moves-without-gradient", "not-moving",
    "spiking", "not-optimised", "unmeasured", "healthy", "redundant", "frozen",
]  # fmt: skip
WORST_FIRST: tuple[Status, ...] = get_args(Status)


def overall(parameters: list[Json]) -> Json:
    """The status and norm of a module."""
    return {
        "status": min((p["status"] for p in parameters), key=WORST_FIRST.index),
        "norm": _norm(parameters),
    }


def joined(ranks: list[list[Json]]) -> list[Json]:
    """The first rank's rows, with each sharded parameter made whole from the parts that all ranks hold."""
    shards: dict[str, list[Json]] = {}
    for parameter in (p for rows in ranks for row in rows for p in row["parameters"] if p.get("sharded")):
        shards.setdefault(parameter["name"], []).append(parameter)
    rows = []
    for row in ranks[0] if ranks else ():
        parameters = [_whole(shards[p["name"]]) if p.get("sharded") else p for p in row["parameters"]]
        rows.append({**row, **overall(parameters), "parameters": parameters})
    return rows


def _whole(shards: list[Json]) -> Json:
    """A rank may hold none of it, or a part that no sample touches."""
    best = max(
        shards, key=lambda s: (s["status"] == "non-finite", s["norm"] or 0, WORST_FIRST.index(s["status"]))
    )
    return {**best, "norm": _norm(shards)}


def _norm(parts: list[Json]) -> float | None:
    norms = [part["norm"] for part in parts if part["norm"] is not None]
    return math.hypot(*norms) if norms else None
