"""What became of one given parameter, for a caller that holds it. It need not wait for several steps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torch import Tensor

from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite, first
from ..explanations.dead_routes import DeadRoutes
from ..explanations.zeros import Zeros
from . import flow_table, statuses
from .numbering import RunNumbering


def export(
    run: Recording,
    parameters: Sequence[Tensor],
    stops: dict[LeafRecord, CallSite],
    zeros: Zeros,
    dead_routes: DeadRoutes,
) -> Iterator[Json]:
    """The fields of a `probe.report.Account` for each."""
    positions = RunNumbering(run).shown
    layers = flow_table.layers_in_use(run)
    for leaf in run.leaves(parameters):
        status = statuses.statuses(run, layers.get(leaf.layer, [leaf]) if leaf.layer else [leaf]).get(leaf)
        flow = flow_table.parameter(run, leaf, status or statuses.status(run, leaf), stops)
        stamp = zeros.source_of(leaf) or dead_routes.source_of(leaf)
        yield {
            "flow": {key: value for key, value in flow.items() if key not in ("sharded", "ever_nonzero")},
            "position": positions.get(leaf),
            "has_gradient": bool(leaf.measured or leaf.fed),
            "is_reached": bool(leaf.reached or leaf.supplied),
            "is_zero_by_design": zeros.is_by_design(leaf),
            "silenced_at": span(leaf.cut or (stamp.site if stamp else None)),
            "used_at": span(leaf.used_at),
            "backward": span(leaf.last_backward),
            "changed_at": span(leaf.written_at or leaf.stepped_at),
            "home": span(first(leaf.made) or _forward_around(run, leaf)),
        }


def _forward_around(run: Recording, leaf: LeafRecord) -> CallSite | None:
    """The user's nearest `forward` that could have used it. Where an older model was made is not known."""
    layer = leaf.layer
    while layer is not None:
        code = getattr(getattr(type(layer.reference()), "forward", None), "__code__", None)
        was_called = layer is not leaf.layer or layer.has_layers or layer.outer is None
        if was_called and code is not None and run.locator.is_user(code):
            return run.locator.definition(code)
        layer = layer.outer
    return None
