"""One run of the autograd engine, while it lasts."""

from __future__ import annotations

from functools import cached_property
from types import FrameType
from typing import TYPE_CHECKING, Any

from torch import Tensor

from . import tensors
from .calls import is_torch
from .graphs import Graph, Node, Visit
from .notes import SCALED
from .recording import Recording

if TYPE_CHECKING:
    from ..measurements.terms import GraphSummand, Key

_PARAMETERS = ("grad_tensors", "keep_graph", "create_graph", "inputs", "allow_unreachable", "accumulate_grad")


class Pass:
    def __init__(
        self,
        run: Recording,
        frame: FrameType,
        roots: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        nested: bool,
    ) -> None:
        stack, entry = run.locator.trace(frame)
        direct = (
            bool(stack) and entry is not None and entry.co_name in ("backward", "grad") and is_torch(entry)
        )
        self.nested = nested
        self.recomputed = nested and run.thread.recomputing and run.thread.invocation is None
        if self.recomputed:  # a GPU's thread does not have the user's frames, so nor does this one
            stack, direct = (), False
        options = dict(zip(_PARAMETERS, args), **kwargs)
        self.accumulates = bool(options.get("accumulate_grad"))  # `backward`, and not `autograd.grad`
        self.creates_graph = bool(options.get("create_graph"))
        self.inputs: tuple[Any, ...] = tuple(options.get("inputs") or ())
        self.seeds: tuple[Tensor | None, ...] = options.get("grad_tensors") or (None,)
        self.outputs: list[Tensor] = []
        self.taint = self.terms = 0
        nodes, ends = [], []
        for root in roots:
            if not isinstance(root, Tensor):
                nodes.append(root.node)
                continue
            self.outputs.append(root)
            nodes.append(root.grad_fn)
            if nodes[-1] is None and root.requires_grad:
                ends.append(root)
            if note := run.notes.by_id.get(id(root)):
                self.taint, self.terms = self.taint | note.taint, self.terms | note.terms
        self.terms &= ~self.taint
        self.visit = Visit(stack, run.tick(), run.steps, bool(options.get("keep_graph")), self.accumulates)
        self.site = self.visit.site
        self.direct = direct  # the user called `backward` or `autograd.grad`, and no library in between
        self.graph = Graph(nodes)
        self.graph.variables += ends
        self.variables = self.graph.variables
        if self.inputs:
            asked = set(map(id, self.inputs))
            self.variables = [variable for variable in self.variables if id(variable) in asked]
            for leaf in run.leaves(self.graph.variables) if self.accumulates else ():
                leaf.passed_over = True
        self.leaves = run.leaves(self.variables)
        self.named_terms: dict[Key, list[GraphSummand]] | None = None  # if it is among those that are sampled
        self._loss_scale = run.loss_scale if self.taint & SCALED else None

    @cached_property
    def scale(self) -> float:
        """What a GradScaler has multiplied its gradients by."""
        return tensors.numbers([self._loss_scale])[0] or 1.0

    def needed_nodes(self) -> list[Node]:
        """The nodes that will run: with `inputs`, only those that lead to one."""
        if not self.inputs:
            return list(self.graph.stamps)
        users = self.graph.users()
        asked = {id(tensor) for tensor in self.inputs}
        ends = [getattr(tensor, "grad_fn", None) for tensor in self.inputs]
        ends += [node for node in users if id(getattr(node, "variable", None)) in asked]
        needed: dict[Node, None] = {}
        while ends:
            fresh = [user for user in users.get(ends.pop(), ()) if user not in needed]
            needed.update(dict.fromkeys(fresh))
            ends += fresh
        return list(needed)
