"""The gradient flow, by module."""

from __future__ import annotations

import math

from ...flow import overall
from ..core.leaves import LeafRecord, ModuleRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite, first
from . import statuses

_MAX_TENSORS = 200


def layers_in_use(run: Recording) -> dict[ModuleRecord, list[LeafRecord]]:
    layers: dict[ModuleRecord, dict[str, LeafRecord]] = {}
    for leaf in list(run.registry.leaves):
        if leaf.layer is not None:
            layers.setdefault(leaf.layer, {})[leaf.key] = leaf  # a replaced one gives way to the new
    by_name: dict[str, ModuleRecord] = {}
    for layer, leaves in layers.items():
        name = run.registry.layer_name(layer)
        if name not in by_name or any(leaf.reached for leaf in leaves.values()):
            by_name[name] = layer  # of many copies, the last that was used
    return {layer: list(layers[layer].values()) for layer in by_name.values()}


def flow(run: Recording, stops: dict[LeafRecord, CallSite]) -> list[Json]:
    return [_row(run, layer, leaves, stops) for layer, leaves in layers_in_use(run).items()]


def named_tensors(run: Recording, stops: dict[LeafRecord, CallSite]) -> list[Json]:
    named = {
        (leaf.key, leaf.site): leaf for leaf in list(run.registry.leaves) if leaf.layer is None and leaf.key
    }
    chosen = [leaf for leaf in named.values() if leaf.site and (leaf.reached or leaf.optimizers)]
    return [
        {
            **parameter(run, leaf, statuses.status(run, leaf), stops),
            "site": span(leaf.site),
            "cut": span(leaf.cut),
        }
        for leaf in chosen[:_MAX_TENSORS]
    ]


def _row(
    run: Recording, layer: ModuleRecord, leaves: list[LeafRecord], stops: dict[LeafRecord, CallSite]
) -> Json:
    parameters = [parameter(run, *pair, stops) for pair in statuses.statuses(run, leaves).items()]
    return {
        "module": run.registry.layer_name(layer),
        "type": layer.type,
        **overall(parameters),
        "made": span(first(layer.made)),
        "cut": span(next((leaf.cut for leaf in leaves if leaf.cut), None)),
        "has_layers": layer.has_layers and layer.type != "MultiheadAttention",
        "parameters": parameters,
    }


def parameter(run: Recording, leaf: LeafRecord, status: str, stops: dict[LeafRecord, CallSite]) -> Json:
    reason, site = statuses.disuse(leaf) if status in ("none", "frozen") else (None, None)
    if status == "none" and reason != "target" and (leaf.cut or leaf in stops):
        reason, site = "cut", leaf.cut or stops[leaf]
    norm = leaf.norm if leaf.health.norm is None or leaf.nonfinite else leaf.health.norm
    return {
        "name": run.registry.name(leaf),
        "shape": list(leaf.shape),
        "device": leaf.device,
        "status": status,
        "norm": norm if norm is not None and math.isfinite(norm) else None,
        "ever_nonzero": leaf.fed,
        "optimised": bool(leaf.optimizers) or leaf.updated,
        "since": statuses.since(leaf, status),
        "reason": reason,
        "reason_at": span(site),
        "sharded": leaf.is_sharded,
    }
