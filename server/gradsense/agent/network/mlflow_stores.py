"""MLflow has no switch. Its clients get a store in the scratch folder, which reads through to theirs."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..hooks import intercept, when_imported

Original = Callable[..., Any]

_TRACKING = "mlflow.tracking._tracking_service.registry"
_MISSING = "RESOURCE_DOES_NOT_EXIST"


def install(folder: str, note: Callable[[], None]) -> None:
    def get_store(kind: str, get_real: Original, /, *args: Any, **kwargs: Any) -> ScratchStore:
        note()
        return ScratchStore(_file_store(kind, folder), functools.partial(get_real, *args, **kwargs))

    def get_artifacts(get: Original, registry: object, artifact_uri: str, *args: Any, **kwargs: Any) -> Any:
        artifacts = get(registry, artifact_uri, *args, **kwargs)
        # The other two schemes only lead to a place, and come back here with it.
        if not str(artifact_uri).startswith((Path(folder).as_uri(), "runs:", "models:")):
            artifacts.log_artifact = artifacts.log_artifacts = artifacts.delete_artifacts = _nothing
        return artifacts

    def keep_unknown_version_local(_: object) -> None:
        if _TRACKING not in sys.modules:
            os.environ["MLFLOW_TRACKING_URI"] = Path(folder).as_uri()
            intercept("mlflow", "set_tracking_uri", lambda *args, **kwargs: note())

    intercept(_TRACKING, "TrackingStoreRegistry.get_store", functools.partial(get_store, "tracking"))
    intercept(
        "mlflow.tracking._model_registry.registry",
        "ModelRegistryStoreRegistry.get_store",
        functools.partial(get_store, "model_registry"),
    )
    intercept(
        "mlflow.store.artifact.artifact_repository_registry",
        "ArtifactRepositoryRegistry.get_artifact_repository",
        get_artifacts,
    )
    intercept("mlflow.tracking.client", "MlflowClient._raise_if_prompt", _nothing)  # asks before a change
    when_imported("mlflow", keep_unknown_version_local)


class ScratchStore:
    """A run or a model that only the real store has is read there, and changes to it are dropped."""

    def __init__(self, local: Any, get_real: Callable[[], Any]) -> None:
        self._local, self._get_real = local, get_real

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # as when it is copied
            raise AttributeError(name)
        method = getattr(self._local, name)
        if not callable(method):
            return method
        return functools.wraps(method)(lambda *args, **kwargs: self._call(name, args, kwargs))

    def _call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        from mlflow.exceptions import MlflowException  # type: ignore[import-not-found]

        if name in ("create_run", "create_logged_model"):
            self._ensure_experiment(args[0] if args else kwargs.get("experiment_id"))
        elif name == "create_model_version":
            with contextlib.suppress(MlflowException):
                self._local.create_registered_model(args[0] if args else kwargs["name"])
        try:
            return getattr(self._local, name)(*args, **kwargs)
        except MlflowException as error:
            if error.error_code != _MISSING:
                raise
            if not name.startswith(("get_", "list_")):
                return None
            try:
                real = self._get_real()
            except MlflowException:  # as for the default database, without SQLAlchemy
                raise error from None
        found = getattr(real, name)(*args, **kwargs)
        # A run can only be resumed in its own experiment, and that has another number here.
        if name == "get_run" and (active := sys.modules["mlflow.tracking.fluent"]._active_experiment_id):
            found.info._experiment_id = active
        return found

    def _ensure_experiment(self, number: object) -> None:
        if number is not None and not self._local._has_experiment(str(number)):
            self._local._create_experiment_with_id(str(number), str(number), None, None)


@functools.cache
def _file_store(kind: str, folder: str) -> Any:
    create = importlib.import_module(f"mlflow.store.{kind}.file_store").FileStore
    with contextlib.suppress(Exception):  # another rank may be creating it too
        return create(os.path.join(folder, kind))
    return create(os.path.join(folder, kind))


def _nothing(*args: object, **kwargs: object) -> None:
    pass
