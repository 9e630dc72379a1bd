"""Loss terms that a training step computes and then leaves out of its backward."""

from gradsense.facts.graph import ForgottenTerm
from gradsense.flow.graph import OPAQUE, Node, ancestors, depends_on
from gradsense.flow.library.operations import LOSSES
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site, span_of
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.verdicts.usage import Usage


def judge(run: Run, usage: Usage) -> None:
    """A tensor that is only logged looks the same, so there must be a sign that it was meant to train."""
    log = run.log
    if not log.complete or not usage.stepped:
        return
    never = usage.stepped & ~(usage.reached | usage.perhaps_held | log.escaped | log.explained | OPAQUE)
    unused = [s for s in log.stores if s.data.scalar and s.node.sure and s.site.loops and not s.node.passes]
    used = {store.site.statement for store in log.stores if store.node.passes}
    told: set[Node] = set()
    for store in sorted(unused, key=lambda store: (store.site.frame.depth, store.site.time)):
        backward = _next_backward(run, store.site)
        if backward is None or store.site.statement in used or store.node.live & log.escaped:
            continue
        if any(depends_on(cut.source, store.node) for cut in run.cuts_in(backward.root.cuts)):
            continue  # it is in the loss, behind a cut
        own = list(ancestors(store.node, lambda child, parent: parent.live and not parent.passes))
        gradient = next((node for node in own if node.op == "gradient" and node.site), None)
        starved = store.node.live & never if any(node.op in LOSSES for node in own) else 0
        is_built = gradient and not _is_passed_elsewhere(run, gradient)
        if told.isdisjoint(own) and (starved or is_built or _is_total(store.node, backward)):
            told.update(own)
            log.explained |= starved
            span, name = store.site.statement_span, spelling(store.target)
            built = span_of(gradient.site if gradient else None)
            run.facts.append(ForgottenTerm(span, name, run.names_of(starved), backward.site.span, built))


def _is_total(node: Node, backward: LoggedBackward) -> bool:
    """It adds a term to what is then differentiated alone."""
    rest = [term for term in node.parents if term is not backward.root and term.sure]
    if node.op != "add" or backward.root not in node.parents or not rest:
        return False
    own = ancestors(rest[0], lambda child, parent: parent.live and child.op in ("add", "mul", "div"))
    return not any(term.passes for term in own)


def _next_backward(run: Run, site: Site) -> LoggedBackward | None:
    """That of the same step."""
    later = (b for b in run.log.backwards if b.accumulates and b.site.time > site.time and b.site.loops)
    backward = next(later, None)
    return backward if backward and site.loops[: len(backward.site.loops)] == backward.site.loops else None


def _is_passed_elsewhere(run: Run, gradient: Node) -> bool:
    """A helper that always builds the graph is also used for numbers that are only reported."""
    assert gradient.site is not None
    place = gradient.site.node
    return any(
        n.op == "gradient" and n.site and n.site.node is place for b in run.log.backwards for n in b.came_from
    )
