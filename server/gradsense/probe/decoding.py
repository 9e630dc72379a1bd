"""From the agent's dictionaries to our types, led by the annotations of those types."""

import importlib
import os
import pkgutil
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from gradsense import facts
from gradsense.findings import Span

T = TypeVar("T")


@cache
def _fact_types() -> dict[str, type]:
    modules = (f"{facts.__name__}.{module.name}" for module in pkgutil.iter_modules(facts.__path__))
    members = (member for name in modules for member in vars(importlib.import_module(name)).values())
    return {member.__name__: member for member in members if "site" in getattr(member, "_fields", ())}


@cache
def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)


class Decoder:
    def __init__(self, path_of: Callable[[str], str] = os.path.abspath) -> None:
        self.path_of = cache(path_of)

    def observation(self, data: dict[str, Any]) -> facts.Observation:
        return facts.Observation(self.decode(_fact_types()[data["fact"]], data["fields"]), data["measured"])

    def decode(self, kind: type[T], data: Any) -> T:
        return cast(T, self._value(kind, data))

    def _value(self, kind: Any, data: Any) -> Any:
        if data is None or kind is int or kind is bool or kind is str:
            return data
        if kind is float:
            return float(data)  # NaN and infinity come as text
        if kind is facts.Observation:
            return self.observation(data)
        if kind is Span:
            return Span(**{**data, "path": self.path_of(data["path"])})
        if isinstance(kind, UnionType):
            return self._value(next(option for option in get_args(kind) if option is not NoneType), data)
        if hasattr(kind, "_fields"):
            hints = _hints(kind)
            if unknown := data.keys() - hints.keys():
                raise TypeError(f"{kind.__name__} has no field {', '.join(sorted(unknown))}")
            return kind(**{name: self._value(hints[name], value) for name, value in data.items()})
        if get_origin(kind) and isinstance(data, list | tuple):
            return tuple(self._value(get_args(kind)[0], item) for item in data)
        return data
