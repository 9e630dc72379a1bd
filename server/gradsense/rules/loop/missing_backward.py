import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.parameters import BadClosure
from gradsense.facts.timeline import Timeline
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import calls, need, reads, receiver, shaped, walk
from gradsense.rules.loop import bad_closure
from gradsense.rules.loop.idle import Idle, idle_steps
from gradsense.rules.loop.ledger import names_of
from gradsense.rules.loop.statements import (
    before_preparations,
    closure_of,
    loss_before,
    statement_of,
    uncalled,
)
from gradsense.rules.rule import Rule


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    for idle in idle_steps(timeline, context):
        if idle.why != "no-backward" or not _is_evident(timeline, context, idle):
            continue
        if closure := _closure(context.code(idle.step.site), idle):
            yield from bad_closure.check(BadClosure(closure, "no-backward"), context)
            continue
        yield from uncalled(context, idle.step, "backward") or [
            RULE.finding(
                idle.step.site,
                "this step changes nothing: "
                f"no `backward()` has given {names_of(timeline, idle.step.leaves)} a gradient",
                related=[
                    (
                        idle.forward and idle.forward.site,
                        "this is computed from them, and never differentiated",
                    )
                ],
                fixes=[_add_backward(context.code(idle.step.site), idle)],
                advice="call `loss.backward()` between the forward pass and the step",
            )
        ]


@optional
def _closure(code: Code, idle: Idle) -> Span:
    closure = shaped(code.function_for(need(closure_of(code, idle.step))), ast.FunctionDef)
    need(not calls(closure, "backward"))
    return code.span(closure)


def _is_evident(timeline: Timeline, context: Context, idle: Idle) -> bool:
    """Whether the step evidently lacks a backward."""
    # A backward that runs and does not reach these leaves is a cut, or a branch yet to be taken.
    if any(event.kind == "backward" for event in idle.since_any_step) or context.sites(BadClosure):
        return False
    if not any(event.kind == "backward" for event in timeline.events):
        return bool(idle.forward or timeline.whole or context.live) and not _backward_in_sight(context, idle)
    return bool(_has_own_loss(context, idle))


@optional
def _backward_in_sight(context: Context, idle: Idle) -> bool:
    code = context.code(idle.step.site)
    step = code.statement_at(idle.step.site)
    own = list(takewhile(lambda item: not calls(item, "step"), reversed(code.before(step))))
    is_set_by_hand = any(
        node.attr == "grad" and isinstance(node.ctx, ast.Store) and calls(own, "grad")
        for node in walk(own, ast.Attribute)
    )
    return is_set_by_hand or bool(calls(own, "backward", "manual_backward"))


@optional
def _has_own_loss(context: Context, idle: Idle) -> bool:
    code = context.code(idle.step.site)
    step = code.statement_at(idle.step.site)
    loss = loss_before(code, step)
    return not _backward_in_sight(context, idle) and not any(
        loss in reads(item) for item in code.before(step) if calls(item, "backward")
    )


@optional
def _add_backward(code: Code, idle: Idle) -> Fix:
    patch = Patch(code)
    step = statement_of(code, idle.step)
    loss = loss_before(code, step)
    if idle.step.scaled:
        loss = f"{code.text(receiver(code.call_at(idle.step.site, 'step')))}.scale({loss})"
    patch.insert_before(before_preparations(code, step), f"{loss}.backward()")
    return patch.fix(f"Call `{loss}.backward()` before the step")


RULE = Rule(
    name="missing-backward",
    family="loop",
    severity="error",
    summary="An optimizer steps, but no `backward()` has computed its gradients.",
    explanation="""
Computing the loss does not compute its gradients. `step()` reads each parameter's `.grad` and silently skips
those that have none, so the loop runs and the model stays at its first weights.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    loss = model(batch).square().mean()
    optimizer.step()
""",
    corrections={"    optimizer.step()": "    loss.backward()\n    optimizer.step()"},
    check=check,
)
