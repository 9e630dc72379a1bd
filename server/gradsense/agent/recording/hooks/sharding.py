"""FSDP, under which the tensors in the graph are not those that the optimizer holds."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

import torch

from ..core.recording import Recording

_FSDP2 = ("torch.distributed.fsdp._fully_shard._fsdp_param", "torch.distributed._composable.fsdp._fsdp_param")


class Sharding:
    """Gives each gathered parameter of FSDP2 the record of its shard. `graphs` sees through FSDP1."""

    def __init__(self, run: Recording) -> None:
        self._run = run
        self._is_patched = False

    def install(self) -> None:
        self._is_patched = False
        self._patch()
        self._run.after(torch.optim.Optimizer, "__init__", self._patch)  # FSDP is imported by then

    def _patch(self, *_: Any, **__: Any) -> None:
        module = next(filter(None, map(sys.modules.get, _FSDP2)), None)
        if module is not None and not self._is_patched:
            self._is_patched = True
            self._run.after(module.FSDPParam, "to_unsharded", self._gathered)

    def _gathered(self, _: FrameType, __: None, parameter: Any) -> None:
        self._run.notes.of(parameter.unsharded_param).leaf = self._run.leaf(parameter.sharded_param)
