"""What happened to each `.grad`, in order, for the rules about the training loop."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import tensors
from .leaves import LeafRecord, Registry
from .listener import Json
from .sender import span
from .sites import CallSite

_MAX_EVENTS = 6000
_MAX_LEAVES = 12000  # Python refuses to write an integer of more than about 14,000 bits as JSON
_LOOK_BACK = 8
_PER_LEAF = ("assign", "clear", "clip", "read", "update")


class _Event(NamedTuple):
    kind: str
    site: CallSite
    leaves: frozenset[LeafRecord] | set[LeafRecord]
    optimizer: int | None
    scaled: bool


class TimelineRecord:
    def __init__(self) -> None:
        self._events: list[_Event] = []
        self._sets: dict[frozenset[LeafRecord], frozenset[LeafRecord]] = {}
        self._repeats: dict[tuple[object, ...], _Event] = {}  # a loop makes the same few events
        self._size = 0
        self._complete = True
        self.dirty: set[LeafRecord] = set()  # have had a backward since they were last cleared

    def __len__(self) -> int:
        return len(self._events)

    def since(self, start: int) -> Iterator[tuple[str, CallSite, frozenset[LeafRecord]]]:
        return ((event.kind, event.site, frozenset(event.leaves)) for event in self._events[start:])

    def add(
        self,
        kind: str,
        site: CallSite | None,
        leaves: Iterable[LeafRecord],
        optimizer: int | None = None,
        scaled: bool = False,
    ) -> None:
        if not self._complete:
            return
        leaves = frozenset(leaves)
        if kind == "backward":
            self.dirty |= leaves
        elif kind in ("clear", "unknown"):
            self.dirty -= leaves
        if site is None or len(self._events) >= _MAX_EVENTS or self._size > 20 * _MAX_LEAVES:
            self._complete = False  # what follows a gap would mislead
            self.dirty.clear()
        elif len(leaves) == 1 and kind in _PER_LEAF and optimizer is None:
            self._add_one(kind, site, *leaves)
        else:
            if self._events and type(self._events[-1].leaves) is set:
                self._settle()
            event = kind, site, self._sets.get(leaves) or self._shared(leaves), optimizer, scaled
            self._events.append(self._repeats.get(event) or self._repeats.setdefault(event, _Event(*event)))

    def _add_one(self, kind: str, site: CallSite, leaf: LeafRecord) -> None:
        """Adds a leaf to a recent event of the same line, so that a loop over parameters makes one a line."""
        for event in self._events[: -_LOOK_BACK - 1 : -1]:
            if not isinstance(event.leaves, set):
                break
            if event.kind == kind and event.site is site:
                event.leaves.add(leaf)
                return
            if leaf in event.leaves:
                break
        self._events.append(_Event(kind, site, {leaf}, None, False))

    def _settle(self) -> None:
        index = len(self._events) - 1
        while index >= 0 and isinstance(self._events[index].leaves, set):
            event = self._events[index]
            self._events[index] = event._replace(leaves=self._shared(frozenset(event.leaves)))
            index -= 1

    def _shared(self, leaves: frozenset[LeafRecord]) -> frozenset[LeafRecord]:
        if leaves not in self._sets:
            self._size += len(leaves)
        return self._sets.setdefault(leaves, leaves)

    def reconcile(self, site: CallSite | None, leaves: Iterable[LeafRecord], by_value: bool = False) -> None:
        """Adds an "unknown" event for leaves that were cleared unseen, by another thread or an optimizer."""
        dirty = [leaf for leaf in leaves if leaf in self.dirty]
        gradients = [getattr(leaf.note.tensor, "grad", None) for leaf in dirty]
        sizes = tensors.norms(gradients) if by_value and tensors.may_compute() else [None] * len(dirty)
        cleared = [leaf for leaf, grad, size in zip(dirty, gradients, sizes) if grad is None or size == 0]
        if cleared:
            self.add("unknown", site, cleared)

    def as_json(self, registry: Registry, complete: bool) -> Json:
        numbers: dict[LeafRecord, int] = {}
        masks: dict[frozenset[LeafRecord], int] = {}
        spans: dict[CallSite, Json | None] = {}
        events, recorded = [], list(self._events)
        for event in recorded:
            leaves = frozenset(event.leaves)
            if leaves not in masks:
                ordered = sorted(leaves, key=lambda leaf: leaf.born)
                masks[leaves] = sum(1 << numbers.setdefault(leaf, len(numbers)) for leaf in ordered)
            if len(numbers) > _MAX_LEAVES:
                break
            if event.site not in spans:
                spans[event.site] = span(event.site)
            events.append({**event._asdict(), "site": spans[event.site], "leaves": masks[leaves]})
        whole = complete and self._complete and len(events) == len(recorded)
        return {"events": events, "names": [registry.name(leaf) for leaf in numbers], "whole": whole}
