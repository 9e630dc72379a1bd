"""Skips the calls that change something on the Hugging Face Hub, and answers as the Hub would have."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Callable
from concurrent.futures import Future
from types import ModuleType
from typing import Any

from ..hooks import intercept, when_imported
from .refusals import Refusals

_API = "huggingface_hub.hf_api"
# Jobs and endpoints are refused like any other request: a program would wait for their results.
_CHANGING = re.compile(
    r"(?!.*(job|endpoint|credits))(upload|preupload|create|delete|permanently|update|move|duplicate|copy|batch"
    r"|super_squash|add|set|request|restart|pause|merge|comment|rename|change|edit|hide)_\w+"
)
# These read the repository that they have just created, after saving all that they would upload.
_PUSHES = (
    ("transformers.utils.hub", "PushToHubMixin.push_to_hub"),
    ("diffusers.utils.hub_utils", "PushToHubMixin.push_to_hub"),
    ("datasets.arrow_dataset", "Dataset.push_to_hub"),
    ("datasets.iterable_dataset", "IterableDataset.push_to_hub"),
    ("datasets.dataset_dict", "DatasetDict.push_to_hub"),
    ("datasets.dataset_dict", "IterableDatasetDict.push_to_hub"),
    ("timm.models._hub", "push_to_hf_hub"),
)
_COMMITS = ("create_commit", "upload_file", "upload_folder", "delete_file", "delete_files", "delete_folder")
_NO_COMMIT = "0" * 40


def install(refusals: Refusals) -> None:
    # These clients are native code, whose downloads could not be told from uploads.
    os.environ.update(HF_HUB_DISABLE_XET="1", HF_HUB_ENABLE_HF_TRANSFER="0")
    when_imported("huggingface_hub.constants", _download_from_python)
    when_imported(_API, functools.partial(_skip_changes, refusals))
    for module, name in _PUSHES:
        intercept(module, name, functools.partial(_skip, refusals))


def _download_from_python(constants: ModuleType) -> None:
    """The program may have set the variables again."""
    vars(constants).update(HF_HUB_DISABLE_XET=True, HF_HUB_ENABLE_HF_TRANSFER=False)


def _skip_changes(refusals: Refusals, hf_api: Any) -> None:
    for name in filter(_CHANGING.fullmatch, list(vars(hf_api.HfApi))):
        intercept(_API, f"HfApi.{name}", functools.partial(_skip, refusals))
        if inspect.ismethod(shortcut := getattr(hf_api, name, None)):  # bound before we came
            setattr(hf_api, name, getattr(shortcut.__self__, name))


def _skip(refusals: Refusals, call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    signature = inspect.signature(call)
    given = {**dict(zip(signature.parameters, args)), **kwargs}
    repository = given.get("repo_id") or given.get("bucket_id") or given.get("to_id") or ""
    refusals.skip_upload(call.__name__, repository)
    if call.__name__ in ("create_repo", "duplicate_repo", "duplicate_space"):
        return _repository(given, repository or given["from_id"])
    if call.__name__ not in _COMMITS and not call.__name__.startswith("push_to"):
        if signature.return_annotation in (None, "None", signature.empty):
            return None
        from unittest.mock import MagicMock

        return MagicMock(name=call.__name__)  # a discussion, a collection or the like
    commit = _commit(given, repository)
    if not given.get("run_as_future"):
        return commit
    future: Future[object] = Future()
    future.set_result(commit)
    return future


def _repository(given: dict[str, Any], name: str, ask_for_owner: bool = True) -> Any:
    from huggingface_hub import hf_api

    api = given["self"] if isinstance(given.get("self"), hf_api.HfApi) else hf_api.api
    if "/" not in name:
        owner = "user"
        with contextlib.suppress(Exception):  # a probe goes on without a login, or without the Hub
            owner = api.whoami(given.get("token"))["name"] if ask_for_owner else owner
        name = f"{owner}/{name}"
    kind = given.get("repo_type") or "model"
    return hf_api.RepoUrl(f"{api.endpoint}/{'' if kind == 'model' else f'{kind}s/'}{name}", api.endpoint)


def _commit(given: dict[str, Any], name: str) -> Any:
    from huggingface_hub import hf_api

    repository = _repository(given, name, ask_for_owner=False)
    fields = {
        "commit_url": f"{repository}/commit/{_NO_COMMIT}",
        "commit_message": given.get("commit_message") or "",
        "commit_description": given.get("commit_description") or "",
        "oid": _NO_COMMIT,
        "pr_url": f"{repository}/discussions/0" if given.get("create_pr") else None,
        "_endpoint": repository.endpoint,
    }
    known = inspect.signature(hf_api.CommitInfo.__init__).parameters
    return hf_api.CommitInfo(**{field: value for field, value in fields.items() if field in known})
