"""Optimizer steps. Inside one nothing is recorded, except in its closure."""

from __future__ import annotations

import ast
import inspect
import sys
import threading
from collections.abc import Callable, Sequence
from itertools import chain, count
from operator import attrgetter
from types import FrameType
from typing import Any

from torch.optim import LBFGS
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

from ..core import syntax, tensors
from ..core.leaves import OptimizerRecord
from ..core.recording import Pause, Recording
from ..core.sender import span
from ..core.sites import outside, outwards
from ..measurements.updates import Update, Updates, parameters_of
from .optimizers import Optimizers

_requires_grad, _reached = attrgetter("requires_grad"), attrgetter("reached")


class _Step:
    def __init__(self, frame: FrameType, pause: Pause) -> None:
        self.frame_id, self.pause = id(frame), pause
        self.versions: list[int] | None = None  # of the parameters, if it may choose not to step
        self.record: OptimizerRecord | None = None
        self.update: Update | None = None
        self.delegated = False  # to another step, which has been recorded in its place


class _Steps(threading.local):
    def __init__(self) -> None:
        self.running: list[_Step] = []


class Steps:
    def __init__(
        self,
        run: Recording,
        optimizers: Optimizers,
        updates: Updates,
        on_step: Sequence[Callable[[Any, OptimizerRecord], None]],
    ) -> None:
        self._run, self._optimizers, self._on_step = run, optimizers, on_step
        self._updates = updates
        self._steps = _Steps()
        self._wrappers: dict[type, bool] = {}
        self._handles: list[Any] = []
        self._closures = 0

    def install(self) -> None:
        self._handles = [
            register_optimizer_step_pre_hook(self._before_step),
            register_optimizer_step_post_hook(self._after_step),
        ]

    def uninstall(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self.recover(None)

    def _before_step(self, optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        frame = sys._getframe(1)
        running = self._steps.running
        if running:
            self.recover(frame.f_back)
        step = _Step(frame, self._run.pause())
        step.pause.__enter__()
        running.append(step)
        if self._wrappers.get(type(optimizer), True):
            with self._run.shield():
                step.versions = _versions(optimizer) if self._is_wrapper(type(optimizer)) else None
        if len(args) > 1 and callable(args[1]):
            return (args[0], self._observed(args[1], optimizer), *args[2:]), kwargs
        if callable(kwargs.get("closure")):
            return args, {**kwargs, "closure": self._observed(kwargs["closure"], optimizer)}
        self._measure(step, optimizer, frame)
        return None

    def _measure(self, step: _Step, optimizer: Any, frame: FrameType) -> None:
        """Measures the gradients before the step can change them; with a closure, once that has made them."""
        with self._run.shield():
            step.record = self._optimizers.record(optimizer, frame)
            first, update = step.update, self._updates.before(optimizer, step.record)
            step.update = update._replace(checksums=first.checksums) if first and update else update

    @property
    def is_in_closure(self) -> bool:
        return self._closures > 0

    def _is_wrapper(self, kind: Any) -> bool:
        """Whether the user's `step` calls `super().step`, perhaps only once in a window of batches."""
        if kind not in self._wrappers:
            code, locator = getattr(inspect.unwrap(kind.step), "__code__", None), self._run.locator
            calls = (
                syntax.within(locator.definition(code).node, ast.Call)
                if code and locator.is_user(code)
                else []
            )
            self._wrappers[kind] = any(ast.unparse(call.func).endswith(").step") for call in calls)
        return self._wrappers[kind]

    def recover(self, frame: FrameType | None) -> None:
        """Ends the pause of each step that is no longer on the stack."""
        # A step that raises calls no hook.
        running = self._steps.running
        while (
            running
            and id(frame) != running[-1].frame_id
            and all(id(outer) != running[-1].frame_id for outer in outwards(frame))
        ):
            running.pop().pause.__exit__()

    def _observed(self, closure: Callable[..., Any], optimizer: Any) -> Callable[..., Any]:
        run, evaluations = self._run, count()

        def resumed(*args: Any, **kwargs: Any) -> Any:
            if next(evaluations) and isinstance(optimizer, LBFGS):
                with run.shield():  # it has used the last gradient, and expects a fresh one
                    frame = sys._getframe(1)
                    record = self._optimizers.record(optimizer, frame)
                    run.timeline.add("step", run.locator.innermost(frame), record.leaves, record.number)
            steps, self._steps.running = self._steps.running, []
            for step in reversed(steps):
                step.pause.__exit__()
            self._closures += 1
            try:
                loss = closure(*args, **kwargs)
            finally:
                self._closures -= 1
                for step in steps:
                    step.pause.__enter__()
                self._steps.running = steps
            if steps:
                self._measure(steps[-1], optimizer, sys._getframe(1))
            return loss

        return resumed

    def _after_step(self, optimizer: Any, _args: Any, _kwargs: Any) -> None:
        run, running, frame = self._run, self._steps.running, sys._getframe(1)
        if running and running[-1].frame_id != id(frame):
            self.recover(frame)
        if not running:
            return
        step, site = running[-1], None
        for outer in running[:-1]:
            outer.delegated = True
            if step.record and outer.record and step.record.leaves < outer.record.leaves:
                step.record.part_of = outer.record
        try:
            with run.shield():
                if step.versions is not None and not step.delegated and step.versions == _versions(optimizer):
                    return
                if vars(optimizer).get("found_inf"):  # so a fused step has skipped itself
                    return
                record = step.record or self._optimizers.record(optimizer, frame)
                if step.update is not None and not step.delegated:
                    self._updates.after(step.update, record.steps)
                site = self._stepped(record, optimizer, frame, step.delegated)
            if not step.delegated:
                run.listener.step(site)
        finally:
            if running:
                running.pop().pause.__exit__()

    def _stepped(self, record: OptimizerRecord, optimizer: Any, frame: FrameType, delegated: bool) -> Any:
        run = self._run
        record.steps += 1
        if delegated:
            return None
        site = run.locator.innermost(frame)
        if len(self._steps.running) > 1:  # look out through the user's own `step`
            site = outside(run.locator.stack(frame), "step")
        run.steps += 1
        now = run.last_step = run.tick()
        run.recent_steps.append(now)
        given = record.leaves & run.timeline.dirty
        for leaf in given:
            leaf.last_step, leaf.stepped_at = now, site
        for leaf, parameter in (
            zip(chain(*record.groups), parameters_of(optimizer)) if len(given) < len(record.leaves) else ()
        ):
            if leaf not in given and parameter.is_leaf and parameter.grad is not None:
                leaf.last_step, leaf.stepped_at = now, site
                leaf.assigned = leaf.assigned or not leaf.reached
        trainable = any(map(_requires_grad, parameters_of(optimizer)))
        deliveries = sum(map(_reached, record.leaves))
        record.empty_steps = record.empty_steps + 1 if deliveries == record.deliveries else 0
        record.deliveries = deliveries
        record.frozen_steps += not trainable
        record.follows.append(run.reached)
        run.timeline.add("step", site, record.leaves, record.number, record.scaled)
        if not type(optimizer).__module__.startswith("torch."):
            run.timeline.reconcile(site, record.leaves, by_value=True)
        if site is not None:
            run.step_sites[site] += 1
        for observer in self._on_step:
            observer(optimizer, record)
        record.last_step, record.stepped_at = now, site
        record.has_state = record.has_state or _has_state(optimizer)
        return span(site)


def _versions(optimizer: Any) -> list[int] | None:
    """The versions of the parameters that a step would change. A fused step bumps none."""
    groups = [group["params"] for group in optimizer.param_groups if not group.get("fused")]
    return [tensors.version(p) for group in groups for p in group if p.is_leaf and p.grad is not None] or None


def _has_state(optimizer: Any) -> bool:
    """Whether it carries something between steps. L-BFGS does not count: it builds its history within one."""
    state: dict[str, Any] = next(iter(getattr(optimizer, "state", {}).values()), {})
    return any(value is not None for value in state.values()) and not isinstance(optimizer, LBFGS)
