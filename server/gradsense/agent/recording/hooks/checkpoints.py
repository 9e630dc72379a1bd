"""Checkpoints whose second run differs from the first, and reentrant ones that lose a graph."""

from __future__ import annotations

import dis
import importlib
import weakref
from collections import deque
from collections.abc import Iterator
from types import FrameType, FunctionType
from typing import Any

import torch

from ..core import randomness, tensors
from ..core.cuts import Cuts
from ..core.invocation import Invocation
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite


class Checkpoints:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self.latest: CallSite | None = None
        # A reentrant one, which runs backward through more than its own.
        self.capturing: CallSite | None = None
        self._schedule = Schedule(first=16)
        # The function is held weakly: its graph keeps it alive for as long as it can be rerun.
        self._pending: deque[tuple[CallSite, Any, dict[str, int]]] = deque(maxlen=64)

    def install(self) -> None:
        checkpoint = importlib.import_module("torch.utils.checkpoint")
        self._run.around(checkpoint, "checkpoint", self._checkpoint)
        name = "_checkpoint_without_reentrant_generator"
        self._run.after(
            checkpoint, f"{name}_impl" if hasattr(checkpoint, f"{name}_impl") else name, self._without_reentry
        )

    def _checkpoint(self, original: Any, frame: FrameType, /, *args: Any, **kwargs: Any) -> Any:
        """Runs a checkpoint, and reports random numbers that will not be replayed."""
        # Torch replays only its own.
        run, site, before = self._run, None, None
        with_torch = kwargs.get("preserve_rng_state") is False
        with run.shield():
            site = self.latest = run.locator.innermost(frame)
            if torch.is_grad_enabled() and tensors.may_compute() and self._schedule.due((site, "random")):
                before = randomness.states(with_torch)
        result = original(*args, **kwargs)
        with run.shield():
            if before is not None and before != randomness.states(with_torch):
                measured = "it drew random numbers that are not replayed for the backward"
                run.sender.send(FactMessage("BadCheckpoint", site, measured, why="differs"))
        return result

    def applied(self, site: CallSite, args: tuple[Any, ...], result: Any, inside: Invocation) -> int:
        """Records the cuts of a reentrant checkpoint after its first run. Returns its outputs' taint."""
        run, hidden = self._run, list(inside.hidden.values())
        self._entered(args[0], site)
        live = [tensor for tensor in tensors.tensors_in(args, depth=0) if tensor.requires_grad]
        if any(tensor.grad_fn is not None for tensor in hidden):
            self.capturing = site
        if not live:
            chosen = site if site.calls("checkpoint") else run.reentrant_at or site
            return self._cuts.record_as(site, "checkpoint", hidden, site=chosen, detail="no-input")
        returned = set(map(run.notes.get, result if isinstance(result, tuple) else [result]))
        escaped = [note for note in inside.derived - returned if note.tensor is not None and not note.leaf]
        bit = (
            self._cuts.record_as(site, "checkpoint side", hidden + live, detail="side-output")
            if escaped
            else 0
        )
        for note in escaped:
            note.taint |= bit
        return 0

    def _without_reentry(self, frame: FrameType, _: Any, function: Any, *__: Any, **___: Any) -> None:
        self._entered(function, self._run.locator.innermost(frame))

    def _entered(self, function: Any, site: CallSite | None) -> None:
        is_users = type(function) is FunctionType and self._run.locator.is_user(function.__code__)
        if is_users and site is not None and self._schedule.due(site):
            bindings = {name: id(value) for name, value in _free_variables(function)}
            self._pending.append((site, weakref.ref(function), bindings))

    def check_bindings(self) -> None:
        """Reports the checkpointed functions whose free variables have changed since their first run."""
        while self._pending:
            site, reference, bindings = self._pending.popleft()
            function = reference()
            now = _free_variables(function) if function is not None else ()
            moved = [name for name, value in now if bindings.get(name, id(value)) != id(value)]
            if moved:
                measured = f"`{moved[0]}` had another value when the backward began"
                self._run.sender.send(
                    FactMessage("BadCheckpoint", site, measured, why="late-binding", names=moved)
                )


def is_checkpoint(function: Any) -> bool:
    return bool(function.__name__ == "CheckpointFunction")


def _free_variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    loads = (i.argval for i in dis.get_instructions(function) if i.opname == "LOAD_GLOBAL")
    yield from ((name, function.__globals__[name]) for name in loads if name in function.__globals__)
