"""Makes this process a baseline, or a trial that runs the program again from its start."""

from __future__ import annotations

import random
from collections.abc import Mapping
from typing import Any

import torch

from ..hooks import when_imported
from ..protocol import Scratch
from .baseline import Baseline
from .following import Following
from .orders import Order
from .tape import Tape
from .trials import Replay


def start(scratch: Scratch, task: Mapping[str, Any]) -> None:
    random.seed(0)
    torch.manual_seed(0)
    when_imported("numpy.random", lambda module: module.seed(0))
    # TF32 keeps 10 bits, which would drown the differences.
    torch.backends.cudnn.allow_tf32 = False
    following = Following()
    if "order" in task:
        following.install(Replay(following, scratch, Order(*task["order"]), Tape.load(scratch)))
    else:
        following.install(Baseline(following, scratch, task["skipped"]))
