"""GradScaler, for the timeline, and because its infinite gradients are routine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch

from ..core import tensors
from ..core.notes import SCALED
from ..core.recording import Recording
from .optimizers import Optimizers


class Scaling:
    def __init__(self, run: Recording, optimizers: Optimizers) -> None:
        self._run, self._optimizers = run, optimizers
        self._patched: set[type] = set()
        self._running: set[str] = set()

    def install(self) -> None:
        self._patched.clear()
        self._patch_classes()
        self._run.after(torch.amp.GradScaler, "__init__", self._patch_classes)

    def _patch_classes(self, *_: Any, **__: Any) -> None:
        """Patches GradScaler and each subclass that is not patched yet."""
        # A subclass, such as FSDP's, may be imported at any time and need not call `super()`.
        observers: dict[str, Callable[..., Any]] = {
            "scale": self._scale,
            "unscale_": self._unscale,
            "step": self._scaler_step,
            "update": self._update,
        }
        classes: list[type] = [torch.amp.GradScaler]
        for kind in classes:
            classes += kind.__subclasses__()
            for name in observers.keys() & vars(kind).keys() if kind not in self._patched else ():
                self._run.around(kind, name, partial(self._outermost, name, observers[name]))
            self._patched.add(kind)

    def _outermost(
        self, name: str, observer: Any, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any
    ) -> Any:
        if name in self._running:
            return original(*args, **kwargs)
        self._running.add(name)
        try:
            return observer(original, frame, *args, **kwargs)
        finally:
            self._running.discard(name)

    def _scale(self, original: Any, _: FrameType, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        run, scaled = self._run, original(scaler, *args, **kwargs)
        with run.shield():
            for tensor in tensors.tensors_in([scaled]) if scaler.is_enabled() else ():
                run.notes.of(tensor).taint |= SCALED
                run.loss_scale = scaler._scale
        return scaled

    def _unscale(
        self, original: Any, frame: FrameType, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        run = self._run
        with run.pause():
            with run.shield():
                if scaler.is_enabled():
                    record = self._optimizers.record(optimizer, frame)
                    run.timeline.add("unscale", run.locator.innermost(frame), record.leaves, record.number)
            return original(scaler, optimizer, *args, **kwargs)

    def _scaler_step(
        self, original: Any, frame: FrameType, scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        run, record = self._run, None
        with run.shield():
            record = self._optimizers.record(optimizer, frame) if scaler.is_enabled() else None
        if record is None:
            return original(scaler, optimizer, *args, **kwargs)
        site, steps, record.scaled = run.locator.innermost(frame), run.steps, True
        if getattr(optimizer, "_step_supports_amp_scaling", False) and not _is_unscaled(scaler, optimizer):
            run.timeline.add("unscale", site, record.leaves, record.number)  # a fused step does it itself
        try:
            with run.pause():
                return original(scaler, optimizer, *args, **kwargs)
        finally:
            record.scaled = False
            if run.steps == steps:  # it raised, or met an infinite gradient: the loop still asked for a step
                record.skipped += 1
                run.timeline.add("step", site, record.leaves, record.number, scaled=True)

    def _update(self, original: Any, frame: FrameType, scaler: Any, *args: Any, **kwargs: Any) -> Any:
        run, result = self._run, original(scaler, *args, **kwargs)
        with run.shield():
            if scaler.is_enabled():
                run.rescales += 1
                run.timeline.add("rescale", run.locator.innermost(frame), ())
        return result


def _is_unscaled(scaler: Any, optimizer: Any) -> bool:
    state = getattr(scaler, "_per_optimizer_states", {}).get(id(optimizer), {})
    return getattr(state.get("stage"), "name", "") == "UNSCALED"
