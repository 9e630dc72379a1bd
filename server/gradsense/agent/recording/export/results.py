"""The results of a run that went nowhere."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import syntax
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..hooks.statements import LeafStatements, RebindingRecord
from ..measurements.unused_results import UnusedResults
from .numbering import RunNumbering
from .operations import operations


def unused_results(seen: UnusedResults, numbering: RunNumbering) -> Iterator[Json]:
    for site, record in list(seen.by_site.items()):
        if record.is_unused:
            yield {
                "site": span(site.statement),
                "name": "".join(map(syntax.name_of, syntax.targets(site.statement))),
                "operations": operations(record.operations, numbering, record.root),
                "backward": span(record.backward),
                "steps": record.steps,
                "depth": record.depth,
                "is_unread": record.is_unread,
            }


def rebindings(run: Recording, seen: LeafStatements, numbering: RunNumbering) -> Iterator[Json]:
    for record in list(seen.rebindings):
        yield {
            "site": span(record.statement),
            "name": record.name,
            "parameter": numbering.of([record.leaf])[0],
            "made_at": span(record.leaf.site),
            "new_leaf": numbering.of([record.result.leaf])[0] if record.result.leaf else None,
            "is_loop_variable": record.is_loop_variable,
            "is_unread": record.is_unread,
            "from_gradient": record.from_gradient,
            "steps": 0 if record.is_loop_variable else _steps_in_loop(run, record),
        }


def _steps_in_loop(run: Recording, record: RebindingRecord) -> int:
    """A count of the leaf's steps there; 0 unless the loop has gone round since the rebinding."""
    inside = run.locator.sites_in(record.loop)
    above = (site for site in inside if site.position.line < syntax.start(record.statement)[0])
    if not any(site.last_run > record.clock for site in above):
        return 0
    return sum(one.steps for one in record.leaf.optimizers if one.stepped_at in inside)
