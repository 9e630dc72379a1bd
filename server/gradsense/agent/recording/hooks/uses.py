"""Which parameters are computed with, and what a value came from that its graph does not show."""

from __future__ import annotations

import ast
from typing import NamedTuple, Union

import torch
from torch import Tensor, nn

from ..core import graphs, valueflow
from ..core.calls import OperationCall
from ..core.cuts import CutRecord
from ..core.leaves import LeafRecord
from ..core.recording import Recording, Schedule
from ..core.sites import Stack

_MOST_SOURCES = 8192


class UntrackedUse(NamedTuple):
    """A use of a parameter by an operation that gives it no place in a graph."""

    leaf: LeafRecord
    is_frozen: bool  # or else grad mode was off


Source = Union[UntrackedUse, CutRecord]


class Uses:
    """Gives each source that leaves no mark in a graph a bit, which follows the values computed from it."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        self._bits: dict[Source, int] = {}
        self._late_cuts: dict[Stack, CutRecord] = {}
        self._walks = Schedule(first=12)
        self._escapes: dict[Stack, int] = {}
        self.escaped: dict[ast.AST, int] = {}  # the sources whose numbers go into each node of the text

    def computed(self, call: OperationCall, outputs: list[Tensor]) -> None:
        for tensor in call.inputs:
            leaf = self._leaf(tensor)
            # Alone and without a graph, it is only being converted or logged.
            if leaf and not leaf.used_at and (len(call.inputs) > 1 or graphs.node_of(outputs[0]) is not None):
                leaf.used_at = call.site
        self.spread(call, outputs)

    def spread(self, call: OperationCall, outputs: list[Tensor]) -> None:
        """Gives the sources of an operation's inputs to its results, or to the tensors that it writes."""
        sources = self.escaped.get(call.site.node, 0) if self.escaped and call.site else 0
        for tensor in call.inputs:
            sources |= self._sources_of(tensor)
        for output in outputs if sources else ():
            self._run.notes.of(output).sources |= sources
            if (stamp := graphs.stamp_of(graphs.node_of(output))) is not graphs.UNKNOWN:
                stamp.sources |= sources

    def escape(self, call: OperationCall) -> None:
        """Notes the expressions that a value's sources will go into, now that it has left torch."""
        sources, place = self._sources_of(call.inputs[0]), call.stack[:3]
        if sources & ~self._escapes.get(place, 0):
            self._escapes[place] = self._escapes.get(place, 0) | sources
            for node in valueflow.computed_from(call.stack):
                self.escaped[node] = self.escaped.get(node, 0) | sources

    def cut_late(self, call: OperationCall, how: str, output: Tensor) -> None:
        """Records a cut of a graph that a backward has freed. It costs nothing, but is a stop on the map."""
        place = call.stack[:3]
        cut = self._late_cuts.get(place) or self._late_cuts.setdefault(place, CutRecord(place[0], how, 0))
        if self._walks.due(cut):
            cut.leaves.update(self._run.leaves(graphs.variables_under(*call.live)))
        self._run.notes.of(output).sources |= self._bit(cut)

    def among(self, bits: int) -> list[Source]:
        return [source for source, bit in self._bits.items() if bit & bits] if bits else []

    def _leaf(self, tensor: Tensor) -> LeafRecord | None:
        # A parameter may be older than the recording.
        return self._run.leaf(tensor) if type(tensor) is nn.Parameter else self._run.registry.known(tensor)

    def _sources_of(self, tensor: Tensor) -> int:
        """The bits of a tensor's sources. A parameter inherits none, since copied weights are new weights."""
        note = self._run.notes.by_id.get(id(tensor))
        if note is None or note.leaf is None or not note.leaf.is_parameter:
            return note.sources if note else 0
        if tensor.requires_grad and torch.is_grad_enabled():
            return 0
        return self._bit(UntrackedUse(note.leaf, not tensor.requires_grad))

    def _bit(self, source: Source) -> int:
        bit = self._bits.get(source, 0)
        if not bit and len(self._bits) < _MOST_SOURCES:
            bit = self._bits[source] = 1 << len(self._bits)
        return bit
