"""Which training steps a run followed from model to optimizer, and the gaps that touch each."""

from collections.abc import Callable, Iterable, Iterator

from gradsense.flow.gaps import Gap, LoggedGap, TrainingStep
from gradsense.flow.graph import OPAQUE, Leaf, Node, ancestors, union
from gradsense.flow.log import LoggedBackward
from gradsense.flow.run import Run


def steps_of(run: Run) -> Iterator[TrainingStep]:
    """The training steps of the run that has just ended, with how far each was followed."""
    log = run.log
    updates = [e for e in log.events if e.kind == "update" or (e.kind == "step" and e.optimizer)]
    stepped = union(event.leaves for event in updates) | log.stepped_by_framework
    by_place: dict[object, list[LoggedBackward]] = {}
    for backward in log.backwards:
        by_place.setdefault(backward.site.node, []).append(backward)
    for same in by_place.values():
        backward = same[0]
        if backward.assumed or backward.inner or not backward.accumulates:
            continue
        behind = union(other.reached for other in same)
        behind |= union(cut.lost for cut in run.cuts_in(union(other.root.cuts for other in same)))
        if not behind & stepped and _is_for_inspection(run, behind):
            continue
        in_sight = union(leaf.bit for leaf in run.leaves_in(behind & ~OPAQUE) if _is_in_sight(leaf))
        concerned = (behind | union(o.held for o in log.optimizers if o.held & behind)) & ~OPAQUE
        gaps = [gap for gap, leaves in log.gaps.items() if leaves & concerned or leaves < 0]
        gaps += _on_the_way(backward, lambda _, parent: parent.live > OPAQUE)
        if not in_sight and not gaps:  # the last thing that it came through may be the model
            gaps += _on_the_way(backward, lambda child, _: not child.gap)
        if not behind & stepped and not (log.managed_elsewhere | log.presumed_steps) & behind:
            gaps.append(("no-optimizer", backward.site.frame.source, backward.site.node))
        followed = bool(in_sight & stepped)
        if not followed and not gaps:
            gaps.append(("unknown-value", backward.site.frame.source, backward.site.node))
        found = {Gap(source.span(node), reason) for reason, source, node in gaps}
        yield TrainingStep(backward.site.span, followed, tuple(sorted(found)))


def _is_for_inspection(run: Run, behind: int) -> bool:
    """Whether the gradient is only looked at, as an attack's is, or the program plainly trains nothing."""
    log = run.log
    is_whole = log.kind == "program" and log.complete and not behind & (OPAQUE | log.managed_elsewhere)
    return not log.optimizers and not log.presumed_steps and (is_whole or bool(behind & log.asked))


def _is_in_sight(leaf: Leaf) -> bool:
    """Whether enough is known of a leaf. For another package's model, that its output depends on it."""
    return leaf.gap is None or leaf.gap[0] == "installed-code"


def _on_the_way(backward: LoggedBackward, follow: Callable[[Node, Node], object]) -> list[LoggedGap]:
    return [node.gap for node in ancestors(backward.root, follow) if node.gap]


def combined(steps: Iterable[TrainingStep]) -> list[TrainingStep]:
    """One step for each place. A reading that followed it makes up for those that did not."""
    by_site: dict[object, TrainingStep] = {}
    for step in sorted(steps, key=lambda step: not step.followed):
        known = by_site.setdefault(step.site, step)
        if known is not step and known.followed == step.followed:
            by_site[step.site] = known._replace(gaps=tuple(sorted({*known.gaps, *step.gaps})))
    return sorted(by_site.values())
