"""Keeping an unattended program away from windows, trackers and hidden GPUs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

from .hooks import intercept
from .protocol import Request, Scratch

_GPUS = "CUDA_VISIBLE_DEVICES"
_TRACKERS_OFF = {
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
}


def prepare_first_process(request: Request, scratch: Scratch) -> None:
    """What the program's own processes inherit."""
    store = "sqlite:///" + os.path.join(scratch.temporary, "mlflow.db")
    os.environ.update(_TRACKERS_OFF, MLFLOW_TRACKING_URI=store)
    if request.device == "cpu":
        os.environ[_GPUS] = "-1"
    # If memory runs out, the probe should be the one to go, and not the editor or a real training run.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def prepare(request: Request, scratch: Scratch) -> None:
    def skip_window(original: object, *args: object, **kwargs: object) -> None:
        scratch.send("note", text="plt.show() was skipped: a probe opens no windows.")

    intercept("matplotlib.pyplot", "show", skip_window)
    # Variables switch trackers off, but these calls would outrank them.
    intercept("wandb", "init", lambda init, *args, **kwargs: init(*args, **{**kwargs, "mode": "disabled"}))
    intercept("mlflow", "set_tracking_uri", lambda *args, **kwargs: None)
    if request.device == "cpu":
        intercept("os", "_Environ.__setitem__", _keep_gpus_hidden)


def _keep_gpus_hidden(original: Callable[..., None], environment: object, key: Any, value: Any) -> None:
    original(environment, key, "-1" if key == _GPUS else value)
