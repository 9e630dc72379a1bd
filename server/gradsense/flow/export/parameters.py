"""The leaves of a root, as parameters of its trace."""

import ast
from collections import Counter
from functools import cached_property

from gradsense.facts.basis import DERIVED, UNKNOWN_OBJECT
from gradsense.flow.export.numbering import RootNumbering, count
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, Leaf, ancestors, union
from gradsense.flow.places import Site, callee_name
from gradsense.flow.reach import flatten, parameter_mask
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance
from gradsense.trace import SETTLED, Parameter
from gradsense.trace.parameters import Creation, Gradient, Origin, ParameterKind


def made_in_forward(usage: Usage) -> int:
    return union(leaf.bit for leaf in usage.leaves if leaf.kind == "parameter" and leaf.site.frame.in_forward)


def export(run: Run, usage: Usage, numbering: RootNumbering) -> tuple[Parameter, ...]:
    return tuple(map(_Parameters(run, usage, numbering).parameter, numbering.leaves))


def _construction(leaf: Leaf) -> Site:
    """The constructor call that the user wrote, outside any `__init__`."""
    return next((site for site in leaf.site.callers() if not site.frame.is_initialiser), leaf.site)


def _is_cached(leaf: Leaf) -> bool:
    """It is made by a function that asks whether a key is there, so once for each key."""
    function = _construction(leaf).frame.function
    return function is not None and any(
        type(node) is ast.If
        and type(node.test) is ast.Compare
        and type(node.test.ops[0]) in (ast.In, ast.NotIn)
        for node in ast.walk(function.node)
    )


class _Parameters:
    def __init__(self, run: Run, usage: Usage, numbering: RootNumbering) -> None:
        self._run, self._usage, self._numbering = run, usage, numbering
        self._backwards = [backward for backward in run.log.backwards if backward.accumulates]
        self._first_uses: dict[Leaf, int] = {}
        self._predicting = self._inputs = 0
        # The graphs are walked only where the answers can matter.
        self._is_surveyed = bool(run.log.optimizers and usage.neglected & ~usage.presumed)
        if self._is_surveyed:
            self._survey()

    def _survey(self) -> None:
        for backward in self._backwards:
            for node in ancestors(backward.root, lambda _, parent: parent.live and parent.op != "target"):
                self._predicting |= node.live if node.op == "leaf" else 0
                self._inputs |= node.live if node.is_model else 0
                for operand in node.operands:
                    if type(operand) is Data and operand.leaf and node.site:
                        time = node.site.time
                        self._first_uses[operand.leaf] = min(time, self._first_uses.get(operand.leaf, time))

    def parameter(self, leaf: Leaf) -> Parameter:
        kind: ParameterKind = "presumed" if leaf.kind == "input" else leaf.kind
        writes = (write.site for write in leaf.data.writes if write.how != "step")
        return Parameter(
            basis=UNKNOWN_OBJECT if kind == "presumed" else DERIVED,
            label="" if leaf.bit == OPAQUE else leaf.name,
            kind=kind,
            stands_for_any=leaf.bit == OPAQUE,
            is_argument=leaf.kind == "input",
            may_be_thawed=bool(leaf.bit & self._run.log.managed_elsewhere),
            owner=self._numbering.owner(leaf),
            is_rewritten=leaf.rewritten or any(s.recurs and not s.frame.is_initialiser for s in writes),
            may_be_fresh=leaf.loaded and not leaf.pretrained,
            creation=self._creation(leaf),
            gradient=self._gradient(leaf),
        )

    def _creation(self, leaf: Leaf) -> Creation:
        site = _construction(leaf)
        in_forward = leaf.site.frame.in_forward
        is_lazy = (
            in_forward and leaf.bit & self._kept and (self._makings[leaf.site.node] < 2 or _is_cached(leaf))
        )
        repeats = SETTLED if in_forward and not is_lazy else 1
        return Creation(
            site.span, leaf.site.time, callee_name(site.node), self._origin(leaf), in_forward, repeats
        )

    def _origin(self, leaf: Leaf) -> Origin:
        if leaf.bit & self._usage.dead_ends:
            return "computed"
        if leaf.written:
            return "loaded" if leaf.loaded else "copied"
        if leaf.layer and leaf.layer.pretrained and leaf.layer.backwards_before_eval is None:
            return "loaded"
        made = leaf.data.made
        is_random = leaf.layer or (made and callee_name(made.node).startswith("rand"))
        return "random" if is_random and all(write.how == "step" for write in leaf.data.writes) else "given"

    def _gradient(self, leaf: Leaf) -> Gradient:
        log, bit, made = self._run.log, leaf.bit, leaf.data.made
        calls = count(
            [backward.site for backward in self._backwards if backward.reached & bit], leaf.site.loops
        )
        # What is computed, or made in every step, may be an input that no layer takes directly.
        is_traceable = self._is_surveyed and made and not made.recurs and not leaf.rewraps and leaf.data.name
        return Gradient(
            calls,
            nonzero=calls > 0,
            assigned=bool(bit & log.escaped),
            used=bool(bit & (log.asked | log.managed_elsewhere)) or self._may_be_held_already(leaf),
            stepped=bool(bit & (self._usage.stepped | log.managed_elsewhere)),
            first_use=self._first_uses.get(leaf),
            only_as_target=self._is_surveyed and not bit & self._predicting,
            through_model=bool(bit & self._inputs) if is_traceable else None,
        )

    def _may_be_held_already(self, leaf: Leaf) -> bool:
        """A cache was filled before the optimizer was built, and we cannot tell whether this key is new."""
        if not (leaf.site.frame.in_forward and leaf.site.guard and _is_cached(leaf)):
            return False
        return any(held.site.node is leaf.site.node for held in self._run.leaves_in(self._usage.held))

    @cached_property
    def _kept(self) -> int:
        """The leaves that a forward pass has stored on a module."""
        stored = [
            part for a in self._run.log.attachments if a.site.frame.in_forward for part in flatten(a.value)
        ]
        modules = union(parameter_mask(part) for part in stored if type(part) is Instance)
        return modules | union(part.leaf.bit for part in stored if type(part) is Data and part.leaf)

    @cached_property
    def _makings(self) -> Counter[object]:
        return Counter(leaf.site.node for leaf in self._usage.leaves if leaf.site.frame.in_forward)
