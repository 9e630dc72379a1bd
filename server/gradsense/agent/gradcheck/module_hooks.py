"""Watches what the full backward hooks and pre-hooks of modules do to the gradients.

torch passes such a module's inputs and outputs through a Function that changes nothing, and runs the hooks
on its node. So each is like a hook on the operands of that Function.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import BackwardHook

from ..recording.core.patches import Patches
from ..recording.core.sites import CallSite, Locator
from .suppliers import CALL, Suppliers


class BackwardHookWatcher:
    def __init__(self, suppliers: Suppliers, locator: Locator) -> None:
        self._suppliers, self._locator = suppliers, locator
        # Each hook's place, and whether the user's own code registered it: by its id and its module's, and
        # by its id alone for a global hook or a copied module.
        self._origins: dict[object, tuple[CallSite | None, bool]] = {}

    def install(self) -> None:
        """The modules keep the user's own hooks, so that they can still be pickled."""
        patches = Patches()
        for name in ("full_backward_hook", "full_backward_pre_hook"):
            patches.wrap(nn.Module, f"register_{name}", self._around_register)
            patches.wrap(nn.modules.module, f"register_module_{name}", self._around_register)
        patches.wrap(BackwardHook, "__init__", self._around_call)

    def _around_register(self, original: Any) -> Any:
        def register(*args: Any, **kwargs: Any) -> Any:
            handle = original(*args, **kwargs)
            hook = handle.hooks_dict_ref()[handle.id]
            stack, entry = self._locator.trace(sys._getframe(1))
            origin = stack[0] if stack else None, bool(stack) and entry is None
            self._origins[id(hook)] = self._origins[id(hook), id(args[0] if args else None)] = origin
            return handle

        return register

    def _around_call(self, original: Any) -> Any:
        def initialise(call: Any, module: Any, hooks: Any, pre_hooks: Any) -> None:
            original(
                call,
                module,
                [functools.partial(self._run, hook, lambda: call.input_tensors_index) for hook in hooks],
                [functools.partial(self._run, hook, lambda: call.output_tensors_index) for hook in pre_hooks],
            )

        return initialise

    def _run(
        self, hook: Any, indices: Callable[[], list[int] | None], module: Any, gradients: Any, *more: Any
    ) -> Any:
        """`indices` says where in `gradients` each operand of the Function is."""
        node: Any = torch._C._current_autograd_node()
        if self._suppliers.supplies is None or node is None or CALL not in node.metadata:
            return hook(module, gradients, *more)
        given = _scaled(gradients, 1)
        result = hook(module, gradients, *more)
        returned = gradients if result is None else result
        origin = self._origins.get((id(hook), id(module))) or self._origins.get(id(hook), (None, False))

        def again(index: int, factor: float) -> Tensor:
            scaled = _scaled(given, factor)
            other = hook(module, scaled, *(_scaled(outputs, 1) for outputs in more))
            return _or_zeros((scaled if other is None else other)[index], given[index])

        for position, index in enumerate(indices() or ()):
            if given[index] is not None and len(returned) == len(given):
                after = _or_zeros(returned[index], given[index])
                use = node.metadata[CALL], position
                self._suppliers.note_hook(use, *origin, given[index], after, functools.partial(again, index))
        return result


def _scaled(gradients: Sequence[Any], factor: float) -> tuple[Any, ...]:
    return tuple(one if one is None else factor * one.detach() for one in gradients)


def _or_zeros(gradient: Tensor | None, like: Tensor) -> Tensor:
    return torch.zeros_like(like) if gradient is None else gradient
