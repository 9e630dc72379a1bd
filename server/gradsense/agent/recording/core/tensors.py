"""Looks at tensors without changing them, their graphs, or what a tracer would record."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import attrgetter, is_not
from typing import Any

import torch
from torch import Tensor, nn

_C: Any = torch._C
_PLAIN = (Tensor, nn.Parameter)
_NUMBERS = (int, float, bool)
ATOMS = frozenset({*_NUMBERS, str, slice, type(None), type(...), torch.dtype, torch.device, torch.Size})
_is_cpu, _is_present = attrgetter("is_cpu"), partial(is_not, None)
_HALF = (torch.float16, torch.bfloat16)
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}


def tensors_in(values: Iterable[Any], depth: int = 3) -> list[Tensor]:
    found = []
    for value in values:
        kind = type(value)  # `isinstance` is slow to say no for a class with a metaclass
        if kind in _PLAIN:
            found.append(value)
        elif kind in ATOMS:
            continue
        elif isinstance(value, (list, tuple)):
            is_flat = ATOMS.issuperset(map(type, value)) if len(value) < 64 else type(value[0]) in _NUMBERS
            if depth and not is_flat:
                found += tensors_in(value, depth - 1)
        elif isinstance(value, Tensor):
            found.append(value)
    return found


def in_transform() -> bool:
    """Whether `vmap` or a `torch.func` transform is running. Its tensors are short-lived wrappers."""
    return bool(_C._are_functorch_transforms_active())


def may_compute() -> bool:
    """False while anything records or transforms the operations that run."""
    if _C._len_torch_dispatch_stack() or in_transform() or _C._is_tracing():
        return False
    return not (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())  # type: ignore[no-untyped-call]


def is_ordinary(tensor: Tensor) -> bool:
    return (
        type(tensor) in _PLAIN
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and _C._has_storage(tensor)
    )


def memory(tensor: Tensor) -> int:
    """The address of the tensor's storage; 0 if it has none."""
    return tensor.untyped_storage().data_ptr() if is_ordinary(tensor) else 0


def version(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


def local_part(tensor: Tensor) -> Tensor:
    """The part of a DTensor that this process holds, or else the tensor."""
    # To look at the whole would take a collective.
    return tensor if type(tensor) in _PLAIN else getattr(tensor, "_local_tensor", tensor)


def is_shard(tensor: Tensor) -> bool:
    if type(tensor) in _PLAIN:
        return "_is_flat_param" in vars(tensor) or "_fsdp_flattened" in vars(tensor)
    return any(
        placement.is_shard() for placement in getattr(getattr(tensor, "_spec", None), "placements", ())
    )


def _measurable(tensor: Tensor | None) -> Tensor | None:
    if tensor is None:
        return None
    tensor = local_part(tensor)
    if tensor.layout is torch.sparse_coo:
        tensor = tensor._values()
    if not is_ordinary(tensor) or not (tensor.is_complex() or tensor.is_floating_point()):
        return None
    if tensor.element_size() < 2:
        return None
    return tensor.detach() if tensor.requires_grad else tensor


def norm(tensor: Tensor | None) -> Tensor | None:
    """The norm, left on its device so that nothing waits for it."""
    tensor = _measurable(tensor)
    if tensor is None:
        return None
    return torch.linalg.vector_norm(tensor, dtype=torch.float32 if tensor.dtype in _HALF else None)  # type: ignore[no-any-return]


def extremes(tensor: Tensor) -> tuple[Tensor, ...]:
    values = _measurable(tensor)
    return () if values is None or values.is_complex() or not values.numel() else tuple(torch.aminmax(values))


def norms(tensors: Sequence[Tensor | None]) -> list[float | None]:
    """The norms, with one kernel for each device and type. None stands for what cannot be measured."""
    return numbers(queued_norms(tensors))


def queued_norms(tensors: Sequence[Tensor | None]) -> list[Tensor | None]:
    """The norms, left on their devices."""

    def measure(group: list[Tensor]) -> Any:
        return list(map(norm, group)) if group[0].dtype is torch.float16 else torch._foreach_norm(group)

    return _by_kind(list(map(_measurable, tensors)), measure)


def numbers(scalars: Sequence[Tensor | None]) -> list[float | None]:
    """The scalars as Python numbers. It waits once for each device and type."""
    if all(map(_is_cpu, filter(_is_present, scalars))):
        return [None if scalar is None else scalar.item() for scalar in scalars]
    return _by_kind(scalars, lambda group: [] if group[0].is_meta else torch.stack(group).tolist())


def _by_kind(tensors: Sequence[Tensor | None], function: Callable[[list[Tensor]], Any]) -> list[Any]:
    results: list[Any] = [None] * len(tensors)
    groups: dict[tuple[torch.device, torch.dtype], dict[int, Tensor]] = {}
    for index, tensor in enumerate(tensors):
        if tensor is not None:
            groups.setdefault((tensor.device, tensor.dtype), {})[index] = tensor
    for group in groups.values():
        for index, value in zip(group, function(list(group.values()))):
            results[index] = value
    return results


def checksum(tensor: Tensor) -> Tensor | None:
    """A sum of the bits, which shows the smallest change and needs no copy."""
    bits = _bits(tensor)
    return None if bits is None else bits.sum(dtype=bits.dtype)


def line_checksums(tensor: Tensor) -> list[Tensor]:
    """One for each index of each dimension, which also shows values that have changed places."""
    if (bits := _bits(tensor)) is None:
        return []
    if bits.dim() < 2:
        return [bits]
    every = range(bits.dim())
    return [bits.sum([other for other in every if other != kept], dtype=bits.dtype) for kept in every]


def _bits(tensor: Tensor) -> Tensor | None:
    values = _measurable(tensor)
    return None if values is None or values.is_complex() else values.view(_INTEGERS[values.element_size()])


def fingerprint(tensor: Tensor) -> Tensor | None:
    """Two sums that almost surely differ once the values have changed."""
    values = _measurable(tensor)
    if values is None or values.is_complex():
        return None
    return torch.stack([values.sum(dtype=torch.float32), torch.linalg.vector_norm(values).float()])


def differs(earlier: Tensor, tensor: Tensor) -> bool:
    now = fingerprint(tensor)
    return now is not None and not torch.equal(earlier.nan_to_num().to(now.device), now.nan_to_num())
