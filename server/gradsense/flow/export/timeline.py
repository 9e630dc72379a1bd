"""Turns the events of a run into the timeline that the order rules read."""

from functools import cache

from gradsense.facts.timeline import Event, EventKind, Timeline
from gradsense.findings import Span
from gradsense.flow.export.numbering import basis_of_root
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, union
from gradsense.flow.implications import with_implied
from gradsense.flow.log import LoggedEvent
from gradsense.flow.places import Site, callee_name, compatible
from gradsense.flow.run import Run


def export(run: Run, usage: Usage) -> Timeline | None:
    """The root's timeline. None if it has no backward or step, or if a framework runs its loop."""
    log = run.log
    if log.hidden_loop or not any(event.kind in ("backward", "step") for event in log.events):
        return None
    known = usage.involved & ~_doubtful(run, usage)
    leaves = list(run.leaves_in(known))
    optimizers = {optimizer: number for number, optimizer in enumerate(log.optimizers)}

    @cache
    def renumbered(mask: int) -> int:
        return union(1 << position for position, leaf in enumerate(leaves) if leaf.bit & mask)

    implying = cache(lambda guard: with_implied(guard, run.comparisons))
    events = [
        Event(
            kind,
            _blamed(kind, site),
            renumbered(mask),
            optimizers.get(optimizer) if optimizer else None,
            scaled,
            implying(site.guard),
            site.loops,
            run.periods.get(abs(site.guard[-1]), "") if site.guard else "",
        )
        for kind, site, mask, optimizer, scaled, _ in _happenings(run, known)
        if mask & known
    ]
    whole = log.kind == "program" and log.complete and not log.managed_elsewhere & usage.reached & ~usage.held
    basis = basis_of_root(log)
    basis = basis._replace(proviso=log.repetition or basis.proviso)
    return Timeline(events, [leaf.name for leaf in leaves], whole, basis)


def _blamed(kind: EventKind, site: Site) -> Span:
    """Where to report an event. For a wrapper's `zero_grad` it is the caller, who chose the moment."""
    frame = site.frame
    if kind == "clear" and frame.caller and frame.function and frame.function.name == callee_name(site.node):
        return _blamed(kind, frame.caller)
    return site.statement_span if kind == "forward" else site.span


def _doubtful(run: Run, usage: Usage) -> int:
    """The leaves to leave out: those whose events are not all known, or whose fault is explained."""
    log = run.log
    pairs = ((a, b) for a in log.optimizers for b in log.optimizers if a.site.node is not b.site.node)
    shared = union(a.perhaps_held & b.held for a, b in pairs if compatible(a.born, b.born))
    claimed = usage.held | log.presumed_steps | (0 if log.optimizers else log.asked)
    elsewhere = (log.escaped | (usage.presumed if usage.reached & OPAQUE else 0)) & ~usage.reached
    return (
        log.explained
        | _only_scheduled(run, usage)
        | shared
        | (usage.presumed & ~claimed)
        | elsewhere
        | usage.dead_ends
    )


def _only_scheduled(run: Run, usage: Usage) -> int:
    """The leaves of a model that is never run, and has an optimizer only to plot a schedule."""
    log = run.log
    if log.kind != "program" or usage.reached & ~usage.held & ~usage.presumed & ~log.asked:
        return 0
    computed = union(s.node.live for s in log.stores if s.data.is_tensor or s.site.loops)
    used = computed | usage.reached | union(cut.lost for cut in run.cuts if cut.how not in ("frozen", "copy"))
    return union(optimizer.held for optimizer in log.optimizers if not optimizer.held & used)


def _happenings(run: Run, known: int) -> list[LoggedEvent]:
    found = [
        LoggedEvent("forward", store.site, store.node.live)
        for store in run.log.stores
        if store.how in ("variable", "attribute") and store.data.scalar and not store.site.frame.in_forward
    ]
    for event in run.log.events:
        # Where a step has nothing left that we know, its backward would seem to serve no purpose.
        is_blank = event.kind == "step" and not event.leaves & known
        found.append(LoggedEvent("unknown", event.site, known) if is_blank else event)
    return sorted(found, key=lambda event: event.site.time)
