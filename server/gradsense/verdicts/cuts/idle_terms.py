"""Terms of a loss that a stop leaves with nothing to train."""

from collections.abc import Iterator

from gradsense.agent.counting import counted
from gradsense.trace import SETTLED, Backward, Term, Trace
from gradsense.verdicts.claims import Claim, Explained
from gradsense.verdicts.cuts.blame import blame
from gradsense.verdicts.cuts.suspicion import (
    ACCIDENT,
    DELIBERATE,
    FROZEN,
    INHERENT,
    Suspect,
    likeliest,
    suspects,
)


def constant(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames the stop behind each term that reaches no module's parameters."""
    return _idle(trace, explained, reaches_modules=False)


def misdirected(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames the stop behind each term that reaches only modules which this loss does not train.

    A generator's adversarial term on a detached sample is the usual one: it has a graph, through the critic.
    """
    return _idle(trace, explained, reaches_modules=True)


def _idle(trace: Trace, explained: Explained, reaches_modules: bool) -> Iterator[Claim]:
    for backward in trace.backwards:
        for term in (term for term in (*backward.terms, *backward.summands) if term.routes):
            useful = set(term.consumed or backward.consumed or backward.reaches)
            modules = [index for index in term.reaches if trace.parameters[index].owner is not None]
            if bool(modules) != reaches_modules or not explained.parameters.isdisjoint(modules):
                continue
            if useful.isdisjoint(backward.reaches) or not useful.isdisjoint(term.reaches):
                continue
            for suspect in _causes(trace, backward, term, useful, explained):
                if suspect.route.stop not in explained.stops and not _is_offset(suspect, backward, term):
                    new = _blame(trace, suspect, backward, term)
                    explained = explained.joined([new.explains])
                    yield new


def _causes(
    trace: Trace, backward: Backward, term: Term, useful: set[int], explained: Explained
) -> list[Suspect]:
    """The stops that keep this term from the `useful` parameters."""
    reached = set(backward.reaches)
    known = {index for index in reached if not trace.parameters[index].stands_for_any}
    lost = {index for index in useful if index in reached or not trace.parameters[index].stands_for_any}
    found = [s for s in suspects(trace, term.routes, lost) if s.rank != FROZEN]
    # What is compared with a stopped value may be a model that is out of sight.
    is_assumed = trace.basis.is_assumed or backward.basis.is_assumed
    found = [s for s in found if s.route.role != "target" or not is_assumed]
    upstream = {index for s in found if s.lost for index in s.stop.follows}
    found = [s for s in found if s.lost or s.route.stop not in upstream]
    starved = explained.parameters - reached
    if any(
        s.route.stop in explained.stops or (s.rank == ACCIDENT and not starved.isdisjoint(s.stop.behind))
        for s in found
    ):
        return []  # with that stop mended the term trains, and its other factors may well be constants
    if known and not trace.basis.is_assumed:
        found = [suspect for suspect in found if not suspect.is_vague]  # beside known weights, it is data
    # Where another stop will do, not an anchor: one before parameters that this backward does not train.
    found = [s for s in found if not (s.stop.behind and known.isdisjoint(s.stop.behind))] or found
    found = [s for s in found if not s.route.is_from_earlier_step] or found
    is_number = not backward.is_implied and any(s.stop.how in ("number", "math") for s in found)
    if not (term.is_reduced or is_number):
        return []  # a loss term sums up a tensor, and an offset that is added to one does not
    return [s for s in likeliest(found) if s.route.recurs or backward.calls < 2]


def _is_offset(suspect: Suspect, backward: Backward, term: Term) -> bool:
    """Whether a constant is added on purpose: `loss - loss.detach()`, a baseline, or a centring mean."""
    stop, route = suspect.stop, suspect.route
    if suspect.rank == ACCIDENT or stop.how == "constant-gradient":
        return term.is_per_sample and route.is_statistic
    if route.is_duplicate or backward.is_implied:  # a model's output need not be a loss at all
        return True
    return term.is_per_sample and suspect.rank == DELIBERATE and not stop.is_made_differentiable


def _blame(trace: Trace, suspect: Suspect, backward: Backward, term: Term) -> Claim:
    calls = counted(backward.calls, "backward call")
    measured = f"this term of the loss was a constant in {backward.calls} of {calls}"
    if term.reaches:
        measured = f"in {calls}, this term reached nothing that was stepped"
    # Indices that another term rightly uses, as a router's, are no mistake. The term that is made of them is.
    is_term_at_fault = suspect.rank == INHERENT and suspect.route.is_shared
    sure = suspect.rank != DELIBERATE and not is_term_at_fault
    place, is_final = term.site if is_term_at_fault else None, sure and backward.calls >= SETTLED
    return blame(trace, suspect, backward, "term", measured, sure=sure, term=place, is_final=is_final)
