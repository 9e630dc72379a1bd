"""Which tensors a GPU would hold. The mark is on the storage, so views, parameters and `.data` share it."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..recording.core.tensors import tensors_in

# What `.device` gives on the stand-in. It equals the CPU, so libraries take their CPU paths, and is told
# from it by identity, so `y.to(x.device)` is still a move to the stand-in.
STAND_IN = torch.device("cpu")
_MARK = "_gradsense_on_gpu"


def is_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return device is STAND_IN or device.type == "cuda"
    return type(device) is int or (isinstance(device, str) and device.partition(":")[0] == "cuda")


def storage_of(tensor: Tensor) -> Any:
    """None for a tensor without memory of its own, such as a sparse one."""
    try:
        with torch._C.DisableTorchFunction():
            return tensor.untyped_storage()
    except (RuntimeError, ValueError):
        return None


def is_marked(storage: object) -> bool:
    return hasattr(storage, _MARK)


def mark(storage: Any) -> Any:
    if storage is not None:
        setattr(storage, _MARK, True)
    return storage


def is_placed(tensor: Tensor) -> bool:
    return is_marked(storage_of(tensor))


def pass_on(arguments: Any, result: Any, is_asked_for: bool = False) -> Any:
    """Marks the new tensors in a result, if an argument is on the stand-in or the call asked for it."""
    if outputs := tensors_in([result]):
        given = list(map(storage_of, tensors_in(arguments)))
        if is_asked_for or any(map(is_marked, given)):
            for storage in map(storage_of, outputs):
                if not any(storage is other for other in given):
                    mark(storage)
    return result
