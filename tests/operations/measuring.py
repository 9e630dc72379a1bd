"""Runs an operation on its samples, and keeps the claims on which they all agree."""

import inspect
import re
from collections import defaultdict
from typing import NamedTuple

import torch
from torch.autograd import profiler_legacy
from torch.utils._pytree import tree_leaves, tree_map_only

from gradsense.flow.library.operations import Operation
from operations import declared

NAMESPACES = {
    "torch": torch,
    "Tensor": torch.Tensor,
    "functional": torch.nn.functional,
    "linalg": torch.linalg,
    "special": torch.special,
    "fft": torch.fft,
}
UNKNOWN = Operation("unknown")
NO_DERIVATIVE = "not implemented|not supported|not differentiable|ill-defined|automatic differentiation"
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError)


class Sample(NamedTuple):
    args: tuple
    kwargs: dict

    def bind(self, parameters):
        names = [*parameters, *(f"_{position}" for position in range(len(parameters), len(self.args)))]
        return dict(zip(names, self.args, strict=False)) | self.kwargs

    def copied(self):
        return tree_map_only(torch.Tensor, lambda tensor: tensor.detach().contiguous().clone(), self)

    def run(self, callee):
        return callee(*self.args, **self.kwargs)


class Trial(NamedTuple):
    """One call, in which the arguments named by `wanted` require grad."""

    wanted: frozenset
    saved: dict  # whether each argument or result may no longer be written to
    holds: bool  # a second backward raises
    is_zero: bool


def function(name):
    home, _, short = name.partition(".")
    found = getattr(NAMESPACES[home], short, None)
    return found if callable(found) and not inspect.isclass(found) else None


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def runnable(callee, samples):
    found = []
    for sample in samples:
        try:
            if all(tensor.layout == torch.strided for tensor in tensors_in(sample)):
                sample.copied().run(callee)
                found.append(sample)
        except REFUSALS:
            continue
    return found


def parameters_of(name, samples):
    callee = function(name)
    if name in declared.PARAMETERS:
        return declared.PARAMETERS[name]
    if inspect.isfunction(callee):
        found = inspect.signature(callee).parameters.values()
        names = [parameter.name for parameter in found if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    else:
        names = []
    if not names:
        schemas = torch._C._jit_get_schemas_for_operator(f"aten::{callee.__name__}")
        best = max(schemas, key=lambda schema: _fit(schema, samples), default=None)
        names = [argument.name for argument in best.arguments if not argument.is_out] if best else []
    return ["input" if parameter == "self" else parameter for parameter in names]


def _fit(schema, samples):
    types = {argument.name: str(argument.type) for argument in schema.arguments}
    fitting = sum(
        all(
            key in types and ("Tensor" in types[key] or not tensors_in(value)) for key, value in bound.items()
        )
        for bound in (sample.bind(list(types)) for sample in samples)
    )
    return not any(argument.is_out for argument in schema.arguments), fitting, len(types)


def _shares_memory(first, second):
    return first.untyped_storage()._cdata == second.untyped_storage()._cdata


def _is_inexact(tensor):
    return tensor.is_floating_point() or tensor.is_complex()


def _raises(result, message):
    try:
        torch.autograd.backward(result, torch.ones_like(result), retain_graph=True)
    except RuntimeError as error:
        if message not in str(error):
            raise
        return True
    return False


def _is_saved(tensor, results):
    with torch.autograd._unsafe_preserve_version_counter(tensor):
        torch.autograd.graph.increment_version(tensor)
        return all(_raises(result, "modified by an inplace operation") for result in results)


def _gradients(results, leaves, weights, retain_graph=True):
    return torch.autograd.grad(results, leaves, weights, retain_graph=retain_graph, allow_unused=True)


def _try(callee, sample, parameters, chosen, in_place):
    """None if no gradient can be asked of these tensors, given by their places in the call."""
    sample = sample.copied()
    given = tensors_in(sample)
    leaves = [given[place].requires_grad_() for place in chosen]
    sample = tree_map_only(torch.Tensor, torch.clone, sample)
    bound = {key: tensors for key, value in sample.bind(parameters).items() if (tensors := tensors_in(value))}
    wanted = frozenset(key for key, tensors in bound.items() if any(t.requires_grad for t in tensors))
    try:
        outputs = tensors_in(sample.run(callee))
        results = [output for output in outputs if output.requires_grad]
        if not results:
            return None
        weights = [torch.rand_like(result) for result in results]
        gradients = _gradients(results, leaves, weights)
    except RuntimeError as error:
        if not re.search(NO_DERIVATIVE, str(error)):
            raise
        return None
    if in_place:
        del bound[parameters[0]]
    bound |= {"result": outputs[:1], "indices": [t for t in outputs[1:2] if not _is_inexact(t)]}
    saved = {key: bool(group) and all(_is_saved(t, results) for t in group) for key, group in bound.items()}
    _gradients(results, leaves, weights, retain_graph=False)
    holds = all(_raises(result, "second time") for result in results)
    return Trial(wanted, saved, holds, not any(g is not None and g.any() for g in gradients))


def _trials(callee, samples, parameters, in_place):
    for sample in samples:
        places = [place for place, tensor in enumerate(tensors_in(sample)) if _is_inexact(tensor)]
        trials = {place: _try(callee, sample, parameters, [place], in_place) for place in places}
        usable = [place for place, trial in trials.items() if trial]
        yield from (trials[place] for place in usable)
        if len(usable) > 1 and (together := _try(callee, sample, parameters, usable, in_place)):
            yield together


def _claims(trials, parameters):
    """The fields `saves` and `holds` of a row."""
    kept, holds = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for trial in trials:
        for wanted in trial.wanted:
            holds[wanted].append(trial.holds)
            for key, is_saved in trial.saved.items():
                kept[key][wanted].append(is_saved)
    order = [*parameters, "result", "indices"]
    needing = [key for key in parameters if key in holds]
    saves = []
    for key in order:
        causes = [wanted for wanted in needing if kept[key][wanted] and all(kept[key][wanted])]
        if causes:
            saves.append(key if set(causes) == set(holds) else f"{key}:{','.join(causes)}")
    holding = [wanted for wanted in needing if all(holds[wanted])]
    return " ".join(saves), "*" if holds and all(map(all, holds.values())) else " ".join(holding)


def _view_effect(callee, samples, results):
    firsts = [sample.args[0] for sample in samples]
    if not all(
        isinstance(first, torch.Tensor) and all(_shares_memory(first, part) for part in tensors_in(result))
        for first, result in zip(firsts, results, strict=True)
    ):
        return None
    if not all(isinstance(result, torch.Tensor) for result in results):
        sealed = all(_has_sealed_views(callee, sample) for sample in samples)
        return "views" if sealed else "several"
    turned = [
        sample._replace(args=(sample.args[0].mT.contiguous().mT, *sample.args[1:]))
        for sample in samples
        if sample.args[0].dim() > 1
    ]
    for sample in turned:
        try:
            if not _shares_memory(sample.args[0], sample.run(callee)):
                return "reshape"
        except REFUSALS:
            continue
    if all(result is first for first, result in zip(firsts, results, strict=True)):
        return "compute"  # it has nothing to do for these samples, but may copy others
    return "view" if all(result.is_contiguous() for result in results) else "strided-view"


def _has_sealed_views(callee, sample):
    first = sample.args[0].clone().requires_grad_().clone()
    try:
        sample._replace(args=(first, *sample.args[1:])).run(callee)[0].add_(1)
    except RuntimeError as error:
        return "multiple views" in str(error)
    return False


def _effect(callee, samples, in_place):
    """As far as a forward shows it."""
    samples = [sample.copied() for sample in samples]
    results = [sample.run(callee) for sample in samples]
    outputs = [tensors_in(result) for result in results]
    if not all(outputs):
        return "unknown"
    is_single = all(isinstance(result, torch.Tensor) for result in results)
    if not any(_is_inexact(tensor) for tensors in outputs for tensor in tensors):
        takes_floats = any(_is_inexact(tensor) for sample in samples for tensor in tensors_in(sample))
        return "discrete" if takes_floats or is_single else "unknown"
    if not in_place and (effect := _view_effect(callee, samples, results)):
        return effect
    if all(getattr(result, "__match_args__", ()) == ("values", "indices") for result in results):
        return "select"
    # An option that asks for more results, such as `return_indices`, does not change the first.
    return "compute" if any(isinstance(result, torch.Tensor) for result in results) else "several"


def measure(name, callee, samples, parameters, in_place=False):
    """A row without its traits. Empty tensors take short cuts, and no gradient is at stake with them."""
    samples = [sample for sample in samples if all(tensor.numel() for tensor in tensors_in(sample))]
    if not samples:
        return UNKNOWN
    effect = _effect(callee, samples, in_place)
    if effect not in ("compute", "select", "several"):
        return Operation(effect)
    trials = list(_trials(callee, samples, parameters, in_place))
    if all(trial.is_zero for trial in trials):
        is_step = bool(trials) or name in declared.STEPS_WITHOUT_DERIVATIVE
        return Operation("step") if is_step and effect != "several" else UNKNOWN
    return Operation(effect, *_claims(trials, parameters))


def leaves_inputs_alone(callee, samples):
    """No sample is written to, and no result shares its memory."""
    for sample in samples:
        copy = sample.copied()
        results, given = tensors_in(copy.run(callee)), tensors_in(copy)
        if any(tensor._version for tensor in given if not tensor.is_inference()):
            return False
        if any(_shares_memory(result, tensor) for result in results for tensor in given):
            return False
    return True


def kernels(callee, samples):
    """The names of the ATen operations that it is made of."""
    with profiler_legacy.profile() as profile:
        for sample in samples[:: max(1, len(samples) // 8)]:
            sample.copied().run(callee)
    return {event.name.removeprefix("aten::") for event in profile.function_events}


def has_kernel(name, key):
    """Whether any overload of an ATen operation has a kernel for this dispatch key."""
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    overloads = [f"{schema.name}.{schema.overload_name}".rstrip(".") for schema in schemas]
    return any(
        torch._C._dispatch_has_kernel(overload)
        and torch._C._dispatch_has_kernel_for_dispatch_key(overload, key)
        for overload in overloads
    )
