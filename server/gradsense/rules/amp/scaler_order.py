import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import callers, later_reads
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import calls, need, only, path, reads, receiver
from gradsense.rules.loop.ledger import Chains
from gradsense.rules.loop.statements import CLIPS, optimizer_text, statement_of
from gradsense.rules.loop.waste import is_periodic, modulus
from gradsense.rules.rule import Rule


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    if not any(event.scaled for event in timeline.events):
        return
    inner = {event.site for event in timeline.events if event.kind == "step"}  # `scaler.step` unscales too
    rare = {
        e.loops: set(e.guard) for e in timeline.events if e.kind == "step" and e.guard and modulus(context, e)
    }
    scaled, plain, unscaled, stepped = Chains(), Chains(), Chains(), Chains()
    found: dict[tuple[str, Span], tuple[Event, Event]] = {}
    has_scaled = False

    def note(fault: str, ledger: Chains, event: Event) -> bool:
        # A step under `if i % n == 0` is sure to be skipped at times, and its update with it.
        is_skipped = fault == "twice" and rare.get(event.loops, set()) > set(event.guard)
        chains = [
            c for c in ledger.extended(event) if c.certain or (is_skipped and c.events[0].site == event.site)
        ]
        if fault in ("update", "twice"):
            chains = [chain for chain in chains if chain.events[0].optimizer == event.optimizer]
        for chain in chains[-1:]:
            found.setdefault((fault, event.site), (chain.events[0], event))
        return bool(chains)

    for event in timeline.events:
        if event.kind == "backward":
            (scaled if event.scaled else plain).start(event)
            has_scaled |= event.scaled
        elif event.kind == "unscale":
            if not note("update", stepped, event) and event.site not in inner:
                note("twice", unscaled, event)
                unscaled.start(event)
            scaled.erase(event)
        elif event.kind == "step" and event.scaled:
            note("update", stepped, event)
            note("unscaled" if has_scaled else "never-scaled", plain, event)
            stepped.start(event)
        elif event.kind == "step":
            note("scaled", scaled, event)
        if event.kind in ("clear", "assign", "unknown", "step"):
            scaled.erase(event)
            plain.erase(event)
        if event.kind in ("rescale", "unknown"):
            unscaled.erase(event._replace(leaves=-1))
            stepped.erase(event._replace(leaves=-1))
    found |= {("early", update.site): (step, update) for step, update in _early_updates(timeline, context)}
    for (fault, _), (earlier, later) in found.items():
        if fault == "twice" or not timeline.of_optimizers:  # which does not show each scaled loss and update
            yield _finding(context, fault, earlier, later)


def _early_updates(timeline: Timeline, context: Context) -> Iterator[tuple[Event, Event]]:
    """Each `update()` that runs in every iteration while the scaler is used in few, with its last use."""
    for update in (event for event in timeline.events if event.kind == "rescale" and event.loops):
        uses = [e for e in timeline.events if e.kind in ("unscale", "unknown") and e.loops == update.loops]
        is_rare = all(set(e.guard) > set(update.guard) and is_periodic(context, e) for e in uses)
        if (
            uses
            and is_rare
            and not modulus(context, update)
            and _takes_no_scale(context.code(update.site), update)
        ):
            yield uses[-1], update


@optional
def _takes_no_scale(code: Code, update: Event) -> bool:
    call = code.call_at(update.site, "update")
    return not (call.args or call.keywords)


def _finding(context: Context, fault: str, earlier: Event, later: Event) -> Finding:
    if fault == "early":
        return RULE.finding(
            later.site,
            "this raises in an iteration that only accumulates: `update()` needs a `scaler.step` before it",
            related=[(earlier.site, "this runs only every few iterations")],
            fixes=[_update_with_the_step(context.code(later.site), earlier, later)],
            advice="call `scaler.update()` only in the iteration that steps",
        )
    if fault == "scaled":
        return RULE.finding(
            later.site,
            "this step uses gradients that are still multiplied by the GradScaler's scale, "
            "so it is far too large",
            related=[(earlier.site, "the loss is scaled here")],
            fixes=[_step_through_scaler(context.code(later.site), earlier, later)],
            advice="call `scaler.step(optimizer)` and then `scaler.update()`",
        )
    if fault in ("unscaled", "never-scaled"):
        effect = (
            "but the GradScaler divides its gradients by the scale, so they almost vanish"
            if fault == "unscaled"
            else "and a GradScaler raises an error if it is to step before it has scaled any loss"
        )
        return RULE.finding(
            earlier.site,
            f"this loss is not scaled, {effect}",
            related=[(later.site, "the scaler takes the step here")],
            fixes=[_scale_loss(context.code(earlier.site), earlier, later)],
            advice="call `scaler.scale(loss).backward()`, with the scaler that takes the step",
        )
    if fault == "update":
        return RULE.finding(
            earlier.site,
            "no `update()` follows this step, so the GradScaler raises in the next iteration",
            related=[(later.site, "it raises here")],
            fixes=[_add_update(context.code(earlier.site), earlier)],
            advice="call `scaler.update()` once per iteration, after the last `scaler.step`",
        )
    return RULE.finding(
        later.site,
        "this raises: `unscale_` may be called only once per step, after the last backward",
        related=[(earlier.site, "the gradients were already unscaled here")],
        fixes=[_unscale_once(context.code(later.site), earlier, later)],
        advice="unscale and clip only in the iteration that steps",
    )


def _update_after(patch: Patch, step: ast.stmt, scaler: str) -> None:
    steps = [item for item in patch.code.after(step) if patch.text(item).startswith(f"{scaler}.step(")]
    patch.insert_after([step, *steps][-1], f"{scaler}.update()")


@optional
def _step_through_scaler(code: Code, backward: Event, step: Event) -> Fix:
    patch = Patch(code)
    scale = need(calls(code.scope(code.statement_at(backward.site)), "scale"))[0]
    call = code.call_at(step.site, "step")
    need(not call.args and patch.can_use(receiver(scale), call))
    scaler = code.text(receiver(scale))
    patch.put(call, f"{scaler}.step({optimizer_text(code, step)})")
    if f"{scaler}.update" not in reads(code.following(call)):
        _update_after(patch, code.statement(call), scaler)
    return patch.fix(f"Step through `{scaler}`")


@optional
def _scale_loss(code: Code, backward: Event, step: Event) -> Fix:
    patch = Patch(code)
    call, scaler = code.call_at(backward.site, "backward"), receiver(code.call_at(step.site, "step"))
    need(patch.can_use(scaler, call) and not call.args)
    patch.surround(receiver(call), f"{code.text(scaler)}.scale")
    return patch.fix("Scale the loss")


@optional
def _add_update(code: Code, step: Event) -> Fix:
    patch = Patch(code)
    statement, scaler = statement_of(code, step), code.text(receiver(code.call_at(step.site, "step")))
    _update_after(patch, statement, scaler)
    return patch.fix(f"Call `{scaler}.update()`")


@optional
def _update_with_the_step(code: Code, step: Event, update: Event) -> Fix:
    patch = Patch(code)
    scaler, stepping = receiver(code.call_at(update.site, "update")), statement_of(code, step)
    need(calls(stepping, "step") and patch.can_use(scaler, stepping))
    patch.delete(statement_of(code, update))
    _update_after(patch, stepping, code.text(scaler))
    return patch.fix("Update only in the iteration that steps")


@optional
def _unscale_once(code: Code, earlier: Event, later: Event) -> Fix:
    patch = Patch(code)
    statement = statement_of(code, later)
    if earlier.site != later.site:
        patch.delete(statement)
        return patch.fix("Remove the second `unscale_`")
    scaler = code.text(receiver(code.call_at(later.site, "unscale_")))
    if not calls(code.scope(statement), "step"):  # a helper unscales and clips
        statement = code.statement(only(callers(code, code.scope(statement))))
    step = need(
        [call for call in calls(code.following(statement), "step") if path(receiver(call)) == scaler]
    )[0]
    need(code.statement(step) not in code.block(statement))
    moved = [statement, *takewhile(lambda item: calls(item, *CLIPS), code.after(statement))]
    need(all(use.lineno >= step.lineno for item in moved for use in later_reads(code, item)))
    patch.insert_before(code.statement(step), patch.take(moved))
    return patch.fix("Unscale only in the iteration that steps")


RULE = Rule(
    name="scaler-order",
    family="amp",
    severity="error",
    summary="A `GradScaler`'s calls are incomplete or out of order.",
    explanation="""
A scaler multiplies the loss by a large number so that small gradients survive in half precision, and
divides the gradients again before the step. Its calls work only as a set, in this order:

1. `scaler.scale(loss).backward()`, as often as you accumulate
2. `scaler.unscale_(optimizer)`, at most once, if you clip
3. `scaler.step(optimizer)`
4. `scaler.update()`
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cpu")
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    scaler.scale(model(batch).square().mean()).backward()
    optimizer.step()
""",
    corrections={"optimizer.step()": "scaler.step(optimizer)\n    scaler.update()"},
    check=check,
)
