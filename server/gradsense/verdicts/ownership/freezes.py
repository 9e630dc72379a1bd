"""Freezes that do nothing, and freezes that keep an optimizer from all that it is to train."""

from collections.abc import Iterator

from gradsense.agent.counting import counted
from gradsense.facts.parameters import FreezeUndone, NothingToTrain
from gradsense.trace import SETTLED, Parameter, Trace
from gradsense.trace.freezes import Freeze, Thaw
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.ownership import holding

_MOVED = "a step changed them"


def undone(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports a freeze that is wholly lifted before any training, or whose parameters a step moves anyway."""
    for freeze in trace.freezes:
        site, frozen, successors = freeze.site, freeze.parameters, freeze.successors
        thaw = next((thaw for thaw in trace.thaws if _undoes_by_accident(thaw, freeze)), None)
        if freeze.replaced_at and len(successors) == len(frozen) and _all_train(trace, successors):
            fact = FreezeUndone(freeze.replaced_at, "replaced", labels(trace, successors), site)
            yield claim(trace, fact, _MOVED, [freeze])
        elif thaw and _all_train(trace, frozen):
            yield claim(
                trace, FreezeUndone(thaw.site, "thawed", labels(trace, frozen), site), _MOVED, [freeze, thaw]
            )
        elif freeze.coasting_steps >= SETTLED:
            measured = f"they were frozen, and had a .grad, in {counted(freeze.coasting_steps, 'step')}"
            yield claim(
                trace, FreezeUndone(site, "stepped", labels(trace, freeze.coasting)), measured, [freeze]
            )


def _undoes_by_accident(thaw: Thaw, freeze: Freeze) -> bool:
    """Whether the thaw sweeps over a whole model before the freeze has served even a forward pass.

    A thaw under a condition of its own was asked for, and a constructor's freeze is only a default.
    """
    is_early = thaw.is_before_training and thaw.last_forward < freeze.moment < thaw.moment
    is_unasked = set(thaw.conditions) <= set(freeze.conditions) and not freeze.in_constructor
    return is_early and is_unasked and thaw.is_sweeping and set(freeze.parameters) <= set(thaw.parameters)


def _all_train(trace: Trace, parameters: tuple[int, ...]) -> bool:
    """Whether all get a gradient and a step. Where the optimizer is out of sight, a gradient is enough."""
    is_unseen = trace.basis.is_assumed and not trace.optimizers
    gradients = (trace.parameters[index].gradient for index in parameters)
    return all(gradient.nonzero and (gradient.stepped or is_unseen) for gradient in gradients)


def only_in_eval_mode(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports an `eval()` that changes nothing, on a part of a model that is stepped with the rest."""
    # It can only have been meant as a freeze.
    for number, module in enumerate(trace.modules):
        if not module.eval_at or module.training or module.has_modes is not False:
            continue
        moved = [index for index, p in enumerate(trace.parameters) if _moves_within(trace, p, number)]
        is_settled = sum(optimizer.steps for optimizer in trace.optimizers) >= SETTLED
        if moved and is_settled and trace.modules[holding.lineage(trace, number)[-1]].training:
            yield claim(trace, FreezeUndone(module.eval_at, "eval", labels(trace, moved)), _MOVED, [module])


def _moves_within(trace: Trace, parameter: Parameter, module: int) -> bool:
    gradient = parameter.gradient
    return gradient.nonzero and gradient.stepped and module in holding.lineage(trace, parameter.owner)


def never_lifted(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports a freeze for one phase of each step that also covers the parameters' own phase."""
    # That no gradient reaches weights which are only presumed may mean that there are none.
    stepped = {index for index in holding.stepped_often(trace) if trace.parameters[index].kind != "presumed"}
    thawed = {index for thaw in trace.thaws for index in thaw.parameters}
    for freeze in trace.freezes if trace.is_whole else ():
        held = stepped.intersection(freeze.parameters)
        is_toggled = freeze.backward_calls >= SETTLED - 1 and held <= thawed
        is_told = not held.isdisjoint(explained.parameters)
        if held and is_toggled and not is_told and not any(trace.parameters[i].gradient.is_fed for i in held):
            fact = NothingToTrain(freeze.site, labels(trace, held), frozen=True)
            yield claim(trace, fact, "no step found a gradient for them", [freeze], parameters=held)


def all_frozen(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports an optimizer of which nothing requires grad, in every step but perhaps the first."""
    freezes = {
        i: freeze for freeze in sorted(trace.freezes, key=lambda f: f.moment) for i in freeze.parameters
    }
    for optimizer in trace.optimizers if trace.is_whole else ():
        if optimizer.frozen_steps < max(optimizer.steps - 1, SETTLED):
            continue
        held = {index: trace.parameters[index] for index in optimizer.parameters}
        sites = [freezes[index].site for index in held if index in freezes]
        made = [p.creation.site for p in held.values() if p.creation.site and p.kind == "tensor"]
        if (sites or made) and not any(parameter.gradient.assigned for parameter in held.values()):
            fact = NothingToTrain((sites or made)[0], labels(trace, held), frozen=bool(sites))
            measured = (
                f"nothing that the optimizer holds required grad in {counted(optimizer.frozen_steps, 'step')}"
            )
            yield claim(trace, fact, measured, [optimizer], parameters=held)


def nothing_left(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports the last freeze before an optimizer that is left empty, in a program that trains nothing."""
    if any(p.kind != "tensor" and p.gradient.is_fed for p in trace.parameters):
        return
    if any(optimizer.parameters or optimizer.may_hold_more for optimizer in trace.optimizers):
        return
    for optimizer in trace.optimizers:
        earlier = [freeze for freeze in trace.freezes if freeze.moment < optimizer.moment]
        if earlier and optimizer.frozen_steps >= SETTLED:
            freeze = max(earlier, key=lambda freeze: freeze.moment)
            fact = NothingToTrain(freeze.site, labels(trace, freeze.parameters), frozen=True)
            measured = f"the optimizer held no parameter in {counted(optimizer.steps, 'step')}"
            yield claim(trace, fact, measured, [freeze, optimizer], parameters=freeze.parameters)
