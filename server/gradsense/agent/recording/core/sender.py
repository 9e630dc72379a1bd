"""Sends facts to the listener, once each, and keeps incidents for the trace."""

from __future__ import annotations

import ast
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Union

from . import syntax
from .listener import Json, Listener
from .sites import CallSite

if TYPE_CHECKING:
    from .leaves import LeafRecord

Place = Union[CallSite, ast.AST, None]


class FactMessage:
    """Mirrors one class of `gradsense.facts`. Its fields are given by name."""

    explains: Collection[LeafRecord] = ()  # the leaves that it says do not train, unless a cut is the cause

    def __init__(self, kind: str, site: Place, measured: str = "", /, **fields: Any) -> None:
        self.kind, self.site, self.measured, self.fields = kind, site, measured, fields

    def as_json(self) -> Json:
        fields = {name: plain(value) for name, value in {"site": self.site, **self.fields}.items()}
        return {"fact": self.kind, "fields": fields, "measured": self.measured}


class Incident:
    """What one moment adds to fields of `gradsense.trace.Trace`, with sets of leaves for their positions."""

    def __init__(self, site: Place, /, **items: list[Json]) -> None:
        self.site, self.items = site, items


class Disconnection(Incident):
    """A backward or a derivative that found no graph behind these cuts. A verdict picks one to blame."""

    def __init__(
        self, site: CallSite | None, taint: int, asked: Collection[LeafRecord] = (), is_awaited: bool = False
    ) -> None:
        super().__init__(site)
        self.taint, self.asked, self.is_awaited = taint, asked, is_awaited


Message = Union[FactMessage, Incident]


class FactSender:
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._sent: set[tuple[str, ast.AST]] = set()
        self.kinds: dict[str, FactMessage] = {}  # the latest of each
        self.incidents: dict[object, Incident] = {}  # the latest at each place

    def send(self, fact: Message | None) -> bool:
        """Sends a fact or keeps an incident. False if there is none, or no user code to put it on."""
        if fact is None or fact.site is None:
            return False
        if isinstance(fact, Incident):
            self.incidents[(fact.site, *fact.items)] = fact
            return True
        key = fact.kind, fact.site.node if isinstance(fact.site, CallSite) else fact.site
        if key not in self._sent:
            self._sent.add(key)
            self.kinds[fact.kind] = fact
            self._listener.fact(fact.as_json())
        return True


def plain(value: Any) -> Any:
    if isinstance(value, (CallSite, ast.AST)):
        return span(value)
    return list(value) if isinstance(value, tuple) else value


def span(place: Place) -> Json | None:
    if place is None:
        return None
    return place.span if isinstance(place, CallSite) else syntax.span(place)
