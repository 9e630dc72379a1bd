"""Optimizers that step what they should not, or that start afresh each time."""

from itertools import permutations

from gradsense.facts.parameters import FreezeUndone, RebuiltOptimizer, Unoptimized
from gradsense.flow.graph import OPAQUE
from gradsense.flow.places import repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.values import Instance
from gradsense.flow.verdicts.usage import Usage


def judge(run: Run, usage: Usage) -> None:
    _swapped_optimizers(run, usage)
    _undone_freezes(run, usage)
    _rebuilt_optimizers(run, usage)


def _swapped_optimizers(run: Run, usage: Usage) -> None:
    """Two optimizers that each step after the loss of the other's model."""
    fed: dict[Instance, int] = {}
    for backward, optimizer in usage.next_optimizer.items():
        fed[optimizer] = fed.get(optimizer, 0) | backward.reached
    idle = [o for o, reached in fed.items() if not (reached & o.held or o.incomplete or o.held & OPAQUE)]
    for one, other in permutations(idle, 2):
        if fed[one] & other.held and fed[other] & one.held:
            run.log.explained |= one.held
            run.facts.append(
                Unoptimized(one.site.span, "wrong-model", run.names_of(other.held), one.site.span)
            )


def _undone_freezes(run: Run, usage: Usage) -> None:
    for leaf in run.leaves_in(usage.reached):
        if leaf.replaced_frozen and not leaf.frozen_at:
            frozen, site = leaf.replaced_frozen
            run.facts.append(FreezeUndone(site.statement_span, "replaced", (leaf.name,), frozen.span))


def _rebuilt_optimizers(run: Run, usage: Usage) -> None:
    """One that takes several steps before it is dropped belongs to a phase, a client or an inner loop.

    Weights that are set by hand, as in federated learning, rightly start afresh.
    """
    earlier: dict[object, Instance] = {}
    for optimizer in run.log.optimizers:
        site = optimizer.site
        last, earlier[site.node] = earlier.get(site.node), optimizer
        if last is None or not optimizer.has_state:
            continue
        if not (same := last.held & optimizer.held) or same & usage.written:
            continue
        steps = [e.site for e in run.log.events if e.kind == "step" and e.optimizer is last]
        is_single = len(steps) == 1 and steps[0].loops == last.site.loops and not last.site.guard
        if is_single and repeating_loop(last.site.loops, site.loops) is not None:
            run.facts.append(RebuiltOptimizer(site.span, optimizer.builtin, run.names_of(same)))
