"""Optimizers that never get going: swapped, never stepped, or made anew for every step."""

from collections.abc import Iterator
from itertools import permutations

from gradsense.agent.counting import counted
from gradsense.facts.parameters import RebuiltOptimizer, Unoptimized
from gradsense.findings import Span
from gradsense.trace import SETTLED, Optimizer, Trace
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.ownership import holding


def crossed(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports pairs of optimizers that each step after the backward for the other's parameters."""
    missing = filter(holding.misses_its_backward, holding.working(trace))
    for one, other in permutations(missing, 2):
        if one.site and set(one.follows) & set(other.parameters) and set(other.follows) & set(one.parameters):
            fact = Unoptimized(one.site, "wrong-model", labels(trace, other.parameters), one.site)
            measured = "each step followed a backward that reached none of its own"
            yield claim(trace, fact, measured, [one, other], parameters=one.parameters + other.parameters)


def never_stepped(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports a step that is never reached, or is another optimizer's."""
    # A step that is missing altogether shows in the timeline.
    for site, optimizers in _by_site(trace).items() if trace.is_whole else ():
        last = optimizers[-1]
        gradients = {index: trace.parameters[index].gradient for index in last.parameters}
        fed = [index for index, got in gradients.items() if got.nonzero and got.calls >= SETTLED]
        if (
            not fed
            or any(o.steps or o.skipped_steps for o in optimizers)
            or any(g.stepped for g in gradients.values())
        ):
            continue
        first, names = gradients[fed[0]], labels(trace, fed)
        measured = f"the program ended after {counted(first.calls, 'backward call')} and no step for them"
        idle = (o for o in trace.optimizers if fed[0] in o.follows and holding.is_idle(trace, o, explained))
        if (other := next(idle, None)) and other.stepped_at:
            if last.is_cleared and not any(gradient.used for gradient in gradients.values()):
                continue  # the timeline shows this, and its rule can name the optimizer in a fix
            fact = Unoptimized(other.stepped_at, "other-stepped", names, site)
            yield claim(trace, fact, measured, [last, other], parameters=(*fed, *other.parameters))
        elif first.step_condition:
            fact = Unoptimized(first.step_condition, "never-stepped", names, site)
            yield claim(trace, fact, measured, [last], parameters=fed)


def rebuilt(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports an optimizer with state that is made for every step, on the same parameters.

    One that takes several steps belongs to a phase, a client or an inner loop. Weights that are set by hand
    in between, as in federated learning, rightly start afresh.
    """
    for site, optimizers in _by_site(trace).items():
        used = [optimizer for optimizer in optimizers if optimizer.steps]
        steps = [count for optimizer in used for count in optimizer.steps_of_each if count]
        if len(steps) < SETTLED or max(steps) > 1:
            continue
        if any(o.is_restored or not o.has_state or o.basis.is_assumed for o in used):
            continue
        same = {i: trace.parameters[i] for i in set(used[0].parameters) & set(used[-1].parameters)}
        kept = {index: parameter for index, parameter in same.items() if parameter.gradient.is_fed}
        if kept and not any(parameter.is_rewritten for parameter in kept.values()):
            fact = RebuiltOptimizer(site, used[0].kind, labels(trace, kept))
            measured = f"{counted(len(steps), 'optimizer')} took one step each"
            yield claim(trace, fact, measured, kept.values())


def _by_site(trace: Trace) -> dict[Span, list[Optimizer]]:
    found: dict[Span, list[Optimizer]] = {}
    for optimizer in trace.optimizers:
        if optimizer.site:
            found.setdefault(optimizer.site, []).append(optimizer)
    return found
