"""The optimizers of a run, with what their steps followed."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import syntax
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.listener import Json
from ..core.sender import span
from .numbering import RunNumbering


def export(numbering: RunNumbering) -> Iterator[Json]:
    for records in numbering.optimizers.values():
        first, last = records[0], next((record for record in reversed(records) if record.steps), records[-1])
        follows = {leaf for calls in list(last.follows) for leaves in list(calls.values()) for leaf in leaves}
        is_always_empty = all(record.empty_steps == record.steps for record in records)
        yield {
            "name": _name_of(first),
            "parameters": numbering.of(first.leaves),
            "site": span(first.site),
            "moment": first.born,
            "kind": first.type,
            "has_state": all(record.has_state for record in records if record.steps),
            "is_restored": any(record.restored for record in records),
            "is_cleared": any(record.is_cleared for record in records),
            "references": list(_references(first, follows, numbering)),
            "steps_of_each": [record.steps for record in records],
            "stepped_at": span(last.stepped_at),
            "follows": numbering.of(follows),
            "empty_steps": sum(record.steps for record in records) if is_always_empty else last.empty_steps,
            "frozen_steps": sum(record.frozen_steps for record in records),
            "skipped_steps": sum(record.skipped for record in records),
        }


def _references(record: OptimizerRecord, leaves: set[LeafRecord], numbering: RunNumbering) -> Iterator[Json]:
    """The expressions for those of the leaves that no optimizer holds, and for the modules in scope."""
    unheld = [leaf for leaf in leaves if not leaf.optimizers and leaf.key]
    for layer, text in record.in_scope.items() if unheld else ():
        yield {"text": text, "module": numbering.module(layer)}
    for leaf in unheld:
        if leaf.layer is None or leaf.layer in record.in_scope:
            text = f"{record.in_scope[leaf.layer]}.{leaf.key}" if leaf.layer else leaf.key
            yield {"text": text, "parameter": numbering.of([leaf])[0]}


def _name_of(record: OptimizerRecord) -> str:
    made = record.site.calls(record.type) if record.site else []
    assigned = syntax.targets(syntax.parent(made[0])) if made else []
    return syntax.name_of(assigned[0]).removeprefix("self.") if len(assigned) == 1 else record.type
