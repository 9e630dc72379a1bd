"""Where `requires_grad` is switched, and what becomes of the parameters that are frozen."""

from __future__ import annotations

from collections import Counter
from typing import Any

from torch import Tensor, nn

from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.recording import Recording
from ..core.sites import CallSite, Stack

_MOVING = ("momentum", "betas", "weight_decay")


class FreezeRecord:
    """One place that freezes. All but `leaves` is as of the latest time."""

    backwards = clock = 0
    stack: Stack = ()

    def __init__(self) -> None:
        self.leaves: dict[LeafRecord, None] = {}


class Freezes:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self.places: dict[CallSite, FreezeRecord] = {}
        # Thaws that also met trainable leaves, with when a frozen layer had last run.
        self.sweeps: dict[CallSite, tuple[Stack, int]] = {}
        self.successors: dict[LeafRecord, tuple[CallSite, LeafRecord]] = {}
        self.coasting: Counter[LeafRecord] = Counter()  # steps in a row that moved it while frozen
        self.latest: CallSite | None = None

    def flag_set(self, site: CallSite, stack: Stack, tensor: Tensor, wanted: bool) -> None:
        if wanted and tensor.requires_grad:
            self.sweeps.setdefault(site, (stack, self._run.last_frozen_layer))
        elif not wanted and tensor.requires_grad:
            leaf = self._run.leaf(tensor)
            leaf.frozen_at = self.latest = site
            if leaf.is_parameter or leaf.optimizers:
                freeze = self.places.get(site) or self.places.setdefault(site, FreezeRecord())
                freeze.leaves[leaf] = None
                freeze.backwards, freeze.clock, freeze.stack = self._run.backwards, self._run.clock, stack

    def replaced(self, site: CallSite, old: object, new: object) -> None:
        """Notes that a module's layer or parameter has given way to another, before any backward."""
        if self.places and not self._run.backwards:
            before, after = _parameters(old), _parameters(new)
            for name in (name for name in before if after.get(name, before[name]) is not before[name]):
                self.successors[self._run.leaf(before[name])] = site, self._run.leaf(after[name])

    def stepped(self, optimizer: Any, record: OptimizerRecord) -> None:
        if not self.places:
            return
        for group, leaves in zip(optimizer.param_groups, record.groups):
            for parameter, leaf in zip(group["params"], leaves):
                if leaf.frozen_at and not parameter.requires_grad and parameter.grad is not None:
                    moves = leaf.last_reached < record.last_step and any(map(group.get, _MOVING))
                    self.coasting[leaf] = self.coasting[leaf] + 1 if moves and not leaf.assigned else 0


def frozen_by(site: CallSite | None, frozen: list[LeafRecord]) -> list[LeafRecord]:
    """Those of the leaves that this place froze, and not one before it; failing that, all of them."""
    return [leaf for leaf in frozen if leaf.frozen_at is site] or frozen


def _parameters(value: object) -> dict[str, Tensor]:
    if isinstance(value, nn.Module):
        return dict(value.named_parameters())
    return {"": value} if isinstance(value, nn.Parameter) else {}
