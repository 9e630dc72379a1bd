"""Optimizer steps that never find a gradient, and why."""

from collections.abc import Iterable, Sequence
from itertools import dropwhile, takewhile
from typing import Literal, NamedTuple

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Span
from gradsense.rules.context import Context
from gradsense.rules.editing.patch import optional
from gradsense.rules.editing.syntax import calls, writes
from gradsense.rules.loop.ledger import Chains, contradicts, touched
from gradsense.rules.loop.statements import loss_before


class Idle(NamedTuple):
    why: Literal["wiped", "early", "no-backward"]
    step: Event
    backward: Event | None = None
    clear: Event | None = None
    forward: Event | None = None
    since_any_step: Sequence[Event] = ()


def idle_steps(timeline: Timeline, context: Context) -> list[Idle]:
    gradients = Chains()
    places: dict[tuple[Span, int | None], list[int]] = {}
    busy = set()
    for index, event in enumerate(timeline.events):
        if event.kind in ("backward", "assign", "unknown"):
            gradients.start(event)
        elif event.kind == "clear":
            gradients.erase(event)
        elif event.kind == "step" and event.leaves and (key := (event.site, event.optimizer)) not in busy:
            places.setdefault(key, []).append(index)
            if gradients.can_continue(event):
                busy.add(key)
    found = (
        _explain(timeline.events, indices, context) for key, indices in places.items() if key not in busy
    )
    return [idle for idle in found if idle]


def _explain(events: Sequence[Event], indices: list[int], context: Context) -> Idle | None:
    step = events[indices[0]]

    def concerning(span: Iterable[Event]) -> list[Event]:
        return [
            event
            for event in span
            if touched(event) & step.leaves and not contradicts(event.guard, step.guard)
        ]

    def until_a_step(span: Iterable[Event]) -> list[Event]:
        return list(takewhile(lambda event: event.kind != "step", span))

    def latest(kind: str, span: list[Event]) -> Event | None:
        return next((event for event in span if event.kind == kind), None)

    # Latest first, and past the other optimizers that one loop steps.
    earlier = dropwhile(lambda event: event.site == step.site, reversed(events[: indices[0]]))
    before = until_a_step(concerning(earlier))
    after = concerning(events[indices[0] + 1 :])
    if latest("unknown", before):
        return None
    if backward := latest("backward", before):
        since = before[: before.index(backward)]
        clear = latest("clear", since[::-1])
        if clear and not _computes_between(context, clear, step):
            return Idle("wiped", step, backward, clear)
    elif (backward := latest("backward", until_a_step(after))) and not _is_stepped(events, backward, step):
        return Idle("early", step, backward) if len(indices) > 1 or not latest("step", after) else None
    if len(indices) == 1 and latest("step", after):
        return None  # a step before training, to settle a scheduler or to make the optimizer's state
    return Idle(
        "no-backward",
        step,
        None,
        None,
        latest("forward", before),
        until_a_step(reversed(events[: indices[-1]])),
    )


def _is_stepped(events: Sequence[Event], backward: Event, idle: Event) -> bool:
    """Whether that backward is there for another step."""
    leaves = backward.leaves
    for event in events[events.index(backward) + 1 :]:
        if event.kind == "clear":
            leaves &= ~event.leaves
        elif event.kind == "step" and (event.optimizer == idle.optimizer or event.leaves & leaves):
            return (event.site, event.optimizer) != (idle.site, idle.optimizer)
    return False


@optional
def _computes_between(context: Context, clear: Event, step: Event) -> bool:
    """Whether a loss is computed between the clear and the step, with no backward of its own."""
    code = context.code(step.site)
    statement = code.statement_at(step.site)
    between = code.between(code.statement_at(clear.site), statement)
    return loss_before(code, statement) in writes(between) and not calls(between, "backward")
