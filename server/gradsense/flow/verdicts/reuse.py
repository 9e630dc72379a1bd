"""A second backward through a graph, and how that graph got there."""

import ast
import re
from typing import Literal

from gradsense.facts.graph import DiscardedResult, GraphReused
from gradsense.flow.graph import OPAQUE, Node, ancestors, certainly_reaches, union
from gradsense.flow.log import LoggedBackward, LoggedStore
from gradsense.flow.places import Site, nested, repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.verdicts.holders import before_handing_on, holder_expression, holding_store, use_in
from gradsense.flow.verdicts.usage import Usage

How = Literal["carried", "running-loss", "computed-once", "persistent-write", "uncleared"]


def judge(run: Run, usage: Usage) -> set[LoggedBackward]:
    """Returns the backwards whose other troubles follow from the reuse."""
    told: set[LoggedBackward] = set()
    for first, later in run.log.revisits:
        if later in told or first.retains is None or not _certainly_meets(later, first):
            continue
        if run.is_guessing(first.site.guard + later.site.guard):
            continue
        depth = repeating_loop(first.site.loops, later.site.loops)
        repeats = depth is not None or first.site.node is later.site.node
        repeats &= not _trains_another_model(usage, first, later)
        for carrier, consumer in _frontier(later, first, depth):
            if not carrier.live & ~run.log.explained & ~(0 if carrier.sure else OPAQUE):
                continue
            if repeats and not (
                _belongs_to_another_optimizer(usage, first, later, carrier)
                or _is_solver(usage, first, later, carrier)
            ):
                fact = _across_steps(run, usage, first, later, carrier, consumer, depth)
            else:
                fact = _within_a_step(run, usage, first, later, carrier)
            if fact:
                told.add(later)
                run.log.explained |= carrier.live
                idle = next((site for node, site in run.log.idle_detaches if node.may_be(carrier)), None)
                run.facts.append(DiscardedResult(idle.span, "detach", later.site.span) if idle else fact)
                break
    return told


def _trains_another_model(usage: Usage, first: LoggedBackward, later: LoggedBackward) -> bool:
    """The loop goes over models with an optimizer each, not over steps."""
    one, other = usage.next_optimizer.get(first), usage.next_optimizer.get(later)
    if one is None or other is None or first.site.node is not later.site.node:
        return False
    return one is not other and other.site.time < first.site.time


def _belongs_to_another_optimizer(
    usage: Usage, first: LoggedBackward, later: LoggedBackward, carrier: Node
) -> bool:
    """Several steps of one model use a tensor that another makes, and that they leave as it is."""
    optimizer = usage.next_optimizer.get(first)
    if optimizer is None or optimizer.held & carrier.live or not usage.held & carrier.live:
        return False
    return not first.retains and not usage.changed_between(carrier.live, first.site, later.site)


def _is_solver(usage: Usage, first: LoggedBackward, later: LoggedBackward, carrier: Node) -> bool:
    """Derivatives of one graph are taken over and over, while nothing in it changes."""
    is_fixed = carrier.site is not None and len(carrier.site.loops) < len(first.site.loops)
    is_wanted = bool(first.wanted & carrier.live)
    return is_fixed and is_wanted and not usage.changed_between(carrier.live, first.site, later.site)


def _certainly_meets(later: LoggedBackward, first: LoggedBackward) -> bool:
    """However the undecided branches go, given that both backwards happen."""
    return certainly_reaches(
        later.root,
        (*later.site.guard, *first.site.guard),
        lambda node: first in node.passes and node.holds and node.sure and not node.condition,
        through_unknown=False,
    )


def _is_old(site: Site | None, first: LoggedBackward, later: LoggedBackward, depth: int | None) -> bool:
    if site is None:
        return False
    if site.time <= first.site.time:
        return True
    if depth is None:
        return False
    if len(site.loops) > depth and site.loops[depth][0] != later.site.loops[depth][0]:
        return site.loops[:depth] != later.site.loops[:depth]  # a generator made it for the later pass
    return site.loops[: depth + 1] != later.site.loops[: depth + 1]


def _frontier(later: LoggedBackward, first: LoggedBackward, depth: int | None) -> list[tuple[Node, Node]]:
    """The old tensors by which `later` comes into the graph of `first`, each with what consumed it."""
    edges = []
    for node, consumer in later.came_from.items():
        while consumer.site is None and later.came_from[consumer] is not consumer:
            consumer = later.came_from[consumer]
        is_entry = node is later.root or not _is_old(consumer.site, first, later, depth)
        if (
            is_entry
            and node.holds
            and _is_old(node.site, first, later, depth)
            and any(
                first in n.passes and n.holds for n in ancestors(node, lambda child, parent: parent.holds)
            )
        ):
            edges.append((node, consumer))
    return edges


def _across_steps(
    run: Run,
    usage: Usage,
    first: LoggedBackward,
    later: LoggedBackward,
    carrier: Node,
    consumer: Node,
    depth: int | None,
) -> GraphReused | None:
    assert carrier.site is not None
    stepped = usage.changed_between(carrier.live, first.site, later.site)
    if first.retains and not stepped:
        return None
    store = holding_store(
        run, carrier, later.site if consumer is carrier else consumer.site or later.site, first, later
    )
    how = _how(first, carrier, consumer, store, depth)
    if later.assumed and not _needs_no_caller(how, carrier, store):
        return None
    if store and how == "computed-once":
        store = before_handing_on(run, store, carrier)
    span = carrier.site.statement_span if store is None else store.site.statement_span
    holder = ""
    if how == "persistent-write":
        span = carrier.site.span
    elif store and how == "carried":
        holder = holder_expression(store, first.site)
    others = ancestors(
        later.root,
        lambda child, parent: parent.live & stepped and parent is not carrier and first not in parent.passes,
    )
    only_route = bool(stepped or later.assumed) and not any(
        n.op == "leaf" and n.live & stepped for n in others
    )
    return GraphReused(
        span,
        how,
        spelling(store.target) if store else "",
        first.site.span,
        later.site.span,
        bool(first.retains),
        bool(store and store.in_tuple),
        holder=holder,
        only_route=only_route,
    )


def _how(
    first: LoggedBackward, carrier: Node, consumer: Node, store: LoggedStore | None, depth: int | None
) -> How:
    assert carrier.site is not None
    loop = first.site.loops[depth][0] if depth is not None else None
    if loop is not None and all(entry[0] != loop for entry in carrier.site.loops):
        return "computed-once"
    if store and store.how == "write":
        return "persistent-write"
    if store and store.how == "container":
        return "uncleared"
    adds = carrier.op in ("add", "sub") and consumer.op in ("add", "sub")
    return "running-loss" if adds and store and (store.data.scalar or carrier is first.root) else "carried"


def _needs_no_caller(how: How, carrier: Node, store: LoggedStore | None) -> bool:
    """State that a module carries may be reset by code that we cannot see; its weights are not."""
    if how == "persistent-write" and store:
        return store.data.leaf is not None or (
            carrier.op != "index" and isinstance(carrier.site and carrier.site.node, ast.Call)
        )
    if how != "computed-once" or store is None:
        return False
    function, attribute = store.site.frame.function, spelling(store.target).rpartition(".")[2]
    assignments = re.findall(rf"\.{re.escape(attribute)}\s*=[^=]", store.site.frame.source.bare_text)
    return function is not None and function.name == "__init__" and len(assignments) < 2


def _within_a_step(
    run: Run, usage: Usage, first: LoggedBackward, later: LoggedBackward, carrier: Node
) -> GraphReused | None:
    if first.retains or later.assumed or not nested(first.site.guard, later.site.guard):
        return None
    names = [spelling(store.target) for store in run.log.stores if store.node.may_be(carrier)]
    # The first loss is followed by a step of something else: it was not meant to train this part.
    own_step = usage.changed_between(first.reached, first.site, later.site)
    bystander = None
    if own_step and not own_step & carrier.live:
        bystander = first
    elif (own_step and _steps_only_others(run, later, carrier)) or _reruns_the_model(first, later, carrier):
        bystander = later
    if bystander and bystander.accumulates and (use := use_in(bystander, carrier, names)):
        return GraphReused(use[0], "undetached", use[1], first.site.span, later.site.span)
    return GraphReused(
        first.site.span, "shared", names[-1] if names else "", first.site.span, later.site.span
    )


def _reruns_the_model(first: LoggedBackward, later: LoggedBackward, carrier: Node) -> bool:
    """The later loss has a forward pass of its own through the same weights, so this is its target."""
    fresh = [
        node for node in later.came_from if node.is_model and node.site and node.site.time > first.site.time
    ]
    weights = union(parent.live for node in fresh for parent in node.parents if not parent.holds)
    return not carrier.live & ~weights & ~OPAQUE and carrier.live > OPAQUE


def _steps_only_others(run: Run, backward: LoggedBackward, carrier: Node) -> bool:
    steps = (e for e in run.log.events if e.kind == "step" and e.site.time > backward.site.time)
    stepped = union(step.leaves for step in steps if step.site.loops == backward.site.loops)
    return bool(stepped & backward.reached) and not stepped & carrier.live
