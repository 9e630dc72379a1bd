"""What the recorder tells its host. Everything is plain data, ready for JSON."""

from __future__ import annotations

from typing import Any, Protocol

Json = dict[str, Any]


class Listener(Protocol):
    def fact(self, fact: Json) -> None:
        """`{"fact": class name, "fields": {...}, "measured": sentence}`, as in `gradsense.facts`."""

    def backward(self, site: Json | None) -> None:
        """A backward, or an `autograd.grad`, has finished."""

    def step(self, site: Json | None) -> None:
        """An optimizer has stepped."""
