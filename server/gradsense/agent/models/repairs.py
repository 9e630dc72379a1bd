"""Changes to a guess that might get it past an error, each with a cost: the likelier, the cheaper."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from .clues import Clues
from .values import (
    LARGEST_INPUT,
    MASKS,
    SEQUENCES,
    SIZE,
    Compound,
    Draw,
    Omitted,
    Route,
    lifted,
    listed,
    name_of,
    walk,
)

Change = tuple[float, dict[Route, Any]]
Options = Callable[[Route], list[Any]]

_KINDS = (
    (r"Long|Int\b|indices|index|one_hot|integer|int64", ("integers",)),
    (r"[Bb]ool|bitwise|Byte|invert|~", ("true", "false")),
    (r"ndarray|astype|numpy", ("array", "uniform")),
    (r"[Cc]omplex|imag", ("complex",)),
    (
        r"not finite|between 0 and 1|constraint|nan|probabilit|out of range in self",
        ("uniform", "simplex", "ones", "true", "false"),
    ),
    (r"Float|float", ("normal", "ones", "uniform")),
)
_TOO_SMALL = (
    r"too small|[Kk]ernel size|more than 1|[Pp]adding size|out of (range|bounds)|non-zero|size 0|maximum size"
)
_WRONG_RANK = r"unpack|[Dd]imension|\dD|dims|permute|too many indices|tuple index|subscripts|rank"
_WRONG_TYPE = r"^(Type|Attribute|Key|NotImplemented|UnboundLocal|Name)Error"
_NO_SEQUENCE = r"not (iterable|subscriptable)|has no len|cannot unpack|after \*"
_UNSUSPECTED = 4.0
_MODEST_INPUT = 200_000


def changes(guess: Compound, clues: Clues, options: Options, sizes: list[int]) -> Iterator[Change]:
    """`options` gives the other values that a place might hold; `sizes` are those that the model knows."""
    places = {route: value for route, value in walk(guess) if len(route) > 1}
    draws = {route: value for route, value in places.items() if isinstance(value, Draw)}
    is_type_error = bool(re.search(_WRONG_TYPE, clues.message))
    for route, value in places.items():
        distance = _distance(route, value, clues)
        if isinstance(value, Draw):
            twins = [other for other, draw in draws.items() if draw.shape == value.shape]
            for cost, draw in _redrawn(value, clues, sizes, list(draws.values())):
                if 0 < math.prod(draw.shape) <= LARGEST_INPUT and min(draw.shape, default=1) > 0:
                    cost += 0.4 * max(0.0, math.log2(math.prod(draw.shape) / _MODEST_INPUT))
                    yield from _with_twins(distance + cost + 2 * is_type_error, route, draw, twins, draws)
        else:
            for cost, other in _adjusted(value, clues):
                yield distance + cost + 0.5 * (route[0] == "init"), {route: other}
        if isinstance(route[-1], str) or isinstance(value, Draw):
            # Another kind of value mends a wrong type, and for an input a wrong rank as well.
            is_apt = is_type_error or (isinstance(value, Draw) and re.search(_WRONG_RANK, clues.message))
            base = (
                distance + (0.5 if is_apt else 2) + (isinstance(value, Omitted) and value.default is not None)
            )
            for rank, other in enumerate(options(route)):
                is_alike = (
                    is_type_error and type(other) is type(value) and not isinstance(other, (str, Compound))
                )
                cost = base + math.log2(1 + rank) * 0.6 + 2 * is_alike - _promise(other, clues.message)
                if type(value) is int and not is_type_error and (not other or other is True):
                    continue  # no layers at all would get past most errors
                if isinstance(value, Draw) and isinstance(other, Draw):
                    yield from _with_twins(cost, route, other, twins, draws)
                else:
                    yield cost, {route: other}
    for found, wanted in _both_ways(clues.pairs):
        yield 1.0, {route: _swapped(draw, found, wanted) for route, draw in draws.items()}
    yield from _shifted(draws, clues)
    yield from _shared({at: draw for at, draw in draws.items() if clues.suspects.get(at) == 0}, clues)
    present = list(dict.fromkeys(size for draw in draws.values() for size in draw.shape[1:]))[:4]
    for found, wanted in itertools.permutations(present, 2) if len(draws) > 1 else ():
        yield 2.5, {route: _swapped(draw, found, wanted) for route, draw in draws.items()}
    for size in (8, 64, 4, 128):  # all the sizes that nothing fixes, together
        free = {route: size for route, value in places.items() if type(value) is int and value == SIZE}
        yield 4.5, {**free, **{route: _swapped(draw, SIZE, size) for route, draw in draws.items()}}


def _shifted(draws: dict[Route, Draw], clues: Clues) -> Iterator[Change]:
    """Of two inputs that are joined, one grows by what the other shrinks, so that the sum still fits."""
    for (route, draw), (beside, other) in itertools.permutations(list(draws.items())[:5], 2):
        for axis in {1, len(draw.shape) - 1} if len(draw.shape) == len(other.shape) > 1 else ():
            for found, wanted in _both_ways(clues.pairs):
                rest = other.shape[axis] + found - wanted
                if draw.shape[axis] == found and rest > 0:
                    yield 1.2, {route: _sized(draw, axis, wanted), beside: _sized(other, axis, rest)}


def _shared(draws: dict[Route, Draw], clues: Clues) -> Iterator[Change]:
    """The widest inputs, which are joined, each give up a part of what the sum has too much."""
    for (found, wanted), axis in itertools.product(_both_ways(clues.pairs), (1, -1)):
        widths = {route: draw.shape[axis] for route, draw in draws.items() if len(draw.shape) > 1}
        widest = [route for route, width in widths.items() if width == max(widths.values())]
        if len(widest) > 1:
            share, rest = divmod(wanted - found, len(widest))
            if (size := widths[widest[0]] + share) > 0:
                sizes = zip(widest, [size + rest, *[size] * len(widest)])
                yield 1.0, {at: _sized(draws[at], axis % len(draws[at].shape), n) for at, n in sizes}


def _sized(draw: Draw, axis: int, size: int) -> Draw:
    return draw._replace(shape=(*draw.shape[:axis], size, *draw.shape[axis + 1 :]))


def _with_twins(
    cost: float, route: Route, draw: Draw, twins: list[Route], draws: dict[Route, Draw]
) -> Iterator[Change]:
    cost += 2 * (draws[route].kind in MASKS and draw.kind not in MASKS)
    if len(twins) > 1 and draw.shape != draws[route].shape:
        yield cost + 0.1, {**{twin: draws[twin]._replace(shape=draw.shape) for twin in twins}, route: draw}
    elif len(twins) > 1:
        yield cost + 0.3, {twin: draw for twin in twins if draws[twin] == draws[route]}
    yield cost, {route: draw}


def _distance(route: Route, value: Any, clues: Clues) -> float:
    held = value.default if isinstance(value, Omitted) else value
    name = name_of(route)
    distances = [clues.suspects.get(route, _UNSUSPECTED), clues.names.get(name, _UNSUSPECTED)]
    if name and re.search(rf"\b{re.escape(name)}\b", clues.message) and len(name) > 3:
        distances.append(0.5)
    if named := re.search(r"'(\w+)' object|of type '(\w+)'|not '?(\w+)'?$", clues.message):
        kind = held.head if isinstance(held, Compound) else "Tensor" if isinstance(held, Draw) else ""
        is_named = (kind or type(held).__name__) in named.groups()
        return min(*distances, 2.5) if is_named else min(distances) + 1
    if type(held) is int and any(held in pair for pair in clues.pairs):
        distances.append(1.5)
    return min(*distances, 2.5) if route[0] == "input" else min(distances)


def _promise(value: Any, message: str) -> float:
    """Whether a value is of the kind that the message asks for."""
    head = value.head if isinstance(value, Compound) else ""
    wishes = (
        (_NO_SEQUENCE, head in SEQUENCES),
        (r"has no attribute|not subscriptable|mapping|indices must be|too many indices", head == "Fields"),
        (r"must be str|expected str", type(value) is str),
        (r"not callable|not a Module", head == "AnyModule"),
        (r"as an integer|tuple of ints|must be int|scalar", type(value) is int),
    )
    return 1.5 * any(fits and re.search(pattern, message) for pattern, fits in wishes)


def _both_ways(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [*pairs, *(pair[::-1] for pair in pairs)]


def _swapped(draw: Draw, found: int, wanted: int) -> Draw:
    shape = tuple(wanted if size == found else size for size in draw.shape)
    return draw._replace(shape=shape) if math.prod(shape) <= LARGEST_INPUT else draw


def _solutions(size: int, clues: Clues) -> Iterator[tuple[float, int]]:
    """What a size should be if the wrong number is that size, a multiple of it, or a sum with it."""
    for found, wanted in _both_ways(clues.pairs):
        if size == found:
            yield 0.0, wanted
        if size * wanted % found == 0:
            yield 0.8, size * wanted // found
        if size + wanted > found:
            yield 1.2, size + wanted - found
    for rank, number in enumerate(clues.numbers):
        yield (1.5 if size in clues.numbers else 2.2) + bool(clues.pairs) + 0.1 * rank, number


def _adjusted(value: Any, clues: Clues) -> Iterator[tuple[float, Any]]:
    if isinstance(value, Omitted):
        yield from ((cost + 1.5, other) for cost, other in _adjusted(lifted(value.default), clues))
    elif isinstance(value, Compound) and value.head in SEQUENCES and value.parts:
        items = [item for _, item in value.parts]
        base = 0.0 if re.search("IndexError|unpack|Assert", clues.message) else 2.0
        for rank, length in enumerate([len(items) + 1, len(items) - 1, 4, 3, *clues.numbers[:4]]):
            if 0 < length <= 12:
                yield base + 0.3 * rank, listed((items + items[-1:] * length)[:length], value.head)
        yield 2.0, items[0]
    elif type(value) is int:
        yield from ((cost, size) for cost, size in _solutions(value, clues) if size < 5000)
        yield from ((2.0, other) for other in (value * 2, value // 2, 1, 2, 4) if other)
    if type(value) in (int, float) and re.search(_NO_SEQUENCE, clues.message):
        yield from ((0.1 * length - 1, listed([value] * length)) for length in (2, 4, 3))
    if not isinstance(value, (Compound, Omitted)):
        base = 0.0 if re.search(r"^(Key|Value|NotImpl|Assert|Exception|Unbound)", clues.message) else 3.0
        strings = [*clues.strings, *re.findall(r"""['"](\w+)['"]""", clues.message)][:8]
        yield from ((base + 0.2 * rank + (type(value) is not str), text) for rank, text in enumerate(strings))


def _redrawn(draw: Draw, clues: Clues, sizes: list[int], others: list[Draw]) -> Iterator[tuple[float, Draw]]:
    for pattern, kinds in _KINDS:
        base = 0.0 if re.search(pattern, clues.message) else 4.0
        yield from ((base + 0.2 * rank, draw._replace(kind=kind)) for rank, kind in enumerate(kinds))
    if draw.kind in MASKS:  # which is the same everywhere, so it may as well broadcast
        for rank in (4, 3, 2):
            yield 1.0, draw._replace(shape=(*draw.shape[:1], *[1] * (rank - 1)))
    if draw.kind in ("integers", "lengths"):
        base = 0.0 if re.search("out of (range|bounds)|[Cc]lass values", clues.message) else 2.0
        bounds = (2, *clues.numbers[:3], *(other.shape[0] for other in others if other.shape))
        yield from ((base + 0.1 * rank, draw._replace(bound=bound)) for rank, bound in enumerate(bounds))
    yield from ((0.7 + 0.3 * rank, each) for rank, each in enumerate(clues.fitting[:4]))
    shapes = itertools.chain(_resized(draw.shape, clues, sizes), _reranked(draw.shape, clues, others))
    yield from ((cost, draw._replace(shape=shape)) for cost, shape in shapes)


def _resized(
    shape: tuple[int, ...], clues: Clues, sizes: list[int]
) -> Iterator[tuple[float, tuple[int, ...]]]:
    rank = len(shape)
    groups: list[tuple[int, ...]] = [(axis,) for axis in reversed(range(rank))]
    groups += [
        tuple(range(start, start + count)) for count in (2, 3) for start in (2, 1) if start + count <= rank
    ]
    is_too_small = re.search(_TOO_SMALL, clues.message)
    products = [a * b for a, b in itertools.combinations_with_replacement(sizes[:5], 2)]
    for axes in groups:
        size = shape[axes[0]]
        growth = 3.0 if not is_too_small else -0.5 if axes == tuple(range(2, rank)) else 0.7
        values = list(_solutions(size, clues))
        values += [(growth, size * factor) for factor in (2, 4, 8, 7)]
        values += [
            (2.5 + 0.1 * index, other) for index, other in enumerate([1, *sizes, size // 2, size // 4])
        ]
        values += [(3.5, other) for other in (*products, size * size, size + 1, size - 1, 2, 3)]
        for found, wanted in _both_ways(clues.pairs) if rank > 2 else ():
            # The sides of an image that is flattened: strides and borders leave only an estimate.
            side = round(size * (wanted / found) ** (1 / len(axes)))
            values += [(0.6 if len(axes) > 1 else 1.5, side)]
            values += [(1.8, size + step) for step in (-8, -4, -2, 2, 4, 8) if step * (side - size) > 0]
            values += [
                (1.0, usual) for usual in (28, 64, 84, 96, 128, 224, 256) if 0.6 < usual / (side + 1) < 1.5
            ]
        for cost, value in values:
            is_one_side = len(axes) == 1 and rank > 3 and axes[0] > 1 and shape[2] == shape[3]
            extra = 0.7 * is_one_side + 1.0 * (axes == (0,) and rank > 1) + 1.0 * (value == 1 and cost > 0)
            yield cost + extra, tuple(value if axis in axes else each for axis, each in enumerate(shape))
    for first, second in itertools.combinations(range(rank), 2):
        turned = list(shape)
        turned[first], turned[second] = shape[second], shape[first]
        yield 1.5 + (first == 0), tuple(turned)


def _reranked(
    shape: tuple[int, ...], clues: Clues, others: list[Draw]
) -> Iterator[tuple[float, tuple[int, ...]]]:
    is_rank = any(len(shape) in pair and max(pair) < 7 for pair in clues.pairs)
    base = 0.3 if is_rank or re.search(_WRONG_RANK, clues.message) else 2.0
    for axis in range(len(shape), -1, -1):
        size = SIZE if len(shape) < 4 else 4
        yield base + 0.5 * (axis == 0), (*shape[:axis], size, *shape[axis:])
        yield base + 1.0, (*shape[:axis], 1, *shape[axis:])
        yield base + 0.5 * (axis == 0), shape[:axis] + shape[axis + 1 :]
    yield from ((1.5, each) for other in others for each in (other.shape, other.shape[:-1], other.shape[:1]))
    written = re.findall(r"[\[(](\d+(?:, \d+)*),?[\])]", clues.message)
    yield from ((1.0, tuple(map(int, each.split(",")))) for each in written)
