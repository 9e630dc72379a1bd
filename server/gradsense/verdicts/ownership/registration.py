"""What a module trains with, but `parameters()` does not list."""

from collections.abc import Iterator

from gradsense.agent.counting import counted
from gradsense.facts import Fact
from gradsense.facts.parameters import LayerInForward, UnregisteredLayers, UnregisteredTensor
from gradsense.findings import Span
from gradsense.trace import SETTLED, Parameter, Trace
from gradsense.verdicts.claims import Claim, Explained, claim
from gradsense.verdicts.ownership import holding


def unregistered(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports plain tensors and plain containers on a module that hold something to be trained."""
    neglected = holding.neglected(trace, explained)
    for placement in trace.placements:
        site, slot, name = placement.site, placement.slot, placement.name
        if slot == "member" or slot == "variable" or placement.escapes:
            continue
        hidden = [index for index in placement.parameters if index in neglected]
        # One module of another package may be a whole pretrained model, which is kept out on purpose.
        has_several = placement.unread_layers > 1 and len(hidden) == len(placement.parameters)
        has_several |= placement.has_new_layers and explained.parameters.isdisjoint(placement.parameters)
        hidden = [index for index in hidden if has_several or _is_to_train(trace, neglected[index])]
        if hidden or has_several:
            fact: Fact = (
                UnregisteredTensor(site, name)
                if slot == "attribute"
                else UnregisteredLayers(site, name, slot, placement.holds)
            )
            yield claim(
                trace, fact, holding.unstepped(trace, hidden), [placement], parameters=hidden, is_final=True
            )


def _is_to_train(trace: Trace, parameter: Parameter) -> bool:
    """False for a teacher, a snapshot or a loss network: what is loaded, in eval mode, or copied over."""
    made = parameter.creation
    is_snapshot = made.callee == "deepcopy" and any(
        one.moment < made.moment for one in holding.working(trace)
    )
    is_meant_to_be_frozen = (
        made.origin == "loaded" or is_snapshot or holding.is_in_eval_mode(trace, parameter)
    )
    return holding.is_lasting(trace, parameter) and not (is_meant_to_be_frozen or parameter.is_rewritten)


def remade(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports random weights that are made anew in step after step, and dropped before they could learn."""
    is_training = bool(holding.working(trace))
    by_site: dict[Span, list[int]] = {}
    for index, parameter in holding.neglected(trace, explained).items():
        made = parameter.creation
        is_fleeting = made.repeats > 1 and parameter.gradient.calls < SETTLED
        is_weight = parameter.kind == "parameter" and made.origin == "random"
        if made.site and is_fleeting and is_weight and (made.in_forward or is_training):
            by_site.setdefault(made.site, []).append(index)
    for site, indices in by_site.items():
        first = trace.parameters[indices[0]]
        measured = f"{counted(len(indices), 'new parameter')} got a gradient and no step"
        yield claim(trace, LayerInForward(site, first.creation.callee), measured, [first], parameters=indices)
