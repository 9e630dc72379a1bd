"""Keeping an unattended program away from windows, trackers, servers and hidden GPUs."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable
from typing import Any

from .guard import landlock
from .hooks import intercept
from .network import hub, kernel, trackers
from .network.absent_trackers import AbsentTrackerFinder
from .network.listeners import Listeners
from .network.refusals import Refusals
from .network.sockets import SocketGuard
from .protocol import Request, Scratch

_GPUS = "CUDA_VISIBLE_DEVICES"


def prepare_first_process(request: Request, scratch: Scratch) -> None:
    """What the program's own processes inherit."""
    os.environ.update(trackers.variables(scratch))
    if request.landlock and not request.allow_network:
        _confine_network(scratch)
    if "--rdzv-conf=store_type=file" in request.args:  # without libuv, rank 0 must make the ranks' store
        os.environ.update(TORCH_DISABLE_SHARE_RDZV_TCP_STORE="1", USE_LIBUV="0")
    if request.device == "cpu":
        os.environ[_GPUS] = "-1"
    # If memory runs out, the probe should be the one to go, and not the editor or a real training run.
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def prepare(request: Request, scratch: Scratch) -> None:
    def skip_window(original: object, *args: object, **kwargs: object) -> None:
        scratch.send("note", text="plt.show() was skipped: a probe opens no windows.")

    intercept("matplotlib.pyplot", "show", skip_window)
    trackers.Trackers(scratch).install()
    # After the hooks for trackers, which come first and then apply to a stand-in too.
    sys.meta_path.insert(1, AbsentTrackerFinder(lambda text: scratch.send("note", text=text)))
    if not request.allow_network:
        refusals = Refusals(scratch)
        SocketGuard(Listeners(scratch), refusals).install()
        hub.install(refusals)
    if request.device == "cpu":
        intercept("os", "_Environ.__setitem__", _keep_gpus_hidden)
        intercept("torch.backends.mps", "is_available", lambda _: False)  # which no variable hides
        intercept("torch.mps", "device_count", lambda _: 0)


def _confine_network(scratch: Scratch) -> None:
    try:
        kernel.confine(scratch)
    except OSError as error:
        if landlock.version():  # or the report says already that there is no kernel guard
            scratch.send("note", text=f"The connections of native code were not guarded ({error}).")


def _keep_gpus_hidden(original: Callable[..., None], environment: object, key: Any, value: Any) -> None:
    original(environment, key, "-1" if key == _GPUS else value)
