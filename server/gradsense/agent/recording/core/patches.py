"""Replaces attributes of torch, and puts them back."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, ClassMethodDescriptorType, ModuleType
from typing import Any

_ABSENT = object()


class _Builtin(functools.partial):  # type: ignore[type-arg]
    """Stands in for a builtin function. Like one, it is pickled by name and never becomes a method."""

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self

    def __reduce__(self) -> Any:
        return vars(self)["__name__"]


class Patches:
    def __init__(self) -> None:
        self._applied: list[tuple[Any, str, Any, Any]] = []

    def wrap(self, owner: Any, name: str, around: Callable[[Any], Any]) -> None:
        """Replace `owner.name` by `around(original)`. What this torch lacks is skipped."""
        if not hasattr(owner, name):
            return
        own = vars(owner).get(name, _ABSENT)
        if isinstance(own, (classmethod, ClassMethodDescriptorType)):  # the latter is written in C
            unbound: Any = getattr(own, "__func__", own)
            patched: Any = classmethod(functools.wraps(unbound)(around(unbound)))
        elif isinstance(owner, ModuleType) and isinstance(own, BuiltinFunctionType):
            patched = functools.wraps(own)(_Builtin(around(own)))
        else:
            original = getattr(owner, name)
            patched = functools.wraps(original)(around(original))
            patched = staticmethod(patched) if name == "__new__" else patched
        setattr(owner, name, patched)
        self._applied.append((owner, name, own, patched))

    def undo(self) -> None:
        for owner, name, own, patched in reversed(self._applied):
            if vars(owner).get(name) is not patched:
                continue  # someone has wrapped our wrapper, which from now on only passes calls through
            if own is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, own)
        self._applied = []

    @contextmanager
    def lifted(self) -> Iterator[None]:
        applied = self._applied
        self.undo()
        try:
            yield
        finally:
            for owner, name, own, patched in applied:
                if vars(owner).get(name, _ABSENT) is own:
                    setattr(owner, name, patched)
            self._applied = applied + self._applied
