import ast
from collections.abc import Iterable, Iterator
from itertools import islice

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import later_reads, sources
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import argument, calls, need, only, reads, receiver
from gradsense.rules.editing.tensors import is_infinite
from gradsense.rules.loop.ledger import Chains, contradicts, names_of, touched
from gradsense.rules.loop.statements import CLIPS, optimizer_text, statement_of
from gradsense.rules.loop.waste import is_periodic, modulus
from gradsense.rules.rule import Rule


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    yield from _averages_partial_sums(timeline, context)
    if not any(event.kind == "clip" for event in timeline.events):
        return
    yield from _on_partial_sums(timeline, context)
    on_other_parameters = {finding.span: finding for finding in _on_other_parameters(timeline, context)}
    yield from on_other_parameters.values()
    unused, scaled = Chains(), Chains()
    idle: dict[Span, int] = {}
    working: set[Span] = set()
    for index, event in enumerate(timeline.events):
        if event.kind in ("backward", "assign", "unknown"):
            unused.start(event)
        if event.kind in ("clear", "step", "update"):
            unused.erase(event)
        if event.kind == "backward" and event.scaled:
            scaled.start(event)
        elif event.kind in ("clear", "unscale", "assign", "unknown", "step"):
            scaled.erase(event)
        elif event.kind == "clip" and event.leaves and event.site not in working:
            idle.setdefault(event.site, index)
            if unused.can_continue(event):
                working.add(event.site)
                if chains := [chain for chain in scaled.extended(event) if chain.certain]:
                    yield _on_scaled(timeline, context, index, chains[0].events[0])
    for site, index in idle.items():
        if site not in working and site not in on_other_parameters:
            yield from _out_of_order(timeline, context, index)


def _nearest_step(events: Iterable[Event], clip: Event) -> Event | None:
    steps = (
        e
        for e in events
        if e.kind == "step" and e.leaves & clip.leaves and not contradicts(e.guard, clip.guard)
    )
    return next(steps, None)


def _on_partial_sums(timeline: Timeline, context: Context) -> Iterator[Finding]:
    """Reports a clip in every iteration, where the step comes only every few."""
    clipped = Chains()
    seen: set[Span] = set()
    for event in timeline.events:
        if event.kind == "clip" and event.site not in seen:
            clipped.start(event)
        elif event.kind in ("clear", "step", "update", "assign", "unknown"):
            clipped.erase(event)
        elif event.kind == "backward" and not event.scaled:
            for clip in (chain.events[0] for chain in clipped.extended(event)):
                if clip.site in seen:
                    continue
                seen.add(clip.site)
                step = _nearest_step(timeline.events[timeline.events.index(clip) :], clip)
                if step and _is_outside_window(context, event, clip, step):
                    yield RULE.finding(
                        clip.site,
                        "this clips the sum while it is still accumulating, "
                        "so earlier batches shrink again and again and count less than later ones",
                        related=[(event.site, "this adds to the clipped sum"), (step.site, "this uses it")],
                        fixes=[_move_before_step(context.code(clip.site), clip, step)],
                        advice="clip once, just before `step()`",
                        severity="warning",
                    )


def _averages_partial_sums(timeline: Timeline, context: Context) -> Iterator[Finding]:
    """Reports a `.grad` that is divided by the window's length in every iteration, and not at its end."""
    edits = {
        event.site: (at, event)
        for at, event in reversed([*enumerate(timeline.events)])
        if event.kind == "assign"
    }
    for index, edit in edits.values():
        step = _nearest_step(timeline.events[index:], edit)
        if not (step and is_periodic(context, step)):
            continue
        period = modulus(context, step)
        if _divisor(context, edit, step) == period:
            yield RULE.finding(
                edit.site,
                f"this divides the sum by `{period}` while it is still accumulating, "
                "so earlier batches shrink again and again and count less than later ones",
                related=[(step.site, "this uses it")],
                advice="divide once, just before `step()`, or divide each loss before its backward",
                severity="warning",
            )


@optional
def _divisor(context: Context, edit: Event, step: Event) -> str:
    """What the gradient is divided by, in the step's loop but outside its branch."""
    code = context.code(edit.site)
    statement, stepping = code.statement_at(edit.site), code.statement_at(step.site)
    need(not modulus(context, edit) and code.holds(need(code.loops(stepping))[0], statement))
    need(not any(code.holds(branch, statement) for branch in code.within(stepping, ast.If)[:1]))
    need(all(reads(branch.test) & reads(statement) for branch in code.within(statement, ast.If)))
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, ast.Div):
        need(edit.site == code.span(statement))
        return code.text(statement.value)
    return code.text(only(code.call_at(edit.site, "div_").args))


def _on_other_parameters(timeline: Timeline, context: Context) -> Iterator[Finding]:
    """Reports a clip between a backward and a step that holds none of its parameters."""
    events = [event for event in timeline.events if event.kind not in ("forward", "read", "unscale")]
    verdicts: dict[Span, list[tuple[Event, Event] | None]] = {}
    for index, clip in enumerate(events[1:-1], 1):
        if clip.kind == "clip" and clip.leaves:
            earlier, step = events[index - 1], events[index + 1]
            fates = (e.kind for e in islice(events, index + 1, None) if touched(e) & clip.leaves)
            fate = next((kind for kind in fates if kind != "clip"), "clear")
            misses_step = (earlier.kind, step.kind) == ("backward", "step") and fate in ("backward", "clear")
            is_fed = earlier.leaves & step.leaves and set(step.guard) <= set(clip.guard)
            verdicts.setdefault(clip.site, []).append((clip, step) if misses_step and is_fed else None)
    for clip, step in (found[0] for found in verdicts.values() if found[0] and all(found)):
        code = context.code(clip.site)
        if not _has_no_limit(code, clip) and isinstance(code.find(clip.site, ast.stmt), ast.Expr):
            yield RULE.finding(
                clip.site,
                f"this clips the gradients of {names_of(timeline, clip.leaves)}, but the step updates "
                f"{names_of(timeline, step.leaves, 'other parameters')}, so that update is not limited",
                related=[(step.site, "this optimizer holds none of the clipped parameters")],
                advice="clip the parameters that this optimizer holds, or check which ones it was given",
                severity="warning",
            )


@optional
def _is_outside_window(context: Context, backward: Event, clip: Event, step: Event) -> bool:
    code = context.code(clip.site)
    clipping = statement_of(code, clip)
    loop = next(iter(code.loops(code.with_its_loops(clipping))), None)
    ends_before_step = loop and any(
        code.holds(item, code.statement_at(step.site)) for item in code.after(loop)
    )
    is_inner_loop = ends_before_step and code.holds(need(loop), statement_of(code, backward))
    need((is_inner_loop or is_periodic(context, step)) and not modulus(context, clip))
    earlier = any(code.holds(item, statement_of(code, backward)) for item in code.preceding(clipping))
    return earlier and not _has_no_limit(code, clip)


@optional
def _has_no_limit(code: Code, clip: Event) -> bool:
    """Whether the limit is infinite, which is the usual way to measure the norm."""
    call = code.call_at(clip.site, *CLIPS)
    limit = need(argument(call, 1, "max_norm") or argument(call, 1, "clip_value"))
    return any(is_infinite(code, source) for source in sources(code, limit))


def _on_scaled(timeline: Timeline, context: Context, index: int, backward: Event) -> Finding:
    clip = timeline.events[index]
    return RULE.finding(
        clip.site,
        "this clips gradients that are still multiplied by the GradScaler's scale, "
        "so the step is far too small",
        related=[(backward.site, "the loss is scaled here")],
        fixes=[_unscale(context.code(clip.site), clip, _nearest_step(timeline.events[index:], clip))],
        advice="call `scaler.unscale_(optimizer)` before clipping",
    )


def _out_of_order(timeline: Timeline, context: Context, index: int) -> Iterator[Finding]:
    clip = timeline.events[index]
    backward = next((e for e in timeline.events if e.kind == "backward" and e.leaves & clip.leaves), None)
    if not backward:
        return
    is_late = timeline.events.index(backward) < index
    step = _nearest_step(timeline.events[index::-1] if is_late else timeline.events[index:], clip)
    code = context.code(clip.site)
    statement = code.find(clip.site, ast.stmt)
    logs_the_norm = is_late and statement and not isinstance(statement, ast.Expr)
    if step and not logs_the_norm and not _has_no_limit(code, clip):
        when = "after the step has used them" if is_late else "before the backward has computed them"
        yield RULE.finding(
            clip.site,
            f"this clips the gradients {when}, "
            f"so the update of {names_of(timeline, clip.leaves)} is not limited",
            related=[(backward.site, "the gradients are computed here"), (step.site, "and used here")],
            fixes=[_move_before_step(code, clip, step)],
            advice="clip after `backward()` and before `step()`",
        )


@optional
def _move_before_step(code: Code, clip: Event, step: Event) -> Fix:
    patch = Patch(code)
    clipping, stepping = statement_of(code, clip), statement_of(code, step)
    while isinstance(holder := code.parent(clipping), ast.If | ast.For) and holder.body == [clipping]:
        clipping = holder
    need(patch.can_use(clipping, stepping))
    need(all(use.lineno > stepping.lineno for use in later_reads(code, clipping)))  # they need the norm
    if step.scaled and not calls(code.before(stepping), "unscale_"):
        patch.insert_before(stepping, _unscaling(code, step))
    patch.move_before(clipping, stepping)
    return patch.fix("Clip just before the step")


def _unscaling(code: Code, step: Event) -> str:
    return f"{code.text(receiver(code.call_at(step.site, 'step')))}.unscale_({optimizer_text(code, step)})"


@optional
def _unscale(code: Code, clip: Event, step: Event | None) -> Fix:
    patch = Patch(code)
    step = need(step if step and step.scaled else None)
    stepping = statement_of(code, step)
    clipping = code.sibling(stepping, statement_of(code, clip))
    if not clipping:  # it clips every partial sum, and gradients can be unscaled only once
        return need(_move_before_step(code, clip, step))
    if late := [
        item for item in code.between(clipping, stepping) if code.text(item) == _unscaling(code, step)
    ]:
        patch.move_before(late[0], clipping)
    else:
        patch.insert_before(clipping, _unscaling(code, step))
    return patch.fix("Unscale the gradients before clipping")


RULE = Rule(
    name="misplaced-clip",
    family="loop",
    severity="error",
    summary="Gradients are clipped or averaged at the wrong moment, or are not those that the step uses.",
    explanation="""
Clipping changes the `.grad` that is there at that moment. Before the backward there is none, and after the
step it is too late. With a `GradScaler` the gradients are tens of thousands of times too large until
`scaler.unscale_(optimizer)`, so clipping them first shrinks the real update to almost nothing. Where
several batches make one step, clipping or dividing after each shrinks the earlier ones repeatedly. With two
optimizers, a line that is copied from the other phase clips the wrong model.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    model(batch).square().sum().backward()
    optimizer.step()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
""",
    corrections={"    optimizer.step()\n": "", "1.0)": "1.0)\n    optimizer.step()"},
    check=check,
)
