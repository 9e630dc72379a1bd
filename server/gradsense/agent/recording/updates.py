"""Measures what each optimizer step is given, and whether it changes the weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor

from . import tensors
from .leaves import Holder, Leaf
from .run import Run

_BATCH = 8  # steps that are read back together, so that a GPU seldom has to wait


class Update(NamedTuple):
    leaves: list[Leaf]
    absent: list[bool]  # for each: it has no gradient
    norms: tensors.Reading
    scale: Tensor | None  # a fused optimizer is given gradients that are still scaled
    checksums: list[tuple[Leaf, Tensor, Tensor | None]]  # of those that no step has moved yet


class Updates:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._queued: list[tuple[int, Update]] = []

    def before(self, optimizer: Any, holder: Holder) -> Update | None:
        if not tensors.may_compute():
            return None
        leaves, gradients, checksums = [], [], []
        for group, members in zip(optimizer.param_groups, holder.groups):
            for parameter, leaf in zip(group["params"], members):
                if parameter.requires_grad and parameter.is_leaf:
                    leaves.append(leaf)
                    gradients.append(parameter.grad)
                    if not leaf.health.moved and gradients[-1] is not None:
                        checksums.append((leaf, parameter, tensors.checksum(parameter)))
        scale = vars(optimizer).get("grad_scale")
        absent = [gradient is None for gradient in gradients]
        scale = scale.clone() if isinstance(scale, Tensor) else None
        return Update(leaves, absent, tensors.queued_norms(gradients), scale, checksums)

    def after(self, update: Update, step: int) -> None:
        """The step was taken. `step` counts those before it."""
        if update.checksums:
            now = tensors.numbers([tensors.checksum(parameter) for _, parameter, _ in update.checksums])
            earlier = tensors.numbers([checksum for _, _, checksum in update.checksums])
            for (leaf, _, _), old, new in zip(update.checksums, earlier, now):
                leaf.health.moved = None if old is None else old != new
        self._queued.append((step, update._replace(checksums=[])))
        if len(self._queued) >= _BATCH:
            self.read()

    def read(self) -> None:
        queued, self._queued = self._queued, []
        for step, (leaves, absent, read, scale, _) in queued:
            norms = read()
            if scale is not None:
                factor = scale.item()
                norms = [norm and norm / factor for norm in norms]
            if None in norms:  # what cannot be measured is not thereby absent
                known = [i for i, norm in enumerate(norms) if norm is not None or absent[i]]
                leaves, norms = [leaves[i] for i in known], [norms[i] for i in known]
            record(self._run, step, leaves, norms)


def record(run: Run, step: int, leaves: Sequence[Leaf], norms: Sequence[float | None]) -> None:
    largest = max(filter(math.isfinite, filter(None, norms)), default=0.0)
    for leaf, norm in zip(leaves, norms):
        health = leaf.health
        health.add(step, norm, largest)
        if health.silent == 2 and health.sound and norm is not None:
            run.has_fallen_silent = True
