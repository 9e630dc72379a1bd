"""Custom Functions and hooks: code that supplies a gradient of its own.

For a small move, a right one keeps a balance: the gradient that it returns times the change of its input
equals the gradient that it was given times the change of its output. The baseline records the gradients,
and each trial has the changes, so every supplier is tested at no extra cost.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..recording.core import graphs, tensors
from ..recording.core.custom_functions import CustomFunction
from ..recording.core.sender import Place
from ..recording.explanations.finite_differences import copies, is_meant, same_randomness
from .following import FollowedCall, Following, is_trainable, plain_tensors
from .orders import SuppliedKind
from .tape import Key, dot, kept

CALL = "gradsense.call"  # in the metadata of a Function's node, the key of its `apply`
_OTHER_SCALE = -3.0  # a true backward is linear, unlike one that clips, gates or adds noise
_NUDGE, _FEW = 1e-3, 0.02


class Weighing(NamedTuple):
    at: Key | Tensor  # the operation; or a leaf, for its first use
    position: int
    gradient: Tensor
    is_result: bool
    is_claim: bool


class Supply(NamedTuple):
    """One call of a backward or a hook."""

    kind: SuppliedKind
    place: Place
    name: str
    weighings: list[Weighing]


class _Forward:
    def __init__(self, operands: list[Tensor]) -> None:
        self.given = set(map(id, operands))
        self.quantises = False
        self.has_hidden_leaves = False  # whose gradient its backward delivers by some other way


class Suppliers:
    def __init__(self, following: Following) -> None:
        self._following = following
        self._custom = functools.cache(lambda function: CustomFunction.of(function, following.locator))
        self._forward: _Forward | None = None
        self.supplies: list[Supply] | None = None  # a list while the backward that is checked runs

    def inside(self, operation: FollowedCall) -> None:
        """Notes an operation of a custom forward."""
        if forward := self._forward:
            forward.quantises |= operation.info.role == "flat"
            parameters = (t for t in operation.operands if isinstance(t, nn.Parameter) and t.requires_grad)
            forward.has_hidden_leaves |= not forward.given.issuperset(map(id, parameters))

    def applied(self, operation: FollowedCall, run: Callable[[FollowedCall], Any]) -> Any:
        self._forward = forward = _Forward(operation.operands)
        try:
            result = run(operation)
        finally:
            self._forward = None
        results = plain_tensors([result])
        node = next(filter(None, map(graphs.node_of, results)), None)
        if node is not None and not forward.has_hidden_leaves:
            node.metadata[CALL] = operation.key
            self._watch(node, operation, results, forward)
        return result

    def _watch(self, node: Any, operation: FollowedCall, results: list[Tensor], forward: _Forward) -> None:
        inputs = tensors.tensors_in([*operation.args, *operation.kwargs.values()], depth=0)
        positions = {id(operand): position for position, operand in enumerate(operation.operands)}
        slots = {r.output_nr: position for position, r in enumerate(results) if graphs.node_of(r) is node}
        is_identity = all(copies(results[position], operation.operands) for position in slots.values())
        is_loss = all(result.numel() == 1 for result in results)
        upstream: list[Any] = []

        def before(given: Sequence[Any]) -> None:
            if self.supplies is not None:
                upstream[:] = [one if one is None else one.detach().clone() for one in given]

        def after(returned: Sequence[Any], _: object) -> None:
            if self.supplies is None or any(t.requires_grad and id(t) not in positions for t in inputs):
                return
            claims = [(t, g) for t, g in zip(inputs, returned) if g is not None and t.requires_grad]
            given = [(p, upstream[slot]) for slot, p in slots.items() if upstream[slot] is not None]
            weighings = [Weighing(operation.key, positions[id(t)], kept(g), False, True) for t, g in claims]
            weighings += [Weighing(operation.key, position, kept(g), True, False) for position, g in given]
            kind: SuppliedKind = "library-backward"
            place: Place = operation.site
            if custom := self._custom(operation.function):
                # A loss may give its target no gradient.
                has_target = is_loss and len(claims) < sum(tensor.requires_grad for tensor in inputs)
                line, is_linear = _tried_again(torch._C._current_autograd_node(), upstream, claims)
                passed = (t for t, g in claims if copies(g, [one for _, one in given]))
                is_surrogate = (
                    is_identity
                    or has_target
                    or forward.quantises
                    or is_meant(custom)
                    or not is_linear
                    or any(_is_staircase(operation, tensor) for tensor, _ in claims)
                    or any(not _scales(operation, tensor) for tensor in passed)
                )
                kind, place = "surrogate" if is_surrogate else "backward", custom.return_after(line)
            if is_identity and claims and given and _is_reversal(claims[0][1], given[0][1]):
                kind = "reversal"
            self.supplies.append(Supply(kind, place, operation.function.__name__, weighings))

        node.register_prehook(before)
        node.register_hook(after)

    def hooked(self, operation: FollowedCall) -> Any:
        """Registers the user's hook with ours around it. A leaf's may be older than any tape."""
        tensor, hook = operation.args
        at = tensor if is_trainable(tensor) else operation.key
        site, is_direct = operation.site, operation.is_direct

        def watched(gradient: Any) -> Any:
            if self.supplies is None or gradient is None:
                return hook(gradient)

            def again(factor: float) -> Any:
                scaled = factor * given
                other = hook(scaled)
                return scaled if other is None else other

            given = gradient.detach().clone()
            result = hook(gradient)
            self.note_hook((at, 0), site, is_direct, given, gradient if result is None else result, again)
            return result

        return operation.run(tensor, watched)

    def note_hook(
        self,
        operand: tuple[Key | Tensor, int],
        site: Place,
        is_direct: bool,
        given: Tensor,
        returned: Tensor,
        again: Callable[[float], Tensor],
    ) -> None:
        """Notes a hook that has changed an operand's gradient. `again` runs it on a multiple of `given`."""
        before, after = kept(given), kept(returned)
        # Another shape is for autograd to refuse.
        if self.supplies is not None and before.shape == after.shape and not torch.equal(before, after):
            kind = _kind_of_hook(again, given, before, after) if is_direct else "library-backward"
            sides = [Weighing(*operand, before, False, False), Weighing(*operand, after, False, True)]
            self.supplies.append(Supply(kind, site, "", sides))


def _kind_of_hook(
    again: Callable[[float], Tensor], given: Tensor, before: Tensor, after: Tensor
) -> SuppliedKind:
    if _is_reversal(after, before):
        return "reversal"

    def follows(factor: float) -> bool:
        return _is_close(factor * after, kept(again(factor)))

    with contextlib.suppress(Exception), same_randomness([given]):
        is_mask = bool(((after == before) | (after == 0)).all()) and follows(-1)  # freezes part of a tensor
        if follows(-_OTHER_SCALE) and not is_mask:  # unlike one that clips, normalises or adds noise
            return "hook"
    return "surrogate"


def _tried_again(node: Any, upstream: list[Any], claims: list[tuple[Tensor, Tensor]]) -> tuple[int, bool]:
    """Runs a backward on another gradient. The line at which it returned, and whether it is linear."""
    lines, profiler = [0], sys.getprofile()
    code = _code_of(node._forward_cls.backward)
    first = [kept(gradient) for _, gradient in claims]
    sys.setprofile(lambda frame, event, _: lines.append(frame.f_lineno) if frame.f_code is code else None)
    try:
        with same_randomness(tensors.tensors_in(upstream)):
            returned = node.apply(*(one if one is None else _OTHER_SCALE * one for one in upstream))
        others = [kept(one) for one in tensors.tensors_in([returned])]
    except Exception:
        return 0, False
    finally:
        sys.setprofile(profiler)
    return lines[-1], all(any(_is_linear(one, other) for other in others) for one in first)


def _code_of(function: Any) -> Any:
    return getattr(inspect.unwrap(function), "__code__", None)


def _is_linear(first: Tensor, second: Tensor) -> bool:
    """Also true if the incoming gradient made no difference, which no surrogate intends."""
    if first.shape != second.shape:
        return False
    return _is_close(_OTHER_SCALE * first, second) or (
        torch.equal(first, second) and len(torch.unique(first)) > 2
    )


def _forward_on(operation: FollowedCall, tensor: Tensor, values: Tensor) -> Tensor:
    """All that the forward returns for other values of one input, and for the same random draws."""
    args = [values if argument is tensor else argument for argument in operation.args]
    args = [argument.clone() if isinstance(argument, Tensor) else argument for argument in args]
    with torch.no_grad(), same_randomness(operation.operands):
        results = plain_tensors([operation.function.apply(*args, **operation.kwargs)])
        return torch.cat([kept(result).flatten() for result in results])


def _is_staircase(operation: FollowedCall, tensor: Tensor) -> bool:
    """Whether a small change of this input leaves almost all results as they are."""
    with contextlib.suppress(Exception):
        uneven = torch.arange(tensor.numel()).cos().view(tensor.shape).to(tensor)
        nudged = tensor + _NUDGE * uneven * (tensor.abs() + tensor.abs().mean() + _NUDGE)
        before, after = (_forward_on(operation, tensor, values) for values in (tensor, nudged))
        return bool((before != after).sum() <= _FEW * before.count_nonzero())
    return True  # no warning without the test


def _scales(operation: FollowedCall, tensor: Tensor) -> bool:
    """Whether the forward is linear in this input, so that a straight-through estimator has no use."""
    with contextlib.suppress(Exception):
        once, scaled, base = (
            _forward_on(operation, tensor, times * tensor) for times in (1, _OTHER_SCALE, 0)
        )
        return _is_close(_OTHER_SCALE * (once - base), scaled - base)
    return False


def _is_reversal(returned: Tensor, given: Tensor) -> bool:
    if returned.shape != given.shape or (product := dot(returned, given)) >= 0:
        return False
    return _is_close(given * (product / dot(given, given)), returned)


def _is_close(one: Tensor, other: Tensor) -> bool:
    return dot(one - other, one - other) <= 1e-4 * dot(one, one)
