"""Values that the inputs of a model might take, judging by its layers and by its code."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from torch import nn

from . import project, usage
from .arguments import annotation_of, parameters_of
from .values import BATCH, LARGEST_INPUT, SIZE, Compound, Draw, Omitted, listed, walk

_FIRST_LAYERS, _DEPTH = 4, 8
_SETTINGS = (  # the arguments that give an input's width, its length and its side
    r"^(in|input|obs|state)_?(dim|size|ch|feat)|(^|_)in$",
    r"^(seq|input|context|win)_?(len|size|window)(gth)?$|^(num|n)_(nodes|patches|points)",
    r"^(im(g|age)?|input)_(size|res)|^resolution",
)
_LABEL = r"^(y|ys|gt|tgt|c|cls)$|label|target|class|_true$|_gt$|^gt_|truth"
_TIME = r"^(t|ts|times?|sigmas?|noise_level)$|(^|_)(time_?)?steps?$"
_INDEX = r"(^|_)(ids?|idxs?|index|indices|tokens?|words?|users?|items?|pos|positions|seq|text)$"
_NUMBER = r"^(H|W|[nN]|size|height|width|epoch|iter|i|idx|dim|seq_len|length)$|^(num|n)_|_(idx|size|len)$"
_FLAG = r"^(use|is|return|with|need|output)_|^(train(ing)?|reverse|inverse|deterministic)$"


def is_data(name: str) -> bool:
    """Whether an input of this name is given, as opposed to computed by earlier layers."""
    return bool(re.search(f"{_LABEL}|{_TIME}|mask|adj|weight|len", name.lower()))


class Feeds:
    def __init__(self, model: nn.Module, method: str, settings: list[tuple[str, Any]]) -> None:
        """`settings` are the names and values that the model was made with."""
        named = [(name.lower(), n) for name, value in settings for n in _numbers_in(value) if n > 0]
        sizes = [size for _, size in named]
        self._named = named
        self._width, self._length, self._side = (
            next((size for name, size in named if re.search(pattern, name)), 0) for pattern in _SETTINGS
        )
        kind: Any = type(model)
        self._model, self._habits = model, usage.habits(kind)
        self._parameters = {each.name: each for each in parameters_of(getattr(model, method))}
        self._layers = _weighted(model)
        shapes = project.example_shapes(usage.file_of(kind), kind.__name__) if usage.definitions(kind) else []
        self._examples = [
            Draw((BATCH, *shape[1:])) for shape in shapes if math.prod(shape[1:]) <= LARGEST_INPUT // BATCH
        ]
        held = (_numbers_in(value) for module in list(model.modules())[:6] for value in vars(module).values())
        self.sizes = list(dict.fromkeys(n for n in itertools.chain(sizes, *held) if 1 < n < 10_000))[:16]
        self._lists = [value for value in vars(model).values() if len(_numbers_in(value)) > 1]

    def call(self) -> Compound:
        parts: list[tuple[Any, Any]] = []
        for name, each in self._parameters.items():
            if each.kind is each.VAR_POSITIONAL and not parts:
                parts.append((0, next(self.options(name, None))))
            elif each.default is not each.empty:
                parts.append((name, Omitted(each.default)))
            elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                first = next(
                    (each for _, part in parts for _, each in walk(part) if isinstance(each, Draw)), None
                )
                parts.append((name, next(self.options(name, first))))
        return Compound("dict", tuple(parts))

    def is_positional(self, key: Any) -> bool:
        return isinstance(key, int) or (
            key in self._parameters and self._parameters[key].kind < inspect.Parameter.KEYWORD_ONLY
        )

    def options(self, name: str, first: Draw | None) -> Iterator[Any]:
        """The likeliest first. `first` is the model's main input, if this is another."""
        habits, annotation = self._habits[name], annotation_of(self._parameters.get(name))
        tensors = self._tensors(name, first)
        main = tensors[0]
        if name.endswith("device"):
            yield "cpu"
        yield from (choice for choice in habits.choices if isinstance(choice, str))
        if annotation == "bool" or re.search(_FLAG, name) or habits.kinds == {"tested"}:
            yield from (False, True)
        if annotation in ("int", "float") or (re.search(_NUMBER, name) and not habits.layers and first):
            yield from (0.5,) if annotation == "float" else (0,) if name.endswith("idx") else ()
            yield listed((SIZE, SIZE), "tuple") if "sequence" in habits.kinds else SIZE
        if "fields" in habits.kinds or re.match("(?i)dict|mapping", annotation):
            yield Compound("Fields")
        yield from self._states(name) if first else ()
        if habits.members and not re.search("edge", name):
            others = (next(self.options(each, main), main) for each in habits.members[1:] if each != name)
            yield listed([self._tensors(habits.members[0], first)[0], *others], "tuple")
        is_indexed = "sequence" in habits.kinds and "tensor" not in habits.kinds and not habits.layers
        if is_indexed or re.match("(?i)list|tuple|sequence", annotation):
            yield from self._sequences(main, habits.length)
        yield from (main, None) if "nullable" in habits.kinds else ()
        yield from tensors

        yield from (None, SIZE, 1, 0, 0.5, False, True, listed((SIZE, SIZE), "tuple"), Compound("Fields"))
        yield from self._sequences(main, habits.length)
        yield from (listed([main, Draw((BATCH,), "integers")], "tuple"), Compound("AnyModule"))

    def _states(self, name: str) -> Iterator[Any]:
        """The hidden state of a recurrent layer."""
        recurrent = [layer for layer in self._layers if isinstance(layer, (nn.RNNBase, nn.RNNCellBase))]
        for layer in recurrent[:1] if re.search(r"^h(x|0|_\w+|xs)?$|hidden|state", name) else ():
            depth = (layer.num_layers * (1 + layer.bidirectional),) if isinstance(layer, nn.RNNBase) else ()
            state = Draw((*depth, BATCH, layer.hidden_size))
            yield listed([state, state], "tuple") if isinstance(layer, (nn.LSTM, nn.LSTMCell)) else state

    def _sequences(self, main: Draw, length: int) -> Iterator[Compound]:
        for widths in self._lists[:2]:  # the levels of a pyramid
            yield listed(Draw((BATCH, w, *[max(SIZE >> n, 1)] * 2)) for n, w in enumerate(widths))
        yield from (listed([main] * count) for count in (max(length, 2), 3, 4, 1))
        yield listed(Draw((BATCH, SIZE, SIZE >> n, SIZE >> n)) for n in range(4))

    def _tensors(self, name: str, first: Draw | None) -> list[Draw]:
        habits, word = self._habits[name], name.lower()
        called = [getattr(self._model, attribute, None) for attribute in habits.layers]
        direct = [layer for each in called if isinstance(each, nn.Module) for layer in _weighted(each)[:1]]
        # An embedding comes first in `forward`, wherever it was made.
        embeddings = [layer for layer in self._layers if isinstance(layer, nn.Embedding)][:1]
        nearby = [*embeddings, *self._layers[:_FIRST_LAYERS]]
        likely = [draw for layer in direct[:1] for draw in for_layer(layer)]
        likely += _by_name(word, first, embeddings)
        stem = re.escape(word.rstrip("s"))
        own = [
            size
            for key, size in self._named
            if re.fullmatch(f"({stem}s?_(dim|size|ch.*|nf)|(d|dim|n)_{stem}s?)", key)
        ]
        if first and first.kind == "normal":
            axis = 1 if len(first.shape) > 3 else len(first.shape) - 1
            likely += [Draw((*first.shape[:axis], size, *first.shape[axis + 1 :])) for size in own[:1]]
        likely += [first] if first else [Draw((BATCH, size)) for size in own[:1] if not embeddings]
        likely += [draw for layer in (*direct[1:3], *nearby) for draw in for_layer(layer)]
        widths = [self._width or SIZE, *[size for size in self.sizes if size > 4][:2], SIZE, 3]
        general = [Draw(shape) for width in widths for shape in _shapes(width)]
        general += [
            Draw(shape) for shape in ((BATCH,), (BATCH, 1), (SIZE,), (BATCH, 1, SIZE), (BATCH, BATCH))
        ]
        general += [Draw(shape, "integers") for shape in ((BATCH,), (BATCH, SIZE), (BATCH, SIZE, SIZE))]
        likely = (
            [*likely[:2], *self._examples, *likely[2:]] if first or embeddings else [*self._examples, *likely]
        )
        if self._length and self._width and not direct and not self._examples:
            likely.insert(0, Draw((BATCH, self._length, self._width)))
        draws = list(
            dict.fromkeys(each for draw in (*likely, *general) for each in (self._fitted(draw), draw))
        )
        if re.fullmatch("q|k|v|query|queries|keys?|values?", word) and not first:
            draws.sort(key=lambda draw: len(draw.shape) < 3)
        for axes in habits.axes[:1]:
            fitting = [draw for draw in draws if len(draw.shape) == len(axes)]
            base = fitting[0] if fitting else draws[0]._replace(shape=(BATCH, *[_DEPTH] * (len(axes) - 1)))
            shape = tuple(self._size_of(axis) or size for axis, size in zip(axes, base.shape))
            draws = list(dict.fromkeys([base._replace(shape=shape), *fitting[:4], *draws]))
        return draws

    def _fitted(self, draw: Draw) -> Draw:
        """With the side or the length that the model was made for."""
        shape = draw.shape
        if self._side and shape[2:] in ((SIZE, SIZE), (_DEPTH, _DEPTH)):
            return draw._replace(shape=(*shape[:2], self._side, self._side))
        is_sequence = shape[:2] == (BATCH, SIZE) and len(shape) == (2 if draw.kind == "integers" else 3)
        return (
            draw._replace(shape=(BATCH, self._length, *shape[2:])) if self._length and is_sequence else draw
        )

    def _size_of(self, axis: str) -> int:
        size = int(axis) if axis.isdecimal() else vars(self._model).get(axis)
        return size if type(size) is int and size > 0 else 0


def _numbers_in(value: object) -> list[int]:
    items = value if isinstance(value, (list, tuple)) else [value]
    return [item for item in items if type(item) is int] if all(type(i) is int for i in items) else []


def _weighted(model: nn.Module) -> list[nn.Module]:
    return [layer for layer in model.modules() if next(layer.parameters(recurse=False), None) is not None]


def _by_name(word: str, first: Draw | None, embeddings: list[nn.Embedding]) -> list[Draw]:
    shape = first.shape if first else (BATCH, SIZE)
    if "mask" in word:
        shapes = [shape[:2], (*shape[:1], 1, *shape[2:]), shape, shape[:-1], (*shape[:1], *shape[2:])]
        shapes += [shape[1:2] * 2, shape[:2] + shape[1:2], (*shape[:1], 1, 1, *shape[1:2])]
        kinds = ("false", "ones") if "pad" in word else ("ones", "true", "false")
        return [Draw(each, kind) for each in shapes for kind in kinds]
    if re.search(r"edge_?ind|^edges$", word):
        return [Draw((2, SIZE), "integers", size) for size in shape[:1]]
    if re.search(r"^adj|^a$|laplacian|support", word) and first:
        return [Draw(each, "uniform") for each in ((SIZE, SIZE), shape[:1] * 2, shape[:2] + shape[1:2])]
    if re.search(r"len(gth)?s?$", word):
        return [Draw(shape[:1], "lengths", size) for size in (*shape[1:], SIZE)]
    if re.search(_TIME, word):
        return [Draw(shape[:1], "integers", 10), Draw(shape[:1], "uniform"), Draw((BATCH, 1), "uniform")]
    if re.search(_LABEL, word) and first:
        classes = [Draw(each, "integers") for each in (shape[:1], shape[:-1], shape[:1] + shape[2:])]
        alike = [first if first.kind == "integers" else Draw(shape, "uniform")]
        return [*classes, *alike] if re.search("label|class|cls", word) else [*alike, *classes]
    if re.search(_INDEX, word) and embeddings:
        return for_layer(embeddings[0])
    return []


def for_layer(layer: nn.Module) -> list[Draw]:
    """Inputs that a layer of torch's takes."""
    with contextlib.suppress(AttributeError):  # its constructor has failed
        return _for_layer(layer)
    return []


def _for_layer(layer: nn.Module) -> list[Draw]:
    if isinstance(layer, (nn.Embedding, nn.EmbeddingBag)):
        return [Draw(shape, "integers", layer.num_embeddings) for shape in ((BATCH, SIZE), (BATCH,))]
    if isinstance(layer, nn.modules.conv._ConvNd):
        rank, width = len(layer.kernel_size), layer.in_channels or 3
        side = SIZE if rank < 3 and width <= 4 * SIZE else _DEPTH
        return [Draw((BATCH, width, *[side] * rank)), Draw((BATCH, SIZE, width))]
    if isinstance(layer, nn.RNNBase):
        return [Draw((BATCH, SIZE, layer.input_size)), Draw((BATCH, layer.input_size))]
    with contextlib.suppress(RuntimeError, StopIteration):  # a lazy layer has no shape yet
        weight = next(layer.parameters(recurse=False))
        widths = [layer.in_features] if isinstance(layer, nn.Linear) else weight.shape[::-1][:2]
        return [Draw(shape) for width in widths if width for shape in _shapes(width)[:4]]
    return []


def _shapes(width: int) -> list[tuple[int, ...]]:
    side = SIZE if width <= 4 * SIZE else _DEPTH
    flat = [(BATCH, width), (BATCH, SIZE, width), (BATCH, width, side, side), (BATCH, side, side, width)]
    return [*flat, (BATCH, width, SIZE), (SIZE, width), (BATCH, width, _DEPTH, _DEPTH, _DEPTH)]
