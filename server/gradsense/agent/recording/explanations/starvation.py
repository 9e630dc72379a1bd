"""Decides which cuts leave parameters without a gradient that the program evidently wants."""

from __future__ import annotations

from collections.abc import Iterator

from ...counting import SETTLED
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, counted, listing
from ..hooks.cuts import CutRecord, Cuts
from . import blame

_ON_PURPOSE = ("detach", "data-read", "no-grad", "no-grad-write", "copy", "numpy")
_MAY_BE_A_WARM_UP = (*_ON_PURPOSE, "discrete", "sample", "number", "dropped")
_COPYING = ("no-grad-write", "data-write", "data-assign", "data-read", "copy", "rewrap", "detach")


class Starvation:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._latest: list[CutRecord] = []  # those that fed the last backward

    def reached(self, current: Pass) -> None:
        """Note which cuts fed this backward."""
        self._latest = self._cuts.among(current.taint | current.terms)
        for cut in self._latest:
            is_term = bool(cut.bit & current.terms)
            cut.alive += not is_term
            if current.accumulates:
                cut.dead += is_term
                cut.beside += not cut.leaves.isdisjoint(current.leaves)
            if current.accumulates or not is_term:
                cut.sink = cut.sink or current.site

    def starves(self, cut: CutRecord) -> bool:
        return bool(self._starved_by(cut, self._hungry(1)))

    def facts(self, complete: bool) -> Iterator[FactMessage]:
        return self._settle(self._hungry(1 if complete else SETTLED))

    def stepped(self, _: object, record: OptimizerRecord) -> None:
        """What cannot be a passing phase need not wait for the end."""
        for cut in self._latest:
            cut.before_step_of = record
        if record.steps == SETTLED + 2:
            is_stuck = len(self._run.registry.optimizers) == 1 and not any(leaf.fed for leaf in record.leaves)
            for fact in self._settle(self._hungry(SETTLED), () if is_stuck else _MAY_BE_A_WARM_UP):
                self._run.sender.send(fact)

    def _hungry(self, steps: int) -> set[LeafRecord]:
        """The leaves that should have had a gradient, and never did."""
        registry = self._run.registry
        held = (leaf for record in registry.optimizers if record.steps >= steps for leaf in record.leaves)
        missed = (
            leaf
            for leaf in registry.leaves
            if leaf.missed and not (leaf.optimizers or leaf.reached or leaf.passed_over)
        )
        return {leaf for leaf in (*held, *missed) if not leaf.learns and not leaf.updated and _trains(leaf)}

    def _starved_by(self, cut: CutRecord, hungry: set[LeafRecord]) -> set[LeafRecord]:
        is_used = cut.alive or cut.dead or (cut.steers and not any(leaf.learns for leaf in cut.own))
        if not is_used or cut.kind not in blame.SUSPICION:
            return set()
        is_once = cut.site.last_run < self._run.first_backward and self._run.backwards >= SETTLED
        if is_once and cut.kind in _COPYING and not cut.of_activation:
            return set()  # new weights initialised from old ones
        starved = {
            leaf for leaf in cut.leaves & hungry if cut.passes_zeros or leaf.penalised or not leaf.reached
        }
        if cut.kind in ("detach", "no-grad"):  # asked for by name, so the penalty is all that should train it
            starved -= {leaf for leaf in cut.own if leaf.penalised}
        if cut.kind in ("detach", "no-grad", "number"):  # a temperature or multiplier has a loss of its own
            starved -= {leaf for leaf in starved if leaf.penalised and leaf.is_number}
        if cut.kind in _ON_PURPOSE or cut.how.startswith("data"):
            # A pass over a whole model, for a target or an average, also sweeps up its unused parts.
            if any(leaf.learns for leaf in cut.own):
                return set()
            starved = {leaf for leaf in starved if not _is_set_aside(leaf)}
        if cut.switch and cut.switch.how == "block" and starved <= cut.own and not self._are_wanted(starved):
            return set()
        return starved

    def _are_wanted(self, starved: set[LeafRecord]) -> bool:
        """Code that freezes with `requires_grad` elsewhere in a model means the rest of it to train."""
        roots = {leaf.root for leaf in starved}
        has_frozen = any(leaf.frozen_at and leaf.root in roots for leaf in self._run.registry.leaves)
        return has_frozen or _is_singled_out(starved)

    def _settle(self, hungry: set[LeafRecord], postponed: tuple[str, ...] = ()) -> Iterator[FactMessage]:
        for cut, starved, fact in self._blame(hungry):
            if cut.kind not in postponed:
                for leaf in starved:
                    leaf.cut, leaf.blamed = cut.site, True
                yield fact

    def forecast(self) -> list[FactMessage]:
        return [fact for _, _, fact in self._blame(self._hungry(SETTLED))]

    def suspected(self) -> set[LeafRecord]:
        """The leaves that the forecast is about."""
        return {leaf for _, starved, _ in self._blame(self._hungry(SETTLED)) for leaf in starved}

    def _blame(self, hungry: set[LeafRecord]) -> Iterator[tuple[CutRecord, set[LeafRecord], FactMessage]]:
        """One cut for each starved leaf."""
        run = self._run
        suspects = {cut: self._starved_by(cut, hungry) for cut in self._cuts}
        while (cut := blame.likeliest(c for c in suspects if suspects[c] & hungry)) is not None:
            starved = suspects.pop(cut)
            hungry -= starved
            steps = max((record.steps for leaf in starved for record in leaf.optimizers), default=0)
            span = (
                f"{steps} of {counted(steps, 'step')}" if steps else counted(run.backwards, "backward call")
            )
            is_penalised = all(leaf.penalised for leaf in starved)
            what, cost = ("only a penalty's", "path") if is_penalised else ("no", "parameters")
            measured = f"{listing(run.registry.names(starved))} had {what} gradient in {span}"
            yield cut, starved, blame.fact(run, cut, cost, starved, measured, sure=not is_penalised)


def _trains(leaf: LeafRecord) -> bool:
    tensor = leaf.note.tensor
    return leaf.trainable if tensor is None else tensor.requires_grad


def _is_set_aside(leaf: LeafRecord) -> bool:
    """A layer that stays in eval mode inside a model in training is frozen on purpose."""
    return leaf.layer is not None and not leaf.layer.training and leaf.layer.root.training


def _is_singled_out(starved: set[LeafRecord]) -> bool:
    """`model.parameters()` also takes in a backbone that a `no_grad` block freezes. Were these asked for?"""
    if any(leaf.marked_at or leaf.root is None or not leaf.optimizers for leaf in starved):
        return True
    for record, root in {(leaf.optimizers[-1], leaf.root) for leaf in starved}:
        model = [leaf for leaf in record.leaves if leaf.root is root]
        for chosen in (model, *record.groups):
            if not starved.isdisjoint(chosen) and not any(leaf.learns for leaf in chosen):
                return True
    return False
