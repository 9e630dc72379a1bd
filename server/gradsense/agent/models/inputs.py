"""Inputs that a model might take, judging by its first layers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import nn

from .arguments import required

_BATCH, _LENGTH = 4, 8
_SIDES = {1: (32, 64, 128, 256, 1024), 2: (32, 28, 64, 16, 8, 1, 84, 96, 128, 224, 256), 3: (16, 32)}
_FIRST_LAYERS = 6
_MOST_CANDIDATES = 400


class Input(NamedTuple):
    shape: tuple[int, ...]
    integers_below: int = 0

    def expression(self) -> str:
        if self.integers_below:
            return f"torch.randint({self.integers_below}, {self.shape})"
        return f"torch.randn({', '.join(map(str, self.shape))})"


def candidates(model: nn.Module, widths: Sequence[int]) -> Iterator[str]:
    """Expressions for the arguments of `forward`. `widths` are the numbers that the model was made with."""
    layers = [layer for layer in model.modules() if next(layer.parameters(recurse=False), None) is not None]
    # An embedding comes first in `forward`, wherever it was made.
    embeddings = [layer for layer in layers[_FIRST_LAYERS:] if isinstance(layer, nn.Embedding)]
    first = (*embeddings[:1], *layers[:_FIRST_LAYERS])
    general = [option for layer in first for option in _for_layer(layer)]
    if len(required(model.forward)) > 1:  # several inputs are often joined before the first layer
        general[1:1] = [Input((_BATCH, width)) for width in widths]
    general += [option for width in (*widths, 16) for option in _vectors(width)]
    choices = [[option.expression() for option in dict.fromkeys(general)] for _ in required(model.forward)]
    for parameter, options in zip(required(model.forward), choices):
        options[:0] = _by_name(parameter.name)
    for picked in itertools.islice(_nearest_first([len(options) for options in choices]), _MOST_CANDIDATES):
        parts = [options[index] for options, index in zip(choices, picked)]
        yield parts[0] if len(parts) == 1 else f"({', '.join(parts)})"


def _by_name(name: str) -> list[str]:
    rows = (_BATCH, _LENGTH)
    if "mask" in name:
        return [f"torch.ones({rows}, dtype=torch.bool)", "None"]
    if "len" in name:
        return [f"torch.full(({_BATCH},), {_LENGTH})"]
    if re.fullmatch(r"t|time(steps?)?|y|labels?|targets?", name):
        return [Input((_BATCH,), 2).expression(), f"torch.rand({_BATCH})", f"torch.rand({_BATCH}, 1)"]
    return ["None"] if re.fullmatch(r"h|hx|hidden|memory|cache", name) else []


def _for_layer(layer: nn.Module) -> list[Input]:
    if isinstance(layer, (nn.Embedding, nn.EmbeddingBag)):
        return [Input(shape, layer.num_embeddings) for shape in ((_BATCH, _LENGTH), (_BATCH,))]
    if isinstance(layer, nn.modules.conv._ConvNd):
        rank = len(layer.kernel_size)
        return [Input((_BATCH, layer.in_channels or 3, *[side] * rank)) for side in _SIDES[rank]]
    if isinstance(layer, nn.RNNBase):
        return [Input((_BATCH, _LENGTH, layer.input_size))]
    weight = next(layer.parameters(recurse=False))
    if isinstance(weight, nn.parameter.UninitializedParameter):
        return []
    widths = [layer.in_features] if isinstance(layer, nn.Linear) else reversed(weight.shape)
    return [option for width in widths for option in _vectors(width)]


def _vectors(width: int) -> list[Input]:
    return [Input((_BATCH, width)), Input((_BATCH, _LENGTH, width)), Input((_BATCH, width, _LENGTH, _LENGTH))]


def _nearest_first(sizes: list[int]) -> Iterator[tuple[int, ...]]:
    """Every choice of indices, those with a small largest index first."""
    for largest in range(max(sizes, default=1)):
        ranges = [range(min(largest + 1, size)) for size in sizes]
        yield from (picked for picked in itertools.product(*ranges) if max(picked, default=0) == largest)
