"""The gradient flow, by module."""

from __future__ import annotations

import math

from ..flow import overall
from . import statuses
from .leaves import Layer, Leaf
from .listener import Json
from .report import span
from .run import Run
from .sites import Site, first

_MAX_TENSORS = 200


def layers_in_use(run: Run) -> dict[Layer, list[Leaf]]:
    layers: dict[Layer, dict[str, Leaf]] = {}
    for leaf in list(run.ledger.leaves):
        if leaf.layer is not None:
            layers.setdefault(leaf.layer, {})[leaf.key] = leaf  # a replaced one gives way to the new
    by_name: dict[str, Layer] = {}
    for layer, leaves in layers.items():
        name = run.ledger.layer_name(layer)
        if name not in by_name or any(leaf.reached for leaf in leaves.values()):
            by_name[name] = layer  # of many copies, the last that was used
    return {layer: list(layers[layer].values()) for layer in by_name.values()}


def flow(run: Run, stops: dict[Leaf, Site]) -> list[Json]:
    return [_row(run, layer, leaves, stops) for layer, leaves in layers_in_use(run).items()]


def named_tensors(run: Run, stops: dict[Leaf, Site]) -> list[Json]:
    named = {
        (leaf.key, leaf.site): leaf for leaf in list(run.ledger.leaves) if leaf.layer is None and leaf.key
    }
    chosen = [leaf for leaf in named.values() if leaf.site and (leaf.reached or leaf.holders)][:_MAX_TENSORS]
    return [
        {
            **_parameter(run, leaf, statuses.status(run, leaf), stops),
            "site": span(leaf.site),
            "cut": span(leaf.cut),
        }
        for leaf in chosen
    ]


def _row(run: Run, layer: Layer, leaves: list[Leaf], stops: dict[Leaf, Site]) -> Json:
    parameters = [_parameter(run, *pair, stops) for pair in statuses.statuses(run, leaves).items()]
    return {
        "module": run.ledger.layer_name(layer),
        "type": layer.type,
        **overall(parameters),
        "made": span(first(layer.made)),
        "cut": span(next((leaf.cut for leaf in leaves if leaf.cut), None)),
        "has_layers": layer.has_layers and layer.type != "MultiheadAttention",
        "parameters": parameters,
    }


def _parameter(run: Run, leaf: Leaf, status: str, stops: dict[Leaf, Site]) -> Json:
    reason, site = statuses.disuse(leaf) if status in ("none", "frozen") else (None, None)
    if status == "none" and reason != "target" and (leaf.cut or leaf in stops):
        reason, site = "cut", leaf.cut or stops[leaf]
    norm = leaf.norm if leaf.health.norm is None or leaf.nonfinite else leaf.health.norm
    return {
        "name": run.ledger.name(leaf),
        "shape": list(leaf.shape),
        "device": leaf.device,
        "status": status,
        "norm": norm if norm is not None and math.isfinite(norm) else None,
        "ever_nonzero": leaf.fed,
        "optimised": bool(leaf.holders) or leaf.updated,
        "since": statuses.since(leaf, status),
        "reason": reason,
        "reason_at": span(site),
        "sharded": leaf.is_sharded,
    }
