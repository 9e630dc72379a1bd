"""Which parameters are computed with, and which values come from frozen ones."""

from __future__ import annotations

from torch import Tensor, nn

from ..core import graphs
from ..core.calls import OperationCall
from ..core.leaves import LeafRecord
from ..core.recording import Recording

_MOST_FROZEN = 8192


class Uses:
    """A frozen parameter leaves no mark in the graph, so a bit follows its values until they enter one."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        self._bits: dict[LeafRecord, int] = {}

    def computed(self, call: OperationCall, outputs: list[Tensor]) -> None:
        notes, frozen, inputs = self._run.notes.by_id, 0, call.inputs
        for tensor in inputs:
            note = notes.get(id(tensor))
            if note is None and type(tensor) is nn.Parameter:  # older than the recording
                note = self._run.leaf(tensor).note
            if note is None:
                continue
            leaf = note.leaf
            if leaf is not None:
                # Alone and without a graph, it is only being converted or logged.
                if leaf.used_at is None and (len(inputs) > 1 or graphs.node_of(outputs[0]) is not None):
                    leaf.used_at = call.site
                if leaf.is_parameter and not tensor.requires_grad and len(self._bits) < _MOST_FROZEN:
                    frozen |= self._bits.get(leaf) or self._bits.setdefault(leaf, 1 << len(self._bits))
            frozen |= note.frozen
        for output in outputs if frozen else ():
            stamp = graphs.stamp_of(graphs.node_of(output))
            if stamp is graphs.UNKNOWN:
                self._run.notes.of(output).frozen = frozen
            else:
                stamp.frozen |= frozen

    def frozen_among(self, bits: int) -> list[LeafRecord]:
        return [leaf for leaf, bit in self._bits.items() if bit & bits] if bits else []
