from collections.abc import Iterator

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import is_constant, keyword, need
from gradsense.rules.loop.ledger import contradicts, names_of, stepped_leaves, touched
from gradsense.rules.loop.statements import optimizer_text, statement_of
from gradsense.rules.rule import Rule


class _Pass:
    """One backward, and the steps that go on to use its gradients."""

    def __init__(self, index: int, backward: Event) -> None:
        self.index, self.backward, self.leaves = index, backward, backward.leaves
        self.steps: dict[int | None, tuple[int, Event]] = {}


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    if len({event.optimizer for event in timeline.events if event.kind == "step"}) < 2:
        return
    held = stepped_leaves(timeline)
    steps = _sources_of_steps(timeline, held)
    shared = {
        _identity(item.backward, held) for _, sources in steps for item in sources if len(item.steps) > 1
    }
    reported = set()
    for step, sources in steps:
        own = [item for item in sources if _identity(item.backward, held) not in shared]
        for stray in sources if own else ():
            for at, other in stray.steps.values():
                key = stray.backward.site, step.site
                if key in reported or other.leaves & step.leaves:
                    continue
                if _is_meant_for(timeline, other, at, stray, own[0]) and not _shares_a_trunk(
                    context, own[0], stray
                ):
                    reported.add(key)
                    yield _finding(timeline, context, stray, own[0], step, other)


def _identity(backward: Event, held: int) -> tuple[Span, int]:
    """A key for one loss: its site and the held parameters that it reaches."""
    # One helper may run the backward of several losses.
    return backward.site, backward.leaves & held


def _sources_of_steps(timeline: Timeline, held: int) -> list[tuple[Event, list[_Pass]]]:
    live: dict[object, _Pass] = {}
    steps = []
    cleared = 0
    for index, event in enumerate(timeline.events):
        if event.kind == "backward":
            live[_identity(event, held), event.guard] = _Pass(index, event)
            continue
        reached = [
            p
            for p in live.values()
            if p.leaves & touched(event) and not contradicts(event.guard, p.backward.guard)
        ]
        if event.kind in ("clear", "assign", "unknown"):
            cleared |= event.leaves
            for item in reached:
                item.leaves &= ~touched(event)
        elif event.kind == "step":
            # A second step on the same gradients is a missing clear, which has its own rule.
            sources = sorted(
                (item for item in reached if event.optimizer not in item.steps), key=lambda item: item.index
            )
            steps.append((event, sources))
            for item in sources:
                item.steps[event.optimizer] = index, event
    return [(step, sources) for step, sources in steps if step.leaves & cleared]


def _is_meant_for(timeline: Timeline, other: Event, stepped_at: int, stray: _Pass, own: _Pass) -> bool:
    """Whether the code sets this backward apart for the other optimizer, rather than sharing it."""
    if contradicts(stray.backward.guard, own.backward.guard) or own.backward.leaves & other.leaves:
        return False
    if stepped_at < own.index:
        return True
    between = timeline.events[own.index : stray.index]
    return any(event.kind == "clear" and event.leaves & other.leaves for event in between)


@optional
def _shares_a_trunk(context: Context, own: _Pass, stray: _Pass) -> bool:
    """Whether the first backward keeps its graph for the other, which thus trains the same trunk."""
    call = context.code(own.backward.site).call_at(own.backward.site, "backward")
    is_kept = is_constant(need(keyword(call, "retain_graph")).value, True)
    return is_kept and own.index < stray.index


def _finding(
    timeline: Timeline, context: Context, stray: _Pass, own: _Pass, step: Event, other: Event
) -> Finding:
    between = timeline.events[own.index : stray.index]
    clears = [event for event in between if event.kind == "clear" and event.optimizer == other.optimizer]
    return RULE.finding(
        stray.backward.site,
        f"this backward is meant for another optimizer, but also adds to the gradients of "
        f"{names_of(timeline, stray.backward.leaves & step.leaves)}, which are then trained on both losses",
        related=[
            (own.backward.site, "their own loss is differentiated here"),
            (step.site, "this step uses the sum"),
        ],
        fixes=[
            _clear_first(context.code(step.site), own.backward, step) if stray.index < own.index else None,
            _limit_inputs(context.code(stray.backward.site), stray.backward, [*clears, other][0]),
        ],
        advice="clear each optimizer just before its own backward and step it just after, "
        "or pass `inputs=` to `backward()`",
        severity="warning",
    )


@optional
def _clear_first(code: Code, backward: Event, step: Event) -> Fix:
    patch = Patch(code)
    line = f"{optimizer_text(code, step)}.zero_grad()"
    patch.insert_before(need(code.sibling(statement_of(code, step), code.statement_at(backward.site))), line)
    return patch.fix(f"Call `{line}` just before its own backward")


@optional
def _limit_inputs(code: Code, backward: Event, other: Event) -> Fix:
    patch = Patch(code)
    call = code.call_at(backward.site, "backward")
    need(other.optimizer is not None and patch.can_use(code.call_at(other.site, "step", "zero_grad"), call))
    need(not keyword(call, "inputs") and not call.args)
    optimizer = optimizer_text(code, other)
    inputs = f'[p for group in {optimizer}.param_groups for p in group["params"] if p.requires_grad]'
    patch.add_argument(call, f"inputs={inputs}")
    return patch.fix(f"Limit this backward to the parameters of `{optimizer}`")


RULE = Rule(
    name="gradient-leak",
    family="loop",
    severity="warning",
    summary="One optimizer steps on gradients from a loss that was meant for another.",
    explanation="""
`backward()` fills the `.grad` of every parameter that the loss runs through, whichever optimizer holds it. A
generator's loss runs through the discriminator, and an actor's through the critic. If that gradient is still
there when the other optimizer steps, that network is also trained to help its opponent.

Clear each optimizer just before its own backward, and step it before the next backward.
""",
    bad="""
import torch

actor, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
actor_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
for states in torch.randn(3, 8, 4):
    actor_optimizer.zero_grad()
    critic_optimizer.zero_grad()
    (-critic(actor(states)).mean()).backward()
    actor_optimizer.step()
    (critic(states) - 1).square().mean().backward()
    critic_optimizer.step()
""",
    corrections={
        "    critic_optimizer.zero_grad()\n": "",
        "actor_optimizer.step()": "actor_optimizer.step()\n    critic_optimizer.zero_grad()",
    },
    check=check,
)
