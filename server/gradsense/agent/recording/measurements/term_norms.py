"""The gradient of each term by itself, measured without changing the run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.autograd.function import FunctionCtx
from torch.autograd.graph import GradientEdge

from ..core import tensors, valueflow
from ..core.passes import Pass
from ..core.recording import Recording
from .terms import GraphSummand

# Nodes whose code is unknown, and those that spoil their workspace.
_OPAQUE = ("CppFunction", "CudnnRnn", "MiopenRnn")


class Taps:
    """Hooks that take the norm of what one backward brings each leaf, whatever its `.grad` holds."""

    def __init__(self, variables: Sequence[Tensor], discard: bool = False) -> None:
        self._arrived: list[list[Tensor | None]] = [[] for _ in variables]
        self._discard = discard
        self._handles = [
            variable.register_hook(partial(self._arriving, arrived))  # type: ignore[no-untyped-call]
            for variable, arrived in zip(variables, self._arrived)
        ]

    def _arriving(self, arrived: list[Tensor | None], gradient: Tensor | None) -> Tensor | None:
        if gradient is None:
            return None
        with torch._C.DisableTorchFunction():
            arrived.append(tensors.norm(gradient.coalesce() if gradient.is_sparse else gradient))
            # So that the extra backward never holds a second set of gradients.
            is_dropped = self._discard and tensors.is_ordinary(gradient)
            return gradient.new_zeros(()).expand_as(gradient) if is_dropped else None

    def remove(self) -> None:
        while self._handles:
            self._handles.pop().remove()

    def norms(self) -> list[float | None]:
        """The norm at each leaf. None after several arrivals, as from checkpoints: norms do not add up."""
        return tensors.numbers([arrived[0] if len(arrived) == 1 else None for arrived in self._arrived])


def obstacle(run: Recording, current: Pass) -> str:
    """Why a second backward through this graph might have a side effect; "" if it cannot."""
    if torch.__version__ < (2, 5):  # type: ignore[operator]
        return "torch 2.4"
    if run.saved_tensor_hooks:
        return "checkpointing or saved-tensor hooks"
    for node, stamp in current.graph.stamps.items():
        if isinstance(node, FunctionCtx) or type(node).__name__.startswith(_OPAQUE):
            return f"a backward that may keep state ({node.name()})"
        if stamp.hooked:
            return "gradient hooks"
    # Hooks on nodes cannot be seen, but the user's text would have to fetch the node.
    files = run.locator.user_files
    hooks = (valueflow.mentions_anywhere(files, name) for name in (".register_hook", ".register_prehook"))
    if any(hooks) or any(variable._backward_hooks for variable in current.graph.variables):
        return "gradient hooks"
    if any(leaf.is_sharded for leaf in current.leaves):
        return "sharding"
    return "anomaly detection" if torch.is_anomaly_enabled() else ""


def norms_of(
    run: Recording, summands: Sequence[GraphSummand], variables: Sequence[Tensor]
) -> list[float | None]:
    """The gradient norms of some summands, by an extra backward that leaves the graph and `.grad` alone."""
    live = [summand for summand in summands if summand.node is not None]
    taps = Taps(variables, discard=True)
    try:
        with _unseen(run):
            edges = [GradientEdge(summand.node, summand.output) for summand in live]
            seeds = list(map(_seed, live))
            torch.autograd.grad(edges, variables, seeds, retain_graph=True, allow_unused=True)
        return taps.norms()
    except RuntimeError:  # it is out of memory, or the program's own backward is about to raise
        return [None] * len(variables)
    finally:
        taps.remove()


def _seed(summand: GraphSummand) -> Tensor:
    if isinstance(summand.seed, Tensor):
        return summand.seed
    like = summand.node._input_metadata[summand.output]
    return torch.full(like.shape, summand.seed, device=like.device, dtype=like.dtype)


@contextmanager
def _unseen(run: Recording) -> Iterator[None]:
    run.thread.unseen = True
    try:
        yield
    finally:
        run.thread.unseen = False
