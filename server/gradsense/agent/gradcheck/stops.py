"""Finds the values that autograd treats as constants, and records each where an operation takes it in.

A stopped value is held where it is used, and not where it is made: `detach` and `.data` give an alias, and
a write through that has to arrive in a trial too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from ..recording.core import graphs, optable
from ..recording.core.graphs import Node
from ..recording.core.sites import CallSite
from .following import FollowedCall, Following, aside, is_trainable, plain_tensors
from .orders import HeldKind
from .tape import HoldResult, HoldSides, Key, kept

_EXITS = ("number", "numpy", "constructor")
_DISCRETE = ("flat", "random")
_NEGATIVE_SLOPES = {"relu": 0.0, "leaky_relu": 0.01}
_LOGARITHMS = ("log", "log_softmax")
_REARRANGING = optable.words(
    "neg sum mean stack cat getitem gather view reshape squeeze unsqueeze flatten unbind to float clone"
)


class Held:
    """One use of a stopped value, or one write that autograd does not see."""

    def __init__(self, key: Key, position: int | None, value: Any, origin: Provenance) -> None:
        assert origin.kind
        self.key, self.position, self.value = key, position, value
        self.kind, self.site, self.node = origin.kind, origin.site, origin.node
        self.feeders = origin.feeders
        self.enters_graph = self.is_new_leaf = False
        self.written = 0  # for a write: the storage


class Provenance(NamedTuple):
    """What is known of how a tensor came about."""

    kind: HeldKind | None = None  # if it is the very value that a stop has let through
    site: CallSite | None = None
    node: Node = None  # of the value before it was stopped
    feeders: frozenset[Held] = frozenset()  # the detached values that it was computed from
    is_rounded: bool = False
    is_logarithm: bool = False


class LeafUse(NamedTuple):
    key: Key
    position: int
    leaf: Tensor
    value: Tensor


_UNKNOWN = Provenance()


class SegmentLog:
    def __init__(self) -> None:
        self.uses: list[LeafUse] = []  # the first of each leaf, and the first after each write to it
        self.held: list[Held] = []
        self.results: list[tuple[Key, HoldResult | HoldSides]] = []
        self.inputs: list[tuple[Key, Tensor]] = []  # without a graph, each with its layer's weight
        self.rounded: set[int] = set()  # the storages into which a rounded value was written
        self.current: dict[int, set[int]] = {}  # by storage, the leaves that are unchanged since their use
        self.aliases: dict[int, tuple[Tensor, Provenance]] = {}  # by storage, with what was stopped


class Stops:
    def __init__(self, following: Following) -> None:
        self._following = following
        self._origins: Any = WeakIdKeyDictionary()
        self._copies: Any = WeakIdKeyDictionary()
        self.log = SegmentLog()

    def run(self, operation: FollowedCall) -> Any:
        """Runs the operation, and notes what a trial has to do at it."""
        with aside():
            origins = [self._origin(operand, operation) for operand in operation.operands]
            if operation.uses_a_leaf:
                self._note_leaves(operation, origins)
            targets = _targets(operation)
            for target in targets:
                self.log.current.pop(_storage(target), None)
            is_unseen = bool(targets) and origins[0].kind in ("detach", "no-grad") and origins[0].node
            before = kept(targets[0]) if is_unseen and targets[0] is operation.operands[0] else None
            self._hold_sides(operation)
        result = operation.run(*operation.args, **operation.kwargs)
        with aside():
            results = plain_tensors([result])
            self._hold_discrete(operation, results)
            if (
                origins
                and not operation.is_inside
                and (targets or not self._passed_on(operation, origins, results))
            ):
                self._taken_in(operation, origins, targets, results, before)
        return result

    def _origin(self, tensor: Tensor, operation: FollowedCall) -> Provenance:
        origin: Provenance = self._origins.get(tensor, _UNKNOWN)
        node = graphs.node_of(tensor)
        if operation.is_inside or not (tensor.is_floating_point() or tensor.is_complex()):
            return _UNKNOWN
        if node is not None:
            origin = Provenance(node=node, is_rounded=origin.is_rounded, is_logarithm=origin.is_logarithm)
        elif not origin.kind and (alias := self.log.aliases.get(_storage(tensor))):
            # Made out of our sight, as by `Variable`. Parameters can share a storage and be no aliases.
            source, stopped = alias
            origin = (
                stopped if source is not tensor and (stopped.node or not tensor.requires_grad) else origin
            )
        if operation.info.role == "set data" and tensor.requires_grad:
            return origin._replace(kind="detach", site=operation.site)
        if not operation.is_recorded and (tensor.requires_grad or origin.kind == "detach"):
            switch = None if torch.is_inference_mode_enabled() else self._following.switch
            return origin._replace(kind="no-grad", site=switch or operation.site, feeders=frozenset())
        return origin

    def _note_leaves(self, operation: FollowedCall, origins: list[Provenance]) -> None:
        for position, operand in enumerate(operation.operands):
            is_alias = origins[position].node or self._origins.get(operand, _UNKNOWN).kind
            if is_trainable(operand) and not is_alias:
                current = self.log.current.setdefault(_storage(operand), set())
                if id(operand) not in current:
                    current.add(id(operand))
                    self.log.uses.append(LeafUse(operation.key, position, operand, self._copy(operand)))

    def _copy(self, tensor: Tensor) -> Tensor:
        """A tensor that has not changed shares its last copy."""
        last: Tensor | None = self._copies.get(tensor)
        if last is None or last.dtype != tensor.dtype or not torch.equal(last, tensor.cpu()):
            last = self._copies[tensor] = kept(tensor)
        return last

    def _hold_sides(self, operation: FollowedCall) -> None:
        if operation.info.name in _NEGATIVE_SLOPES and operation.operands:
            given = (*operation.args[1:2], operation.kwargs.get("negative_slope"))
            slopes = [
                slope for slope in given if isinstance(slope, (int, float)) and not isinstance(slope, bool)
            ]
            slope = slopes[0] if slopes else _NEGATIVE_SLOPES[operation.info.name]
            self.log.results.append((operation.key, HoldSides(kept(operation.operands[0] > 0), slope)))

    def _hold_discrete(self, operation: FollowedCall, results: list[Tensor]) -> None:
        if any(operand.is_floating_point() for operand in operation.operands):
            is_discrete = operation.info.role in _DISCRETE
            for position, result in enumerate(results):
                if is_discrete or not (result.is_floating_point() or result.is_complex()):
                    self.log.results.append((operation.key, HoldResult(position, kept(result))))

    def _passed_on(self, operation: FollowedCall, origins: list[Provenance], results: list[Tensor]) -> bool:
        """Notes the results, if the operation only gives a stopped value, or another name for its operand."""
        role, source, origin = operation.info.role, operation.operands[0], origins[0]
        if role == "get grad":
            for result in results:
                # A parameter's own `.grad` only goes into clipping and updates, and is as large as the model.
                if not (result.requires_grad or isinstance(operation.args[0], nn.Parameter)):
                    self._origins[result] = Provenance("gradient", operation.site)
            return True
        if role == "apply" or not results or any(_storage(r) != _storage(source) for r in results):
            return False
        if role in ("detach", "get data") and not origin.kind:
            origin = origin._replace(kind="detach", site=operation.site)
        for result in results:
            if result is not source or not source.requires_grad:
                self._origins[result] = origin
        if origin.kind and source.requires_grad:
            self.log.aliases[_storage(source)] = source, origin
        return True

    def _taken_in(
        self,
        operation: FollowedCall,
        origins: list[Provenance],
        targets: list[Tensor],
        results: list[Tensor],
        before: Tensor | None,
    ) -> None:
        info, enters_graph = operation.info, any(graphs.node_of(result) for result in results)
        held = list(self._held_operands(operation, origins, targets, enters_graph))
        for one in held:
            one.enters_graph = enters_graph
        self.log.held += held
        if enters_graph and info.name in optable.LAYERS and not operation.operands[0].requires_grad:
            self.log.inputs += [(operation.key, t) for t in operation.operands if is_trainable(t)][:1]
        feeders = frozenset(one for one in held if one.kind == "detach").union(*(o.feeders for o in origins))
        is_rounded = info.role in _DISCRETE or (not enters_graph and any(o.is_rounded for o in origins))
        if before is not None:
            self._overwritten(operation, origins[0]._replace(feeders=feeders), before, is_rounded)
        is_logarithm = enters_graph and (
            info.name in _LOGARITHMS
            or operation.entry == "log_prob"
            or (info.name in _REARRANGING and origins[0].is_logarithm)
        )
        if enters_graph or not operation.is_recorded:
            feeders = frozenset()
        if feeders or is_rounded or is_logarithm:
            for changed in (*results, *targets, *(t._base for t in targets if t._base is not None)):
                known = self._origins.get(changed, _UNKNOWN)
                self._origins[changed] = known._replace(
                    feeders=feeders | known.feeders, is_rounded=is_rounded, is_logarithm=is_logarithm
                )

    def _held_operands(
        self, operation: FollowedCall, origins: list[Provenance], targets: list[Tensor], enters_graph: bool
    ) -> Iterator[Held]:
        info, key = operation.info, operation.key
        is_exit = info.role in _EXITS and operation.is_recorded and not enters_graph
        is_score = optable.plain_name(info.name) == "mul" and any(o.is_logarithm for o in origins)
        score = Provenance("score-weight", operation.site)
        if is_score and len(operation.args) == 2 and isinstance(operation.args[1], float):
            yield Held(key, None, operation.args[1], score)
        for position, (operand, origin) in enumerate(zip(operation.operands, origins)):
            if any(operand is target for target in targets):
                continue
            if is_exit and (operand.requires_grad or origin.kind == "detach" or origin.feeders):
                origin = origin._replace(
                    kind="trip" if operation.is_direct else "library", site=operation.site
                )
            elif is_score and not (operand.requires_grad or origin.kind):
                origin = score
            if origin.kind:
                held = Held(key, position, self._copy(operand), origin)
                held.is_new_leaf = enters_graph and is_trainable(operand)
                yield held

    def _overwritten(
        self, operation: FollowedCall, origin: Provenance, before: Tensor, is_rounded: bool
    ) -> None:
        target = operation.operands[0]
        if target.shape == before.shape:
            origin = origin._replace(
                kind="overwrite" if operation.is_direct else "library", site=operation.site
            )
            write = Held(operation.key, 0, kept(target) - before, origin)
            write.written = _storage(target)
            self.log.held.append(write)
            if is_rounded:
                self.log.rounded.add(write.written)


def _targets(operation: FollowedCall) -> list[Tensor]:
    if operation.info.writes or operation.kwargs.get("inplace"):
        return plain_tensors([*operation.args[:1]]) or operation.operands[:1]
    return plain_tensors([operation.kwargs.get("out")])


def _storage(tensor: Tensor) -> int:
    """Not the address: `from_numpy` can give the same memory again, and that is no `detach`."""
    return int(tensor.untyped_storage()._cdata)
