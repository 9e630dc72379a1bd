"""Turns what the baseline has noted into a tape for the trials, and a description for gradsense."""

from __future__ import annotations

import math
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..recording.core import graphs, optable, variables
from ..recording.core.graphs import Graph, Node
from ..recording.core.sender import Place, span
from ..recording.core.sites import Locator, outwards
from .orders import HeldKind
from .stops import Held, SegmentLog
from .suppliers import Supply
from .tape import Action, HoldChange, HoldOperand, Key, MoveLeaf, WatchInput, WeighTensor, dot

SEGMENT, OPERATION = "gradsense.segment", "gradsense.operation"  # in a node's metadata
_SUMMING = optable.words("add sub neg sum mean stack")
_EMBEDDINGS = ("embedding", "embedding_bag")
_SMALLEST_WEIGHT = 0.01  # a leaf that is all zeros is moved as if its elements had this size


class TapeActions:
    def __init__(
        self, logs: Sequence[SegmentLog], first: int, graph: Graph, leaves: Sequence[Tensor]
    ) -> None:
        self.by_key: dict[Key, list[Action]] = defaultdict(list)
        self._first, self._graph, self._terms = first, graph, _terms_of(graph)
        self._stops: dict[tuple[str, Place, str], int] = {}
        self._sources: dict[int, set[int]] = defaultdict(set)  # the leaves behind each separate pass
        self._first_uses: dict[int, tuple[Key, int]] = {}
        self.values: dict[int, Tensor] = {}  # of each leaf, by its id
        self.embeddings = {id(use.leaf) for log in logs for use in log.uses if use.key[2] in _EMBEDDINGS}
        self._rounded = {storage for log in logs for storage in log.rounded}
        numbers = {id(leaf): number for number, leaf in enumerate(leaves)}
        for log in logs:
            for key, position, leaf, value in log.uses:
                if id(leaf) in numbers:
                    self.by_key[key].append(MoveLeaf(position, numbers[id(leaf)], value))
                    self._first_uses.setdefault(id(leaf), (key, position))
                    self.values[id(leaf)] = value
            for key, result in log.results:
                self.by_key[key].append(result)
        self._add_held([held for log in logs for held in log.held], numbers)
        for key, leaf in (watched for log in logs for watched in log.inputs if self._sources):
            if id(leaf) in numbers:
                self.by_key[key].append(WatchInput(numbers[id(leaf)]))

    @property
    def stops(self) -> list[dict[str, Any]]:
        return [{"kind": kind, "site": span(place), "name": name} for kind, place, name in self._stops]

    @property
    def passes(self) -> list[dict[str, Any]]:
        return [{"stop": stop, "leaves": sorted(leaves)} for stop, leaves in self._sources.items()]

    def _number(self, kind: str, place: Place, name: str = "") -> int:
        return self._stops.setdefault((kind, place, name), len(self._stops))

    def _add_held(self, all_held: list[Held], numbers: dict[int, int]) -> None:
        kinds = {held: self._kind(held) for held in all_held}
        stops = {held: self._number(kind, held.site) for held, kind in kinds.items()}
        feeds: dict[Held, set[int]] = defaultdict(set)
        for held, kind in kinds.items():
            if kind == "separate-pass":
                behind = _graph_behind(held).variables
                self._sources[stops[held]].update(numbers[id(leaf)] for leaf in behind if id(leaf) in numbers)
            for feeder in held.feeders if kind not in ("detach", "carried") else ():
                feeds[feeder].add(stops[held])
        self.fed = sorted(set[int]().union(*feeds.values()))
        for held, stop in stops.items():
            self.by_key[held.key].append(
                HoldChange(stop, held.value)
                if held.written
                else HoldOperand(held.position, stop, held.value, tuple(feeds[held]), held.is_new_leaf)
            )

    def _kind(self, held: Held) -> HeldKind:
        if held.kind == "overwrite" and held.written in self._rounded:
            return "rounded-write"
        if held.kind == "trip" and held.node in self._terms and held.value.numel() == 1:
            return "loss-weight"
        if held.kind == "trip" and self._is_separate_pass(held):
            return "separate-pass"
        is_old = held.node is not None and held.node.metadata.get(SEGMENT, self._first) < self._first
        return "carried" if is_old and held.enters_graph else held.kind

    def _is_separate_pass(self, held: Held) -> bool:
        """Whether the value comes from layers that ran for it alone, so that no graph was cut in two."""
        nodes = _graph_behind(held).stamps
        operations = {node.metadata.get(OPERATION) for node in nodes}
        # Nobody asks for the graph of a derivative unless it is to be differentiated.
        is_forward = "grad" not in operations and not operations.isdisjoint(optable.LAYERS)
        return is_forward and self._graph.stamps.keys().isdisjoint(nodes)

    def add_supplies(self, supplies: Sequence[Supply]) -> None:
        """One call that behaves as a surrogate shows that all from its place are meant."""
        meant = {supply.place: supply.kind for supply in supplies if supply.kind in ("surrogate", "reversal")}
        for kind, place, name, weighings in supplies:
            stop = self._number(meant.get(place, kind), place, name)
            for at, position, gradient, is_result, is_claim in weighings:
                use = self._first_uses.get(id(at)) if isinstance(at, Tensor) else (at, position)
                if use:
                    self.by_key[use[0]].append(WeighTensor(use[1], stop, gradient, is_result, is_claim))


def _terms_of(graph: Graph) -> set[Node]:
    """The nodes that reach the loss through nothing but sums and constant factors."""
    terms = [node for node, consumer in graph.consumers.items() if consumer is None]
    for node in terms:
        kind, operands = graphs.kind(node), graphs.children(node)
        if kind in _SUMMING or (kind in ("mul", "div") and len(operands) == 1):
            terms += [operand for operand in operands if graph.consumers[operand] is node]
    return set(terms)


def _graph_behind(held: Held) -> Graph:
    return Graph(one.node for one in (held, *held.feeders))


def directions(
    value: Tensor, gradient: Tensor | None, is_embedding: bool, generator: Any
) -> tuple[Tensor, Tensor, dict[str, float]]:
    """Two moves of the leaf's own size, along its gradient and at random, and autograd's slopes for them."""
    root = math.sqrt(value.numel())
    size = max(math.sqrt(dot(value, value)), _SMALLEST_WEIGHT * root)
    across = torch.randn(value.shape, generator=generator, dtype=value.dtype, device="cpu").mul_(size / root)
    norm = 0.0 if gradient is None else math.sqrt(dot(gradient, gradient))
    if gradient is None or not norm:
        return across, across, {"gradient": 0.0, "random": 0.0, "spread": 0.0}
    if is_embedding:
        across.mul_(gradient != 0)  # its padding row is used, and is meant to get nothing
    slopes = {"gradient": norm * size, "random": dot(gradient, across), "spread": norm * size / root}
    return gradient / norm * size, across, slopes


def names(leaves: Collection[Tensor], locator: Locator) -> list[str]:
    """The user's expression for each leaf's module, or for the leaf if it has none."""
    found: dict[int, str] = {}
    bare: dict[int, str] = {}
    for name, value in variables.held(reversed(list(outwards(sys._getframe()))), locator):
        if variables.is_a(value, Tensor):
            bare[id(value)] = name
        elif variables.is_a(value, nn.Module) and "_modules" in vars(value):
            for path, parameter in nn.Module.named_parameters(value, prefix=name):
                module = path.rpartition(".")[0]
                # The longest path is the one from the model, and not from a variable that holds one layer.
                if module.count(".") > found.get(id(parameter), "").count(".") or id(parameter) not in found:
                    found[id(parameter)] = module
    return [found.get(id(leaf)) or bare.get(id(leaf), "unnamed tensors") for leaf in leaves]
