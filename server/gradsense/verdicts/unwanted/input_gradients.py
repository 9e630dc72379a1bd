"""A backward that is run for the gradient of an input, and leaves one on the weights too."""

from collections.abc import Iterator

from gradsense.facts.parameters import StrayBackward
from gradsense.findings import Span
from gradsense.trace import Trace
from gradsense.trace.operations import LossGraph
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.operations import REGROUPING, ends, names

_READING_OUT = REGROUPING | names("sum mean max amax sigmoid softmax tanh relu softplus")


def stepped_too(trace: Trace, _: Explained) -> Iterator[Claim]:
    """Reports a backward for an input whose gradient on the weights is added to the next step's own.

    A loss that is differentiated once may be meant to count for both, as in training on a clean batch and on
    its attack. So it must be a network's bare output, or be differentiated again and again.
    """
    held = trace.held
    for loss in trace.loss_graphs:
        inputs = {index for index in loss.parameters if trace.parameters[index].kind != "presumed"} - held
        weights = held.intersection(loss.parameters)
        read: Span | None = None
        is_incidental, has_own_loss = _is_bare_output(loss), False
        for kind, site, parameters in loss.events:
            if kind == "read" and not inputs.isdisjoint(parameters):
                read = read or site
            elif kind in ("clear", "assign", "unknown"):
                weights.difference_update(parameters)
            elif kind == "backward" and read and not weights.isdisjoint(parameters):
                is_incidental |= site == loss.site and not has_own_loss
                has_own_loss |= site != loss.site
            elif kind == "step" and (stepped := weights.intersection(parameters)):
                if is_incidental and has_own_loss:
                    fact = StrayBackward(loss.site, labels(trace, stepped), read, site)
                    yield claim(trace, fact, "nothing cleared them before the step", [loss], is_final=True)
                break


def _is_bare_output(loss: LossGraph) -> bool:
    graph = loss.operations
    return all(graph[position].name == "layer" for position in ends(graph, 0, _READING_OUT))
