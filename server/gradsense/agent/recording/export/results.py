"""The results of a run that went nowhere."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import syntax
from ..core.listener import Json
from ..core.sender import span
from ..hooks.statements import LeafStatements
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


def rebindings(seen: LeafStatements, numbering: RunNumbering) -> Iterator[Json]:
    """The rebindings of a loop's variable. A run sees no others."""
    for statement, name, leaf, is_unread, from_gradient in list(seen.rebindings):
        yield {
            "site": span(statement),
            "name": name,
            "parameter": numbering.of([leaf])[0],
            "made_at": span(leaf.site),
            "is_loop_variable": True,
            "is_unread": is_unread,
            "from_gradient": from_gradient,
        }
