"""Questions about parameters and optimizers that several verdicts ask."""

from collections.abc import Iterable

from gradsense.agent.counting import counted, listing
from gradsense.trace import SETTLED, Optimizer, Parameter, Trace
from gradsense.verdicts.claims import Explained, labels


def neglected(trace: Trace, explained: Explained) -> dict[int, Parameter]:
    """The parameters with a gradient that nothing holds or looks at, for no reason told so far."""
    cared_for = explained.parameters | trace.held
    return {
        index: parameter
        for index, parameter in enumerate(trace.parameters)
        if parameter.gradient.nonzero and not parameter.gradient.used
        if index not in cared_for and parameter.kind != "presumed"
    }


def is_lasting(trace: Trace, parameter: Parameter) -> bool:
    """Whether a leaf outlives one backward, unlike one that is made for an attack or a saliency map."""
    return (
        parameter.gradient.calls >= min(2, trace.backward_calls) and parameter.creation.origin != "computed"
    )


def is_in_eval_mode(trace: Trace, parameter: Parameter) -> bool:
    return parameter.owner is not None and not trace.modules[parameter.owner].training


def working(trace: Trace) -> list[Optimizer]:
    """The optimizers that have stepped often enough to be judged by their steps."""
    return [
        optimizer for optimizer in trace.optimizers if optimizer.steps >= (1 if trace.complete else SETTLED)
    ]


def stepped_often(trace: Trace) -> set[int]:
    """The parameters of the optimizers that have taken at least `SETTLED` steps."""
    return {index for one in trace.optimizers if one.steps >= SETTLED for index in one.parameters}


def misses_its_backward(optimizer: Optimizer) -> bool:
    """Whether the backward calls just before its steps reach nothing that it holds."""
    return not optimizer.may_hold_more and set(optimizer.follows).isdisjoint(optimizer.parameters)


def is_idle(trace: Trace, optimizer: Optimizer, explained: Explained) -> bool:
    """Whether what it holds takes no part in the loss, or no longer does, for no reason told so far."""
    return (
        optimizer.empty_steps >= min(optimizer.steps, SETTLED) > 0
        and not (optimizer.frozen_steps or optimizer.may_hold_more)
        and explained.parameters.isdisjoint(optimizer.parameters)
        and not any(trace.parameters[index].gradient.assigned for index in optimizer.parameters)
    )


def lineage(trace: Trace, module: int | None) -> list[int]:
    """A module, then those around it up to its model."""
    found = []
    while module is not None:
        found.append(module)
        module = trace.modules[module].parent
    return found


def unstepped(trace: Trace, parameters: Iterable[int]) -> str:
    """The sentence that says what was measured of parameters with gradients and no step."""
    indices = list(parameters)
    calls = max((trace.parameters[index].gradient.calls for index in indices), default=0)
    return (
        f"{listing(labels(trace, indices))} got gradients in {counted(calls, 'backward call')}, and no step"
    )
