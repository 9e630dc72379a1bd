"""Marks the rows of a run's table with the stops that the verdicts blame."""

from collections.abc import Iterable, Mapping
from typing import Any

from gradsense.agent.flow import overall
from gradsense.trace import Trace
from gradsense.verdicts.claims import Claim

Row = dict[str, Any]  # of a module, a parameter or a tensor, as the agent sends it


def starving_stops(trace: Trace, claims: Iterable[Claim]) -> dict[str, int]:
    """The position of the stop that starves each parameter, by the parameter's label."""
    return {
        trace.parameters[index].label: number
        for claim in claims
        for number in claim.explains.stops
        for index in claim.explains.parameters.intersection(trace.stops[number].behind)
    }


def with_cuts(row: Row, cuts: Mapping[str, Row]) -> Row:
    """The row, with the stop that starves any of its parameters. Sites are as the agent sends them."""
    parameters = row.get("parameters", [row] if "status" in row else [])  # a computed tensor has none
    cut = next((cuts[one["name"]] for one in parameters if one["name"] in cuts), None)
    if cut is None:
        return row
    marked = [_starved(one, cuts[one["name"]]) if one["name"] in cuts else one for one in parameters]
    changed = {"parameters": marked, **overall(marked)} if "parameters" in row else marked[0]
    return {**row, **changed, "cut": cut}


def _starved(parameter: Row, cut: Row) -> Row:
    """The parameter's row, with the stop as the reason for its zero or missing gradient."""
    if parameter["status"] in ("redundant", "moves-without-gradient"):
        return {**parameter, "status": "zero"}
    if parameter["status"] == "none" and parameter["reason"] != "target":
        return {**parameter, "reason": "cut", "reason_at": cut}
    return parameter
