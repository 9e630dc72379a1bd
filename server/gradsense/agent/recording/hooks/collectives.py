"""The gathers of `torch.distributed`, which fill their outputs without a graph."""

from __future__ import annotations

from types import FrameType
from typing import Any

import torch

from ..core import tensors
from ..core.recording import Recording
from .cuts import Cuts

_GATHERS = ("all_gather", "all_gather_into_tensor", "all_gather_single", "all_to_all", "all_to_all_single")


class Collectives:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts

    def install(self) -> None:
        for name in _GATHERS:
            self._run.after(torch.distributed, name, self._gathered)

    def _gathered(self, frame: FrameType, _: Any, /, *args: Any, **kwargs: Any) -> None:
        run, site = self._run, self._run.locator.direct(frame)
        if site is None or run.thread.invocation is not None or not torch.is_grad_enabled():
            return
        given = tensors.tensors_in([*args, *kwargs.values()])
        bit = self._cuts.record(site, "collective", given)
        for output in (tensor for tensor in given if bit and not tensor.requires_grad):
            run.notes.of(output).taint |= bit
