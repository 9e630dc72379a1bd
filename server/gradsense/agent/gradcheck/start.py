"""Makes this process a baseline, or a trial that runs the program again from its start."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from ..protocol import Scratch
from .baseline import BaselineRun
from .following import Following
from .orders import Order
from .tape import Tape
from .trials import Replay


def start(scratch: Scratch, task: Mapping[str, Any]) -> None:
    # TF32 keeps 10 bits, which would drown the differences.
    torch.backends.cudnn.allow_tf32 = False
    following = Following()
    if "order" in task:
        following.install(Replay(following, scratch, Order(*task["order"]), Tape.load(scratch)))
    else:
        following.install(BaselineRun(following, scratch, task["skipped"]))
