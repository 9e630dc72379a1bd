"""The run that records real steps, one for each different backward, and serves the trials of each."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import threading
import time
from collections.abc import Callable
from io import FileIO
from typing import Any

import torch
from torch import Tensor, nn

from ..protocol import Scratch
from ..recording.core import graphs
from ..recording.core.graphs import Graph
from ..recording.core.sender import span
from ..recording.core.sites import CallSite
from . import export
from .following import BackwardRoots, FollowedCall, Following, aside, plain_tensors
from .forking import ForkPoint, can_fork
from .module_hooks import BackwardHookWatcher
from .orders import order_path
from .stops import SegmentLog, Stops
from .suppliers import Suppliers, Supply
from .tape import Tape, dot, kept
from .trials import Replay

_MOST_SEGMENTS = 16  # that one loss may span
_POLL_SECONDS = 0.002


class _Segment:
    def __init__(self) -> None:
        self.log = SegmentLog()
        self.began = 0.0  # when a leaf was first used
        self.fork: ForkPoint | None = None
        self.batch: list[Any] = []  # from a worker, if one ends the segment
        self.needs_workers = False  # a fork would use those that serve this process


class BaselineRun:
    def __init__(self, following: Following, scratch: Scratch, skipped: int) -> None:
        self._following, self._scratch = following, scratch
        self._to_skip = skipped  # backward passes
        self._stops, self._suppliers = Stops(following), Suppliers(following)
        BackwardHookWatcher(self._suppliers, following.locator).install()
        self._segments: dict[int, _Segment] = {}
        self._checked: dict[CallSite | None, set[int]] = {}  # the leaves that each place has been checked for
        self._orders = 0
        self.next_segment()

    def next_segment(self) -> None:
        if self._to_skip:
            return
        number = self._following.segment
        if (old := self._segments.pop(number - _MOST_SEGMENTS, None)) and old.fork:
            old.fork.close()
        self._segments[number] = _Segment()
        self._stops.log = self._segments[number].log

    def batch_from_worker(self, fetch: Callable[[], Any], is_first: bool) -> Any:
        segment = self._segments.get(self._following.segment, _Segment())
        segment.needs_workers = True
        batch = fetch()
        if not is_first:  # or the step has started the workers too
            with contextlib.suppress(Exception):  # it cannot be copied
                segment.batch, segment.needs_workers = [copy.deepcopy(batch)], False
        return batch

    def operation(self, operation: FollowedCall) -> Any:
        segment, info = self._segments.get(self._following.segment), operation.info
        if segment and not segment.began and operation.uses_a_leaf:
            segment.began = time.monotonic()
            if replay := self._fork(segment):
                return replay.operation(operation)
        if operation.is_inside:
            self._suppliers.inside(operation)
        if info.name == "register_hook" and len(operation.args) == 2:
            return self._suppliers.hooked(operation)
        if segment is None:
            result = operation.run(*operation.args, **operation.kwargs)
        elif info.role == "apply" and not operation.is_inside:
            result = self._suppliers.applied(operation, self._stops.run)
        else:
            result = self._stops.run(operation)
        for node in filter(None, map(graphs.node_of, plain_tensors([result]))):
            node.metadata.setdefault(export.SEGMENT, self._following.segment)
            node.metadata.setdefault(export.OPERATION, info.name)
        return result

    def _fork(self, segment: _Segment) -> Replay | None:
        """Leaves a process waiting here. In each trial that comes of it, returns the new follower."""
        if not can_fork():
            return None
        fork, following = ForkPoint(self._scratch), self._following
        try:
            trial = fork.open()
        except OSError:  # no memory for it
            return None
        if trial is None:
            segment.fork = fork
            return None
        following.owner = os.getpid(), threading.get_ident()
        following.follower = replay = Replay(following, self._scratch, *trial)
        return replay

    def backward(self, loss: BackwardRoots, run: Callable[[], None]) -> None:
        if self._to_skip:
            self._to_skip -= 1
            run()
            return
        graph, last = Graph(map(graphs.node_of, loss.roots)), self._following.segment
        first = min((node.metadata.get(export.SEGMENT, last) for node in graph.stamps), default=last)
        reached = set(map(id, filter(self._is_weight, graph.variables)))
        is_repeat = loss.site in self._checked and reached <= self._checked[loss.site]
        if is_repeat or first not in self._segments:
            self._scratch.send("passed", site=span(loss.site), is_repeat=is_repeat)
            run()
            return
        self._checked.setdefault(loss.site, set()).update(reached)
        segments = [self._segments[number] for number in range(first, last + 1)]
        seconds = time.monotonic() - (segments[0].began or time.monotonic())
        description = self._record(loss, run, graph, first, segments)
        fork = None if any(segment.needs_workers for segment in segments) else segments[0].fork
        self._scratch.send(
            "baseline", site=span(loss.site), seconds=seconds, can_fork=bool(fork), **description
        )
        while (order := self._next_order()) and fork:
            fork.order(last, order)

    def _trained(self, leaves: list[Tensor]) -> list[Tensor]:
        """Without the inputs that require grad, unless there is nothing else."""
        return list(filter(self._is_weight, leaves)) or leaves

    def _is_weight(self, leaf: Tensor) -> bool:
        return isinstance(leaf, nn.Parameter) or id(leaf) in self._following.stepped

    def _record(
        self, loss: BackwardRoots, run: Callable[[], None], graph: Graph, first: int, segments: list[_Segment]
    ) -> dict[str, Any]:
        logs = [segment.log for segment in segments]
        batches = {number: batch for number, one in enumerate(segments, first) for batch in one.batch}
        used = {id(use.leaf): use.leaf for log in logs for use in log.uses if use.leaf.numel()}
        leaves = self._trained(list(used.values()))
        with aside():
            upstream = list(map(kept, loss.upstream))
            value = sum(map(dot, upstream, loss.roots))
        actions = export.TapeActions(logs, first, graph, leaves)
        gradients, supplies = self._differentiate(run, graph)
        actions.add_supplies(supplies)
        generator = torch.Generator().manual_seed(0)
        with aside():
            moves = [
                export.directions(
                    actions.values[id(t)], gradients.get(id(t)), id(t) in actions.embeddings, generator
                )
                for t in leaves
            ]
        directions = {"gradient": [move[0] for move in moves], "random": [move[1] for move in moves]}
        Tape(first, self._following.segment, dict(actions.by_key), directions, upstream, batches).save(
            self._scratch
        )
        names = export.names(leaves, self._following.locator)
        return {
            "loss": value,
            "precision": max((torch.finfo(root.dtype).eps for root in loss.roots), default=0.0),
            "leaves": [{"module": name, **move[2]} for name, move in zip(names, moves)],
            "unseen": sum(id(leaf) not in used for leaf in self._trained(graph.variables)),
            "stops": actions.stops,
            "fed": actions.fed,
            "passes": actions.passes,
        }

    def _differentiate(self, run: Callable[[], None], graph: Graph) -> tuple[dict[int, Tensor], list[Supply]]:
        """Takes each gradient as it arrives: `.grad` may hold earlier ones, or be cleared by a hook."""
        gradients: dict[int, Tensor] = {}

        def watch(node: Any) -> Any:
            def arrived(given: Any) -> None:
                if given[0] is not None:
                    gradients[key] = kept(given[0]) + gradients[key] if key in gradients else kept(given[0])

            key = id(node.variable)
            return node.register_prehook(arrived)

        handles = [watch(node) for node in graph.consumers if node not in graph.stamps]
        supplies: list[Supply] = []
        self._suppliers.supplies = supplies
        try:
            run()
        finally:
            self._suppliers.supplies = None
            for handle in handles:
                handle.remove()
        return gradients, supplies

    def _next_order(self) -> object:
        path = order_path(self._scratch, self._orders)
        self._orders += 1
        while not os.path.exists(path):
            time.sleep(_POLL_SECONDS)
        with FileIO(path) as file:
            return json.load(file)
