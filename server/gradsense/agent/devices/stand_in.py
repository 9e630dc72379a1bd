"""The function mode that serves a program's requests for a GPU.

It is not on torch's stack until the first request, which the recorder's own mode passes to `notice`. From
then on it lies beneath that mode, so the recorder sees the calls that it would see on a GPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device
from torch.utils._pytree import tree_map_only

from . import placement
from .placement import STAND_IN, is_gpu

_C: Any = torch._C
_DEVICE: Any = vars(_C.TensorBase)["device"].__get__
_IS_CUDA: Any = vars(_C.TensorBase)["is_cuda"].__get__
_HALVES = (torch.float16, torch.bfloat16)
_TAKE_A_DEVICE = (Tensor.to, _C._nn._parse_to, torch.device)
_MAY_ALIAS = (torch.as_tensor, torch.asarray)
# The calls that can ask for a GPU without a keyword.
REQUESTS = frozenset({*_TAKE_A_DEVICE, Tensor.cuda, Tensor.type, Tensor.pin_memory})


class GpuStandIn(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.is_offered = False  # there is no GPU, and this is a probe
        self.is_used = False
        self.is_default = False  # the default tensor type is a GPU's
        # With a GPU, the program might have put tensors there that it has now left on the CPU.
        self.is_in_doubt = False
        self.on_first_use: list[Callable[[], object]] = []
        self._handlers: dict[Any, Callable[..., Any]] = {
            Tensor.to: self._to,
            Tensor.cuda: self._cuda,
            Tensor.cpu: lambda tensor, **options: self._moved(tensor, tensor.cpu(**options), False),
            Tensor.type: self._type,
            Tensor.type_as: self._type_as,
            Tensor.pin_memory: lambda tensor, *_, **__: tensor.clone(),
            Tensor.record_stream: lambda *_: None,
            Tensor.get_device: _device_index,
            _DEVICE: _device_of,
            _IS_CUDA: self._is_cuda,
            _C._nn._parse_to: _parse_to,
            torch.device: _make_device,
        }

    def notice(self, func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """Starts to serve, if this call asks for a GPU."""
        may_ask = func in REQUESTS or "device" in kwargs or "pin_memory" in kwargs
        if may_ask and self.is_offered and _is_request(func, args, kwargs):
            self.use()

    def use(self) -> None:
        self._enter()
        if not self.is_used:
            self.is_used = True
            for callback in self.on_first_use:
                callback()

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """For a new thread or a backward pass, which begin without function modes."""
        has_entered = self._enter()
        try:
            yield
        finally:
            if has_entered:
                _restack(lambda modes: [mode for mode in modes if mode is not self])

    def _enter(self) -> bool:
        if any(_C._get_function_stack_at(index) is self for index in range(_C._len_torch_function_stack())):
            return False
        # torch insists on the lowest place for its default device.
        _restack(lambda modes: sorted([self, *modes], key=lambda m: not isinstance(m, _device.DeviceContext)))
        return True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if handler := self._handlers.get(func):
            return handler(*args, **kwargs)
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        device = kwargs.get("device")
        is_default = self.is_default or _device.CURRENT_DEVICE is STAND_IN
        if device is None and not (is_default and func in _device._device_constructors()):
            return placement.pass_on((*args, *kwargs.values()), _promoting(func, args, kwargs))
        is_asked_for = device is None or is_gpu(device)
        self.is_in_doubt |= not is_asked_for  # "cpu" may have been read from a tensor on the stand-in
        result = func(*args, **({**kwargs, "device": "cpu"} if is_asked_for else kwargs))
        if func in _MAY_ALIAS and args and isinstance(args[0], Tensor):
            return self._moved(args[0], result, is_asked_for)
        if func in _MAY_ALIAS and is_asked_for and not result.untyped_storage().resizable():
            result = result.detach().clone().requires_grad_(result.requires_grad)  # it was NumPy's memory
        return placement.pass_on(args, result, True) if is_asked_for else result

    def _moved(self, tensor: Tensor, result: Tensor, to_gpu: bool, is_sure: bool = True) -> Tensor:
        """The result of a conversion, copied if on a GPU it would have changed devices."""
        storage = placement.storage_of(tensor)
        if storage is not None and placement.storage_of(result) is storage:
            if placement.is_marked(storage) == to_gpu:
                return result
            # A copy of a leaf is no leaf, and that would be a finding.
            is_leaf = tensor.requires_grad and tensor.is_leaf and torch.is_grad_enabled()
            if not (is_leaf and (self.is_in_doubt or not is_sure)):
                result = result.to(copy=True, dtype=result.dtype)
        if to_gpu:
            placement.mark(placement.storage_of(result))
        return result

    def _to(self, tensor: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
        target = args[0] if args else kwargs.get("device", kwargs.get("other", kwargs.get("tensor")))
        if target is None or isinstance(target, torch.dtype):
            return placement.pass_on([tensor], tensor.to(*args, **kwargs))  # type: ignore[no-any-return]
        to_gpu = _leads_to_gpu(target)
        args, kwargs = _on_cpu(args, kwargs)
        # "cpu" may be what the program has read from a tensor on the stand-in.
        self.is_in_doubt |= not to_gpu
        return self._moved(tensor, tensor.to(*args, **kwargs), to_gpu)

    def _cuda(self, tensor: Tensor, device: object = None, non_blocking: bool = False, **rest: Any) -> Tensor:
        return self._moved(tensor, tensor.cpu(**rest), True)

    def _is_cuda(self, tensor: Tensor) -> bool:
        self.is_in_doubt |= placement.is_placed(tensor)
        return tensor.is_cuda

    def _type(self, tensor: Tensor, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        self.is_in_doubt |= dtype is None and placement.is_placed(tensor)
        if name := cpu_type(dtype):
            return self._moved(tensor, tensor.type(name, *args, **kwargs), True)
        return placement.pass_on([tensor], tensor.type(dtype, *args, **kwargs))

    def _type_as(self, tensor: Tensor, other: Tensor) -> Tensor:
        to_gpu = placement.is_placed(other)
        return self._moved(tensor, tensor.type_as(other), to_gpu, is_sure=to_gpu)


class Lookout(TorchFunctionMode):
    """Notices requests while no recorder does."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu.notice(func, args, kwargs or {})
        return func(*args, **(kwargs or {}))


def cpu_type(kind: object) -> str:
    """`torch.FloatTensor` for `torch.cuda.FloatTensor` or its name. Empty for what is not a GPU's type."""
    name = f"{kind.__module__}.{kind.__name__}" if isinstance(kind, type) else kind
    return name.replace(".cuda", "") if isinstance(name, str) and name.startswith("torch.cuda.") else ""


def _is_request(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if func is torch.device:  # to name a GPU is not yet to use it, but a bare number needs one
        return len(args) == 1 and type(args[0]) is int
    if func in _TAKE_A_DEVICE and any(map(is_gpu, args[:2] if func is Tensor.to else args[:1])):
        return True
    if func is Tensor.type:
        return any(map(cpu_type, (*args[1:2], kwargs.get("dtype"))))
    return (
        func in (Tensor.cuda, Tensor.pin_memory)
        or is_gpu(kwargs.get("device"))
        or bool(kwargs.get("pin_memory"))
    )


def _leads_to_gpu(target: object) -> bool:
    """For what `to` is given: a device, or a tensor to follow."""
    return placement.is_placed(target) if isinstance(target, Tensor) else is_gpu(target)


def _on_cpu(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if args and is_gpu(args[0]):
        return ("cpu", *args[1:]), kwargs
    return args, {**kwargs, "device": "cpu"} if is_gpu(kwargs.get("device")) else kwargs


def _device_of(tensor: Tensor) -> torch.device:
    return STAND_IN if placement.is_placed(tensor) else tensor.device


def _device_index(tensor: Tensor) -> int:
    return 0 if placement.is_placed(tensor) else tensor.get_device()


def _parse_to(*args: Any, **kwargs: Any) -> Any:
    """Reads the arguments of `Module.to`."""
    to_gpu = _leads_to_gpu(args[0] if args else kwargs.get("device"))
    args, kwargs = _on_cpu(args, kwargs)
    device, *rest = _C._nn._parse_to(*args, **kwargs)
    return (STAND_IN if to_gpu else device, *rest)


def _make_device(*args: Any, **kwargs: Any) -> torch.device:
    if len(args) == 1 and type(args[0]) is int:
        return torch.device("cuda", args[0])
    return STAND_IN if args and args[0] is STAND_IN else torch.device(*args, **kwargs)


def _promoting(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls an operation, in float32 if it refuses mixed precisions that autocast would have evened."""
    try:
        return func(*args, **kwargs)
    except RuntimeError as error:
        is_in_place = getattr(func, "__name__", "").endswith("_") and func is not Tensor.__matmul__
        if is_in_place or "out" in kwargs or not any(word in str(error) for word in ("Half", "BFloat16")):
            raise
    args, kwargs = tree_map_only(Tensor, lambda t: t.float() if t.dtype in _HALVES else t, (args, kwargs))
    return func(*args, **kwargs)


def _restack(change: Callable[[list[Any]], list[Any]]) -> None:
    """Replaces this thread's function modes, which `change` gets lowest first."""
    modes = [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]
    for mode in change(modes[::-1]):
        _C._push_on_torch_function_stack(mode)


gpu = GpuStandIn()
