"""What is known about each tensor, kept beside it: an attribute would end up in checkpoints."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from ..hooks.sums import Sum
    from .leaves import LeafRecord
    from .sites import CallSite, Stack

# Taint is a set of bits: one or two for each place that cuts the graph, and these.
SCALED = 1  # by a GradScaler
SHARED = 2  # the memory of a NumPy array
FROM_GRAD = 4  # computed from some `.grad`
FIRST_FREE_BIT = 8


class Note:
    """What is known about one tensor."""

    is_dead_end = False  # requires grad, yet nothing that trains would receive any
    data_site: CallSite | None = None  # the `.data` that hides writes from autograd
    made: CallSite | None = None
    computed_at: Stack = ()  # for a single number without a graph
    sum: Sum | None = None  # likewise
    reference: Any = None

    def __init__(self) -> None:
        # Every operation reads these, and Python finds an instance's attributes faster than its class's.
        self.taint = 0  # the cuts that this value was computed from
        self.terms = 0  # the cuts that were added to it as constants, and only scaled or summed since
        self.sources = 0  # what it was computed from and no graph shows, as bits of `Uses`
        self.leaf: LeafRecord | None = None
        self.grad_of: LeafRecord | None = None
        self.alias_of: Note | None = None  # shares its memory, through `.data`, `detach` or a view

    def is_plain(self, tensor: Tensor) -> bool:
        """Whether a graph can take in the tensor with nothing to pass on or to note."""
        if self.taint or self.terms or self.sources or self.alias_of or self.grad_of:
            return False
        return self.leaf is None or (self.leaf.used_at is not None and tensor.requires_grad)

    @property
    def tensor(self) -> Tensor | None:
        tensor: Tensor | None = self.reference() if self.reference else None
        if tensor is not None and hasattr(Tensor, "_fix_weakref"):
            Tensor._fix_weakref(tensor)  # type: ignore[attr-defined]
        return tensor


class TensorNotes:
    """The notes by tensor. Each is dropped when its tensor dies."""

    def __init__(self) -> None:
        self.by_id: dict[int, Note] = {}

    def get(self, tensor: object) -> Note | None:
        return self.by_id.get(id(tensor))

    def of(self, tensor: Tensor) -> Note:
        note = self.by_id.get(id(tensor))
        if note is None:
            note = self.by_id[id(tensor)] = Note()
            self._follow(tensor, note)
        return note

    def taint(self, tensor: object) -> int:
        note = self.by_id.get(id(tensor))
        return note.taint | note.terms if note else 0

    def _follow(self, tensor: Tensor, note: Note) -> None:
        note.reference = weakref.KeyedRef(tensor, self._forget, id(tensor))

    def _forget(self, reference: Any) -> None:
        self.by_id.pop(reference.key, None)

    @contextmanager
    def released(self, *tensors: Tensor) -> Iterator[None]:
        """Hold no weak reference to these for a while, as `swap_tensors` demands."""
        noted = [(tensor, self.by_id[id(tensor)]) for tensor in tensors if id(tensor) in self.by_id]
        for _, note in noted:
            note.reference = None
        try:
            yield
        finally:
            for tensor, note in noted:
                self._follow(tensor, note)

    def clear(self) -> None:
        for note in list(self.by_id.values()):
            note.reference = None
        self.by_id.clear()
