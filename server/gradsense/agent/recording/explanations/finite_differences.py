"""Checks a custom `backward` against finite differences, on inputs that it really had.

This runs the user's code again, so it waits for the end, takes only Functions without side effects, and
puts the random state back. A surrogate gradient is wrong on purpose, and is recognised by how it differs.
"""

from __future__ import annotations

import ast
import contextlib
import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from ..core import syntax, tensors, valueflow
from ..core.custom_functions import CustomFunction
from ..core.sender import FactMessage
from ..core.sites import Locator
from .purity import is_pure

_ELEMENTS = 12  # tried for each input
_AT_LEAST = 6  # however slow the Function, or busy the machine
_STEP = 1e-4
_TOLERANCE = 0.03
_SECONDS = 2.0


class Trial:
    """One sample of a Function's inputs, in double precision, with a fixed random upstream gradient."""

    def __init__(self, custom: CustomFunction, sample: tuple[Any, ...], precise: bool) -> None:
        self._custom = custom
        self._generator = torch.Generator().manual_seed(0)
        self._deadline = time.monotonic() + _SECONDS
        self.arguments = [_widened(argument) if precise else argument for argument in sample]
        self.indices = [i for i, a in enumerate(self.arguments) if isinstance(a, Tensor) and a.requires_grad]
        self._step = _STEP if precise else 30 * _STEP
        self.outputs = [output.detach() for output in self._apply(self.arguments)]
        # A backward may rightly ignore the gradient of an output that the program never uses.
        self.upstream = [
            self.random_like(o) * (i in custom.used_outputs) for i, o in zip(self._slots, self.outputs)
        ]

    def random_like(self, tensor: Tensor) -> Tensor:
        return torch.randn(tensor.shape, generator=self._generator, device="cpu").to(tensor)

    def _apply(self, arguments: list[Any]) -> list[Tensor]:
        copies = [a.clone() if isinstance(a, Tensor) else a for a in arguments]
        with same_randomness(tensors.tensors_in(copies)):
            result = self._custom.function.apply(*copies)
        results = result if isinstance(result, tuple) else (result,)
        self._slots = [
            index for index, output in enumerate(results) if getattr(output, "requires_grad", False)
        ]
        return [results[index] for index in self._slots]

    def value(self, arguments: list[Any]) -> Tensor:
        pairs = zip(self._apply(arguments), self.upstream)  # added up on the CPU, since MPS has no float64
        return torch.cat([(o.detach().cpu().double() * u.cpu()).flatten() for o, u in pairs])

    def gradients(self, arguments: list[Any], scale: float = 1.0, graph: bool = False) -> list[Any]:
        inputs, outputs = [arguments[index] for index in self.indices], self._apply(arguments)
        upstream = [(scale * u).requires_grad_(graph) for u in self.upstream]
        with same_randomness(inputs):
            return list(torch.autograd.grad(outputs, inputs, upstream, create_graph=graph, allow_unused=True))

    def is_additive(self, index: int) -> bool:
        """Whether the forward is linear in this input, so that a straight-through estimator has no use."""
        given = self.arguments[index].detach()
        other = self.random_like(given)
        first, second, both = (self.value(self._with(index, part)) for part in (given, other, given + other))
        return torch.allclose(first + second, both, rtol=1e-4, atol=1e-6)

    def _with(self, index: int, tensor: Tensor) -> list[Any]:
        return [*self.arguments[:index], tensor.detach().requires_grad_(), *self.arguments[index + 1 :]]

    def slopes(
        self, function: Callable[[list[Any]], Tensor], index: int, claimed: Tensor
    ) -> list[tuple[float, float]]:
        """(true, claimed) at some elements of one input, leaving out those beside a kink or a jump."""
        tensor, pairs = self.arguments[index], []
        order = torch.randperm(tensor.numel(), generator=self._generator, device="cpu")
        for tried, element in enumerate(order[:_ELEMENTS].tolist()):
            if tried >= _AT_LEAST and time.monotonic() > self._deadline:
                break
            fine, coarse = (
                self._slope(function, index, element, step) for step in (self._step, 3 * self._step)
            )
            if math.isfinite(fine) and abs(fine - coarse) <= 0.005 * abs(fine):
                pairs.append((fine, float(claimed.flatten()[element])))
        return pairs

    def _slope(self, function: Callable[[list[Any]], Tensor], index: int, element: int, step: float) -> float:
        sides = []
        for signed in (step, -step):
            moved = self.arguments[index].detach().clone(memory_format=torch.contiguous_format)
            moved.view(-1)[element] += signed
            sides.append(function(self._with(index, moved)))
        return float((sides[0] - sides[1]).sum()) / (2 * step)


def check(custom: CustomFunction, locator: Locator) -> FactMessage | None:
    """The fact for a `backward` that disagrees with its `forward`. None if it agrees, or cannot be run."""
    function = custom.function
    methods = [function.forward, function.backward, function.setup_context]
    if custom.returns is None or custom.is_explained or not custom.samples or not tensors.may_compute():
        return None
    if not all(is_pure(method, locator) for method in methods):
        return None
    for sample in reversed(custom.samples):
        for precise in (True, False):
            # Whatever the user's code raises on our inputs is no finding.
            with contextlib.suppress(Exception), _plain_autograd():
                fact = _judge(custom, Trial(custom, sample, precise))
                if fact is not None:
                    return fact
                break
    return None


def _judge(custom: CustomFunction, trial: Trial) -> FactMessage | None:
    claimed, other = trial.gradients(trial.arguments), trial.gradients(trial.arguments, scale=-3.0)
    wrong = None
    for index, gradient, scaled in zip(trial.indices, claimed, other):
        if gradient is None:
            continue
        pairs = trial.slopes(trial.value, index, gradient)
        sloped = [(true, given) for true, given in pairs if true]
        is_staircase = not sloped and any(given for _, given in pairs)
        differs = _error(sloped) > _TOLERANCE and not copies(trial.arguments[index], trial.outputs)
        if (differs or (is_staircase and custom.is_scaled)) and torch.equal(gradient, scaled):
            measured = "the result was the same for any incoming gradient"
            return FactMessage(
                "UpstreamMisused", custom.returns, measured, how="ignored", name=custom.upstream(0)
            )
        if is_staircase:
            return None  # any gradient is a surrogate
        if not differs:
            continue
        is_straight_through = copies(gradient, trial.upstream) and not trial.is_additive(index)
        is_linear = torch.allclose(-3 * gradient, scaled, rtol=1e-3, atol=1e-6)  # unlike one that clips
        if is_linear and not is_straight_through and (_is_inverted(pairs) or not is_meant(custom)):
            wrong = wrong or _wrong_gradient(custom, index, sloped)
    return wrong or _withheld(custom, trial, claimed) or _second_order(custom, trial, claimed)


def _wrong_gradient(custom: CustomFunction, index: int, sloped: list[tuple[float, float]]) -> FactMessage:
    """The fact for a gradient that is not the slope, with the sign and the factor if those are the fault."""
    factor = sum(true * given for true, given in sloped) / sum(true * true for true, _ in sloped)
    # Any one number is a multiple of another. Round-off in `forward` is measured too, hence the slack.
    is_multiple = (
        len(sloped) > 1
        and abs(factor) > 1e-9
        and _error([(true, given / factor) for true, given in sloped]) <= 2 * _TOLERANCE
    )
    how = (
        f"was about {float(f'{factor:.2g}'):g} times the slope from finite differences"
        if is_multiple
        else f"differed from finite differences by {_error(sloped):.0%}"
    )
    return FactMessage(
        "WrongGradient",
        custom.returns,
        f"it {how}, on inputs from this run",
        function=custom.function.__name__,
        input=custom.input(index),
        is_reversed=factor < 0 and (is_multiple or all(true * given <= 0 for true, given in sloped)),
        is_rescaled=is_multiple and abs(abs(factor) - 1) > 2 * _TOLERANCE,
    )


def _withheld(custom: CustomFunction, trial: Trial, claimed: list[Any]) -> FactMessage | None:
    """The fact for a None that stands for an input with a slope, from a backward that is otherwise exact."""
    if all(gradient is None for gradient in claimed) or is_meant(custom):
        return None
    for index in (index for index, gradient in zip(trial.indices, claimed) if gradient is None):
        given = trial.arguments[index]
        slopes = [true for true, _ in trial.slopes(trial.value, index, torch.zeros_like(given))]
        is_target = all(output.numel() == 1 for output in trial.outputs) and index > trial.indices[0]
        if (
            any(slopes)
            and not is_target
            and not any(copies(g, trial.upstream) for g in claimed if g is not None)
        ):
            measured = "the output depended on it, on inputs from this run"
            return FactMessage(
                "MisplacedGradient",
                custom.returns,
                measured,
                why="none-for-trainable",
                input=custom.input(index),
            )
    return None


def _second_order(custom: CustomFunction, trial: Trial, claimed: list[Any]) -> FactMessage | None:
    needed = next((cut for cut in custom.differentiated_by if cut.alive or cut.dead), None)
    if needed is None:
        return None
    if custom.once is not None:
        return custom.no_double_backward("once", needed.site, "the loss differentiated this backward")
    weights = [None if gradient is None else trial.random_like(gradient) for gradient in claimed]

    def weighted(arguments: list[Any], graph: bool = False) -> Tensor:
        pairs = zip(trial.gradients(arguments, graph=graph), weights)
        return torch.cat([(gradient * weight).flatten() for gradient, weight in pairs if weight is not None])

    total, inputs = weighted(trial.arguments, graph=True).sum(), [trial.arguments[i] for i in trial.indices]
    seconds = (
        torch.autograd.grad(total, inputs, allow_unused=True) if total.requires_grad else [None] * len(inputs)
    )
    for index, tensor, second in zip(trial.indices, inputs, seconds):
        pairs = trial.slopes(weighted, index, torch.zeros_like(tensor) if second is None else second)
        error = _error([(true, given) for true, given in pairs if abs(true) > 1e-6])
        if error > _TOLERANCE:
            measured = f"its second derivative differed from finite differences by {error:.0%}"
            return custom.no_double_backward("intermediate", needed.site, measured)
    return None


def _is_inverted(pairs: list[tuple[float, float]]) -> bool:
    """Whether far more passes where the forward is flat than where it has a slope, as in no surrogate."""
    flat, sloped = ([abs(given) for true, given in pairs if bool(true) is kind] for kind in (False, True))
    return len(flat) > 1 and len(sloped) > 1 and statistics.mean(flat) > 20 * max(sloped)


def _error(pairs: list[tuple[float, float]]) -> float:
    size = math.hypot(*(true for true, _ in pairs))
    return math.hypot(*(true - given for true, given in pairs)) / size if size > 1e-7 else 0.0


def copies(tensor: Tensor, others: list[Tensor]) -> bool:
    """Whether the tensor equals one of the others."""
    # The identity, in either direction, marks gradient reversal, scaling or a straight-through estimator.
    return any(
        o.numel() == tensor.numel() and torch.equal(o.flatten(), tensor.detach().flatten().to(o))
        for o in others
    )


def is_meant(custom: CustomFunction) -> bool:
    """Whether a surrogate is meant: `forward` rounds, or takes an argument that only `backward` uses."""
    if custom.quantises:
        return True
    uses = (valueflow.mentions(custom.forward, a.arg) for a in custom.forward.args.args[1:])
    return any(found and all(map(_only_stores, found)) for found in uses)


def _only_stores(use: ast.AST) -> bool:
    outer = syntax.parent(use)
    outer = syntax.parent(outer) if isinstance(outer, ast.Tuple) else outer
    is_attribute = isinstance(outer, ast.Assign) and all(
        isinstance(t, ast.Attribute) for t in syntax.targets(outer)
    )
    return is_attribute or syntax.called(outer) == "save_for_backward"


def _widened(argument: Any) -> Any:
    if not isinstance(argument, Tensor) or not argument.is_floating_point():
        return argument
    return argument.detach().double().requires_grad_(argument.requires_grad)


def same_randomness(involved: list[Tensor]) -> Any:
    devices = list({tensor.device for tensor in involved if tensor.is_cuda or tensor.is_mps})
    return torch.random.fork_rng(devices, device_type=devices[0].type if devices else "cuda")


@contextlib.contextmanager
def _plain_autograd() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        stack.enter_context(contextlib.redirect_stdout(None))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(torch._C._DisableAutocast())
        # A GPU's backward thread would not know that this is our own run, and would record it.
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        yield
