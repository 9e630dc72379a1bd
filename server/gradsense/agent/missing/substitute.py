"""Trains a dead program's models on guessed inputs, in the place of its own loop."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from ..counting import SETTLED
from ..failures import causes
from ..guard.guard import uses_landlock
from ..models import memory, search, training
from ..models.choices import ModelChoice, NoChoice
from ..protocol import Request
from ..user_code import is_user_file
from . import built, lacks
from .second_run import GUESSED_SIZE, SecondRun

_MOST_CHOICES = 8
_SECONDS = 60.0  # to find inputs for all the models
_RUN_AGAIN = (
    "The program died before it had built its model, so it was run again, past the statements that fail. "
    f"Sizes that come from the data were taken to be {GUESSED_SIZE}, and missing weights were not loaded."
)


class Together(nn.Module):
    """Several models, such as those of a GAN, each on its own input."""

    def __init__(self, choices: list[ModelChoice]) -> None:
        super().__init__()
        self.choices = choices
        for choice in choices:
            name = choice.place[2]
            self.add_module(f"{name}_{len(self._modules)}" if name in self._modules else name, choice.build())

    def forward(self) -> list[Any]:
        results = []
        for choice, model in zip(self.choices, self.children()):
            args, kwargs = choice.draw()
            results.append(choice.function(model)(*args, **kwargs))
        return results


class Substitute:
    def __init__(self, error: BaseException, request: Request, at: tuple[str, int]) -> None:
        self._error, self._request, self._at = error, request, at
        self._choices: list[ModelChoice] = []
        self.commands = _commands(built.model_classes())  # that probe the likeliest models alone
        self.names: list[str] = []  # of the models that `train` trains
        self.notes: list[str] = []

    def prepare(self) -> None:
        """Finds the models, and inputs for them. Call it with the recorder off."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():  # noqa: SIM102
            if torch.distributed.get_world_size() > 1:  # a model may wait for the other ranks
                return
        models, unfinished = self._models()
        self.commands = _commands(map(type, models)) or self.commands
        self.names = self._choose(models, unfinished, time.monotonic() + _SECONDS)

    def _choose(self, models: list[nn.Module], unfinished: set[int], deadline: float) -> list[str]:
        """Finds inputs for these models, or else for their parts. Returns the names of those that got one."""
        names = []
        for index, model in enumerate(models):
            name, seconds = type(model).__name__, (deadline - time.monotonic()) / (len(models) - index)
            own_deadline = time.monotonic() + seconds
            try:
                choice = _choice(model, id(model) not in unfinished, seconds)
            except NoChoice as failure:
                may_go_on = len(self._choices) < _MOST_CHOICES and time.monotonic() + 1 < own_deadline
                parts = built.parts_of(model) if may_go_on else []
                self.notes.append(f"{failure.reason}." + " Its parts were tried one by one." * bool(parts))
                names += [f"parts of {name}"] if self._choose(parts, unfinished, own_deadline) else []
            else:
                self._choices.append(choice)
                self.notes += [f"Probed {choice.describe()}.", *choice.notes]
                names.append(name)
        return names

    def train(self) -> None:
        """Whatever the models raise is passed on."""
        first, *others = self._choices
        if others:
            together = Together(self._choices)
            first = ModelChoice("", "()", {}, first.place, first.device, built=together)
        if not is_user_file(first.place[0]):
            first = first._replace(place=(*self._at, ""))
        training.train(first, SETTLED)

    def _models(self) -> tuple[list[nn.Module], set[int]]:
        """With the ids of those whose constructors failed."""
        frames = (frame for cause in causes(self._error) for frame in lacks.frames_of(cause))
        modules, unfinished = built.alive(), built.under_construction(frames)
        if (unfinished or not built.models_among(modules)) and self._may_run_again():
            second_run = SecondRun()
            with memory.allocations_within(2 * memory.room()):
                second_run.run(sys.modules["__main__"])
            modules, unfinished = list(second_run.modules.values()), second_run.unfinished
            self.notes += [_RUN_AGAIN] if built.models_among(modules) else []
        torch.set_grad_enabled(True)
        return built.models_among(modules), set(map(id, unfinished))

    def _may_run_again(self) -> bool:
        """Statements that follow a failure may do anything, so nothing that they do may last."""
        request, path = self._request, getattr(sys.modules["__main__"], "__file__", None) or ""
        is_opened = request.writable or request.allow_network or request.allow_subprocesses
        is_sealed = uses_landlock(request) and not is_opened  # without it, native code can write
        return is_sealed and request.kind != "notebook" and path.endswith(".py") and is_user_file(path)


def _choice(model: nn.Module, is_whole: bool, seconds: float) -> ModelChoice:
    """For the model as it was built, or else for a new one of its class. It leaves some of the time."""
    kind, module = type(model), sys.modules.get(type(model).__module__)
    device = "cuda" if any(each.is_cuda for each in model.parameters()) else "cpu"
    failure = NoChoice(f"The program could not finish building {kind.__name__}")
    if is_whole:
        try:
            return search.find_input(model, device=device, seconds=seconds / 2)
        except NoChoice as error:
            failure = error
    can_call = kind.forward is not nn.Module.forward
    if (
        module
        and built.file_of(kind)
        and vars(module).get(kind.__name__) is kind
        and (can_call or not is_whole)
    ):
        with contextlib.suppress(NoChoice):
            return search.find(module, kind.__name__, device=device, seconds=seconds / (4 if is_whole else 2))
    raise failure


def _commands(kinds: Iterable[type]) -> list[str]:
    targets = (f"{os.path.abspath(path)}::{kind.__name__}" for kind in kinds if (path := built.file_of(kind)))
    return [f"gradsense probe {shlex.quote(target)}" for target in dict.fromkeys(targets)]
