"""Records every place that cuts the graph, and follows the values that come from it.

Nearly all cuts are harmless. The host's verdicts decide which of them cost a gradient.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from . import graphs, optable, syntax, valueflow
from .calls import OperationCall
from .leaves import LeafRecord
from .notes import FIRST_FREE_BIT, SHARED
from .recording import Recording, Schedule
from .sites import CallSite, Stack

if TYPE_CHECKING:
    from ..hooks.modes import Switch

_MAX_LEAVES = 20000


class CutRecord:
    """All the cuts of one kind at one place. Its `bit` marks the values that come from them."""

    source: CallSite | None = None
    sink: CallSite | None = None  # the backward that its value reached
    hidden_by: CallSite | None = None
    target: CallSite | None = None
    switch: Switch | None = None
    read: CallSite | None = None  # for a gradient: the `.grad` that it came through

    follows = 0  # the cuts that its source was computed from
    alive = 0  # backward calls in which its value shaped the gradient
    dead = 0  # backward calls in which it was a constant term
    as_target = as_prediction = False  # which arguments of loss functions its value has gone into
    of_input = retains_in_vain = is_penalised = False  # for a gradient, as in the trace
    into_leaves = False  # its value has become the weights of something, such as a teacher
    of_activation = False
    is_per_sample = False  # its value has been added to each element of a tensor
    listed: bool | None = None  # a constructor was given a list
    passes_zeros = False  # the graph goes on, but the gradient is zero or None
    steers = False  # its value decides a branch of a forward pass, or a size
    has_rsample = False  # a sample that could have had a pathwise gradient
    scored = False  # a sample whose log-probability was taken
    new_leaf: LeafRecord | None = None  # a leaf that is made of its value

    def __init__(self, site: CallSite, how: str, bit: int) -> None:
        self.site, self.how, self.bit = site, how, bit
        self.kind = how.partition(" ")[0]  # what follows tells apart several at one place
        # Under a switch: what first used each parameter.
        self.computed_at: dict[LeafRecord | None, CallSite] = {}
        self.details: dict[str, Any] = {}  # fields of its `trace.Stop` that only its kind has
        self.leaves: set[LeafRecord] = set()  # upstream of it
        self.own: set[LeafRecord] = set()  # the parameters among them that it cut off directly

    @property
    def is_on_route(self) -> bool:
        """False if its value has only become new weights, which are no route to the old ones."""
        return not self.into_leaves or self.of_activation


class Cuts:
    """Every cut of the run, by place and by bit."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        self._cuts: dict[tuple[object, str], CutRecord] = {}
        self._by_bit: dict[int, CutRecord] = {}
        self._walks = Schedule(first=12)
        self._escapes: dict[Stack, tuple[set[ast.AST], int]] = {}
        self.escaped: dict[ast.AST, int] = {}  # the cuts whose numbers go into each node of the text
        self.raw_gradients = 0  # the bits that a layer, `sign` or an explicit detach takes away
        self.unnormalised_gradients = 0  # those that are lost when a value is divided by its own size

    def __iter__(self) -> Iterator[CutRecord]:
        return iter(list(self._cuts.values()))

    def at(self, site: CallSite, how: str) -> CutRecord:
        """The record for this place and kind, which is made if there is none."""
        cut = self._cuts.get((site, how))
        if cut is None:
            cut = self._cuts[site, how] = CutRecord(site, how, FIRST_FREE_BIT << len(self._cuts))
            self._by_bit[cut.bit] = cut
        return cut

    def among(self, taint: int) -> list[CutRecord]:
        """The records whose bits are in `taint`."""
        found = []
        taint &= -FIRST_FREE_BIT
        while taint:
            bit = taint & -taint
            found.append(self._by_bit[bit])
            taint ^= bit
        return found

    def stops_among(self, taint: int) -> list[CutRecord]:
        """Like `among`, without the records that only follow a derivative's value."""
        return [cut for cut in self.among(taint) if cut.kind not in ("sized", "higher")]

    def record(self, site: CallSite, how: str, sources: Iterable[Tensor], place: object = None) -> int:
        """Note that `sources` were cut here. Returns the bit for the result, or 0 if nothing was lost."""
        sources = [source for source in sources if source.requires_grad and not _is_spent(source)]
        if not sources:
            return 0
        run, cut = self._run, self.at(site, how)
        site.last_run, computed = run.clock, []
        for source in sources:
            cut.follows |= run.notes.taint(source)
            if isinstance(source._base, nn.Parameter):
                source = source._base
            if graphs.node_of(source) is not None:
                computed.append(source)
            elif not source._is_view() or isinstance(source, nn.Parameter):
                self._add(cut, [source], own=isinstance(source, nn.Parameter))
        if computed and self._walks.due((cut, place)):
            cut.of_activation = True
            cut.source = cut.source or graphs.stamp_of(computed[0].grad_fn).site
            self._add(cut, graphs.variables_under(*computed), own=False)
        return cut.bit

    def record_as(self, site: CallSite, how: str, sources: Iterable[Tensor], /, **details: Any) -> int:
        bit = self.record(site, how, sources)
        if bit:
            self.at(site, how).details = details
        return bit

    def _add(self, cut: CutRecord, tensors: list[Tensor], own: bool) -> None:
        if len(cut.leaves) < _MAX_LEAVES:
            leaves = self._run.leaves(tensors)
            cut.leaves.update(leaves)
            if own:
                cut.own.update(leaves)

    def escape(self, stack: Stack, taint: int) -> None:
        """Notes the expressions that a tainted value will go into, now that it has left torch."""
        reach, known = self._escapes.get(stack[:3]) or (valueflow.computed_from(stack), 0)
        if taint & ~known:
            self._escapes[stack[:3]] = reach, known | taint
            for cut in self.among(taint) if any(map(valueflow.steers, reach)) else ():
                cut.steers = True
            for node in reach:
                self.escaped[node] = self.escaped.get(node, 0) | taint

    def entering(self, site: CallSite | None) -> int:
        """The taint of the numbers and arrays that the text leads into this call."""
        return self.escaped.get(site.node, 0) if self.escaped and site else 0

    def spread(self, call: OperationCall) -> tuple[int, int, bool]:
        """The taint and constant terms of an operation's result, and whether it is a dead end."""
        notes = self._run.notes.by_id
        taint = terms = constant = trainable = 0
        for tensor in call.inputs:
            note = notes.get(id(tensor))
            if tensor.requires_grad and not (note and note.is_dead_end):
                trainable += 1
                if note:
                    taint, terms = taint | note.taint, terms | note.terms
            elif note:
                constant |= note.taint
        if self.escaped and (trainable < len(call.inputs) or _has_numbers(call)):
            constant |= self.entering(call.site) & ~terms
        name = call.op.name
        if constant and trainable and name in optable.ADDING and _adds_a_term(call):
            for cut in self.among(constant) if any(tensor.numel() > 1 for tensor in call.live) else ():
                cut.is_per_sample = True
            terms, constant = terms | constant, 0
        elif name not in optable.LINEAR or (trainable > 1 and name in optable.SCALING):
            taint, terms = taint | terms, 0
        taint = (taint | constant) & ~SHARED
        if name in optable.LAYERS:
            taint &= ~self.raw_gradients
            self._run.last_frozen_layer = self._run.last_frozen_layer if call.live else call.clock
        elif taint & self.unnormalised_gradients and (name == "normalize" or "div" in name):
            taint &= ~(self._run.notes.taint(call.inputs[-1]) & self.unnormalised_gradients)
        return taint, terms, bool(call.live) and not trainable


def _is_spent(tensor: Tensor) -> bool:
    """Whether its backward has already run, so that a cut loses nothing, as with a logged `loss.item()`."""
    mark = graphs.mark_of(graphs.node_of(tensor))
    return mark is not None and mark.visit.freed


def _has_numbers(call: OperationCall) -> bool:
    return len(call.args) + len(call.kwargs) > len(call.inputs)


def _adds_a_term(call: OperationCall) -> bool:
    """False for subtracting a constant from each element, which is how errors and advantages are computed."""
    return "sub" not in call.op.name or all(tensor.numel() == 1 for tensor in call.inputs)


def is_straight_through(cut: CutRecord) -> bool:
    """Whether the cut adds a constant on purpose, as in `x + (y - x).detach()` or `y + x - x.detach()`."""
    node = cut.site.node
    value, outer = syntax.receiver(node), syntax.parent(node)
    if not isinstance(outer, ast.BinOp) or not isinstance(outer.op, (ast.Add, ast.Sub)):
        return False
    if isinstance(value, ast.BinOp):
        return isinstance(value.op, ast.Sub)
    others = (other for other in syntax.within(cut.site.statement, ast.expr) if other is not value)
    text = ast.unparse(value)
    return any(isinstance(syntax.parent(o), ast.BinOp) and ast.unparse(o) == text for o in others)


def is_running_average(cut: CutRecord) -> bool:
    """Whether the cut feeds an average, as in `baseline = 0.9 * baseline + 0.1 * reward.item()`."""
    store = cut.site.statement
    names = set(map(syntax.name_of, syntax.targets(store))) - {""}
    products = (node for node in syntax.within(store, ast.BinOp) if isinstance(node.op, ast.Mult))
    return any(syntax.name_of(side) in names for node in products for side in (node.left, node.right))
