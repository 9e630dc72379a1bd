"""Finds the writes that a saved tensor has met, whether torch noticed them or not."""

from __future__ import annotations

import re
from collections.abc import Iterator

import torch
from torch import Tensor

from ..core import graphs, tensors
from ..core.graphs import Graph, Node, Stamp
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sender import Incident, Place
from ..core.sites import CallSite
from ..core.tracebacks import MODIFIED
from ..hooks.shared_memory import SharedMemory, writing_statement
from ..hooks.writes import WriteRecord, Writes

_VERSIONS = re.compile(r"\[\S+ \[([\d, ]*)\]\].*expected version (\d+)", re.DOTALL)


class SavedTensors:
    def __init__(self, run: Recording, writes: Writes, shared: SharedMemory) -> None:
        self._run, self._writes, self._shared = run, writes, shared
        self._schedule = Schedule(first=8)
        self._storages: dict[int, int] = {}  # numbered, since addresses differ from run to run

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

    def modified(self, current: Pass, node: Node, tensor: Tensor | None, text: str) -> Json:
        """The `SavedTensor` for what `offender` has found."""
        shape, expected = _described(text)
        memory = tensors.memory(tensor) if tensor is not None else 0
        saved = current.graph.stamps[node]

        def is_it(other: int, size: tuple[int, ...]) -> bool:
            return other == memory if memory else sorted(size) == sorted(shape)

        later = (w for w in self._writes.log if w.clock >= saved.clock and w.version >= expected)
        logged = next((w for w in later if is_it(w.memory, w.shape) and not w.is_hidden), None)
        writes = []
        for leaf, variable in self._alive():
            if leaf.last_step > saved.clock and is_it(tensors.memory(variable), tuple(variable.shape)):
                writes.append(_write(leaf.stepped_at, "step", self._run.registry.name(leaf)))
            if variable.grad is not None and memory and tensors.memory(variable.grad) == memory:
                writes.append(_write(leaf.last_backward, "backward", f"{self._run.registry.name(leaf)}.grad"))
        if logged is not None:  # if it found the version as it was saved, nothing came before it
            position = 0 if logged.version == expected else len(writes)
            writes.insert(position, _write(logged.node, logged.how, logged.name))
        writes = writes or [_write(_unseen_writer(current.graph, saved), "method", "")]
        return {**self._saved_tensor(current, node, memory, writes), "version": expected}

    def _alive(self) -> Iterator[tuple[LeafRecord, Tensor]]:
        for leaf in self._run.registry.leaves:
            tensor = leaf.note.tensor
            if tensor is not None and tensor.is_leaf and tensors.is_ordinary(tensor):
                yield leaf, tensor

    def silent(self, current: Pass) -> list[Incident]:
        """The writes that bumped no version, found before a backward. They count only if it succeeds."""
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
        found: list[tuple[int, int, Json]] = []  # the memory, the time, and the write
        for write in unseen:
            if write.memory in savers and _changed_values(write):
                found.append((write.memory, write.clock, _unnoticed(write.site, "data", write.name)))
        for reading in readings:
            if reading.memory in savers and not any(w.memory == reading.memory for w in unseen):
                site, name = writing_statement(reading.site)
                found.append((reading.memory, reading.clock + 1, _unnoticed(site, "numpy", name)))
        for leaf, variable in self._alive() if stepped else ():
            if (memory := tensors.memory(variable)) in savers:
                step = _unnoticed(leaf.stepped_at, "step", self._run.registry.name(leaf))
                found.append((memory, leaf.last_step, step))
        items: dict[Place, Json] = {}
        for memory, clock, written in found:
            node = self._saver(current, savers.get(memory), clock)
            if node is not None:
                items.setdefault(written["site"], self._saved_tensor(current, node, memory, [written]))
        return [Incident(site, saved_tensors=[item]) for site, item in items.items()]

    def _saved_tensor(self, current: Pass, node: Node, memory: int, writes: list[Json]) -> Json:
        saved = current.graph.stamps[node]
        return {
            "writes": [write for write in writes if write["site"] is not None],
            "backward": current.visit.as_json(),
            "site": saved.site,
            "operation": saved.operation or graphs.kind(node),
            "storage": self._storages.setdefault(memory, len(self._storages)),
        }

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


def _write(site: Place, how: str, name: str) -> Json:
    return {"site": site, "how": how, "name": name}


def _unnoticed(site: Place, how: str, name: str) -> Json:
    return {**_write(site, how, name), "bumps_version": False, "changes_values": True}


def _described(text: str) -> tuple[tuple[int, ...], int]:
    """The shape of the tensor that an error speaks of, and the version at which it was saved."""
    match = _VERSIONS.search(text)
    return (tuple(map(int, re.findall(r"\d+", match[1]))), int(match[2])) if match else ((), 0)


def _unseen_writer(graph: Graph, saved: Stamp) -> CallSite | None:
    """The likeliest site of a write by native code: `max_norm` into a table, or DDP into a buffer."""
    later = sorted((s for s in graph.stamps.values() if s.clock > saved.clock), key=lambda stamp: stamp.clock)
    for stamp in later:
        if stamp.operation.startswith("embedding") and not saved.operation.endswith("norm"):
            return stamp.site
        if (stamp.site, stamp.operation) == (saved.site, saved.operation):
            return next((site for site in stamp.stack if site not in saved.stack), stamp.site)
    return saved.site


def _changed_values(write: WriteRecord) -> bool:
    return write.fingerprint is not None and not torch.equal(*write.fingerprint.nan_to_num())
