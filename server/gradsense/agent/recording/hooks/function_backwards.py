"""The `backward` of a custom Function, as it runs, and what the engine makes of its result."""

from __future__ import annotations

import ast
import re
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from ..core import graphs, randomness, tensors
from ..core.custom_functions import CustomFunction
from ..core.cuts import Cuts
from ..core.graphs import Graph
from ..core.invocation import Invocation
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import constructor_call
from ..explanations import function_errors
from ..explanations.contexts import Contexts
from .checkpoints import is_checkpoint
from .functions import ARGUMENTS, DRAWN, Functions
from .writes import Writes


class FunctionBackwards:
    def __init__(
        self, run: Recording, cuts: Cuts, writes: Writes, functions: Functions, contexts: Contexts
    ) -> None:
        self._run, self._cuts, self._writes = run, cuts, writes
        self._functions, self._contexts = functions, contexts
        self._schedule = Schedule(first=4)
        # What the last backward returned.
        self._latest: tuple[CustomFunction, ast.AST, list[bool], int] | None = None
        self._once: CustomFunction | None = None

    def install(self) -> None:
        self._run.around(BackwardCFunction, "apply", self._backward)

    def _backward(self, original: Any, _: FrameType | None, ctx: Any, /, *upstream: Any) -> Any:
        """Runs a Function's `backward`, and checks what it does."""
        # On CUDA this runs on the engine's thread, while the thread that called backward waits.
        run, thread, custom, watched = self._run, self._run.thread, None, False
        invocation = Invocation(run, [])
        with run.shield():
            custom = self._functions.custom(ctx._forward_cls)
            watched = custom is not None and self._schedule.due((custom, torch.is_grad_enabled()))
            versions = [tensors.version(g) if isinstance(g, Tensor) else 0 for g in upstream]
            saved = _fingerprints(ctx, run) if watched else []
            if custom is not None and watched:
                custom.received(upstream)
                invocation.random_states = randomness.states() if DRAWN in ctx.metadata else None
                self._contexts.read(custom, ctx)
        if custom is None:
            is_recomputing = is_checkpoint(ctx._forward_cls)
            return self._recompute(original, ctx, upstream) if is_recomputing else original(ctx, *upstream)
        outer, thread.invocation = thread.invocation, invocation
        try:
            with run.recording(watched):
                result = original(ctx, *upstream)
        except Exception as error:
            with run.shield():
                if not run.has_diagnosed(error, since=invocation.since):  # in a backward within this one
                    run.diagnose(
                        error, function_errors.in_backward(custom, error, run.locator, len(upstream))
                    )
            raise
        finally:
            thread.invocation = outer
        with run.shield():
            self._returned(
                custom, ctx, result if isinstance(result, tuple) else (result,), invocation, watched
            )
            if watched:
                self._check_upstream(custom, upstream, versions)
                self._check_saved(ctx, saved, invocation)
                self._check_replay(ctx, invocation)
        return result

    def _recompute(self, original: Any, ctx: Any, upstream: tuple[Any, ...]) -> Any:
        """Runs a reentrant checkpoint's backward with recording on, since it makes its graph only now."""
        thread = self._run.thread
        outer, thread.recomputing = thread.recomputing, True
        try:
            with self._run.recording():
                return original(ctx, *upstream)
        finally:
            thread.recomputing = outer

    def _returned(
        self, custom: CustomFunction, ctx: Any, gradients: tuple[Any, ...], inside: Invocation, watched: bool
    ) -> None:
        run = self._run
        is_tensor = ctx.metadata.get(ARGUMENTS) or [True] * len(ctx.needs_input_grad)
        if watched or custom.returns is None:
            custom.returns = custom.return_after(inside.line)
        self._latest = custom, custom.returns, list(ctx.needs_input_grad), len(gradients)
        if torch.is_grad_enabled() and run.running_at is not None:
            custom.differentiated_by.add(self._cuts.at(run.running_at, "higher"))
            self._once = custom if custom.once is not None else self._once
        if not watched:
            return
        for index, (needed, gradient) in enumerate(zip(ctx.needs_input_grad, gradients)):
            if needed and gradient is None and len(gradients) >= len(is_tensor):
                self._dropped(custom, index, ctx.next_functions[sum(is_tensor[:index])][0])
        rebuilt = [leaf for leaf in inside.parameters if not leaf.loaded and not leaf.updated]
        if rebuilt and inside.differentiated:
            site = constructor_call(rebuilt[0].made)
            custom.is_explained = True
            measured = "the backward differentiated parameters that it had just initialised"
            run.sender.send(FactMessage("RebuiltModule", site, measured, **custom.module_in_forward(site)))

    def _dropped(self, custom: CustomFunction, index: int, edge: Any) -> None:
        cut = self._cuts.at(custom.site, f"dropped {index}")
        cut.leaves.update(self._run.leaves(Graph([edge]).variables))
        cut.alive, cut.passes_zeros = cut.alive + 1, True
        cut.details = {"site": custom.returns, "input": custom.input(index)}

    def _check_upstream(self, custom: CustomFunction, upstream: tuple[Any, ...], versions: list[int]) -> None:
        for index, (gradient, version) in enumerate(zip(upstream, versions)):
            if isinstance(gradient, Tensor) and tensors.version(gradient) != version:
                memory = tensors.memory(gradient)
                writes = [w for w in self._writes.log if w.memory == memory and w.version == version]
                site = writes[-1].node if writes else custom.returns
                measured = "the incoming gradient was changed in place"
                self._run.sender.send(
                    FactMessage("UpstreamMisused", site, measured, how="mutated", name=custom.upstream(index))
                )

    def _check_saved(self, ctx: Any, saved: list[tuple[Tensor, Tensor]], inside: Invocation) -> None:
        """Reports a backward that has overwritten a saved tensor which a node yet to run saved too."""
        changed = {tensors.memory(tensor) for tensor, earlier in saved if tensors.differs(earlier, tensor)}
        if not changed or inside.unseen is None:
            return
        site, how = inside.unseen
        for node, stamp in Graph(graphs.children(ctx)).stamps.items():
            for tensor, error in graphs.saved(node, self._run.saved_tensor_hooks):
                if tensor is not None and not error and tensors.memory(tensor) in changed:
                    fields = {
                        "saved_at": stamp.site,
                        "saved_by": stamp.operation,
                        "backward": self._run.running_at,
                    }
                    measured = "a later node read the changed values, and raised nothing"
                    self._run.sender.send(
                        FactMessage(
                            "SavedOverwritten", site, measured, how=how, name="", silent=True, **fields
                        )
                    )

    def _check_replay(self, ctx: Any, inside: Invocation) -> None:
        """Reports a hand-written checkpoint whose backward draws other random numbers than its forward."""
        replays = inside.random_states, ctx.metadata.get(DRAWN)
        if inside.random_states and inside.differentiated and randomness.states() not in replays:
            measured = "its backward drew other random numbers than its forward"
            self._run.sender.send(
                FactMessage("BadCheckpoint", graphs.stamp_of(ctx).site, measured, why="differs")
            )

    def grad_off(self, current: Pass) -> FactMessage | None:
        inside = self._run.thread.invocation
        if inside is None:
            return None
        site = inside.without_grad.statement if inside.without_grad else current.site
        return FactMessage("GradOffInBackward", site, "the output had no graph", call=current.site)

    def rejected(self, text: str) -> FactMessage | None:
        """The fact for an error in which the engine refuses what a `backward` returned."""
        if "differentiate twice" in text and self._once is not None:
            return self._once.no_double_backward("once", self._run.running_at, "the second derivative raised")
        if self._latest is None or self._latest[0].function.__name__ + "Backward" not in text:
            return None
        custom, site, needed, returned = self._latest
        index = int(next(iter(re.findall(r"(?:position|index) (\d+)", text)), 0))
        if "incorrect number of gradients" in text:
            inputs = list(map(custom.input, range(len(needed))))
            constants = not any(needed[returned:])
            return FactMessage(
                "GradientCount", site, inputs=inputs, returned=returned, missing_are_constants=constants
            )
        if "forward input was not a Variable" in text:
            return FactMessage(
                "MisplacedGradient", site, why="value-for-constant", input=custom.input(index - 1)
            )
        name = custom.function.__name__
        return FactMessage(
            "WrongGradient", site, text.partition("\n")[0], function=name, input=custom.input(index)
        )


def _fingerprints(ctx: Any, run: Recording) -> list[tuple[Tensor, Tensor]]:
    saved = graphs.saved(ctx, run.saved_tensor_hooks) if tensors.may_compute() else []
    pairs = ((tensor, tensors.fingerprint(tensor)) for tensor, _ in saved if tensor is not None)
    return [(tensor, fingerprint) for tensor, fingerprint in pairs if fingerprint is not None]
