"""Calls of each public operation: torch's own OpInfo samples, and ours where those leave a gap."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.testing._internal.common_methods_invocations import op_db

from gradsense.flow.library.operations import FACTORIES, LIKE_FACTORIES
from operations import declared
from operations.measuring import NAMESPACES, Sample, function, tensors_in


class Samples(NamedTuple):
    calls: dict  # by qualified name, such as `functional.relu`
    synonyms: dict


def gather(only=()):
    """The samples of these names, or of all."""
    calls, synonyms = defaultdict(list), {"true_divide": "div"}
    for info in op_db:
        names = [_qualified(name) for name in (info.name, *(alias.name for alias in info.aliases))]
        short = info.name.rpartition(".")[2]
        if names[0] is None or short in declared.LEFT_OUT | FACTORIES | LIKE_FACTORIES:
            continue
        if info.variant_test_name in ("binary", "in_place"):  # max(a, b) is `maximum`
            continue
        wanted = [name for name in names if name and (not only or name.rpartition(".")[2] in only)]
        drawn = list(filter(_is_typical(short), _draw(info, names[0]))) if wanted else []
        for name in wanted:
            calls[name] += drawn
        synonyms |= {alias: short for name in names[1:] if (alias := name.rpartition(".")[2]) != short}
    for name, samples in _ours().items():
        if not only or name.rpartition(".")[2] in only:
            calls[name] += samples
    return Samples({name: samples for name, samples in calls.items() if samples}, synonyms)


def _qualified(name):
    home, _, short = name.removeprefix("torch.").removeprefix("nn.").rpartition(".")
    home = home or ("torch" if callable(getattr(torch, short, None)) else "Tensor")
    is_public = home in NAMESPACES and not short.startswith("_") and "backward" not in short
    return f"{home}.{short}" if is_public and function(f"{home}.{short}") else None


def _draw(info, name):
    supported = info.supported_dtypes("cpu")
    dtypes = [dtype for dtype in (torch.float32, torch.complex64, torch.int64) if dtype in supported]
    # Complex numbers are drawn where they are all that it takes, or where it is meant for them.
    for dtype in dtypes[: 2 if name.startswith(("fft.", "torch.angle", "torch.sgn")) else 1]:
        for drawn in info.sample_inputs("cpu", dtype):
            sample = Sample((drawn.input, *drawn.args), drawn.kwargs)
            if info.op is not function(name):
                sample = _Unwrapping(name).call(info.op, sample)
            if sample:
                yield sample


class _Unwrapping(TorchFunctionMode):
    """Some samples are for a wrapper that reorders the arguments. This finds the real call."""

    def __init__(self, name):
        super().__init__()
        self._name, self._found = name, None

    def call(self, wrapper, sample):
        with self:
            wrapper(*sample.args, **sample.kwargs)
        return self._found

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is function(self._name) or func.__name__ == self._name.rpartition(".")[2]:
            self._found = Sample(args, kwargs or {})
        return func(*args, **(kwargs or {}))


def _is_typical(name):
    """Batches that broadcast make matmul save a copy. The text cannot show it, and it is taken not to."""

    def has_equal_batches(sample):
        batches = {tensor.shape[:-2] for tensor in tensors_in(sample.args) if tensor.dim() > 2}
        return len(batches) < 2 and sample.args[0].dim() >= sample.args[1].dim()

    return has_equal_batches if name == "matmul" else lambda sample: True


def _ours():
    def call(*args, **kwargs):
        return Sample(args, kwargs)

    def x(*shape):
        return torch.rand(shape or (3, 4)) + 0.1

    mask = x() > 0.5
    dropping = [call(x(2, 3, 4), 0.5), call(x(2, 3, 4), 0.0), call(x(2, 3, 4), 0.5, False)]
    return {
        "Tensor.where": [call(x(), mask, x()), call(x(), mask, 0.0)],
        "torch.where": [call(mask, x(), 0.0), call(mask, 0.0, x())],
        "torch.diff": [call(x(), 0)],
        "torch.einsum": [call("ij->ji", x()), call("ij,jk->ik", x(), x(4, 2))],
        "torch.t": [call(x())],
        "torch.stft": [call(x(16), 4, center=False, return_complex=True)],
        "torch.tensordot": [call(x(2, 3, 4), x(4, 2, 5), ([0, 2], [1, 0])), call(x(), x(4, 2), 1)],
        "torch.flatten": [call(x())],
        "torch.lerp": [call(x(), x(), 0.5)],
        "torch.pow": [call(x(), 2), call(2, x())],
        "torch.scatter": [call(x(), 0, mask.long(), 1.0)],
        **{f"torch.{name}": [call(x(), 2)] for name in ("add", "sub", "mul", "div", "remainder", "fmod")},
        **{f"functional.dropout{rank}": dropping for rank in ("", "1d", "2d", "3d")},
        "functional.conv1d": [call(x(1, 2, 6), x(2, 2, 2), x(2), padding="same")],
        "functional.conv2d": [call(x(1, 2, 6, 6), x(2, 2, 2, 2), x(2), padding="same")],
        "functional.conv3d": [call(x(1, 2, 4, 4, 4), x(2, 2, 2, 2, 2), x(2), padding="same")],
        "functional.adaptive_avg_pool2d": [call(x(1, 2, 4, 4), 1)],
        "functional.interpolate": [call(x(1, 2, 4, 4), 1, mode="area")],
        "functional.smooth_l1_loss": [call(x(), x())],
        "functional.affine_grid": [call(x(1, 2, 3), (1, 1, 4, 4), False)],
        "functional.fold": [call(x(1, 4, 4), (3, 3), 2)],
        "functional.gumbel_softmax": [call(x()), call(x(), hard=True)],
        "functional.lp_pool1d": [call(x(1, 2, 4), 2, 2)],
        "functional.lp_pool2d": [call(x(1, 2, 4, 4), 2, 2)],
        "functional.lp_pool3d": [call(x(1, 2, 4, 4, 4), 2, 2)],
        "functional.upsample": [call(x(1, 2, 4), 8), call(x(1, 2, 4), 8, mode="linear")],
    }
