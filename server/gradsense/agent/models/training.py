"""Trains a model for a few steps on made-up inputs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

import torch

from ..failures import Refusal
from .choices import Choice

# Compiled as if it stood on the line of the class, so that what it does has a place in the user's code.
_TRAINING = """
model = build()
optimizer = torch.optim.SGD(trainable(model), lr=1e-5)
for _ in range(steps):
    args, kwargs = draw()
    optimizer.zero_grad()
    loss = loss_of(function(model)(*args, **kwargs))
    loss.backward()
    optimizer.step()
"""


def train(choice: Choice, steps: int, *, inputs_require_grad: bool = False) -> None:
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
        "draw": lambda: choice.draw(inputs_require_grad),
        "function": choice.function,
        "trainable": _trainable,
        "loss_of": _loss_of,
        "steps": steps,
    }
    exec(compile(training, path, "exec"), names)


def _trainable(model: torch.nn.Module) -> list[torch.Tensor]:
    parameters: list[torch.Tensor] = list(model.parameters())
    # A model whose layers are all unregistered still has a fault to show.
    return parameters or [torch.zeros(())]


def _loss_of(output: object) -> torch.Tensor:
    """A random projection: a plain sum would give softmax and normalisation a gradient of zero."""
    tensors = [tensor for tensor in _tensors_in(output) if tensor.is_floating_point() and tensor.numel()]
    if not tensors:
        raise Refusal("The model returns no floating-point tensor, so there is nothing to differentiate.")
    # Outputs without a graph, beside others with one, are metrics.
    tensors = [tensor for tensor in tensors if tensor.requires_grad] or tensors[:1]
    terms = [(tensor * torch.randn(tensor.shape, device=tensor.device)).mean() for tensor in tensors]
    return sum(terms[1:], terms[0])


def _tensors_in(value: object, depth: int = 4) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and not isinstance(value, torch.nn.Module):
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, (list, tuple)) else fields.values():
            yield from _tensors_in(item, depth - 1)
