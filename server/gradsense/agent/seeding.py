"""Gives the runs of two revisions the same random numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from .hooks import intercept, when_imported

_SEEDERS = (("random", "seed"), ("numpy.random", "seed"), ("torch", "manual_seed"))


def install(seed: int) -> None:
    """Seeds each library once it is imported. Any seed but 0 also shifts those that the program sets."""

    def start(name: str, module: ModuleType) -> None:
        getattr(module, name)(seed)

    def shifted(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        def shift(value: object) -> object:
            return value ^ seed if type(value) is int else value  # which keeps it in range

        return original(*map(shift, args), **{name: shift(value) for name, value in kwargs.items()})

    for module, name in _SEEDERS:
        when_imported(module, partial(start, name))
        if seed:
            intercept(module, name, shifted)
