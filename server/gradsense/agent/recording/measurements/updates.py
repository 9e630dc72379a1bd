"""Measures what each optimizer step is given, and whether it changes the weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...counting import SETTLED
from ..core import tensors
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.recording import Recording

_grad_of, _params_of = attrgetter("grad"), itemgetter("params")
_BATCH = 8  # steps that are read back together, so that a GPU seldom has to wait


class Update(NamedTuple):
    leaves: list[LeafRecord]
    norms: Sequence[Tensor | None]  # still on their devices; None for no gradient
    scale: Tensor | None  # a fused optimizer is given gradients that are still scaled
    checksums: Sequence[tuple[LeafRecord, Tensor, Tensor | None]] = ()  # of those that no step has moved yet


class Updates:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._queued: list[tuple[int, Update]] = []
        # Where every gradient was ordinary: the groups, their leaves, and whether all of those have moved.
        self._plain: dict[OptimizerRecord, tuple[object, list[LeafRecord], bool]] = {}

    def before(self, optimizer: Any, record: OptimizerRecord) -> Update | None:
        if not tensors.may_compute():
            return None
        scale = vars(optimizer).get("grad_scale")
        scale = scale.clone() if isinstance(scale, Tensor) else None
        parameters = list(parameters_of(optimizer))
        groups, leaves, have_moved = self._plain.get(record, (None, [], False))
        looks_at_weights = record.steps < SETTLED or record.steps % _BATCH == 0
        if (
            groups is record.groups
            and len(leaves) == len(parameters)
            and (have_moved or not looks_at_weights)
        ):
            try:  # the usual case costs one call
                return Update(leaves, torch._foreach_norm(list(map(_grad_of, parameters))), scale)
            except (TypeError, RuntimeError):
                pass  # a gradient has become None or sparse
        pairs = zip((leaf for group in record.groups for leaf in group), parameters)
        trained = {leaf: p for leaf, p in pairs if p.requires_grad and p.is_leaf}
        norms = dict(zip(trained, tensors.queued_norms([p.grad for p in trained.values()])))
        # What cannot be measured is not thereby absent.
        leaves = [leaf for leaf, p in trained.items() if p.grad is None or norms[leaf] is not None]
        unmoved = [leaf for leaf in leaves if not leaf.health.moved and norms[leaf] is not None]
        self._plain.pop(record, None)
        if len(leaves) == len(parameters) and all(_is_plain(p.grad) for p in parameters):
            self._plain[record] = record.groups, leaves, not unmoved
        unmoved = unmoved if looks_at_weights else []
        for group, members in zip(optimizer.param_groups, record.groups) if unmoved else ():
            for leaf in members:
                leaf.health.note_rate(group.get("lr"))
        checksums = [(leaf, trained[leaf], tensors.checksum(trained[leaf])) for leaf in unmoved]
        return Update(leaves, [norms[leaf] for leaf in leaves], scale, checksums)

    def after(self, update: Update, step: int) -> None:
        """Queues the norms of a step that was taken, and notes what it moved. `step` counts earlier ones."""
        if update.checksums:
            sums = (pair for _, p, old in update.checksums for pair in (old, tensors.checksum(p)))
            numbers = iter(tensors.numbers(list(sums)))
            for (leaf, _, _), old, new in zip(update.checksums, numbers, numbers):
                leaf.health.moved = None if old is None else old != new
            update = update._replace(checksums=())
        self._queued.append((step, update))
        if len(self._queued) >= _BATCH:
            self.read()

    def read(self) -> None:
        queued, self._queued = self._queued, []
        scalars = chain.from_iterable((update.scale, *update.norms) for _, update in queued)
        numbers = iter(tensors.numbers(list(scalars)))
        for leaves, alike in groupby(queued, lambda item: item[1].leaves):
            rows = []
            for step, _ in alike:
                scale, *norms = islice(numbers, 1 + len(leaves))
                rows.append((step, [n and n / scale for n in norms] if scale else norms))
            record(self._run, leaves, rows)


def parameters_of(optimizer: Any) -> Iterator[Tensor]:
    return chain.from_iterable(map(_params_of, optimizer.param_groups))


def _is_plain(gradient: Tensor | None) -> bool:
    if gradient is None or gradient.requires_grad or not tensors.is_ordinary(gradient):
        return False
    return gradient.dtype in (torch.float32, torch.float64, torch.bfloat16)


def record(run: Recording, leaves: list[LeafRecord], rows: list[tuple[int, list[float | None]]]) -> None:
    """Adds norms to the health of these leaves. Each row is a step, with a norm for each leaf."""
    steps, norms = zip(*rows)
    largest = [max(filter(math.isfinite, filter(None, row)), default=0.0) for row in norms]
    for leaf, column in zip(leaves, zip(*norms)):
        if leaf.health.extend(steps, column, largest):
            run.has_fallen_silent = True
