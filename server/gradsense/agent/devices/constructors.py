"""The ways to a GPU that no function mode sees: tensor types, generators, defaults and checkpoints."""

from __future__ import annotations

from typing import Any

import torch

from ..hooks import intercept
from . import placement
from .placement import STAND_IN, is_gpu
from .stand_in import cpu_type, gpu

_Generator = torch.Generator
_BEFORE_TORCHS_OWN = 1  # the priority of a way to save and load storages


class GpuTensorType(type):
    """The class of `torch.cuda.FloatTensor` and its like."""

    on_cpu: Any
    is_cuda = True

    def __call__(cls, *args: Any, device: object = None, **kwargs: Any) -> Any:
        gpu.use()
        tensor = cls.on_cpu(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            if args and hasattr(args[0], "__array_interface__"):
                tensor = tensor.clone()
        return placement.pass_on(args, tensor, True)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.on_cpu) and placement.is_placed(value)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.on_cpu, name)


class GeneratorType(type(_Generator)):  # type: ignore[misc]
    """The class of our `torch.Generator`, which makes and recognises torch's own."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is not torch.Generator:
            return super().__call__(*args, **kwargs)
        if any(map(is_gpu, (*args, *kwargs.values()))):
            gpu.use()
            return _Generator()
        return _Generator(*args, **kwargs)

    def __instancecheck__(cls, value: Any) -> bool:
        return type.__instancecheck__(_Generator if cls is torch.Generator else cls, value)


def install() -> None:
    for kind in list(torch._tensor_classes):
        if cpu_type(kind):
            owner, twins = (torch.cuda.sparse, torch.sparse) if kind.is_sparse else (torch.cuda, torch)
            fields = {"on_cpu": getattr(twins, kind.__name__, kind), "__module__": kind.__module__}
            setattr(owner, kind.__name__, GpuTensorType(kind.__name__, (), fields))
    vars(torch)["Generator"] = GeneratorType("Generator", (_Generator,), {"__module__": "torch"})
    intercept("torch", "set_default_tensor_type", _set_default_type)
    intercept("torch.utils._device", "DeviceContext.__init__", _set_default_device)
    intercept("torch.serialization", "_get_restore_location", _map_location)
    intercept("torch.storage", "UntypedStorage.cuda", lambda _, storage, *a, **k: _restore(storage, "cuda"))
    intercept("torch.jit", "load", _load_script)
    torch.serialization.register_package(_BEFORE_TORCHS_OWN, _location_of, _restore)


def _set_default_type(original: Any, t: Any) -> None:
    gpu.is_default = bool(cpu_type(t))
    if gpu.is_default:
        gpu.is_in_doubt = True  # `torch.Tensor(3)` is now on the GPU, and we do not see it
        gpu.use()
    original(cpu_type(t) or t)


def _set_default_device(original: Any, context: Any, device: Any) -> None:
    original(context, "cpu" if is_gpu(device) else device)
    if is_gpu(device):
        gpu.use()
        context.device = STAND_IN


def _map_location(original: Any, location: Any) -> Any:
    return original("cuda" if location is STAND_IN else location)


def _location_of(storage: Any) -> str | None:
    return "cuda:0" if placement.is_marked(storage) else None


def _restore(storage: Any, location: str) -> Any:
    if not is_gpu(location):
        return None
    gpu.use()
    return placement.mark(storage)


def _load_script(original: Any, f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    module = original(
        f, "cpu" if map_location is None or is_gpu(map_location) else map_location, *args, **kwargs
    )
    return module.cuda() if is_gpu(map_location) else module
