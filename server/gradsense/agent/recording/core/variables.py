"""Finds the user's variables that hold an object."""

from __future__ import annotations

import inspect
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FrameType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor, nn

from .sites import Locator

_SEQUENCES = (list, tuple, deque)
_HELD = (Tensor, nn.Module, dict, *_SEQUENCES)
_HOLDS_NO_TENSOR = frozenset({int, float, bool, str, type(None), type, FunctionType, ModuleType})
_MODULE_TABLES = ("_modules", "_parameters", "_buffers")
_MODULE_INTERNALS = frozenset(vars(nn.Module()))
# What Python binds for itself, and what IPython keeps of each cell.
_PYTHONS_OWN = re.compile(r"__\w+__|\.\d+|_{1,3}|_i*\d*|_[iod]h")
_BUDGET = 20000
_WIDTH = 256  # items looked at in one container


def is_a(value: object, kinds: Any) -> bool:
    """Like `isinstance`, but never runs the code of a proxy or lazy object."""
    return issubclass(type(value), kinds)


def local_variables(frame: FrameType) -> dict[str, Any]:
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # Before Python 3.13 the frame keeps this snapshot, and with it tensors that would have been freed.
    is_snapshot = type(snapshot) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    if is_snapshot and sys.getrefcount(snapshot) <= 3:
        snapshot.clear()
    return variables


def held(frames: Iterable[FrameType], locator: Locator) -> Iterator[tuple[str, Any]]:
    """Tensors, modules and containers that these frames can reach, by their shortest expression."""
    queue: deque[tuple[str, Any]] = deque()
    frames = [frame for frame in frames if locator.is_user(frame.f_code)]
    for frame in frames:
        queue.extend(local_variables(frame).items())
    for namespace in {id(frame.f_globals): frame.f_globals for frame in frames}.values():
        queue.extend(list(namespace.items()))
    seen: set[int] = set()
    while queue and len(seen) < _BUDGET:
        name, value = queue.popleft()
        if id(value) in seen or type(value) in _HOLDS_NO_TENSOR or _PYTHONS_OWN.fullmatch(name):
            continue
        seen.add(id(value))
        if is_a(value, _HELD):
            yield name, value
        if type(value) is not Tensor and type(value) is not nn.Parameter:
            parts = _parts(value, locator)
            queue += [(name + suffix, part) for suffix, part in parts if type(part) not in _HOLDS_NO_TENSOR]


def _parts(value: Any, locator: Locator) -> list[tuple[str, Any]]:
    if is_a(value, _SEQUENCES):
        return [(f"[{index}]", item) for index, item in enumerate(items_of(value))]
    if is_a(value, dict):
        pairs = islice(dict.items(value), _WIDTH)
        return [(f"[{key!r}]", item) for key, item in pairs if type(key) in (str, int)]
    if is_a(value, nn.Module):
        attributes = plain_attributes(value)
        for table in _MODULE_TABLES:
            attributes.update(vars(value).get(table, {}).items())
        return [(f"[{key}]" if key.isdigit() else f".{key}", item) for key, item in attributes.items()]
    if is_a(value, SimpleNamespace) or _is_users(type(value), locator):
        return [(f".{key}", item) for key, item in attributes_of(value).items()]
    return []


def attributes_of(value: object) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        return {}


def plain_attributes(module: nn.Module) -> dict[str, Any]:
    return {key: value for key, value in vars(module).items() if key not in _MODULE_INTERNALS}


def items_of(container: Any) -> list[Any]:
    if is_a(container, dict):
        return list(islice(dict.values(container), _WIDTH))
    base: Any = next((kind for kind in _SEQUENCES if is_a(container, kind)), None)
    return list(islice(base.__iter__(container), _WIDTH)) if base else []


def contents(container: Any, kinds: Any, depth: int = 2) -> list[Any]:
    """The objects of these kinds in nested containers."""
    found = []
    for item in items_of(container):
        if is_a(item, kinds):
            found.append(item)
        elif depth:
            found += contents(item, kinds, depth - 1)
    return found


def _is_users(kind: type, locator: Locator) -> bool:
    if kind.__module__ == "builtins":
        return False
    methods = (member for member in vars(kind).values() if type(member) is FunctionType)
    return kind.__module__ == "__main__" or any(locator.is_user(method.__code__) for method in methods)
