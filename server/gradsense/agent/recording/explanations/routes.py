"""Cuts that starve no parameter, and yet deaden a term of the loss or lose a route that it counts on."""

from __future__ import annotations

from collections.abc import Iterator

from ...counting import SETTLED
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, counted
from ..hooks.cuts import CutRecord, Cuts, is_running_average, is_straight_through
from . import blame
from .starvation import Starvation

_WRAPPING = ("no-grad-write", "data-write", "data-assign", "data-read", "rewrap", "constructor", "numpy")


class LostRoutes:
    def __init__(self, run: Recording, cuts: Cuts, starvation: Starvation) -> None:
        self._run, self._cuts, self._starvation = run, cuts, starvation
        self._beside: dict[CutRecord, list[CutRecord]] = {}  # the cuts that fed the same backward

    def reached(self, current: Pass) -> None:
        if not (current.terms and current.accumulates):
            return
        dead = self._cuts.among(current.terms)
        worst = blame.likeliest(filter(self._is_dead_term, dead))
        if worst is not None and not any(map(is_straight_through, dead)):
            worst.deadened += 1
            self._beside[worst] = self._cuts.among(current.taint | current.terms)
            if worst.deadened == SETTLED:
                self._run.sender.send(self._term(worst))

    def facts(self, _: bool) -> Iterator[FactMessage | None]:
        for cut in self._cuts:
            is_trained = any(leaf.optimizers for leaf in cut.leaves)
            if cut.deadened and self._is_dead_term(cut):
                yield self._term(cut)
            elif cut.beside and cut.alive and is_trained and self._is_accident(cut):
                measured = f"no gradient came back this way in {counted(cut.beside, 'backward call')}"
                yield blame.fact(self._run, cut, "path", (), measured, sure=False)
                for leaf in self._run.registry.leaves:
                    leaf.blamed = leaf.blamed or bool(leaf.note.taint & cut.bit)

    def _term(self, cut: CutRecord) -> FactMessage | None:
        # With a cut that starves parameters mended, the term trains, and a `detach` in it may well be meant.
        if any(map(self._starvation.starves, self._beside[cut] if cut.kind == "detach" else [cut])):
            return None  # there is more to say, at the end
        measured = (
            f"this term of the loss was a constant in {cut.dead} of {counted(cut.dead, 'backward call')}"
        )
        return blame.fact(self._run, cut, "term", (), measured)

    def _is_dead_term(self, cut: CutRecord) -> bool:
        if cut.alive or cut.into_leaves or (cut.revived and (cut.revived.used or cut.revived.optimizers)):
            return False
        if cut.how in ("gradient", "inner"):
            return True
        if cut.kind == "detach" and not cut.beside and all(leaf.fed for leaf in cut.leaves):
            return False  # one player's share in the loss of another
        if is_running_average(cut):
            return False  # a baseline
        if cut.how == "no-grad" and not cut.of_activation:
            return False  # a reference model's score is constant by design
        trains = (
            any(leaf.optimizers or leaf.updated for leaf in cut.leaves) or not self._run.registry.optimizers
        )
        return trains and bool(cut.leaves)

    def _is_accident(self, cut: CutRecord) -> bool:
        """Whether the code shows that it counts on this route, although another one remains."""
        if cut.continuous:
            return not cut.scored
        if cut.is_mistake or (cut.how == "number" and blame.as_written(cut)[1] == "math"):
            return True
        # Its value is made a leaf, time and again, and the gradient that arrives there goes nowhere.
        end, is_average = cut.revived, cut.follows & cut.bit
        is_dead_end = end is not None and end.nonzero and not (end.optimizers or end.used)
        is_repeated = cut.alive >= SETTLED and cut.site.last_run > self._run.first_backward
        return cut.kind in _WRAPPING and cut.of_activation and is_dead_end and is_repeated and not is_average
