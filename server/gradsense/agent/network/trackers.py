"""Switches experiment trackers off, by their own means, whatever the program asks of them."""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Callable
from typing import Any

from ..hooks import intercept, when_imported
from ..protocol import Scratch
from . import mlflow_stores
from .absent_trackers import AbsentTracker

Original = Callable[..., Any]

_WANDB = "Weights & Biases"
_SWITCHES = {
    "WANDB_MODE": "disabled",
    "WANDB_ERROR_REPORTING": "false",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_MODE": "offline",
    "COMET_START_ONLINE": "0",
    "COMET_ERROR_TRACKING_ENABLE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}
# Calls that are not made, with their results.
_SKIPPED = (
    ("wandb", "login", True),
    ("comet_ml", "login", None),
    ("swanlab", "login", True),
    ("clearml.task", "Task.execute_remotely", None),
    ("trackio", "show", None),
    ("trackio", "sync", None),
    ("trackio.utils", "resolve_space_id_and_server_url", (None, None)),
    ("visdom", "Visdom.check_connection", True),
)


def variables(scratch: Scratch) -> dict[str, str]:
    return {**_SWITCHES, "TRACKIO_DIR": os.path.join(scratch.temporary, "trackio")}


class Trackers:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._noted: set[str] = set()
        self._sweeps: dict[str, dict[str, Any]] = {}
        self._trial: dict[str, Any] = {}  # the parameters that a sweep has chosen

    def install(self) -> None:
        folder = functools.partial(os.path.join, self._scratch.temporary)
        nowhere = dict.fromkeys(("space_id", "server_url", "dataset_id", "bucket_id", "webhook_url"))
        debug = {"mode": "debug", "with_id": None}
        # Arguments outrank variables, so these are forced.
        forced: list[tuple[str, str, dict[str, Any]]] = [
            (_WANDB, "wandb:init", {"mode": "disabled"}),
            ("Comet", "comet_ml:Experiment.__init__", {"disabled": True, "api_key": "none"}),
            ("Comet", "comet_ml:OfflineExperiment.__init__", {"disabled": True}),
            ("Comet", "comet_ml:start", {"online": False}),
            ("SwanLab", "swanlab:init", {"mode": "disabled", "resume": None, "id": None}),
            ("Neptune", "neptune.metadata_containers:Run.__init__", debug),
            ("Neptune", "neptune.metadata_containers:Project.__init__", debug),
            ("Neptune", "neptune.metadata_containers:Model.__init__", {**debug, "key": "PROBE"}),
            ("Neptune", "neptune.metadata_containers:ModelVersion.__init__", {**debug, "model": "A-PROBE"}),
            ("Neptune", "neptune_scale.api.run:Run.__init__", {"mode": "disabled"}),
            ("ClearML", "clearml.task:Task.__init__", {}),
            ("trackio", "trackio:init", {**nowhere, "resume": "never"}),
            ("Aim", "aim.sdk.repo:Repo.__init__", {"path": folder("aim"), "init": True}),
            ("Aim", "aim.sdk.base_run:BaseRun.__init__", {"repo": folder("aim"), "run_hash": None}),
            ("visdom", "visdom:Visdom.__init__", {"offline": True, "log_to_filename": folder("visdom")}),
        ]
        for tracker, function, arguments in forced:
            module, _, name = function.partition(":")
            intercept(module, name, functools.partial(self._force, tracker, module, arguments))
        for module, name, result in _SKIPPED:
            intercept(module, name, functools.partial(_answer, result))
        intercept("clearml.task", "Task.set_offline", lambda switch, *args, **kwargs: switch(True))
        when_imported("clearml", lambda clearml: clearml.Task.set_offline(True))
        intercept("wandb", "sweep", self._create_sweep)
        intercept("wandb", "agent", self._run_sweep)
        intercept("wandb", "init", self._start_trial)
        mlflow_stores.install(folder("mlflow"), functools.partial(self._note, "MLflow"))

    def _note(self, tracker: str) -> None:
        if tracker not in self._noted:
            self._noted.add(tracker)
            self._scratch.send(
                "note", text=f"Logging to {tracker} was switched off: a probe is no experiment."
            )

    def _force(
        self, tracker: str, package: str, forced: dict[str, Any], call: Original, /, *args: Any, **kwargs: Any
    ) -> Any:
        if kwargs.get("mode") == "read-only" or kwargs.get("read_only"):
            return call(*args, **kwargs)
        if not isinstance(sys.modules.get(package), AbsentTracker):  # which has a note of its own
            self._note(tracker)
        parameters = inspect.signature(call).parameters
        by_position = [name for name, it in parameters.items() if it.kind <= it.POSITIONAL_OR_KEYWORD]
        placed = {name: forced.get(name, value) for name, value in zip(by_position, args)}
        takes_any = any(it.kind == it.VAR_KEYWORD for it in parameters.values())
        for name in forced.keys() - placed.keys():
            if name in parameters or name in kwargs or (takes_any and forced[name] is not None):
                kwargs[name] = forced[name]
        return call(*placed.values(), *args[len(placed) :], **kwargs)

    def _create_sweep(self, _: Original, sweep: Any, *args: Any, **kwargs: Any) -> str:
        self._note(_WANDB)
        name = f"probe{len(self._sweeps)}"
        self._sweeps[name] = _first_trial(sweep() if callable(sweep) else sweep)
        return name

    def _run_sweep(self, _: Original, sweep_id: str, function: Any = None, *args: Any, **kwargs: Any) -> None:
        """Without the server to choose trials, one is run."""
        self._note(_WANDB)
        self._trial = self._sweeps.get(sweep_id, {})
        try:
            if function is not None:
                function()
        finally:
            self._trial = {}

    def _start_trial(self, init: Original, /, *args: Any, **kwargs: Any) -> Any:
        run = init(*args, **kwargs)
        if self._trial:
            run.config.update(self._trial, allow_val_change=True)
        return run


def _answer(result: object, /, *args: object, **kwargs: object) -> object:
    return result


def _first_trial(space: dict[str, Any]) -> Any:
    """The first or least value of each parameter of a sweep."""
    if "parameters" in space:
        return {name: _first_trial(inner) for name, inner in space["parameters"].items()}
    if "values" in space:
        return space["values"][0]
    return space.get("value", space.get("min", space.get("mu", 0)))
