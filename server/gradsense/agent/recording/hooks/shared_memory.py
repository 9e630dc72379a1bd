"""Tensors that share memory with NumPy arrays, whose writes neither torch nor we can see.

Their values are fingerprinted when a graph may save them, and compared before its backward.
"""

from __future__ import annotations

import ast
from collections import deque
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..core import graphs, syntax, tensors, valueflow
from ..core.calls import OperationCall
from ..core.cuts import Cuts
from ..core.notes import SHARED
from ..core.recording import Recording, Schedule
from ..core.sites import CallSite


class Fingerprint(NamedTuple):
    memory: int
    values: Tensor  # an alias without a graph
    fingerprint: Tensor
    clock: int
    site: CallSite  # where the memory became shared


class SharedMemory:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._schedule = Schedule(first=32)
        self._sites: dict[int, CallSite] = {}
        self._readings: deque[Fingerprint] = deque(maxlen=32)
        self.watching = False

    def install(self) -> None:
        self._run.after(torch, "from_numpy", self._from_numpy)

    def _from_numpy(self, frame: FrameType, tensor: Tensor, array: Any) -> None:
        site = self._run.locator.direct(frame, "from_numpy")
        if site is not None:
            note = self._run.notes.of(tensor)
            note.taint, note.made = self._cuts.entering(site), site
            self.imported(site, [array], tensor)

    def imported(self, site: CallSite | None, arguments: Any, tensor: Tensor) -> None:
        if site is None or not arguments or type(arguments[0]).__name__ != "ndarray":
            return
        if tensors.is_ordinary(tensor) and arguments[0].__array_interface__["data"][0] == tensor.data_ptr():
            self._share(site, tensor)

    def exported(self, site: CallSite, tensor: Tensor) -> None:
        if tensors.is_ordinary(tensor) and tensor.is_cpu:
            self._share(site, tensor)
            self._read(site, tensor)

    def _share(self, site: CallSite, tensor: Tensor) -> None:
        if len(self._sites) > 1024:
            self._sites.clear()
        self._sites[tensors.memory(tensor)] = site
        self._run.notes.of(tensor).taint |= SHARED
        self.watching = True

    def used(self, call: OperationCall, output: Tensor) -> None:
        notes = self._run.notes
        for tensor in call.inputs:
            site = self._sites.get(tensors.memory(tensor)) if notes.taint(tensor) & SHARED else None
            if site is not None and graphs.node_of(output) is not None:
                self._read(site, tensor)
            elif site is not None and tensors.memory(output) == tensors.memory(tensor):
                notes.of(output).taint |= SHARED

    def _read(self, site: CallSite, tensor: Tensor) -> None:
        if tensor.numel() <= 1 << 20 and self._schedule.due(site) and tensors.may_compute():
            fingerprint = tensors.fingerprint(tensor)
            if fingerprint is not None:
                reading = Fingerprint(
                    tensors.memory(tensor), tensor.detach(), fingerprint, self._run.clock, site
                )
                self._readings.append(reading)

    def changed(self) -> Iterator[Fingerprint]:
        while self._readings:
            reading = self._readings.popleft()
            if tensors.differs(reading.fingerprint, reading.values):
                yield reading


def writing_statement(site: CallSite) -> tuple[ast.AST, str]:
    """The first statement that writes into the array shared at `site`, or else that call."""
    node = site.node
    imported = syntax.called(node) not in ("numpy", "") and isinstance(node, ast.Call) and node.args
    array = node.args[0] if imported and isinstance(node, ast.Call) else node
    reads = valueflow.reads_of(array) if imported else sorted(valueflow.computed_from((site,)), key=_position)
    if imported and isinstance(array, ast.Name):
        reads += valueflow.mentions(syntax.module(array), array.id)
    for read in reads:
        outer = syntax.parent(read)
        is_item = (
            isinstance(outer, ast.Subscript) and isinstance(outer.ctx, ast.Store) and outer.value is read
        )
        is_output = isinstance(outer, ast.keyword) and outer.arg == "out"
        if is_item or is_output or (isinstance(outer, ast.AugAssign) and outer.target is read):
            return syntax.statement(read), syntax.name_of(read)
    return node, syntax.name_of(array)


def _position(node: ast.AST) -> tuple[int, int]:
    return syntax.start(node) if hasattr(node, "lineno") else (0, 0)
