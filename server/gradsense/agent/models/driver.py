"""The probe of `file.py::Class`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from ..protocol import Request
from . import loading, search, training

_STEPS = 3


def run(
    request: Request,
    loaded: loading.Loaded,
    unobserved: AbstractContextManager[None],
    note: Callable[[str], None],
) -> None:
    device = "cuda" if request.device != "cpu" and torch.cuda.is_available() else "cpu"
    name, _, method = request.model.partition(".")
    with unobserved:
        choice = search.find(
            loaded.module, name, device=device, method=method, init=request.init, input=request.input
        )
    choice = choice._replace(place=(request.target, loaded.definition.lineno, name))
    for text in filter(None, (f"Probed {choice.describe()}.", loaded.note, *choice.notes)):
        note(text)
    if choice.is_constant:
        note(f"{name} has no weights to train, and its result has no gradient with respect to its input.")
        return
    training.train(choice, request.steps or _STEPS)
