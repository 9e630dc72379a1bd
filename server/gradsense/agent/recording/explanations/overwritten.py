"""Finds the write that spoiled a saved tensor, whether torch noticed it or not."""

from __future__ import annotations

import re
from collections.abc import Iterator

import torch
from torch import Tensor

from ..core import graphs, tensors
from ..core.graphs import Graph, Node, Stamp
from ..core.leaves import LeafRecord
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage, Place
from ..core.sites import CallSite
from ..core.tracebacks import MODIFIED
from ..hooks.shared_memory import SharedMemory, writing_statement
from ..hooks.writes import WriteRecord, Writes

_VERSIONS = re.compile(r"\[\S+ \[([\d, ]*)\]\].*expected version (\d+)", re.DOTALL)


class Overwritten:
    def __init__(self, run: Recording, writes: Writes, shared: SharedMemory) -> None:
        self._run, self._writes, self._shared = run, writes, shared
        self._schedule = Schedule(first=8)

    def offender(self, current: Pass, text: str) -> tuple[Node, Tensor | None] | None:
        """The node that raised `text`, and the tensor that it saved."""
        spoiled = [
            (node, tensor, error)
            for node in current.graph.stamps
            for tensor, error in graphs.saved(node, self._run.saved_tensor_hooks)
            if MODIFIED in error
        ]
        shape, expected = _described(text)

        def unlikeliness(found: tuple[Node, Tensor | None, str]) -> tuple[bool, bool, int]:
            node, tensor, error = found  # a Function raises the same error for all that it saved
            is_other = tensor is not None and (
                tuple(tensor.shape) != shape or tensors.version(tensor) == expected
            )
            return error[:200] != text[:200], is_other, -current.graph.stamps[node].clock

        return min(spoiled, key=unlikeliness)[:2] if spoiled else None

    def explain(self, current: Pass, node: Node, tensor: Tensor | None, text: str) -> FactMessage:
        shape, expected = _described(text)
        memory = tensors.memory(tensor) if tensor is not None else 0
        saved = current.graph.stamps[node]

        def is_it(other: int, size: tuple[int, ...]) -> bool:
            return other == memory if memory else sorted(size) == sorted(shape)

        later = (w for w in self._writes.log if w.clock >= saved.clock and w.version >= expected)
        write = next((w for w in later if is_it(w.memory, w.shape)), None)
        measured = f"it was saved at version {expected}, and changed before the backward"
        if write is not None and write.version == expected:
            return self._fact(current, node, write.node, write.how, write.name, measured)
        for leaf, variable in self._alive():
            name = self._run.registry.name(leaf)
            if leaf.last_step > saved.clock and is_it(tensors.memory(variable), tuple(variable.shape)):
                return self._fact(current, node, leaf.stepped_at, "step", name, measured)
            if variable.grad is not None and memory and tensors.memory(variable.grad) == memory:
                return self._fact(current, node, leaf.last_backward, "backward", f"{name}.grad", measured)
        if write is not None:
            return self._fact(current, node, write.node, write.how, write.name, measured)
        return self._fact(current, node, _unseen_writer(current.graph, saved), "method", "", measured)

    def _alive(self) -> Iterator[tuple[LeafRecord, Tensor]]:
        for leaf in self._run.registry.leaves:
            tensor = leaf.note.tensor
            if tensor is not None and tensor.is_leaf and tensors.is_ordinary(tensor):
                yield leaf, tensor

    def silent(self, current: Pass) -> list[FactMessage]:
        """Before a backward: writes that bumped no version. They count only if it goes on to succeed."""
        oldest = current.graph.oldest or self._run.clock
        if not (self._writes.unseen or self._shared.watching or self._run.last_step > oldest):
            return []
        if not tensors.may_compute():
            return []
        unseen = [write for write in self._writes.unseen if write.clock > oldest]
        self._writes.unseen.clear()
        readings = list(self._shared.changed())
        stepped = self._run.last_step > oldest
        if not (unseen or readings or stepped) or not self._schedule.due(current.site):
            return []
        savers = self._savers(current)
        facts = []
        for write in unseen:
            node = self._saver(current, savers.get(write.memory), write.clock)
            if node is not None and _changed_values(write):
                facts.append(self._silent(current, node, write.site, "data", write.name))
        for reading in readings:
            node = self._saver(current, savers.get(reading.memory), reading.clock + 1)
            if node is not None and not any(w.memory == reading.memory for w in unseen):
                site, name = writing_statement(reading.site)
                facts.append(self._silent(current, node, site, "numpy", name))
        for leaf, variable in self._alive() if stepped else ():
            node = self._saver(current, savers.get(tensors.memory(variable)), leaf.last_step)
            if node is not None:
                facts.append(
                    self._silent(current, node, leaf.stepped_at, "step", self._run.registry.name(leaf))
                )
        return facts

    def _savers(self, current: Pass) -> dict[int, list[Node]]:
        savers: dict[int, list[Node]] = {}
        for node in current.needed_nodes():
            for tensor, _ in graphs.saved(node, self._run.saved_tensor_hooks):
                if tensor is not None and tensors.memory(tensor):
                    savers.setdefault(tensors.memory(tensor), []).append(node)
        return savers

    @staticmethod
    def _saver(current: Pass, nodes: list[Node] | None, before: int) -> Node:
        return next((node for node in nodes or () if 0 < current.graph.stamps[node].clock < before), None)

    def _silent(self, current: Pass, node: Node, site: Place, how: str, name: str) -> FactMessage:
        fact = self._fact(
            current, node, site, how, name, "the backward used the changed values, and raised nothing"
        )
        fact.fields["silent"] = True
        return fact

    @staticmethod
    def _fact(current: Pass, node: Node, site: Place, how: str, name: str, measured: str) -> FactMessage:
        saved = current.graph.stamps[node]
        return FactMessage(
            "SavedOverwritten",
            site,
            measured,
            how=how,
            name=name,
            saved_at=saved.site,
            saved_by=saved.operation or graphs.kind(node),
            backward=current.site,
        )


def _described(text: str) -> tuple[tuple[int, ...], int]:
    """The shape of the tensor that an error speaks of, and the version at which it was saved."""
    match = _VERSIONS.search(text)
    return (tuple(map(int, re.findall(r"\d+", match[1]))), int(match[2])) if match else ((), 0)


def _unseen_writer(graph: Graph, saved: Stamp) -> CallSite | None:
    """Native code wrote: `max_norm` into a table, or DDP into a buffer at the next forward pass."""
    later = sorted((s for s in graph.stamps.values() if s.clock > saved.clock), key=lambda stamp: stamp.clock)
    for stamp in later:
        if stamp.operation.startswith("embedding") and not saved.operation.endswith("norm"):
            return stamp.site
        if (stamp.site, stamp.operation) == (saved.site, saved.operation):
            return next((site for site in stamp.stack if site not in saved.stack), stamp.site)
    return saved.site


def _changed_values(write: WriteRecord) -> bool:
    return write.fingerprint is not None and not torch.equal(*write.fingerprint.nan_to_num())
