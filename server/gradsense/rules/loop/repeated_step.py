import ast
from collections.abc import Iterator

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import shaped
from gradsense.rules.loop.ledger import Chains, names_of
from gradsense.rules.loop.statements import optimizer_text, statement_of
from gradsense.rules.rule import Rule


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    fresh, used = Chains(), Chains()
    for event in timeline.events:
        if event.kind == "step":
            for chain in used.extended(event):
                if chain.certain and _is_written_twice(context, chain.events[0], event):
                    yield _finding(timeline, context, chain.events[0], event)
            if fresh.can_continue(event):
                used.start(event)
        elif event.kind in ("backward", "assign", "clear", "unknown"):
            used.erase(event._replace(leaves=-1))
            (fresh.erase if event.kind == "clear" else fresh.start)(event)


@optional
def _is_written_twice(context: Context, first: Event, second: Event) -> bool:
    """Whether the text steps one optimizer twice in a block."""
    # A wrapper that steps the optimizer inside it, or a loop over optimizers, only looks like two steps.
    code = context.code(second.site)
    earlier, later = statement_of(code, first), statement_of(code, second)
    is_same = optimizer_text(code, first) == optimizer_text(code, second)
    return first.optimizer == second.optimizer and is_same and earlier in code.before(later)


def _finding(timeline: Timeline, context: Context, first: Event, second: Event) -> Finding:
    spare, kept = (first, second) if second.scaled and not first.scaled else (second, first)
    note = "`scaler.step` steps the optimizer itself" if kept.scaled else "they are applied here too"
    return RULE.finding(
        spare.site,
        f"{names_of(timeline, spare.leaves)} will move twice for each backward: "
        "this step applies the same gradients as another one",
        related=[(kept.site, note)],
        fixes=[_drop_step(context.code(spare.site), spare)],
        advice="step once for each `backward()`",
    )


@optional
def _drop_step(code: Code, step: Event) -> Fix:
    patch = Patch(code)
    patch.delete(shaped(statement_of(code, step), ast.Expr))
    return patch.fix("Remove this step")


RULE = Rule(
    name="repeated-step",
    family="loop",
    severity="warning",
    summary="An optimizer steps twice on the gradients of one backward.",
    explanation="""
`step()` does not use `.grad` up, so a second call applies the same gradients again. This usually comes from
adding a `GradScaler`: `scaler.step(optimizer)` takes the place of `optimizer.step()`, and the extra step also
runs when the scaler has found an overflow.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).square().mean()).backward()
    scaler.step(optimizer)
    optimizer.step()
    scaler.update()
""",
    corrections={"    optimizer.step()\n": ""},
    check=check,
)
