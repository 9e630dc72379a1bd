"""Graphs that are kept for nothing, and how much that costs."""

from collections.abc import Iterator

from gradsense.facts.graph import GraphRetained
from gradsense.findings import Span
from gradsense.trace import LONG, SETTLED, Trace
from gradsense.trace.kept import KeptGraphs
from gradsense.trace.stores import Store
from gradsense.verdicts.claims import Claim, Explained, claim

DATA_LOOP = 7  # iterations; a shorter loop in training mode may be gathering the parts of one loss


def retained(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports graphs that pile up for nothing, with at most one claim for each store."""
    reused = {i for r in trace.revisits if r.later.moment in explained.backwards for i in r.parameters}
    told: set[Span] = set()
    for kept in trace.kept_graphs:
        store = kept.store
        # Graphs also pile up where they are reused, and where a fault keeps their backward from them.
        is_symptom = not (reused if kept.is_differentiated else explained.parameters).isdisjoint(
            kept.parameters
        )
        if store.site in told or is_symptom or kept.iterations < SETTLED:
            continue
        if kept.is_differentiated or _is_never_used(trace, kept):
            told.add(store.site)
            fact = GraphRetained(
                store.site,
                "container" if store.how == "container" else "sum" if store.is_sum else "state",
                store.name,
                store.value,
                evaluation=bool(kept.model_mode) and not kept.is_differentiated,
                scalar=store.is_number,
                bounded=_is_bounded(trace, kept),
            )
            measured = f"it held the graphs of {kept.iterations} iterations"
            yield claim(trace, fact, measured, [kept], is_final=kept.is_differentiated)


def _is_never_used(trace: Trace, kept: KeptGraphs) -> bool:
    """Whether no backward has been through these graphs, and none is to come."""
    if kept.is_rollout:
        return False
    if kept.steps >= SETTLED or kept.model_mode == "eval":
        return True
    if not kept.model_mode or not (trace.is_whole or kept.steps_since > SETTLED):
        return False
    is_trained = any(trace.parameters[index].gradient.calls for index in kept.parameters)
    return (_gathers(kept.store) and is_trained) or kept.iterations >= DATA_LOOP


def _is_bounded(trace: Trace, kept: KeptGraphs) -> bool:
    """Whether nothing shows that it grows through all of training, or keeps the activations of a data set."""
    if kept.outlasts_loop or kept.iterations >= LONG:
        return False
    gathers = _gathers(kept.store)
    if not kept.is_differentiated:
        # With no step in between, it may be a loop over a few candidates, or over the places of one sequence.
        is_evaluation = kept.store.is_sum or (kept.model_mode == "eval" and kept.store.how != "variable")
        return kept.steps < SETTLED and not is_evaluation
    if kept.keeps_activations:
        return kept.is_restarted and not gathers
    # Only the nodes of freed graphs are left. Of the stores whose end is out of sight, most last one epoch.
    return kept.is_restarted or (gathers and not trace.is_whole)


def _gathers(store: Store) -> bool:
    """False for a state, such as a moving average or that of a recurrent model."""
    return store.is_sum or store.how == "container"
