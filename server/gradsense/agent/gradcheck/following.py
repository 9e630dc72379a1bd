"""Follows a program's torch operations, and names each alike in the baseline and in every trial.

A run is cut into segments at each backward, optimizer step and batch. Operations are counted anew in each.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.optim import optimizer as optimizers
from torch.overrides import TorchFunctionMode
from torch.utils.data import dataloader

from ..devices.stand_in import gpu
from ..recording.core import graphs, optable, tensors
from ..recording.core.optable import OperationInfo
from ..recording.core.patches import Patches
from ..recording.core.sites import CallSite, Locator
from ..recording.hooks.checkpoints import is_checkpoint
from ..user_code import is_user_file
from .tape import Key

_C: Any = torch._C
_UNWATCHED = ("ignored", "factory", "set grad", "set requires_grad")
_METHODS = os.path.join("torch", "_tensor.py")
_classify = functools.cache(optable.classify)


class FollowedCall(NamedTuple):
    key: Key
    info: OperationInfo
    function: Any  # for `apply`, the Function
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    operands: list[Tensor]
    site: CallSite | None
    entry: str  # the library function that the user's code called, if that is not the operation itself
    is_direct: bool  # the user's own code called it, and not a library on their behalf
    is_inside: bool  # in the forward of a custom Function
    is_recorded: bool  # grad mode is on
    run: Callable[..., Any]  # calls it, with these arguments or others

    @property
    def uses_a_leaf(self) -> bool:
        return self.info.role != "get grad" and any(map(is_trainable, self.operands))


class BackwardRoots(NamedTuple):
    roots: list[Tensor]
    upstream: list[Tensor]
    site: CallSite | None


class Follower(Protocol):
    def operation(self, operation: FollowedCall) -> Any: ...

    def backward(self, loss: BackwardRoots, run: Callable[[], None]) -> None: ...

    def batch_from_worker(self, fetch: Callable[[], Any], is_first: bool) -> Any: ...

    def next_segment(self) -> None: ...


class Following(TorchFunctionMode):
    follower: Follower

    def __init__(self) -> None:
        super().__init__()
        self.locator = Locator(is_user_file)
        self.segment = 0
        self.stepped: set[int] = set()  # the ids of what optimizers have stepped
        self.switch: CallSite | None = None  # where grad mode was last switched off
        self.owner = os.getpid(), threading.get_ident()  # a worker inherits the mode
        self._counts: Counter[tuple[object, str]] = Counter()
        self._is_paused = False
        self._paused_before_step: list[bool] = []
        self._functions = 0  # whose forward is running

    def install(self, follower: Follower) -> None:
        self.follower = follower
        patches = Patches()
        patches.wrap(torch.autograd.Function, "apply", self._around_apply)
        patches.wrap(dataloader._BaseDataLoaderIter, "__next__", self._around_batch)
        optimizers.register_optimizer_step_pre_hook(self._before_step)
        optimizers.register_optimizer_step_post_hook(self._after_step)
        self.__enter__()  # type: ignore[no-untyped-call]

    @property
    def _is_watching(self) -> bool:
        return not self._is_paused and self.owner == (os.getpid(), threading.get_ident())

    @contextlib.contextmanager
    def paused(self, is_paused: bool = True) -> Iterator[None]:
        before, self._is_paused = self._is_paused, is_paused
        try:
            yield
        finally:
            self._is_paused = before

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        gpu.notice(function, args, kwargs)
        if not self._is_watching:
            return function(*args, **kwargs)
        info, frame = _classify(function), sys._getframe(1)
        if function in (Tensor.backward, torch.autograd.backward) and not self._functions:
            return self._backward(function, args, kwargs, frame)
        if function is torch.autograd.grad:
            info = OperationInfo("grad", "get grad")
        elif info.name == "set_grad_enabled" and torch.is_grad_enabled():
            self.switch = self.locator.innermost(frame)
        elif info.name == "gumbel_softmax":  # the one function of torch's that has a `detach` inside
            with self:
                return _opened(function)(*args, **kwargs)
        if info.role in _UNWATCHED:
            return function(*args, **kwargs)
        return self._operation(info, function, function, args, kwargs, frame)

    def _operation(
        self, info: OperationInfo, function: Any, run: Any, args: Any, kwargs: Any, frame: FrameType
    ) -> Any:
        stack, entry = self.locator.trace(frame)
        site = stack[0] if stack else None
        place = site and tuple(site.position), info.name
        self._counts[place] += 1
        operation = FollowedCall(
            (self.segment, *place, self._counts[place]),
            info,
            function,
            args,
            kwargs,
            plain_tensors([*args, *kwargs.values()]),
            site,
            entry.co_name if entry else "",
            site is not None
            and (entry is None or entry.co_filename.endswith(_METHODS) or info.name == "array"),
            self._functions > 0,
            torch.is_grad_enabled(),
            run,
        )
        with self.paused():
            return self.follower.operation(operation)

    def _backward(self, function: Any, args: Any, kwargs: Any, frame: FrameType) -> None:
        roots = tensors.tensors_in(args[:1])
        given = kwargs.get("gradient", kwargs.get("grad_tensors"))
        given = list(given) if isinstance(given, (list, tuple)) else [given] * len(roots)
        with self.paused():
            upstream = [torch.ones_like(root) if one is None else one for root, one in zip(roots, given)]
            loss = BackwardRoots(roots, upstream, self.locator.innermost(frame))
            self.follower.backward(loss, lambda: function(*args, **kwargs))
        self._end_segment()

    def _end_segment(self) -> None:
        if self._is_watching:
            self.segment += 1
            self._counts.clear()
            with self.paused():
                self.follower.next_segment()

    def _around_apply(self, original: Any) -> Any:
        def apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._is_watching:
                return original(function, *args, **kwargs)
            if is_checkpoint(function) and any(t.requires_grad for t in tensors.tensors_in(args, depth=0)):
                return args[0](*args[2:])  # the same gradient, with the graph in sight

            def run(*args: Any, **kwargs: Any) -> Any:
                self._functions += 1
                try:
                    with self.paused(False):
                        return original(function, *args, **kwargs)
                finally:
                    self._functions -= 1

            return self._operation(
                OperationInfo("apply", "apply"), function, run, args, kwargs, sys._getframe(1)
            )

        return apply

    def _around_batch(self, original: Any) -> Any:
        def fetch(iterator: Any) -> Any:
            if not self._is_watching:
                return original(iterator)
            try:
                with self.paused():
                    if not iterator._num_workers:
                        return original(iterator)
                    return self.follower.batch_from_worker(
                        lambda: original(iterator), not iterator._num_yielded
                    )
            finally:
                self._end_segment()

        return fetch

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> Any:
        """An optimizer's own arithmetic is not followed, but its closure is."""

        def followed(closure: Any) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                with self.paused(was_paused):
                    self._end_segment()
                    return closure(*args, **kwargs)

            is_closure = callable(closure) and closure is not optimizer and not was_paused
            return call if is_closure else closure

        self.stepped.update(id(leaf) for group in optimizer.param_groups for leaf in group["params"])
        was_paused, self._is_paused = self._is_paused, True
        self._paused_before_step.append(was_paused)
        return tuple(map(followed, args)), {name: followed(value) for name, value in kwargs.items()}

    def _after_step(self, *_: Any) -> None:
        self._is_paused = self._paused_before_step.pop()
        self._end_segment()


def plain_tensors(values: list[Any]) -> list[Tensor]:
    """Without the wrappers of `torch.func`, and whatever else has no values of its own to copy."""
    return [tensor for tensor in tensors.tensors_in(values) if tensors.is_ordinary(tensor)]


def is_trainable(tensor: Tensor) -> bool:
    return tensor.requires_grad and graphs.is_leaf(tensor)


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """For our own arithmetic, which no graph, transform or autocast may take up."""
    with torch.no_grad(), _C._DisableFuncTorch(), _C._DisableAutocast():
        yield


def _opened(function: Any) -> Any:
    """A copy of a function of `torch.nn.functional` that runs its own body under a function mode."""
    names = {**function.__globals__, "has_torch_function_unary": lambda tensor: False}
    return FunctionType(function.__code__, names, function.__name__, function.__defaults__)
