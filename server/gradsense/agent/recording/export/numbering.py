"""The position of each leaf, module and optimizer in one exported trace."""

from __future__ import annotations

from collections.abc import Iterable

from ..core.leaves import LeafRecord, ModuleRecord, OptimizerRecord
from ..core.recording import Recording
from .flow_table import layers_in_use

_MOST_LOOSE = 200


class RunNumbering:
    """Gives each record its position: first the leaves on the map, then any that an item refers to."""

    def __init__(self, run: Recording) -> None:
        self.layers = layers_in_use(run)
        loose = {
            leaf.key: leaf for leaf in list(run.registry.leaves) if leaf.layer is None and _is_trained(leaf)
        }
        shown = [*(leaf for own in self.layers.values() for leaf in own), *list(loose.values())[:_MOST_LOOSE]]
        self.shown = {leaf: number for number, leaf in enumerate(shown)}
        self.leaves = dict(self.shown)
        self.modules: dict[ModuleRecord, int] = {}
        self.optimizers: dict[object, list[OptimizerRecord]] = {}  # those of one place for the same leaves
        for record in list(run.registry.optimizers):
            self.optimizer(record)

    def of(self, leaves: Iterable[LeafRecord]) -> list[int]:
        ordered = sorted(leaves, key=lambda leaf: leaf.born)
        return sorted(self.leaves.setdefault(leaf, len(self.leaves)) for leaf in ordered)

    def module(self, layer: ModuleRecord | None) -> int | None:
        if layer is not None and layer not in self.modules:
            self.module(layer.outer)
            self.modules[layer] = len(self.modules)
        return None if layer is None else self.modules[layer]

    def optimizer(self, record: OptimizerRecord) -> object:
        """Numbers an optimizer, and returns its key in `optimizers`."""
        key = record.site, record.leaves
        if record not in self.optimizers.setdefault(key, []):
            self.optimizers[key].append(record)
        return key


def _is_trained(leaf: LeafRecord) -> bool:
    return bool(leaf.key and (leaf.optimizers or leaf.updated or (leaf.is_parameter and leaf.reached)))
