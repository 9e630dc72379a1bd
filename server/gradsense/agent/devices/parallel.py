"""Process groups, parallel wrappers and Lightning, where they ask for GPUs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch

from ..hooks import intercept
from .placement import is_gpu
from .stand_in import gpu

Arguments = dict[str, Any]


def install() -> None:
    for module, name, change in (
        ("torch.distributed", "init_process_group", _over_gloo),
        ("torch.distributed", "new_group", _over_gloo),
        ("torch.distributed.device_mesh", "init_device_mesh", _mesh_of_cpus),
        ("torch.nn.parallel", "DistributedDataParallel.__init__", _without_device_ids),
        ("lightning.pytorch", "Trainer.__init__", _on_one_cpu),
        ("pytorch_lightning", "Trainer.__init__", _on_one_cpu),
        ("lightning.fabric", "Fabric.__init__", _on_one_cpu),
    ):
        intercept(module, name, functools.partial(_changing, change))
    intercept("torch.nn.parallel", "data_parallel", _call_module)
    gpu.on_first_use.append(_unsynchronise_norms)


def _changing(change: Callable[[Arguments], Arguments], original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function with the arguments that `change` replaces, if it finds a request for a GPU."""
    try:
        bound = inspect.signature(original).bind(*args, **kwargs)
    except TypeError:
        return original(*args, **kwargs)
    if not (changes := change(bound.arguments)):
        return original(*args, **kwargs)
    gpu.use()
    bound.arguments.update({name: value for name, value in changes.items() if name in bound.arguments})
    return original(*bound.args, **bound.kwargs)


def _over_gloo(given: Arguments) -> Arguments:
    if "nccl" in str(given.get("backend")).lower() or is_gpu(given.get("device_id")):
        return {"backend": "gloo", "device_id": None, "pg_options": None}
    return {}


def _mesh_of_cpus(given: Arguments) -> Arguments:
    return {"device_type": "cpu"} if is_gpu(given.get("device_type")) else {}


def _without_device_ids(given: Arguments) -> Arguments:
    return (
        {"device_ids": None, "output_device": None} if any(map(is_gpu, given.get("device_ids") or ())) else {}
    )


def _on_one_cpu(given: Arguments) -> Arguments:
    if given.get("accelerator") not in ("gpu", "cuda") or torch.backends.mps.is_available():
        return {}
    precision = {} if str(given.get("precision")).startswith("64") else {"precision": 32}
    return {"accelerator": "cpu", "devices": 1, **precision}


def _call_module(
    original: Any,
    module: Any,
    inputs: Any,
    device_ids: object = None,
    output_device: object = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    gpu.use()
    inputs = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return module(*inputs, **(module_kwargs or {}))


def _unsynchronise_norms() -> None:
    """SyncBatchNorm has no CPU kernels, so each rank normalises its own batch."""
    plain = torch.nn.modules.batchnorm._BatchNorm.forward
    intercept("torch.nn", "SyncBatchNorm.forward", lambda _, norm, input: plain(norm, input))
    intercept("torch.nn.parallel", "DistributedDataParallel._passing_sync_batchnorm_handle", lambda *_: None)
