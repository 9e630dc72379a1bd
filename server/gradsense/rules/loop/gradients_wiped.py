import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.graph import Cut
from gradsense.facts.timeline import Timeline
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import Loop, calls, need, position, reads, shaped, walk
from gradsense.rules.editing.tensors import end_of_step
from gradsense.rules.loop.idle import idle_steps
from gradsense.rules.loop.ledger import names_of
from gradsense.rules.loop.statements import statement_of
from gradsense.rules.loop.waste import Waste, is_periodic, step_is_outside, wasted
from gradsense.rules.rule import Rule


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    idle = idle_steps(timeline, context)
    for found in idle:
        if found.backward and found.clear:
            yield _finding(timeline, context, Waste(found.backward, found.clear, found.step), always=True)
    explained = {event.site for found in idle for event in (found.step, found.backward) if event}
    is_cut = any(cut.cost == "parameters" for cut in context.facts(Cut))  # its backward then seems idle
    for waste in () if is_cut else wasted(timeline, context):
        if timeline.of_optimizers and not is_periodic(context, waste.step):
            continue  # that backward may be there for other gradients than the optimizer's
        if _is_for_a_hook(timeline, context, waste):
            continue
        if explained.isdisjoint((waste.step.site, waste.backward.site)) and not step_is_outside(
            context, waste
        ):
            yield _finding(timeline, context, waste, always=False)


def _is_for_a_hook(timeline: Timeline, context: Context, waste: Waste) -> bool:
    """Whether the backward may be run only for a hook, as for a class activation map."""
    others = {event.site for event in timeline.events if event.kind == "backward"} - {waste.backward.site}
    hooks = ("register_hook", "register_backward_hook", "register_full_backward_hook", "retain_grad")
    return bool(others and calls(context.code(waste.backward.site).tree, *hooks))


def _finding(timeline: Timeline, context: Context, waste: Waste, *, always: bool) -> Finding:
    backward, clear, step = waste
    outcome = "so the step changes nothing" if always else "so the losses that they came from train nothing"
    return RULE.finding(
        clear.site,
        f"this clears gradients of {names_of(timeline, backward.leaves & step.leaves)} that no step has "
        f"used, {outcome}",
        related=[(backward.site, "they are computed here"), (step.site, "this step never sees them")],
        fixes=[_move_clear(context.code(clear.site), waste)],
        advice="clear once per step: after `step()`, "
        "or before the first `backward()` that the step should use",
        severity="error" if always else "warning",
    )


@optional
def _move_clear(code: Code, waste: Waste) -> Fix:
    patch = Patch(code)
    clear = code.with_its_loops(shaped(statement_of(code, waste.clear), ast.Expr))
    step, backward = code.find(waste.step.site, ast.stmt), code.find(waste.backward.site, ast.stmt)
    step = code.with_its_loops(step) if step else None
    first = code.sibling(clear, backward) if backward else None
    stepping = code.sibling(clear, step) if step else None
    is_conditional = step is not None and (stepping not in (None, step) or _skips(code, clear, step))
    same = [call for call in calls(code.scope(clear), "zero_grad") if code.text(call) == code.text(clear)]
    if step and any(
        code.statement(call) in code.after(step) and not code.holds(clear, call) for call in same
    ):
        patch.delete(clear)
        return patch.fix("Remove this clear: the one after the step is enough")
    if first in code.before(clear) and not is_conditional:
        earliest = [
            first,
            *takewhile(lambda item: not calls(item, "step"), reversed(code.before(need(first)))),
        ]
        if any(code.statement(call) in earliest for call in same):
            patch.delete(clear)
            return patch.fix("Remove this clear: the earlier one is enough")
        patch.move_before(
            clear, [item for item in earliest if item and (item is first or calls(item, "backward"))][-1]
        )
        return patch.fix("Clear before the backward")
    if (
        first is backward
        and step
        and isinstance(loop := code.parent(clear), Loop)
        and step in code.after(loop)
    ):
        patch.move_before(clear, loop)
        return patch.fix("Clear once, before the loop that accumulates")
    need(step and patch.can_use(clear, step))
    end = end_of_step(code, code.with_its_loops(statement_of(code, waste.step)))
    if isinstance(branch := code.parent(clear), ast.If) and branch.body == [clear] and not branch.orelse:
        need(isinstance(clear, ast.Expr))
        patch.delete(branch)
        patch.insert_after(end, code.text(clear))
    else:
        stepped = {name.removesuffix(".step") for name in reads(code.block(end)) if name.endswith(".step")}
        neighbours = [*code.before(clear)[-1:], *code.after(clear)[:1]]
        companions = [item for item in neighbours if code.text(item).removesuffix(".zero_grad()") in stepped]
        patch.insert_after(end, patch.take(sorted([clear, *companions], key=position)))
    return patch.fix("Clear after the step")


def _skips(code: Code, clear: ast.stmt, step: ast.stmt) -> bool:
    return step in code.after(clear) and any(walk(code.between(clear, step), ast.Continue))


RULE = Rule(
    name="gradients-wiped",
    family="loop",
    severity="error",
    summary="Gradients are cleared after their backward, before any step has used them.",
    explanation="""
`zero_grad()` between `backward()` and `step()` throws the gradients away, and the optimizer skips parameters
that have none. The same happens to most batches when gradients are accumulated over several iterations but
cleared in each. Clearing between the forward pass and the backward, or after the step, is right.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.zero_grad()
    optimizer.step()
""",
    corrections={"loss.backward()\n    optimizer.zero_grad()": "optimizer.zero_grad()\n    loss.backward()"},
    check=check,
)
