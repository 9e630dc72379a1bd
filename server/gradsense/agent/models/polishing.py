"""Changes to a guess that works, which might make it plainer, cheaper, or reach more weights."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from .repairs import Options
from .values import MASKS, SIZE, Compound, Draw, Omitted, Route, walk

_OPPOSITES = {"true": "false", "false": "true", "ones": "false", "uniform": "normal"}


def plainer(tree: Compound, first: Mapping[Route, Any]) -> Iterator[dict[Route, Any]]:
    """Takes back what the search changed on its way. `first` has what those places held before."""
    for route, value in walk(tree):
        before = first.get(route)
        if isinstance(before, Omitted):
            yield {route: before}
        elif isinstance(before, Draw) and isinstance(value, Draw) and before.kind in MASKS:
            yield {route: value._replace(kind=before.kind)}


def smaller(tree: Compound) -> Iterator[dict[Route, Any]]:
    draws = _draws(tree)
    axes = sorted(
        {(size, axis) for draw in draws.values() for axis, size in enumerate(draw.shape) if size >= 16}
    )
    free = {route: 8 for route, value in walk(tree) if type(value) is int and value == SIZE}
    for size, axis in reversed(axes):
        for start, end in ((axis, axis + 1), (2, 9)):
            yield {
                route: draw._replace(
                    shape=tuple(
                        max(n // 4, 8) if n == size and start <= at < end else n
                        for at, n in enumerate(draw.shape)
                    )
                )
                for route, draw in draws.items()
            }
    yield {
        **free,
        **{
            at: draw._replace(shape=tuple(8 if n == SIZE else n for n in draw.shape))
            for at, draw in draws.items()
        },
    }


def fuller(tree: Compound, options: Options) -> Iterator[dict[Route, Any]]:
    """Optional inputs, the other side of each guessed option, and dimensions of more than one."""
    places, draws = [(route, value) for route, value in walk(tree) if len(route) > 1], _draws(tree)
    optional = [at for at, value in places if at[0] == "input" and value in (Omitted(None), None)]
    inputs = {at: draw for at, draw in draws.items() if at[0] == "input" and draw.kind == "normal"}
    for shape in dict.fromkeys(draw.shape for draw in inputs.values()):
        yield {at: draw._replace(shape=shape) for at, draw in inputs.items()}
        yield {at: draw._replace(shape=(*shape[:1], SIZE, *shape[1:])) for at, draw in inputs.items()}
    yield {at: _widened(draw) for at, draw in draws.items()}
    for rank in range(4):
        yield from ({route: options(route)[rank]} for route in optional)
        for route, value in places:
            if isinstance(value, Draw) and rank == 0:
                yield {route: value._replace(kind=_OPPOSITES.get(value.kind, value.kind))}
                yield {route: _widened(value)}
                yield {route: value._replace(shape=(*value.shape[:1], SIZE, *value.shape[1:]))}
                yield {route: value._replace(shape=(*value.shape[:2], *(2 * n for n in value.shape[2:])))}
            elif isinstance(value, (bool, str)) and rank < 2 and value != "cpu":
                alike = [each for each in options(route) if type(each) is type(value)]
                yield from ({route: each} for each in alike[rank : rank + 1])
            elif type(value) is int and value <= 2 and rank == 1:
                yield {route: 4}
            elif value == Omitted(False) and route[0] == "input" and rank == 0:
                yield {route: True}


def is_degenerate(tree: Compound, first: Mapping[Route, Any]) -> bool:
    """Whether the search has brought a size down to one, over which a norm or softmax has no gradient."""
    changed = (value for route, value in walk(tree) if route in first)
    return any(
        1 in value.shape and value.kind not in MASKS
        if isinstance(value, Draw)
        else type(value) is int and value < 2
        for value in changed
    )


def _draws(tree: Compound) -> dict[Route, Draw]:
    return {route: value for route, value in walk(tree) if isinstance(value, Draw)}


def _widened(draw: Draw) -> Draw:
    return draw._replace(shape=tuple(SIZE if size == 1 else size for size in draw.shape))
