"""The optimizers of a root, with what their steps follow."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from gradsense.flow.export.numbering import RootNumbering, basis_at, count
from gradsense.flow.export.references import expressions
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, union
from gradsense.flow.log import Log
from gradsense.flow.places import Site, repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance
from gradsense.trace import SETTLED, Optimizer
from gradsense.trace.optimizers import Reference


class _Step(NamedTuple):
    site: Site
    follows: int  # the leaves reached by the last backward calls that no step came between
    is_empty: bool


def export(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[Optimizer]:
    log = run.log
    steps_of = _steps(log)
    cleared = {event.optimizer for event in log.events if event.kind == "clear"}
    earlier: dict[object, Site] = {}
    for optimizer in log.optimizers:
        site, steps = optimizer.site, steps_of.get(optimizer, [])
        last, earlier[site.node] = earlier.get(site.node), site
        is_remade = last is not None and repeating_loop(last.loops, site.loops) is not None
        taken = count((step.site for step in steps), site.loops)
        empty = [step.site for step in takewhile(lambda step: step.is_empty, reversed(steps))]
        follows = union(step.follows for step in steps)
        yield Optimizer(
            optimizer.name,
            numbering.of(optimizer.held),
            basis_at(site),
            site.span,
            site.time,
            optimizer.builtin,
            may_hold_more=optimizer.incomplete or bool(optimizer.held & OPAQUE) or not log.complete,
            has_state=optimizer.has_state,
            is_restored=optimizer.pretrained,
            is_cleared=optimizer in cleared,
            references=tuple(_references(site, follows & usage.neglected & ~usage.presumed, run, numbering)),
            steps_of_each=(taken,) * (SETTLED if is_remade else 1),
            stepped_at=steps[-1].site.span if steps else None,
            follows=numbering.of(follows),
            empty_steps=taken if len(empty) == len(steps) else min(count(empty, site.loops), taken - 1),
        )


def _steps(log: Log) -> dict[Instance, list[_Step]]:
    found: dict[Instance, list[_Step]] = {}
    seen: dict[Instance, int] = {}  # how many backward calls had run at each one's last step
    reached: list[int] = []
    follows, has_stepped = 0, False
    for event in log.events:
        if event.backward:
            reached.append(event.backward.reached)
            follows, has_stepped = reached[-1] | (0 if has_stepped else follows), False
        elif event.kind == "step" and (optimizer := event.optimizer):
            is_fed = any(mask & optimizer.held for mask in (follows, *reached[seen.get(optimizer, 0) :]))
            found.setdefault(optimizer, []).append(_Step(event.site, follows, not is_fed))
            seen[optimizer], has_stepped = len(reached), True
    return found


def _references(site: Site, leaves: int, run: Run, numbering: RootNumbering) -> Iterator[Reference]:
    """The expressions, valid at `site`, for these leaves and the modules around them."""
    if not leaves:
        return
    for leaf in run.leaves_in(leaves):
        numbering.owner(leaf)
    for text, value in expressions(site.frame):
        if type(value) is Instance and value in numbering.modules:
            yield Reference(text, module=numbering.modules[value])
        elif type(value) is Data and value.leaf and value.leaf.bit & leaves:
            yield Reference(text, parameter=numbering.of(value.leaf.bit)[0])
