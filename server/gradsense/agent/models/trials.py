"""Trying one guess: build, forward and backward."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..failures import Refusal
from . import memory
from .choices import ModelChoice
from .clues import Clues
from .outputs import floats_in, loss_of
from .watching import Overrun, Watcher

TAG = "_gradsense_tag"
_QUICKLY_BUILT = 300 << 20  # bytes
_MOST_ELEMENTS = 500_000_000
_AUTOGRAD = (
    r"modified by an inplace|a second time|(view|leaf).*in-?place|derivative for .* not implemented"
    r"|[Ii]nference tensor|Backward.* returned|that requires grad|(support|for) automatic differentiation"
)


class UselessResult(Exception):
    """The model ran, but its result shows that the guess is wrong."""


class TriedGuess(NamedTuple):
    progress: tuple[int, int]  # the stage, and how much of it ran
    cost: float
    clues: Clues | None = None  # None if it worked
    flaws: int = 0  # parameters without a useful gradient, which another guess might give one
    work: float = 0  # the cost without that of building
    filled: Sequence[str] = ()  # the weights that the constructor left uninitialised
    is_meta: bool = False
    is_constant: bool = False  # no result has a graph, and there are no weights that it could lead to


class Trials:
    """Keeps the latest model, since most guesses differ only in the input."""

    def __init__(self, deadline: float, is_guessed: bool) -> None:
        """What the model makes of an input that is not guessed is for the recorder to judge."""
        self.deadline, self._is_guessed = deadline, is_guessed
        self.model: torch.nn.Module | None = None
        self.is_meta = False
        self.allows_large = False
        self.cost_to_build = 1.0
        self.filled: list[str] = []
        self._init = ""
        self._holders: dict[int, Any] = {}

    def build(self, choice: ModelChoice, afresh: bool = False) -> TriedGuess | None:
        """Makes `model`, or says why it cannot."""
        if self.model is not None and choice.init == self._init and not afresh:
            return None
        watcher, self.model = Watcher(self.deadline, math.inf), None
        torch.default_generator.manual_seed(0)
        try:
            with watcher.following():
                self.model = self._built(choice._replace(names={**choice.names, TAG: watcher.tag}))
        except Refusal:
            raise
        except (Exception, SystemExit, Overrun, memory.TooLarge) as error:
            return TriedGuess((0, len(watcher.reached)), 1, Clues(error, watcher))
        self.cost_to_build = 1 + sum(map(memory.size_of, self.model.parameters())) / 4e6
        is_lazy = any(isinstance(each, torch.nn.UninitializedParameter) for each in self.model.parameters())
        self._init, self._holders = "" if is_lazy else choice.init, watcher.holders
        return None

    def _built(self, choice: ModelChoice) -> torch.nn.Module:
        self.is_meta, self.filled = False, []
        try:
            with memory.weights_within(min(_QUICKLY_BUILT, memory.room())):
                return choice.build(self.filled)
        except memory.TooLarge:
            if not self.allows_large:
                raise
        with contextlib.suppress(Exception):  # a constructor may need values, which `meta` lacks
            model = choice._replace(device="meta").build()
            if sum(map(memory.size_of, model.parameters())) > memory.room():
                self.is_meta = True
                return model
        with memory.weights_within(memory.room()):
            return choice.build(self.filled)

    def run(self, choice: ModelChoice) -> TriedGuess:
        assert self.model is not None
        watcher, stage = Watcher(self.deadline, _MOST_ELEMENTS if self._is_guessed else math.inf), 1
        watcher.holders.update(self._holders)
        weights = [each for each in self.model.parameters() if each.requires_grad]
        device = "meta" if self.is_meta else choice.device
        choice = choice._replace(names={**choice.names, TAG: watcher.tag}, device=device)
        flaws, clues, is_constant = 0, None, False
        torch.default_generator.manual_seed(0)
        try:
            with watcher:
                args, kwargs = choice.draw(requires_grad=not weights)
                with watcher.following():
                    output = choice.function(self.model)(*args, **kwargs)
            stage = 2
            is_constant = not weights and not any(each.requires_grad for each in floats_in(output))
            flaws = 1 if is_constant else _flaws(output, weights, self._is_guessed)
        except (Exception, SystemExit, Overrun) as error:
            # An error of autograd's is the model's own fault, which the recorder will explain.
            is_ours = not weights and "that requires grad" in str(error)  # an input that should not have
            if is_ours or not (isinstance(error, RuntimeError) and re.search(_AUTOGRAD, str(error))):
                clues = Clues(error, watcher)
                if stage == 2:
                    clues.suspects.update(dict.fromkeys(watcher.sources(floats_in(output)), 0))
        finally:
            self.model.zero_grad()
        work = 1 + watcher.elements / 3e6 + watcher.operations / 300
        return TriedGuess(
            (stage, len(watcher.reached)), work, clues, flaws, work, self.filled, self.is_meta, is_constant
        )


def _flaws(output: object, weights: list[torch.nn.Parameter], is_guessed: bool) -> int:
    tensors = floats_in(output)
    if not tensors:
        raise UselessResult("it returns no floating-point tensor")
    if tensors[0].is_meta:
        return 0
    dense = [each for each in tensors if each.layout == torch.strided]
    if is_guessed and any(each.isnan().any() or not each.isfinite().any() for each in dense):
        raise UselessResult("its result is not finite")
    loss = loss_of(output)
    if not loss.requires_grad:
        return len(weights)
    loss.backward()  # type: ignore[no-untyped-call]
    sizes = [0.0 if each.grad is None else float(each.grad.norm()) for each in weights]
    # A bias before a norm gets round-off whatever the input is.
    floor = 1e-6 * max(sizes, default=0.0)
    return sum(size <= floor * (each.dim() > 1) for size, each in zip(sizes, weights))
