"""Hooks on the nodes of one backward.

They only queue the norms of what passes. Nothing is read back until the backward is over, so a GPU is
never made to wait for an operation.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..core import graphs, tensors
from ..core.graphs import Graph, Node

SQUASHING = ("sigmoid", "tanh")


class NodeGradients(NamedTuple):
    """The norms of the gradients that met one node. None stands for no gradient."""

    node: Node
    received: list[float | None]
    passed: list[float | None]
    zeroed: float | None  # the share of the elements that arrived non-zero and left as zero


class Result(NamedTuple):
    """What a node's first output was like."""

    shape: torch.Size
    dtype: torch.dtype


class NodeHooks:
    def __init__(self, graph: Graph, whole: bool, thorough: bool, is_due: bool, examines: bool) -> None:
        self.whole = whole  # every node is hooked, and not only those that can be singular
        self.thorough = thorough  # the norms will be read even if no gradient is bad
        self.is_due = is_due  # all gradients are to be measured, even if nothing is hooked
        self.examines = examines  # they will be searched for dead routes
        self.queued: dict[Node, tuple[int, list[Tensor | None]]] = {}
        self.results: dict[Node, Result] = {}  # if it examines
        nodes = graph.stamps if whole else graph.singular
        self._handles = [node.register_hook(partial(self._passing, node)) for node in nodes]

    def _passing(self, node: Node, passed: Sequence[Any], received: Sequence[Any]) -> None:
        try:
            zeroed = None
            if self.examines and received and received[0] is not None and tensors.is_ordinary(received[0]):
                self.results[node] = Result(received[0].shape, received[0].dtype)
            if self.thorough and graphs.kind(node) in SQUASHING and tensors.is_ordinary(passed[0]):
                arrived = received[0] != 0
                zeroed = (arrived & (passed[0] == 0)).sum() / arrived.sum().clamp(min=1)
            self.queued[node] = len(received), [zeroed, *map(tensors.norm, (*received, *passed))]
        except (RuntimeError, AttributeError):
            pass  # a gradient that cannot be measured must not end the user's backward

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    @cached_property
    def gradients_by_node(self) -> list[NodeGradients]:
        """The norms at each hooked node, in the order in which the nodes ran."""
        numbers = iter(tensors.numbers([size for _, sizes in self.queued.values() for size in sizes]))
        gradients_by_node = []
        for node, (count, sizes) in self.queued.items():
            zeroed, *norms = (next(numbers) for _ in sizes)
            gradients_by_node.append(NodeGradients(node, norms[:count], norms[count:], zeroed))
        return gradients_by_node
