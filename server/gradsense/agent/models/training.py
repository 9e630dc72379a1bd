"""Trains a model for a few steps on made-up inputs."""

from __future__ import annotations

import ast

import torch

from .choices import ModelChoice
from .outputs import loss_of

# Compiled as if it stood on the line of the class, so that what it does has a place in the user's code.
_TRAINING = """
model = build()
optimizer = torch.optim.SGD(trainable(model), lr=1e-5)
for _ in range(steps):
    args, kwargs = draw(model)
    optimizer.zero_grad()
    loss = loss_of(function(model)(*args, **kwargs))
    loss.backward()
    optimizer.step()
"""


def train(choice: ModelChoice, steps: int) -> None:
    """Take `steps` optimizer steps. Whatever the model raises is passed on."""
    torch.manual_seed(0)  # so that a fix is verified on the same weights
    path, line, name = choice.place
    training = ast.parse(_TRAINING)
    for node in ast.walk(training):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0)
        vars(node).update(end_col_offset=len(f"class {name}".encode()))
    names = {
        "torch": torch,
        "build": choice.build,
        "draw": lambda model: choice.draw(not _has_weights(model)),
        "function": choice.function,
        "trainable": _trainable,
        "loss_of": loss_of,
        "steps": steps,
    }
    exec(compile(training, path, "exec"), names)


def _trainable(model: torch.nn.Module) -> list[torch.Tensor]:
    parameters: list[torch.Tensor] = list(model.parameters())
    # A model whose layers are all unregistered still has a fault to show.
    return parameters or [torch.zeros(())]


def _has_weights(model: torch.nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in model.parameters())
