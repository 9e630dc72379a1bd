"""Walks autograd graphs. What we know about a node is in its `metadata`, and dies with it.

That also holds across threads, which sequence numbers do not: CUDA runs backward on its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from .optable import words
from .sites import CallSite, Stack, first

if TYPE_CHECKING:
    from ..hooks.sums import Sum
    from .leaves import LeafRecord

Node = Any
_ACCUMULATE = torch._C._functions.AccumulateGrad  # type: ignore[attr-defined]
DIFFERENCES = ("sub", "mseloss", "smoothl1loss", "huberloss")  # kinds of node
REARRANGING = words(
    """view unsafeview reshapealias squeeze unsqueeze expand t transpose permute select slice unbind split
    splitwithsizes cat stack repeat clone tocopy alias"""
)
_STAMP, _MARK = "gradsense.stamp", "gradsense.mark"


class Stamp:
    """The operation that made a node."""

    taint = terms = 0
    entry = ""  # the density, such as `log_prob`, that ran the operation
    in_place = False
    has_data = False  # it has a constant operand that is more than a setting
    weighted = False  # it multiplies by one constant, which may be zero on purpose
    singular = False  # its slope is infinite somewhere
    input_range: tuple[Tensor, ...] = ()  # its least and greatest input
    output_size: Tensor | None = None
    divisor: Tensor | float | None = None  # if it divides one number by a constant
    differentiated = False  # a backward has been through it
    hooked = False  # its result has a hook, or retains its gradient
    discarded_detach: CallSite | None = None  # a `detach()` of its result that stands as a statement
    sources = 0  # what its operands were computed from and no graph shows, as bits of `Uses`
    sum: Sum | None = None  # if it only adds up and scales its operands
    recomputed: Sequence[LeafRecord] = ()  # what a reentrant checkpoint hides from the graph

    def __init__(self, stack: Stack, operation: str, clock: int) -> None:
        self.stack, self.operation, self.clock = stack, operation, clock

    @property
    def site(self) -> CallSite | None:
        return first(self.stack)


UNKNOWN = Stamp((), "", 0)


class Visit:
    """One run of the engine. Only its nodes refer to it, so it lives as long as any of its graph does."""

    def __init__(self, stack: Stack, clock: int, steps: int, retained: bool, accumulates: bool) -> None:
        self.stack, self.site = stack, first(stack)
        self.clock, self.steps = clock, steps
        self.earlier: set[CallSite | None] = set()  # the calls that had been through its graph before it
        self.retained, self.accumulates = retained, accumulates
        self.freed = accumulates and not retained  # all of its graph, which `autograd.grad` need not

    def as_json(self) -> dict[str, Any]:
        """As a `BackwardCall` of the trace."""
        return {
            "site": self.site,
            "moment": self.clock,
            "retains": self.retained,
            "accumulates": self.accumulates,
        }


class Mark(NamedTuple):
    visit: Visit
    consumer: Stamp | None  # what used the node in that visit's graph; None for its root


def node_of(tensor: Tensor) -> Node:
    try:
        return tensor.grad_fn
    except RuntimeError:  # a view that was made under no_grad and has been written since
        return None


def is_leaf(tensor: Tensor) -> bool:
    try:
        return tensor.is_leaf
    except RuntimeError:  # one of several views of a base that has been written since, as under FSDP1
        return False


def stamp(node: Node, origin: Stamp) -> None:
    node.metadata.setdefault(_STAMP, origin)


def stamp_of(node: Node) -> Stamp:
    return UNKNOWN if node is None else node.metadata.get(_STAMP, UNKNOWN)


def mark_of(node: Node) -> Mark | None:
    return None if node is None else node.metadata.get(_MARK)


def stamp_new(nodes: Iterable[Node], origin: Stamp) -> None:
    """Claim the nodes that have no stamp yet, such as those which `create_graph` made."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if node is not None and type(node) is not _ACCUMULATE and _STAMP not in node.metadata:
            node.metadata[_STAMP] = origin
            pending.extend(child for child, _ in node.next_functions)


def children(node: Node) -> list[Node]:
    return [child for child, _ in node.next_functions if child is not None]


def kind(node: Node) -> str:
    """A node's short name: `sqrt` for SqrtBackward0."""
    return type(node).__name__.partition("Backward")[0].lower()


class Graph:
    """Everything beneath some nodes. It keeps them alive, so it must not outlast the observation."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.consumers: dict[Node, Node] = dict.fromkeys(filter(None, roots))
        self.stamps: dict[Node, Stamp] = {}  # nearest to the roots first
        self.marks: dict[Node, Mark] = {}
        self.variables: list[Tensor] = []
        consumers, stamps = self.consumers, self.stamps
        self.singular: list[Node] = []
        queue, oldest, flat = list(consumers), 0, []
        for node in queue:
            if type(node) is _ACCUMULATE:  # only a root
                self.variables.append(node.variable)
                continue
            metadata = node.metadata
            # The inner nodes of a composite operation belong to its output.
            stamps[node] = origin = metadata.get(_STAMP) or stamps.get(consumers[node], UNKNOWN)
            if 0 < origin.clock < oldest or not oldest:
                oldest = origin.clock
            if origin.singular:
                self.singular.append(node)
            if _MARK in metadata:
                self.marks[node] = metadata[_MARK]
            for child, _ in node.next_functions:
                if child is not None and child not in consumers:
                    consumers[child] = node
                    if type(child) is not _ACCUMULATE:
                        queue.append(child)
                    elif (variable := child.variable).__dict__.get("_params"):
                        flat.append(child)
                    else:
                        self.variables.append(variable)
        self.oldest = oldest  # when its first node was made; 0 if it has none
        self.flattened = self._unflatten(flat) if flat else []
        self.variables += self.flattened

    def _unflatten(self, ends: list[Node]) -> list[Tensor]:
        """The original parameters of the views in use, where FSDP1 has split one flat parameter."""
        edges = {edge for node in self.stamps for edge in node.next_functions}
        originals = []
        for end in ends:
            splits = [node for node in self.stamps if node.next_functions[:1] == ((end, 0),)]
            pieces = (i for i, is_padding in enumerate(end.variable._is_padding_mask) if not is_padding)
            for piece, original in zip(pieces, end.variable._params):
                if original.requires_grad and any((split, piece) in edges for split in splits):
                    originals.append(original)
        return originals

    def mark(self, visit: Visit) -> None:
        stamps, marks, consumers = self.stamps, self.marks, self.consumers
        new = tuple.__new__  # a NamedTuple's own is slow
        # That a backward has freed a node must not be forgotten.
        kept = {node for node, mark in marks.items() if mark.visit.freed} if visit.retained else ()
        for node, origin in stamps.items():
            origin.differentiated = True
            if node not in kept:
                node.metadata[_MARK] = new(Mark, (visit, stamps.get(consumers[node])))

    def users(self) -> dict[Node, list[Node]]:
        users: dict[Node, list[Node]] = {}
        for node in self.stamps:
            for child in children(node):
                users.setdefault(child, []).append(node)
        return users

    def user_of(self, variable: Tensor) -> Stamp:
        return self._users.get(id(variable), UNKNOWN)

    @cached_property
    def _users(self) -> dict[int, Stamp]:
        ends = (node for node in self.consumers if type(node) is _ACCUMULATE)
        return {id(node.variable): self.stamps.get(self.consumers[node], UNKNOWN) for node in ends}

    def variables_around(self, avoided: Node) -> list[Tensor]:
        """The leaves that the roots reach without going through `avoided`."""
        queue = [node for node, user in self.consumers.items() if user is None]
        seen = {avoided, *queue}
        for node in queue:
            queue += (fresh := [child for child in children(node) if child not in seen])
            seen.update(fresh)
        return [node.variable for node in queue if type(node) is _ACCUMULATE]

    def above(self, node: Node) -> Iterator[Node]:
        """The shortest way from `node` up to a root."""
        while node is not None:
            yield node
            node = self.consumers.get(node)


def variables_under(*tensors: Tensor) -> list[Tensor]:
    """The leaves that these tensors are, or are computed from."""
    leaves = [tensor for tensor in tensors if tensor.requires_grad and node_of(tensor) is None]
    return leaves + Graph(map(node_of, tensors)).variables


@cache
def _saved_names(node_type: Any) -> list[str]:
    return [name[len("_raw") :] for name in dir(node_type) if name.startswith("_raw_saved_")]


def _raw_saved(node: Node) -> Iterator[tuple[str, Any]]:
    for name in _saved_names(node.__class__):
        raw = getattr(node, "_raw" + name)
        for one in raw if isinstance(raw, tuple) else [raw]:
            yield ("saved_tensors" if isinstance(node, torch.autograd.function.FunctionCtx) else name), one


def is_packed(raw: Any, hooks_used: bool) -> bool:
    """Whether a hook may have packed a saved tensor. An old torch does not say."""
    return getattr(raw, "unpack_hook", True if hooks_used else None) is not None


def saved(node: Node, hooks_used: bool) -> list[tuple[Tensor | None, str]]:
    """What a node saved, each with the error that unpacking it raises, if any.

    Tensors packed by hooks are left alone: unpacking them would rerun a checkpoint.
    """
    found = []
    try:
        for name, raw in _raw_saved(node):
            if raw is None or is_packed(raw, hooks_used):
                continue
            tensor, error = getattr(raw, "data", None), ""
            try:
                unpacked = getattr(node, name)
                tensor = unpacked if tensor is None else tensor
            except RuntimeError as problem:
                error = str(problem)
            for one in tensor if isinstance(tensor, tuple) else [tensor]:
                found.append((one if isinstance(one, Tensor) else None, error))
    except RuntimeError as problem:
        found.append((None, str(problem)))
    return found
