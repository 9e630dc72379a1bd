"""Which explanation wins, where several could say why a parameter does not train."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from gradsense.pacing import checkpoint
from gradsense.trace import Trace
from gradsense.verdicts import overwrites, retention, reuse
from gradsense.verdicts.claims import Claim, Explained
from gradsense.verdicts.cuts import disconnected, idle_terms, routes, starvation
from gradsense.verdicts.forgotten import terms, updates
from gradsense.verdicts.ownership import freezes, registration, stepping, unoptimized
from gradsense.verdicts.unwanted import input_gradients, targets


def found_by_witness(trace: Trace, _: Explained, after_stops: bool = False) -> Iterator[Claim]:
    """The witness's own explanations as claims: those that outrank a stop, or those that yield to one."""
    for parameters, observations, stops, yields_to_stops in trace.explanations:
        if yields_to_stops == after_stops:
            yield Claim(observations, Explained(frozenset(parameters), frozenset(stops)))


# The first wins. Each verdict is told what those above it have explained, and a claim of its own is dropped
# if it explains only that.
PRECEDENCE: tuple[Callable[[Trace, Explained], Iterable[Claim]], ...] = (
    stepping.crossed,  # to each of two such optimizers, a proper `detach` looks like what starves it
    updates.rebound,  # what it leaves behind looks cut off
    found_by_witness,
    disconnected.whole_loss,
    starvation.starved,
    idle_terms.constant,
    routes.lost_routes,
    partial(found_by_witness, after_stops=True),
    reuse.reused,
    terms.left_out,
    registration.unregistered,  # says why no optimizer could have been given them
    registration.remade,
    freezes.never_lifted,
    freezes.all_frozen,
    freezes.nothing_left,
    unoptimized.unheld,
    stepping.never_stepped,
    idle_terms.misdirected,  # what such a term reaches may only lack an optimizer
    # These explain no parameter, so their order does not matter.
    overwrites.overwritten,  # the steps that a reused graph has outlived are not at fault
    retention.retained,
    stepping.rebuilt,
    freezes.undone,
    freezes.only_in_eval_mode,
    targets.undetached,
    input_gradients.stepped_too,
)


def claims_of(trace: Trace) -> list[Claim]:
    """Runs every verdict on a trace, in order of precedence, and returns the claims that stand."""
    claims: list[Claim] = []
    explained = Explained()
    for verdict in PRECEDENCE:
        checkpoint()
        if new := [claim for claim in verdict(trace, explained) if not explained.covers(claim.explains)]:
            claims += new
            explained = explained.joined(claim.explains for claim in new)
    return claims
