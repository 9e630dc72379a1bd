"""Guessed values, as trees that can be changed at any place and written as Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

# Sizes that nothing fixes are all the same, so that they agree wherever the code needs them to.
SIZE = 32
BATCH = 4  # with fewer rows, a batch norm leaves next to no gradient

LARGEST_INPUT = 7_000_000  # elements

Route = tuple[Any, ...]  # the keys that lead to a value


class Written(NamedTuple):
    """An expression that stands as it is."""

    text: str


class Omitted(NamedTuple):
    """An optional argument that is not passed."""

    default: Any


class Draw(NamedTuple):
    """A random tensor. `bound` is that of its integers."""

    shape: tuple[int, ...]
    kind: str = "normal"
    bound: int = 2


class Compound(NamedTuple):
    """A call of `head`, or a `list`, `tuple` or `dict`."""

    head: str
    parts: tuple[tuple[Any, Any], ...] = ()


_DRAWS = {
    "normal": "torch.randn({sizes})",
    "uniform": "torch.rand({sizes})",
    "array": "torch.rand({sizes}).numpy()",
    "simplex": "torch.randn({sizes}).softmax(-1)",
    "complex": "torch.randn({sizes}, dtype=torch.cfloat)",
    "integers": "torch.randint({bound}, {shape})",
    "lengths": "torch.full({shape}, {bound})",
    "ones": "torch.ones({sizes})",
    "true": "torch.ones({sizes}, dtype=torch.bool)",
    "false": "torch.zeros({sizes}, dtype=torch.bool)",
}
MASKS = ("ones", "true", "false")
SEQUENCES = ("list", "tuple")


def listed(items: Iterable[Any], head: str = "list") -> Compound:
    return Compound(head, tuple(enumerate(items)))


def lifted(value: Any) -> Any:
    """A literal as a tree."""
    if isinstance(value, dict):
        return Compound("dict", tuple((key, lifted(item)) for key, item in value.items()))
    return listed(map(lifted, value), type(value).__name__) if type(value) in (list, tuple) else value


def written(value: Any, tag: str = "", route: Route = ()) -> str:
    """The expression. With `tag`, that function is called on the route and value of each part."""
    if isinstance(value, Written):
        return value.text
    if isinstance(value, Draw):
        sizes = ", ".join(map(str, value.shape)) or "()"
        text = _DRAWS[value.kind].format(sizes=sizes, shape=value.shape, bound=value.bound)
    elif isinstance(value, Compound):
        given = [(key, part) for key, part in value.parts if not isinstance(part, Omitted)]
        text = _joined(value.head, {key: written(part, tag, (*route, key)) for key, part in given})
    else:
        return repr(value)
    return f"{tag}({route!r}, {text})" if tag else text


def _joined(head: str, parts: dict[Any, str]) -> str:
    items = ", ".join(parts.values())
    if head in SEQUENCES:
        return f"[{items}]" if head == "list" else f"({items}{',' * (len(parts) == 1)})"
    mapping = "{" + ", ".join(f"{key!r}: {text}" for key, text in parts.items()) + "}"
    if head == "dict":
        return mapping
    if not all(isinstance(key, int) or key.isidentifier() for key in parts):
        return f"{head}(**{mapping})"
    arguments = (text if isinstance(key, int) else f"{key}={text}" for key, text in parts.items())
    return f"{head}({', '.join(arguments)})"


def walk(value: Any, route: Route = ()) -> Iterator[tuple[Route, Any]]:
    yield route, value
    if isinstance(value, Compound):
        for key, part in value.parts:
            yield from walk(part, (*route, key))


def replaced(tree: Any, route: Route, value: Any) -> Any:
    if not route:
        return value
    parts = dict(tree.parts)
    parts[route[0]] = replaced(parts.get(route[0]), route[1:], value)
    return tree._replace(parts=tuple(parts.items()))


def name_of(route: Route) -> str:
    return next((key for key in reversed(route) if isinstance(key, str)), "")
