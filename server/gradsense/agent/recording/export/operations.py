"""The top of the graph of each backward of a run, with what then happened to its gradients."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from ...counting import MOST_EVENTS
from ..core.graphs import UNKNOWN, Stamp
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..measurements.loss_graphs import LossGraphRecord, LossGraphs, OperationRecord
from .numbering import RunNumbering


def operations(top: list[OperationRecord], numbering: RunNumbering, root: Stamp | None) -> list[Json]:
    """The records of `top` as items. `root` is that of the step's backward."""
    return [
        {
            "name": name,
            "site": span(stamp.site),
            "operands": operands,
            "parameters": numbering.of(leaves),
            "moment": stamp.clock,
            "is_differentiated": stamp.differentiated and stamp is not UNKNOWN,
            "is_root": stamp is root and stamp is not UNKNOWN,
        }
        for name, stamp, operands, leaves in top
    ]


def loss_graphs(run: Recording, seen: LossGraphs, numbering: RunNumbering) -> Iterator[Json]:
    for loss in list(seen.by_caller.values()):
        yield {
            "site": span(loss.site),
            "operations": operations(loss.operations, numbering, loss.operations[0].stamp),
            "parameters": numbering.of(loss.leaves),
            "events": list(islice(_following(run, loss, numbering), MOST_EVENTS)),
        }


def _following(run: Recording, loss: LossGraphRecord, numbering: RunNumbering) -> Iterator[Json]:
    waiting = loss.leaves
    for kind, site, leaves in run.timeline.since(loss.next_event):
        if concerned := waiting & leaves:
            yield {"kind": kind, "site": span(site), "parameters": numbering.of(concerned)}
            waiting = waiting - concerned if kind in ("step", "clear") else waiting
