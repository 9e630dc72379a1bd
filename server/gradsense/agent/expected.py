"""The parameters that `gradsense.expect` is told to see trained, and frozen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, Union

import torch
from torch import Tensor, nn

from .recording.core import tensors

Part = Union[nn.Module, Tensor]
Side = Literal["trains", "frozen"]


class Named(NamedTuple):
    """One item of an argument."""

    side: Side
    label: str  # as `trains[0]`
    part: Part

    def parameters(self) -> Iterator[tuple[str, Tensor]]:
        if isinstance(self.part, Tensor):
            return iter([(self.label, self.part)])
        return self.part.named_parameters(self.label)


class Expected(NamedTuple):
    side: Side
    label: str
    parameter: Tensor

    @property
    def watched(self) -> Tensor | None:
        return self.parameter if self.side == "frozen" else self.parameter.grad


class Expectations:
    """Raises TypeError or ValueError for arguments that would not say what the caller means."""

    def __init__(self, trains: object, frozen: object) -> None:
        self.named = [*_items("trains", trains), *_items("frozen", frozen)]
        self.parameters()
        # By label, since the block may put another parameter in its place.
        self._values: dict[str, list[object]] = {}
        self._with_gradient: set[str] = set()

    def parameters(self) -> list[Expected]:
        """As they are now, each on the side of the innermost item that holds it."""
        inside = {named.label: _contents(named.part) for named in self.named}
        claims: dict[int, list[tuple[Named, Expected]]] = {}
        for named in self.named:
            for label, parameter in named.parameters():
                claims.setdefault(id(parameter), []).append((named, Expected(named.side, label, parameter)))
        found = []
        for rivals in claims.values():
            innermost = [
                claim
                for named, claim in rivals
                if not any(id(other.part) in inside[named.label] for other, _ in rivals)
            ]
            if other := next((claim for claim in innermost if claim.side != innermost[0].side), None):
                raise ValueError(
                    f"gradsense.expect: {innermost[0].label} and {other.label} are the same parameter, "
                    "and neither is named more closely; list it on one side only, or by itself"
                )
            found.append(innermost[0])
        return found

    def note_values(self) -> None:
        """Those of each frozen parameter, and of the gradient that a trained one has from before."""
        expected = self.parameters()
        self._values = {one.label: _digest(one.watched) for one in expected}
        self._with_gradient = {one.label for one in expected if one.parameter.grad is not None}

    def had_gradient(self, expected: Expected) -> bool:
        return expected.label in self._with_gradient

    def has_changed(self, expected: Expected) -> bool | None:
        """None if there were no such values."""
        earlier = self._values.get(expected.label)
        return earlier != _digest(expected.watched) if earlier else None


def _items(side: Side, given: object) -> Iterator[Named]:
    if isinstance(given, (nn.Module, Tensor)):
        items: list[tuple[str, object]] = [(side, given)]
    elif isinstance(given, Iterable) and not isinstance(given, (str, bytes, Mapping)):
        items = [(f"{side}[{position}]", item) for position, item in enumerate(given)]
        if not items and isinstance(given, Iterator):
            raise ValueError(f"gradsense.expect: `{side}` is an iterator that is empty or used up")
    else:
        items = [(side, given)]
    for label, item in items:
        if not isinstance(item, (nn.Module, Tensor)):
            raise TypeError(
                f"gradsense.expect: `{side}` takes modules and parameters, "
                f"and {label} is of type {type(item).__name__}"
            )
        if isinstance(item, Tensor) and not item.is_leaf:
            raise ValueError(
                f"gradsense.expect: {label} is computed from other tensors, so it is no parameter"
            )
        if isinstance(item, nn.Module) and next(item.parameters(), None) is None:
            raise ValueError(f"gradsense.expect: {label}, a {type(item).__name__}, has no parameters")
        yield Named(side, label, item)


def _contents(part: Part) -> set[int]:
    """The modules and parameters within it."""
    if isinstance(part, Tensor):
        return set()
    return {*map(id, part.modules()), *map(id, part.parameters())} - {id(part)}


def _digest(tensor: Tensor | None) -> list[object]:
    """Changes with the values, and keeps no copy of them. Empty if there are none yet."""
    with torch._C.DisableTorchFunction():
        if tensor is None or isinstance(tensor, nn.UninitializedParameter):
            return []
        sums = *tensors.line_checksums(tensor), tensors.fingerprint(tensor)
        # As text, so that NaN equals itself.
        return [hash(str(one.tolist())) for one in sums if one is not None] or [tensors.version(tensor)]
