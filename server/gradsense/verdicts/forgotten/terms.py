"""Values that a training step computes and then leaves out of its backward."""

from collections.abc import Iterator

from gradsense.agent.counting import counted, listing
from gradsense.facts.graph import ForgottenTerm
from gradsense.findings import Span
from gradsense.trace import SETTLED, Trace
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.operations import Operations, below, names, parameters_behind
from gradsense.verdicts.ownership import holding

_LOSSES = names("cross_entropy binary_cross_entropy binary_cross_entropy_with_logits kl_div")
_WEIGHING = names("add sub mul div neg")


def left_out(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports unused results that show a sign of being meant to train.

    It is a loss, or is never read, and is the only route to parameters that are stepped. Or a gradient's
    graph was built for it alone. Or it adds a term to what is then differentiated without that term.
    """
    # Without such a sign, a value that is only logged looks the same.
    if not trace.unused_results:
        return
    stepped = holding.stepped_often(trace)
    idle = {index for index in stepped - explained.parameters if _has_no_gradient(trace, index)}
    in_losses = {operation.site for loss in trace.loss_graphs for operation in loss.operations}
    told: set[Span | None] = set()
    for result in sorted(trace.unused_results, key=lambda one: (one.depth, one.operations[0].moment)):
        graph = result.operations
        own = [graph[p] for p in below(graph, 0, within=lambda one: not one.is_differentiated)]
        own = [operation for operation in own if operation.site and not operation.is_differentiated]
        sites = {operation.site for operation in own}
        if result.steps < SETTLED or not sites.isdisjoint(told):
            continue
        is_loss = any(one.name in _LOSSES or one.name.endswith("_loss") for one in own)
        starved = idle & parameters_behind(graph, 0) if is_loss or result.is_unread else set()
        # A helper that always builds the graph may also be used for numbers that are only reported.
        built = next((one.site for one in own if one.name == "gradient" and one.site not in in_losses), None)
        if starved or built or _extends_the_loss(graph):
            told |= sites
            starving = labels(trace, starved)
            fact = ForgottenTerm(result.site, result.name, starving, result.backward, built)
            measured = f"no backward went through it in {counted(result.steps, 'step')}"
            measured += f", and {listing(starving)} had no gradient" if starved else ""
            yield claim(trace, fact, measured, [result], parameters=starved)


def _has_no_gradient(trace: Trace, index: int) -> bool:
    parameter = trace.parameters[index]
    return not (parameter.gradient.calls or parameter.gradient.assigned or parameter.is_rewritten)


def _extends_the_loss(graph: Operations) -> bool:
    """Whether it is a weighted sum of the loss and of terms that no backward goes through."""
    parts = below(graph, 0, _WEIGHING, within=lambda one: not one.is_differentiated)
    terms = [graph[p] for p in parts if graph[p].is_differentiated or graph[p].name not in _WEIGHING]
    others = [term for term in terms if not term.is_root]
    is_sum = any(graph[p].name in ("add", "sub") and len(graph[p].operands) == 2 for p in parts)
    is_apart = not any(term.is_differentiated or term.basis.is_assumed for term in others)
    return is_sum and 0 < len(others) < len(terms) and is_apart
