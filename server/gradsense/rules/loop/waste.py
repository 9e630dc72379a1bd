"""Backward calls whose gradients are cleared without anything having used them."""

import ast
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import optional
from gradsense.rules.editing.syntax import assignment, calls, need, number, path, walk
from gradsense.rules.loop.ledger import contradicts, touched
from gradsense.rules.loop.statements import closure_of


class Waste(NamedTuple):
    backward: Event
    clear: Event
    step: Event  # the step that should have used them


class _Open:
    """A backward whose gradients nothing has used yet."""

    def __init__(self, index: int, backward: Event) -> None:
        self.index, self.backward, self.leaves = index, backward, backward.leaves
        self.clear: tuple[int, Event] | None = None
        self.skipped: Event | None = None  # a step that runs only every few iterations


def wasted(timeline: Timeline, context: Context) -> Iterator[Waste]:
    events = timeline.events
    # A live clip may be a check for infinite gradients, after which the batch is dropped on purpose.
    uses = ("step", "update", "read", "assign", "unknown", *(("clip", "unscale") if context.live else ()))
    waiting: dict[object, _Open] = {}
    lost: dict[Span, _Open] = {}
    stepped: dict[Span, int] = {}  # the backwards that a step has used, each with its other leaves
    last_seen = {event.site: index for index, event in enumerate(events) if event.kind == "backward"}
    for index, event in enumerate(events):
        if event.kind == "backward":
            if (earlier := waiting.get((event.site, event.guard))) and earlier.clear:
                lost.setdefault(event.site, earlier)
            waiting[event.site, event.guard] = _Open(index, event)
            continue
        for key, item in list(waiting.items()):
            if not item.leaves & touched(event) or contradicts(event.guard, item.backward.guard):
                continue
            is_certain = set(event.guard) <= set(item.backward.guard)
            if event.kind == "clear" and (is_certain or _opens_last_batch(timeline, index, item)):
                item.clear = item.clear or (index, event)
                item.leaves &= ~event.leaves
            elif event.kind == "step" and not is_certain and modulus(context, event):
                item.skipped = event
            elif event.kind in uses:
                del waiting[key]
                if event.kind == "step":
                    site = item.backward.site
                    stepped[site] = stepped.get(site, 0) | item.backward.leaves & ~event.leaves
    for item in waiting.values():
        if item.clear:
            lost.setdefault(item.backward.site, item)
    for site, item in lost.items():
        if not item.backward.leaves & ~stepped.get(site, 0):
            continue  # what it is there to train has been frozen since, which is not the fault of the clear
        index, clear = need(item.clear)
        later = (
            (at, e)
            for at, e in enumerate(events[index:], index)
            if e.kind == "step" and e.leaves & clear.leaves & item.backward.leaves
        )
        at, step = next(later, (0, None))
        if item.skipped:
            if _loops(clear) == _loops(item.backward) and not _is_schedule(
                timeline, context, item.backward, item.skipped
            ):
                yield Waste(item.backward, clear, item.skipped)
        elif (
            step
            and not contradicts(step.guard, item.backward.guard)
            and not _runs_closure(context, clear, step)
        ):
            # A backward that only warms up, before training starts, is not wasted.
            recurs = site in stepped or last_seen[site] > at
            if recurs and not (
                modulus(context, step) and _is_schedule(timeline, context, item.backward, step)
            ):
                yield Waste(item.backward, clear, step)


def _opens_last_batch(timeline: Timeline, index: int, item: _Open) -> bool:
    """Whether this clear shares the step's condition, but comes before the backward that they enclose."""
    clear = timeline.events[index]
    if not item.skipped or (item.skipped.guard, item.skipped.loops) == (clear.guard, clear.loops):
        return False  # wherever this clear runs, the step before it has run too
    rest = (e for e in islice(timeline.events, index + 1, None) if e.leaves & clear.leaves)
    backward, step = (next((e for e in rest if e.kind == kind), None) for kind in ("backward", "step"))
    if not (backward and step):
        return False
    repeats = (backward.site, step.site) == (item.backward.site, item.skipped.site)
    return repeats and (step.guard, step.loops) == (clear.guard, clear.loops)


def _runs_closure(context: Context, clear: Event, step: Event) -> bool:
    """Whether the step runs a closure, as LBFGS does many times, using the gradients of each run."""
    is_inside_a_trainer = clear.site == step.site
    return is_inside_a_trainer or bool(closure_of(context.code(step.site), step))


def _loops(event: Event) -> list[int]:
    return [loop for loop, _ in event.loops]


@optional
def modulus(context: Context, step: Event) -> str:
    """`n`, for a step that `if i % n == 0` lets through, or `if count == n` where the count starts again."""
    if step.period:
        return step.period
    code = context.code(step.site)
    statement = code.statement_at(step.site)
    skips = [
        item
        for item in code.before(statement)
        if isinstance(item, ast.If) and isinstance(item.body[-1], ast.Continue)
    ]
    tests = [code.origin(branch.test) for branch in (*code.within(statement, ast.If), *skips)]
    periods = [node.right for node in walk(tests, ast.BinOp) if isinstance(node.op, ast.Mod)]
    for branch in code.within(statement, ast.If):
        periods += [
            test.comparators[0]
            for test in walk(branch.test, ast.Compare)
            if isinstance(test.ops[0], ast.Eq | ast.GtE) and _counts_batches(code, branch, path(test.left))
        ]
    return code.text(need(periods)[0])


def is_periodic(context: Context, event: Event) -> bool:
    """Whether the event comes only every few iterations."""
    return modulus(context, event) not in (None, "1")


def _counts_batches(code: Code, branch: ast.If, name: str) -> bool:
    """Whether the variable goes up by one before the branch, which sets it to zero."""
    increments = [item for item in code.before(branch) if isinstance(item, ast.AugAssign)]
    resets = filter(None, map(assignment, branch.body))
    return any(path(item.target) == name and number(item.value) == 1 for item in increments) and any(
        path(target) == name and number(value) == 0 for target, value in resets
    )


def _is_schedule(timeline: Timeline, context: Context, backward: Event, step: Event) -> bool:
    """Whether a rare step is meant: another optimizer has another rhythm, and the loss is not averaged."""
    others = {e.site: e for e in timeline.events if e.kind == "step" and e.optimizer != step.optimizer}
    if all(modulus(context, other) == modulus(context, step) for other in others.values()):
        return False
    code = context.code(backward.site)
    statement = code.find(backward.site, ast.stmt)
    divisions = [
        node
        for node in walk(code.block(statement) if statement else [], ast.BinOp)
        if isinstance(node.op, ast.Div)
    ]
    return modulus(context, step) not in [code.text(node.right) for node in divisions]


@optional
def step_is_outside(context: Context, waste: Waste) -> ast.For | ast.While:
    """The loop that clears and backpropagates, where the step has slipped out below it."""
    code = context.code(waste.step.site)
    loop = need(code.loops(code.statement_at(waste.backward.site)))[0]
    need(
        code.holds(loop, code.statement_at(waste.clear.site))
        and code.statement_at(waste.step.site) in code.after(loop)
    )
    need(
        not any(
            isinstance(node.op, ast.Div)
            for node in walk(loop, ast.BinOp)
            if calls(code.statement(node), "backward")
        )
    )
    return loop
