"""Every cut that lies between a backward and its leaves, whether or not it is a fault."""

from collections.abc import Iterator
from typing import NamedTuple

from gradsense.findings import Span
from gradsense.flow.graph import Node, ancestors, union
from gradsense.flow.places import Guard
from gradsense.flow.run import Run
from gradsense.verdicts.cuts.suspicion import INHERENT, RANKS


class StopOnRoute(NamedTuple):
    """The sets hold the names of leaves."""

    site: Span
    sink: Span  # the backward that its value reaches
    lost: frozenset[str]  # what lies behind it
    starved: frozenset[str]  # of those, what this backward does not reach when the stop runs
    untrained: frozenset[str]  # of those, what an optimizer holds and no backward reaches
    is_inherent: bool  # the operation has no slope, as a comparison has none
    is_optional: bool  # the backward reaches more on another branch
    edges: int  # the size of the graph that this backward does run through


def stops_of(run: Run) -> Iterator[StopOnRoute]:
    """The cuts before each backward of the run that has just ended."""

    def names(mask: int) -> frozenset[str]:
        return frozenset(leaf.name for leaf in run.leaves_in(mask))

    log = run.log
    held = union(optimizer.held for optimizer in log.optimizers)
    held |= union(event.leaves for event in log.events if event.kind == "step")
    untrained = held & ~union(backward.reached for backward in log.backwards) & ~log.escaped
    for backward in log.backwards:
        reached = {backward.site.guard: backward.root.live}
        graph = ancestors(backward.root, lambda child, parent: child.live and parent.live)
        edges = sum(bool(parent.live) for node in graph if node.live for parent in node.parents)
        for cut in run.cuts_in(backward.root.cuts):
            if (guard := cut.site.guard) not in reached:
                reached[guard] = _reached_under(backward.root, guard)
            starved = cut.lost & ~reached[guard]
            leaves = names(cut.lost), names(starved), names(starved & untrained)
            traits = RANKS.get(cut.how) == INHERENT, reached[guard] != backward.root.live
            yield StopOnRoute(cut.site.span, backward.site.span, *leaves, *traits, edges)


def _reached_under(root: Node, guard: Guard) -> int:
    """The leaves that a gradient may reach when these branches are taken."""

    def is_taken(child: Node, parent: Node) -> object:
        is_decided = child.condition in guard or -child.condition in guard
        return child.live and (not is_decided or parent is child.parents[child.condition not in guard])

    return union(node.live & ~union(p.live for p in node.parents) for node in ancestors(root, is_taken))
