"""One word for the state of each parameter's gradient, and the reason if it has none."""

from __future__ import annotations

from collections.abc import Iterable

from ...counting import SETTLED
from ..core.leaves import LeafRecord
from ..core.recording import Recording
from ..core.sites import CallSite

_NEGLIGIBLE = ("zero", "dead", "round-off", "vanishing", "moves-without-gradient")


def statuses(run: Recording, leaves: Iterable[LeafRecord]) -> dict[LeafRecord, str]:
    """The status of each parameter of one module."""
    found = {leaf: status(run, leaf) for leaf in leaves}
    if any(word in ("healthy", "not-optimised", "spiking") for word in found.values()):
        for leaf, word in found.items():
            if (
                word in _NEGLIGIBLE
                and not leaf.health.sound
                and may_be_redundant(leaf)
                and not leaf.is_explained
            ):
                found[leaf] = "redundant"
    return found


def may_be_redundant(leaf: LeafRecord) -> bool:
    """Whether it is a layer's shift or scale, which a later norm or softmax may cancel by design."""
    return len(leaf.shape) == 1 and leaf.layer is not None and not leaf.layer.has_layers


def status(run: Recording, leaf: LeafRecord) -> str:
    health = leaf.health
    if leaf.nonfinite:
        return "non-finite"
    if health.is_always_faint and (leaf.is_explained or not health.is_waking):
        return "round-off" if leaf.is_round_off else "vanishing"
    if health.has_stopped and (health.is_alone or leaf.is_explained) and leaf.trainable:
        return "dead" if health.is_zero else "vanishing"
    if (
        health.steps >= SETTLED
        and not (health.sound or health.faint)
        and health.moved
        and not leaf.is_explained
    ):
        return "moves-without-gradient"
    if not leaf.fed:
        # The first: through autograd.grad.
        return "healthy" if leaf.used else "zero" if leaf.measured else "none" if leaf.trainable else "frozen"
    if run.steps and leaf.nonzero and not (leaf.optimizers or leaf.updated or leaf.used):
        return "not-optimised"
    if leaf.device == "meta":
        return "unmeasured"
    if health.steps >= SETTLED and health.norm == 0 and not (health.sound or health.faint or leaf.updated):
        return "zero"  # it arrives, and is wiped before each step
    if health.is_still and not leaf.updated:
        return "not-moving"
    return "healthy" if health.spike is None else "spiking"


def since(leaf: LeafRecord, word: str) -> int | None:
    """The step at which a gradient ceased or spiked."""
    if word == "spiking":
        return leaf.health.spike
    return leaf.health.silent_since if word in ("dead", "vanishing") and leaf.health.sound else None


def disuse(leaf: LeafRecord) -> tuple[str, CallSite | None]:
    """Why no loss depends on it, as a `trace.Disuse`, and where."""
    if leaf.updated and not leaf.reached and not any(record.steps for record in leaf.optimizers):
        return "target", leaf.written_at
    if not leaf.trainable:
        return "frozen", leaf.frozen_at
    if leaf.reached or leaf.passed_over or leaf.used or (leaf.layer and "Script" in leaf.layer.type):
        return "unknown", None  # the last: its operations cannot be seen
    return ("output-unused", leaf.used_at) if leaf.used_at else ("never-called", None)
