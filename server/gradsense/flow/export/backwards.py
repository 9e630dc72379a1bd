"""The backward calls of a root that a cut bears on, and the steps that follow them."""

from collections.abc import Iterator

from gradsense.facts.basis import DERIVED, UNDECIDED_BRANCH
from gradsense.flow.export import terms
from gradsense.flow.export.numbering import RootNumbering, count
from gradsense.flow.export.routes import BackwardRoutes
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE
from gradsense.flow.library.tensors import computed_at
from gradsense.flow.log import LoggedBackward
from gradsense.flow.run import Run
from gradsense.trace import Backward, Step, Term

_MOST_RECENT = 9


def export(run: Run, usage: Usage, numbering: RootNumbering) -> tuple[tuple[Backward, ...], tuple[Step, ...]]:
    """The backward calls and the steps. The passes of a loop that come out alike are one item."""
    positions: dict[Backward, int] = {}
    numbers: dict[LoggedBackward, int] = {}
    for logged in run.log.backwards:
        if (logged.root.cuts or logged.suspects) and (backward := _backward(run, usage, numbering, logged)):
            numbers[logged] = positions.setdefault(backward, len(positions))
    return tuple(positions), tuple(dict.fromkeys(_steps(run, usage, numbering, numbers))) if numbers else ()


def _backward(run: Run, usage: Usage, numbering: RootNumbering, logged: LoggedBackward) -> Backward | None:
    root, routes = logged.root, BackwardRoutes(run, numbering, logged)
    is_disconnected, asked, idle = False, 0, []
    consumed = (usage.consumed.get(logged) or logged.reached) | run.log.managed_elsewhere
    if logged.explained:
        found, asked = list(routes.suspected()), logged.wanted
    elif logged.wanted_in_vain:
        is_disconnected, asked = True, logged.wanted_in_vain
        found = list(routes.to(asked)) or list(routes.suspected())
    elif not logged.assumed and not root.live & (~usage.dead_ends | logged.wanted):
        if _is_switched_off_for_evaluation(run, logged):
            return None
        is_disconnected, found = True, list(routes.to(-1))
    elif logged.assumed and logged.scalar and not root.live and (found := list(routes.to(-1))):
        is_disconnected = True
    elif logged.accumulates and not logged.inner:
        found = [*routes.to(~logged.reached), *routes.followed()]
        idle = list(_idle_terms(numbering, logged, routes, consumed))
    else:
        return None
    if not (found or idle):
        return None
    optimizer = usage.next_optimizer.get(logged)
    return Backward(
        logged.site.span,
        tuple(idle),
        (run.log.optimizers.index(optimizer),) if optimizer in run.log.optimizers else (),
        UNDECIDED_BRANCH if run.log.has_chosen else DERIVED,
        calls=count([logged.site]),
        routes=tuple(dict.fromkeys(found)),
        reaches=numbering.including_unread(root.live),
        consumed=numbering.including_unread(consumed & (usage.involved | OPAQUE)),
        asked=numbering.including_unread(asked),
        accumulates=logged.accumulates,
        is_disconnected=is_disconnected,
        is_implied=logged.assumed,
    )


def _is_switched_off_for_evaluation(run: Run, logged: LoggedBackward) -> bool:
    """Whether a backward that trains elsewhere is met in a block without grad, behind an undecided test.

    That is how training and validation share one loop.
    """
    site = logged.site
    blocks = (
        cut.site
        for cut in run.cuts_in(logged.root.cuts)
        if cut.mode is logged.mode and cut.mode.how != "switch"
    )
    return any(not set(site.guard).issubset(block.guard) for block in blocks) and any(
        other.site.node is site.node and other.root.live for other in run.log.backwards
    )


def _idle_terms(
    numbering: RootNumbering, logged: LoggedBackward, routes: BackwardRoutes, consumed: int
) -> Iterator[Term]:
    summands, other_cuts = terms.idle_summands(logged.root, consumed | OPAQUE)
    for node, is_per_sample in summands:
        if found := tuple(routes.in_term(node, consumed, other_cuts)):
            yield Term(
                "",
                (computed_at(terms.unweighted(node)) or logged.site).span,
                constant=not node.live,
                basis=DERIVED,
                routes=found,
                reaches=numbering.of(node.live),
                is_reduced=terms.is_reduced(node),
                is_per_sample=is_per_sample,
            )


def _steps(
    run: Run, usage: Usage, numbering: RootNumbering, numbers: dict[LoggedBackward, int]
) -> Iterator[Step]:
    fed = 0  # the leaves that may have got a gradient since they were cleared
    recent: list[LoggedBackward] = []  # the latest first
    has_stepped = False
    for event in run.log.events:
        if event.backward:
            recent, has_stepped = [event.backward, *([] if has_stepped else recent)][:_MOST_RECENT], False
        if event.kind in ("backward", "assign", "unknown"):
            fed |= event.leaves
        elif event.kind == "clear" and not event.site.guard:
            fed &= ~event.leaves
        elif event.kind in ("step", "update", "read") and (event.kind == "step" or event.leaves > OPAQUE):
            has_stepped |= event.kind == "step"
            is_empty = event.kind == "step" and not event.leaves & (fed | run.log.escaped)
            guard = event.site.guard
            is_certain = all(guard == backward.site.guard[: len(guard)] for backward in recent[:1])
            before = [numbers[b] for b in recent if b in numbers and event.kind != "update"]
            yield Step(
                numbering.including_unread(event.leaves & (-1 if is_empty else ~usage.dead_ends)),
                tuple(dict.fromkeys(before)),
                count([event.site]),
                only_reads=event.kind == "read",
                is_empty=is_empty,
                uncertain=numbering.of(event.leaves & usage.perhaps_held),
                basis=DERIVED if is_certain else UNDECIDED_BRANCH,
            )
