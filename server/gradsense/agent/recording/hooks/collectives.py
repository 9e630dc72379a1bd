"""The collectives of `torch.distributed`, which move numbers and no graph."""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch

from ..core import graphs, optable, tensors
from ..core.cuts import Cuts
from ..core.graphs import Node
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage

_FILLING = optable.words(
    """all_gather all_gather_into_tensor all_gather_single all_to_all all_to_all_single reduce_scatter
    reduce_scatter_tensor"""
)
_REDUCED = "gradsense.reduced"  # in a node's metadata: the call that summed its result
_PRODUCTS = optable.words("mul div mm bmm mv dot")  # kinds of node
_CURVED = optable.SINGULAR | optable.LOSSES | optable.words("square abs relu clamp")


class Collectives:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._has_reduced = False

    def install(self) -> None:
        for name in _FILLING:
            self._run.after(torch.distributed, name, self._gathered)
        self._run.after(torch.distributed, "all_reduce", self._reduced)

    def _gathered(self, frame: FrameType, _: Any, /, *args: Any, **kwargs: Any) -> None:
        run, site = self._run, self._run.locator.direct(frame)
        if site is None or run.thread.invocation is not None or not torch.is_grad_enabled():
            return
        given = tensors.tensors_in([*args, *kwargs.values()])
        bit = self._cuts.record(site, "collective", given)
        for output in (tensor for tensor in given if bit and not tensor.requires_grad):
            run.notes.of(output).taint |= bit

    def _reduced(
        self, frame: FrameType, _: Any, /, tensor: Any, op: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        site, node, ways = self._run.locator.direct(frame), graphs.node_of(tensor), torch.distributed.ReduceOp
        if (
            site
            and node is not None
            and torch.is_grad_enabled()
            and (op is None or op in (ways.SUM, ways.AVG))
        ):
            node.metadata[_REDUCED], self._has_reduced = site, True

    def starting(self, backward: Pass) -> None:
        """Reports each `all_reduce` whose result goes on into a non-linear part of the loss."""
        # A sum of losses is linear up to the root. One that feeds a layer joins a sharded model.
        graph = backward.graph
        for node in graph.stamps if self._has_reduced else ():
            site = node.metadata.get(_REDUCED)
            route = (
                [(later, graph.stamps[later].operation) for later in graph.above(node)][1:] if site else []
            )
            if not any(name in optable.LAYERS for _, name in route) and any(
                _is_curved(*step) for step in route
            ):
                self._run.sender.send(FactMessage("UnrecordedAllReduce", site, sink=backward.site))


def _is_curved(node: Node, operation: str) -> bool:
    if graphs.kind(node) in _PRODUCTS:
        return len(graphs.children(node)) > 1
    return operation in _CURVED
