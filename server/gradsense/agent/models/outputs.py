"""Turning whatever a model returns into a loss."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import torch

from ..failures import Refusal


def loss_of(output: object) -> torch.Tensor:
    """A random projection: a plain sum would give softmax and normalisation a gradient of zero."""
    tensors = floats_in(output)
    if not tensors:
        raise Refusal("The model returns no floating-point tensor, so there is nothing to differentiate.")
    # Outputs without a graph, beside others with one, are metrics.
    tensors = [tensor for tensor in tensors if tensor.requires_grad] or tensors[:1]
    terms = [(tensor * torch.randn(tensor.shape, device=tensor.device)).mean() for tensor in tensors]
    return sum(terms[1:], terms[0])


def floats_in(output: object) -> list[torch.Tensor]:
    tensors = (torch.view_as_real(t.resolve_conj()) if t.is_complex() else t for t in tensors_in(output))
    return [tensor for tensor in tensors if tensor.is_floating_point() and tensor.numel()]


def tensors_in(value: object, depth: int = 4) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif depth and not callable(value):
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        for item in value if isinstance(value, (list, tuple)) else fields.values():
            yield from tensors_in(item, depth - 1)
