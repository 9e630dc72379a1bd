"""Gradients that turn zero on their way, and the operation that did it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torch import Tensor

from ...counting import SETTLED, counted, listing
from ..core import graphs, optable, tensors
from ..core.cuts import Cuts
from ..core.graphs import Graph, Node, Stamp
from ..core.health import FAINT, VANISHED
from ..core.leaves import LeafRecord
from ..core.optable import words
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..hooks.graph_nodes import SQUASHING, NodeGradients
from . import cancelling, fresh_weights

# Why a kind of node may pass back zeros. Any other, such as a selection, does so by design.
_CAUSES = {
    "flat": words(
        """relu threshold clamp clampmin clampmax hardtanh hardsigmoid hardswish softshrink hardshrink exp elu
        gelu silu softplus maximum minimum abs pow linalgvectornorm maskedfill gridsampler2d gridsampler3d"""
    ),
    "constant": words("softmax logsoftmax nativelayernorm nativegroupnorm"),
    "factor": words("mm addmm bmm convolution mv dot mul"),
    "underflow": words("tocopy prod"),
}
_CAUSE_OF = {kind: why for why, kinds in _CAUSES.items() for kind in kinds}
_BIAS = {"addmm": 0, "convolution": 2}  # it is rightly zero where a loss has only differences
_PENALTIES = words("abs pow linalgvectornorm mul dot")
_NORMALISING = words("softmax log_softmax normalize cosine_similarity layer_norm group_norm batch_norm")
_BENDS = ("ThresholdBackwardBackward0", "LeakyReluBackwardBackward0", "HardtanhBackwardBackward0")
_LONG = 20  # steps


class ZeroSource(NamedTuple):
    stamp: Stamp
    why: str
    leaves: set[LeafRecord]  # beneath it
    is_penalty: bool = False  # a penalty on the weights is rightly flat where they are zero


class Zeros:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._suspects: dict[CallSite, ZeroSource] = {}
        # Each with the backward that showed it.
        self._constant: dict[CallSite, tuple[ZeroSource, CallSite | None]] = {}
        self._flat: set[CallSite] = set()
        self._seeds: dict[CallSite, list[LeafRecord] | None] = {}  # None once a call there had any other seed
        self._balanced: set[LeafRecord] = set()  # biases that a gradient arrived at, whatever it summed to
        self._held_back: set[LeafRecord] = set()  # by weights that start at zero
        self.any_zero = False

    def seeded(self, current: Pass) -> None:
        """Notes, before a backward, whether its incoming gradient was made by `zeros` and never filled."""
        site = current.site
        if site is None or self._seeds.get(site, []) is None:
            return
        is_empty = current.direct and all(map(self._is_blank, current.seeds))
        self._seeds[site] = (current.leaves if current.accumulates else []) if is_empty else None

    def _is_blank(self, seed: Tensor | None) -> bool:
        note = self._run.notes.get(seed)
        is_new = note is not None and note.made is not None and "zeros" in note.made.operation
        # One that requires grad is a placeholder, for a product of the Jacobian by double backward.
        return is_new and seed is not None and not seed.requires_grad and tensors.norms([seed]) == [0]

    def examine(
        self, current: Pass, gradients_by_node: list[NodeGradients], sizes: list[float | None]
    ) -> None:
        """Looks for zeros after a backward with every node hooked. `sizes` are those of its results."""
        if current.creates_graph and sizes and all(size == 0 for size in sizes):
            self._note_flat(current)
        self._find_saturated(current.graph, gradients_by_node)
        if self._run.is_thorough:
            self._note_balanced(gradients_by_node)
            self._held_back.update(
                self._run.leaves(fresh_weights.held_back(current.graph, gradients_by_node))
            )
        if current.nested:
            return
        if current.accumulates:
            self._find_constant(current, gradients_by_node)
        for stamp in cancelling.dead_terms(current.graph, self._cuts):
            measured = "both of its operands came from one tensor, and their gradients cancelled"
            self._run.sender.send(self._fact(ZeroSource(stamp, "cancelled", set()), measured))
        self.any_zero = self.any_zero or 0 in sizes
        if 0 in sizes or self._run.is_thorough:  # an earlier gradient may hide the zeros
            self._note_balanced(gradients_by_node)
            self._find_silencing(current.graph, gradients_by_node)
            self._find_cancelled(current.graph, gradients_by_node)

    def is_by_design(self, leaf: LeafRecord) -> bool:
        """Whether zeros or round-off are to be expected there. Known only in a thorough run."""
        is_shift = leaf in self._balanced and sum(size > 1 for size in leaf.shape) <= 1
        return is_shift or leaf in self._held_back

    def source_of(self, leaf: LeafRecord) -> Stamp | None:
        """The operation nearest to the loss that has passed zeros or round-off towards it."""
        suspects = (*self._suspects.values(), *(suspect for suspect, _ in self._constant.values()))
        return next((suspect.stamp for suspect in suspects if leaf in suspect.leaves), None)

    def _note_flat(self, current: Pass) -> None:
        """Notes a second derivative that is zero because the network is made of ReLUs."""
        has_bends = any(type(node).__name__ in _BENDS for node in current.graph.stamps)
        if current.site and has_bends and not any(leaf.is_parameter for leaf in current.leaves):
            self._flat.add(current.site)

    def _find_saturated(self, graph: Graph, gradients_by_node: list[NodeGradients]) -> None:
        # A surrogate exists only for its slope. Elsewhere a steep sigmoid may be meant as a soft step.
        limit = 0.5 if self._run.thread.invocation else 0.95
        for node, received, _, zeroed in gradients_by_node:
            if (
                zeroed is not None
                and zeroed > limit
                and _size(received) > VANISHED
                and graph.stamps[node].site
            ):
                starved = {leaf for leaf in self._under([node]) if not leaf.fed}
                measured = f"it turned {zeroed:.0%} of the gradient's elements into exact zeros"
                self._run.sender.send(self._fact(ZeroSource(graph.stamps[node], "flat", starved), measured))

    def _note_balanced(self, gradients_by_node: list[NodeGradients]) -> None:
        """Notes the biases that a gradient arrived at, whatever it summed to."""
        # Under a hinge with as many samples on each side, a bias gets zero while the hinge is not flat.
        for node, received, _, _ in gradients_by_node:
            kind = graphs.kind(node)
            indices = (0, 1) if kind in ("add", "sub") else (_BIAS[kind],) if kind in _BIAS else ()
            ends = (node.next_functions[index][0] for index in indices if _size(received) > VANISHED)
            self._balanced.update(self._run.leaves(end.variable for end in ends if hasattr(end, "variable")))

    def _find_silencing(self, graph: Graph, gradients_by_node: list[NodeGradients]) -> None:
        examined = set()  # the first at each place has all the others beneath it, or their likes
        for node, received, passed, _ in gradients_by_node:
            stamp, kind = graph.stamps[node], graphs.kind(node)
            if stamp.site is None or kind not in _CAUSE_OF or (stamp.site, kind) in examined:
                continue
            silent = (index for index, size in enumerate(passed) if size == 0 and index != _BIAS.get(kind))
            edges = [node.next_functions[index][0] for index in silent]
            arrived = _size(received) > (0 if _CAUSE_OF[kind] == "underflow" else VANISHED)
            leaves = self._under(edges) if edges and arrived and not _is_routine(stamp) else set()
            if leaves:
                examined.add((stamp.site, kind))
                above = (graph.stamps[user].operation for user in graph.above(graph.consumers[node]))
                is_penalty = kind in _PENALTIES and optable.PENALISING.issuperset(above)
                self._suspects[stamp.site] = ZeroSource(stamp, _CAUSE_OF[kind], leaves, is_penalty)

    def _find_cancelled(self, graph: Graph, gradients_by_node: list[NodeGradients]) -> None:
        """Notes each node that several others pass a gradient to, and that receives zero."""
        givers: dict[Node, list[Stamp]] = defaultdict(list)
        for node, received, passed, _ in gradients_by_node:
            if len(givers[node]) > 1 and not any(received):
                stamp = max(givers[node], key=lambda giver: giver.clock)
                if stamp.site is not None:
                    self._suspects.setdefault(stamp.site, ZeroSource(stamp, "cancelled", self._under([node])))
            for (edge, _), size in zip(node.next_functions, passed):
                if size and size > VANISHED:
                    givers[edge].append(graph.stamps[node])

    def _find_constant(self, current: Pass, gradients_by_node: list[NodeGradients]) -> None:
        """Notes each normalisation that lets only round-off through, so its leaves do not look starved."""
        graph = current.graph
        incoming = {at_node.node: _size(at_node.received) for at_node in gradients_by_node}
        tops: dict[Stamp, float] = {}
        for node, stamp in graph.stamps.items():
            tops.setdefault(stamp, incoming.get(node, 0.0))
            user = graph.stamps.get(graph.consumers[node], stamp)
            if user is stamp or user.operation not in _NORMALISING or user.site is None:
                continue
            is_lost = tops[user] > VANISHED and incoming.get(node, math.inf) < FAINT * tops[user]
            if is_lost and user.site not in self._constant:
                leaves = self._under([node]) - set(self._run.leaves(graph.variables_around(node)))
                self._constant[user.site] = ZeroSource(user, "constant", leaves), current.site

    def _under(self, nodes: Iterable[Node]) -> set[LeafRecord]:
        return set(self._run.leaves(Graph(nodes).variables))

    def _fact(self, suspect: ZeroSource, measured: str) -> FactMessage:
        stamp, why, starved, _ = suspect
        largest = max((abs(size or 0) for size in tensors.numbers(stamp.input_range)), default=0.0)
        saturated = stamp.operation in SQUASHING or (stamp.operation == "softmax" and largest > 15)
        for leaf in starved:
            leaf.cut, leaf.is_explained = stamp.site, True
            leaf.is_round_off = why == "constant" and not saturated
        return FactMessage(
            "ZeroGradient",
            stamp.site,
            measured,
            operation=stamp.entry or optable.plain_name(stamp.operation),
            saturated=saturated,
            largest_input=largest if math.isfinite(largest) else 0.0,
            starved=self._run.registry.names(starved),
            why="flat" if saturated else why,
        )

    def facts(self, complete: bool) -> Iterator[FactMessage | None]:
        run = self._run
        for site in self._flat:
            if self._cuts.at(site, "higher").alive > 1:
                measured = (
                    "this second derivative was exactly zero, as a piecewise linear network's always is"
                )
                yield FactMessage("ZeroGradient", site, measured, operation="relu")
        for site, leaves in self._seeds.items():
            if leaves is not None and not any(leaf.fed for leaf in leaves):
                measured = "its incoming gradient was all zeros in every call"
                fields = {"operation": "backward", "why": "seed", "starved": run.registry.names(leaves)}
                yield FactMessage("ZeroGradient", site, measured, **fields)
        for suspect in self._suspects.values():
            # Zero weights pass nothing back at first, by design in LoRA, until a step has moved them.
            needed = SETTLED if suspect.why != "factor" else 2 * SETTLED if complete else _LONG
            if not (suspect.is_penalty and any(leaf.fed and leaf.optimizers for leaf in run.registry.leaves)):
                yield self._starving(
                    suspect, [leaf for leaf in suspect.leaves if not leaf.fed], needed, "an all-zero"
                )
        for suspect, backward in self._constant.values():
            if run.backward_sites.keys() == {backward}:
                faint = [leaf for leaf in suspect.leaves if (leaf.norm or 0) < FAINT and not leaf.assigned]
                yield self._starving(suspect, faint, SETTLED, "only rounding errors for a")

    def _starving(
        self, suspect: ZeroSource, leaves: list[LeafRecord], needed: int, what: str
    ) -> FactMessage | None:
        dead = [leaf for leaf in leaves if not leaf.is_explained and leaf.measured >= needed]
        dead = [leaf for leaf in dead if leaf not in self._balanced or suspect.why == "cancelled"]
        dead = [
            leaf for leaf in dead if leaf.used or any(record.steps >= needed for record in leaf.optimizers)
        ]
        if not dead:
            return None
        names, calls = listing(self._run.registry.names(dead)), counted(dead[0].measured, "backward call")
        fact = self._fact(suspect._replace(leaves=set(dead)), f"{names} had {what} gradient in {calls}")
        fact.explains = dead
        return fact


def _is_routine(stamp: Stamp) -> bool:
    """Whether its zeros are by design: a factor may be set to zero, and so is a recurrent layer's state."""
    return stamp.weighted or stamp.operation.startswith(("rnn", "lstm", "gru"))


def _size(norms: list[float | None]) -> float:
    return math.hypot(*filter(None, norms))
