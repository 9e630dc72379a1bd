"""The probe of `file.py::Class`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

import torch

from ..counting import SETTLED, listing
from ..protocol import Request
from . import loading, search, training
from .choices import ModelChoice, NoChoice


def run(
    request: Request,
    loaded: loading.Loaded,
    unobserved: AbstractContextManager[None],
    note: Callable[[str], None],
    guessed: Callable[[str, str, tuple[str, int] | None], None],
) -> None:
    device = "cuda" if request.device != "cpu" and torch.cuda.is_available() else "cpu"
    name, _, method = request.model.partition(".")
    find = partial(search.find, loaded.module, name, method=method, init=request.init, input=request.input)
    with unobserved:
        try:
            choice = (request.device == "auto" and _on_mps(find)) or find(device=device)
        except NoChoice as failure:
            guessed(*failure.best, failure.at)
            raise
    guessed(choice.init, choice.input, None)
    choice = choice._replace(place=(request.target, loaded.definition.lineno, name))
    unset = [option for option, given in (("--init", request.init), ("--input", request.input)) if not given]
    advice = unset and f"That is a guess; to choose for yourself, give {listing(unset)}."
    for text in filter(
        None, (f"Probed {choice.describe()}. {advice or ''}".strip(), loaded.note, *choice.notes)
    ):
        note(text)
    if choice.is_constant:
        note(f"{name} has no weights to train, and its result has no gradient with respect to its input.")
        return
    training.train(choice, request.steps or SETTLED)


def _on_mps(find: Callable[..., ModelChoice]) -> ModelChoice | None:
    """If the model can take a step on Apple's GPU, which lacks float64 and some operations."""
    if torch.backends.mps.is_available():
        with suppress(Exception):
            training.train(choice := find(device="mps"), 1)
            return choice
    return None
