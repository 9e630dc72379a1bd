"""A backward or a derivative that finds no graph."""

from collections.abc import Iterator

from gradsense.facts.graph import Cost
from gradsense.trace import Backward, Stop, Trace
from gradsense.verdicts.claims import Claim, Explained
from gradsense.verdicts.cuts.blame import blame
from gradsense.verdicts.cuts.suspicion import FROZEN, Suspect, likeliest, suspects


def whole_loss(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames the stops that leave a loss without a graph, or a derivative without its input."""
    for backward in trace.backwards:
        if not backward.is_disconnected:
            continue
        if backward.asked:
            found = suspects(trace, backward.routes, set(backward.asked))
        else:
            found = _of_loss(trace, backward)
        if backward.is_implied and not any(_is_partway(trace, s.stop) for s in likeliest(found)):
            continue  # it may be a metric
        cost, measured, lost = _cost(backward, found)
        blamed = [suspect for suspect in likeliest(found) if suspect.route.stop not in explained.stops]
        if backward.basis.is_assumed and blamed and all(_only_predicts(trace, s.stop) for s in blamed):
            blamed = []  # of the models that a setting chooses from, not all are there to be trained
        # Once a block without grad is told, whatever else was computed in it has no graph either.
        if not any(
            trace.stops[r.stop].how == "no-grad" and r.stop in explained.stops for r in backward.routes
        ):
            for suspect in blamed:
                new = blame(trace, suspect, backward, cost, measured, sure=True, explains=lost, is_final=True)
                explained = explained.joined([new.explains])
                yield new
        if not explained.parameters.issuperset(lost):
            yield Claim((), Explained(frozenset(lost)))


def _is_partway(trace: Trace, stop: Stop) -> bool:
    """Whether a result is begun with a graph, and loses it in a way that is no use to a metric."""
    if stop.how == "constant-gradient":
        return stop.of_input
    if stop.may_be_data or all(trace.parameters[index].stands_for_any for index in stop.behind):
        return False
    return (stop.detail == "block" and stop.of_activation) or bool(stop.listed)


def _only_predicts(trace: Trace, stop: Stop) -> bool:
    """Whether it wraps an object of another package, which is run without grad or may return no tensor."""
    is_foreign = all(trace.parameters[index].kind == "presumed" for index in stop.behind)
    return is_foreign and (stop.detail in ("decorator", "block") or stop.may_be_data)


def _cost(backward: Backward, found: list[Suspect]) -> tuple[Cost, str, set[int]]:
    """Its kind, what was measured, and the parameters that go without a gradient."""
    if backward.is_awaited:
        return "parameters", "DDP waited in vain for their gradients, and raised", set(backward.asked)
    if backward.asked:
        return "derivative", "the output did not depend on the input", set()
    return "loss", "the output had no graph", {*backward.reaches}.union(*(s.stop.behind for s in found))


def _of_loss(trace: Trace, backward: Backward) -> list[Suspect]:
    """The stops before what its own optimizer holds; failing that, before anything wanted; or else any."""
    parameters = trace.parameters
    held = trace.held
    own = {index for number in backward.optimizers for index in trace.optimizers[number].parameters}
    cared_for = held | {index for index, one in enumerate(parameters) if one.gradient.used}
    # What another optimizer trains with a loss of its own is not what this one misses.
    elsewhere = {index for index in held - own if parameters[index].gradient.calls and backward.optimizers}
    known = {index for index in cared_for - elsewhere if not parameters[index].stands_for_any}
    tiers = own, known, set(range(len(parameters))) - elsewhere if elsewhere else None
    found = next(filter(None, (suspects(trace, backward.routes, wanted) for wanted in tiers)), [])
    found = [s for s in found if not (s.is_vague and s.stop.may_be_data) or s.stop.hidden_by]
    if any(s.rank == FROZEN and any(parameters[i].may_be_thawed for i in s.stop.behind) for s in found):
        found = [suspect for suspect in found if suspect.rank != FROZEN]
    lost = {index for suspect in found for index in suspect.stop.behind}
    kinds = {parameters[index].kind for index in lost if not parameters[index].stands_for_any}
    if backward.reaches and kinds == {"tensor"} and lost.isdisjoint(cared_for):
        return []  # an input is copied into a new leaf, and nothing wants the gradient of the original
    return found
