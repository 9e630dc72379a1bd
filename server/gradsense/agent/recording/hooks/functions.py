"""Calls of `Function.apply`."""

from __future__ import annotations

from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from ..core import graphs, randomness, tensors
from ..core.custom_functions import CustomFunction
from ..core.cuts import Cuts
from ..core.graphs import Stamp
from ..core.invocation import Invocation
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..explanations import finite_differences, function_errors
from ..explanations.contexts import Contexts
from .checkpoints import Checkpoints, is_checkpoint

ARGUMENTS = "gradsense.arguments"  # in a node's metadata: which of them were tensors
DRAWN = "gradsense.drawn"  # likewise: the random states after a forward that drew numbers


class Functions:
    def __init__(self, run: Recording, cuts: Cuts, checkpoints: Checkpoints, contexts: Contexts) -> None:
        self._run, self._cuts, self._checkpoints, self._contexts = run, cuts, checkpoints, contexts
        self._schedule = Schedule(first=4)
        self._customs: dict[Any, CustomFunction | None] = {}

    def install(self) -> None:
        self._run.around(torch.autograd.Function, "apply", self._apply)

    def custom(self, function: Any) -> CustomFunction | None:
        if function not in self._customs:
            self._customs[function] = CustomFunction.of(function, self._run.locator)
        return self._customs[function]

    def _apply(self, original: Any, frame: FrameType, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, thread = self._run, self._run.thread
        outer, invocation, custom = thread.invocation, None, None
        with run.shield():
            invocation = Invocation(run, tensors.tensors_in([*args, *kwargs.values()], depth=0))
            custom = self.custom(function)
            if custom is not None and not kwargs and self._schedule.due(custom):
                custom.keep_sample(args)
                invocation.random_states = randomness.states() if tensors.may_compute() else None
        thread.invocation = invocation
        try:
            result = original(function, *args, **kwargs)
        except Exception as error:
            with run.shield():
                run.diagnose(error, function_errors.in_forward(custom, error) if custom else None)
            raise
        finally:
            thread.invocation = outer
        with run.shield():
            if invocation is not None and not tensors.in_transform():
                self._applied(frame, function, args, result, invocation)
        return result

    def _applied(
        self, frame: FrameType, function: Any, args: tuple[Any, ...], result: Any, inside: Invocation
    ) -> None:
        run, custom = self._run, self.custom(function)
        stack, inputs, outputs = (
            run.locator.stack(frame),
            tensors.tensors_in(args),
            tensors.tensors_in([result]),
        )
        stamp = Stamp(stack, function.__name__, run.tick())
        stamp.singular, stamp.has_data = custom is not None, True
        if custom is not None and inside.quantises:
            custom.quantises = True
        taint = 0
        for tensor in inputs:
            taint |= run.notes.taint(tensor)
        if stack and run.thread.invocation is None and torch.is_grad_enabled():
            if is_checkpoint(function):
                taint |= self._checkpoints.applied(stack[0], args, result, inside)
                stamp.recomputed = run.leaves(graphs.variables_under(*inside.hidden.values()))
            elif custom is not None:
                taint |= self._cuts.record_as(
                    stack[0], "hidden", inside.hidden.values(), source=inside.hidden_at
                )
                self._not_marked_dirty(inputs, outputs, inside)
        nodes = list(filter(None, map(graphs.node_of, outputs)))
        for node in nodes:
            graphs.stamp(node, stamp)
            node.metadata[ARGUMENTS] = [isinstance(argument, Tensor) for argument in args]
        for output in outputs if taint else ():
            run.notes.of(output).taint |= taint
        if custom is not None and nodes:
            self._contexts.filled(custom, nodes[0], inputs, outputs)
            if inside.random_states and inside.random_states != (after := randomness.states()):
                nodes[0].metadata[DRAWN] = after

    def _not_marked_dirty(self, inputs: list[Tensor], outputs: list[Tensor], inside: Invocation) -> None:
        """Records a cut for each argument that was changed in place and not returned."""
        # An argument that was changed in place keeps its old history, should the caller go on using it.
        for tensor in inputs:
            site = inside.written.get(id(tensor))
            if site and tensor.grad_fn is not None and not any(tensor is output for output in outputs):
                self._run.notes.of(tensor).taint |= self._cuts.record_as(
                    site, "no-grad-write", inputs, detail="not-marked-dirty"
                )

    def facts(self, _: bool) -> Iterator[FactMessage | None]:
        for custom in filter(None, list(self._customs.values())):
            self._run.thread.unseen = True
            try:
                fact = finite_differences.check(custom, self._run.locator)
            finally:
                self._run.thread.unseen = False
            yield fact
