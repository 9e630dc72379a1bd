"""A second backward through a graph, and how that graph got there."""

from collections.abc import Iterator
from typing import NamedTuple

from gradsense.agent.counting import counted
from gradsense.facts.graph import DiscardedResult, GraphReused
from gradsense.trace import SETTLED, Trace
from gradsense.trace.revisits import BackwardCall, Revisit
from gradsense.verdicts.claims import Claim, Explained, claim


class _Fault(NamedTuple):
    revisit: Revisit
    fact: GraphReused


def reused(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports harmful revisits: at most one for each backward, and none for parameters that are explained."""
    by_call: dict[int, list[_Fault]] = {}
    for revisit in filter(_does_harm, trace.revisits):
        if fact := _fact(trace, revisit):
            by_call.setdefault(revisit.later.moment, []).append(_Fault(revisit, fact))
    told, stores = set(explained.parameters), set()
    for moment, faults in by_call.items():
        # A missing `detach` comes first: the other ways into the old graph may be proper.
        for revisit, fact in sorted(faults, key=lambda fault: fault.fact.how != "undetached"):
            if told.issuperset(revisit.parameters) if revisit.parameters else revisit.store.site in stores:
                continue
            for other, _ in faults if fact.how == "undetached" else [(revisit, fact)]:
                told.update(other.parameters)
            stores.add(revisit.store.site)
            discarded = revisit.discarded_detach
            yield claim(
                trace,
                DiscardedResult(discarded, "detach", fact.second) if discarded else fact,
                _measured(revisit),
                [revisit.first, revisit.later],
                parameters=revisit.parameters,
                backwards=[moment],
                is_final=True,
            )
            break


def _is_stale(revisit: Revisit) -> bool:
    """Whether a parameter behind the tensor was updated between the two backward calls."""
    return not set(revisit.parameters).isdisjoint(revisit.updated_between)


def _is_growing(revisit: Revisit) -> bool:
    sizes = list(revisit.old_nodes)
    return len(sizes) > 1 and sizes == sorted(set(sizes))


def _does_harm(revisit: Revisit) -> bool:
    """Whether it meets a freed graph, or gradients go on running through the old values of weights.

    Within one iteration, a retained graph is at worst overwritten. A mere view of a weight stays current.
    """
    if revisit.error == "freed":
        return True
    is_outdated = revisit.first.retains or revisit.has_copies or _is_growing(revisit)
    persists = revisit.calls >= SETTLED and is_outdated
    return revisit.is_next_iteration and _is_stale(revisit) and (bool(revisit.error) or persists)


def _fact(trace: Trace, revisit: Revisit) -> GraphReused | None:
    """The fact that says how the old graph got there. None if a caller out of sight may prevent it."""
    first, later, store = revisit.first, revisit.later, revisit.store
    fact = GraphReused(store.site, "carried", store.name, first.site, later.site, first.retains)
    if later.basis.is_assumed:  # a caller may reset a state, or the graph, between two steps
        is_lasting = not store.may_be_reset and (revisit.precedes_loop or store.how == "write")
        return _across_steps(trace, revisit, fact) if revisit.is_next_iteration and is_lasting else None
    if (loss := _trains_only_others(trace, revisit)) and loss.use and loss.accumulates:
        return fact._replace(site=loss.use, how="undetached", name=loss.use_name)
    # Several derivatives of one graph, as for a Jacobian, are no training steps.
    is_fixed = revisit.precedes_loop and not (first.accumulates or revisit.updated_between)
    if revisit.is_next_iteration and not is_fixed:
        return _across_steps(trace, revisit, fact)
    if _has_own_route(revisit):
        return fact._replace(how="second-route", use=later.use)
    return fact._replace(site=first.site, how="shared") if first.site else None


def _has_own_route(revisit: Revisit) -> bool:
    """The later loss reaches all that is behind the tensor without it, as a student does beside a teacher."""
    are_losses = revisit.first.accumulates and revisit.later.accumulates
    return are_losses and bool(revisit.parameters) and set(revisit.parameters) <= set(revisit.elsewhere)


def _trains_only_others(trace: Trace, revisit: Revisit) -> BackwardCall | None:
    """The backward whose step passes over all that is behind the tensor."""
    behind = set(revisit.parameters)
    if not revisit.updated_between:
        return None
    if not _is_stale(revisit):
        # In a loop, a tensor that nothing trains may just as well be a constant that was computed once.
        return revisit.first if not revisit.is_next_iteration or behind & trace.held else None
    if revisit.is_next_iteration:
        return None
    stepped = revisit.updated_after
    if stepped is None:  # the step to come is that of another optimizer, if one has a part in this loss
        stepped = tuple(i for o in trace.optimizers if behind.isdisjoint(o.parameters) for i in o.parameters)
    return revisit.later if behind.isdisjoint(stepped) and set(stepped) & set(revisit.elsewhere) else None


def _across_steps(trace: Trace, revisit: Revisit, fact: GraphReused) -> GraphReused:
    store = revisit.store
    trained = set(revisit.parameters) & {*revisit.updated_between, *trace.held}
    only_route = revisit.later.basis.is_assumed or not trained <= set(revisit.elsewhere)
    fact = fact._replace(is_tuple=store.is_tuple, only_route=only_route)
    if revisit.precedes_loop:
        return fact._replace(how="computed-once")
    if store.how == "write":
        return fact._replace(how="persistent-write")
    if store.how == "container":
        return fact._replace(how="uncleared")
    return fact._replace(how="running-loss") if store.is_sum else fact._replace(holder=revisit.holder)


def _measured(revisit: Revisit) -> str:
    if revisit.error == "freed":
        return "the second backward met a freed graph"
    if revisit.error:
        return "the old graph had saved weights that a step has changed since"
    if _is_growing(revisit):
        return f"each backward ran through more old nodes: {', '.join(map(str, revisit.old_nodes))}"
    return f"{counted(revisit.calls + 1, 'backward call')} used values from before the first step"
