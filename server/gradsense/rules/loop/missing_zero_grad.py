import ast
from collections.abc import Iterator

from gradsense.facts.timeline import Event, Timeline
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code, local_names
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    calls,
    feeding,
    need,
    parameters,
    path,
    position,
    reads,
    receiver,
    walk,
    without_docstring,
    writes,
)
from gradsense.rules.editing.tensors import end_of_step
from gradsense.rules.loop.ledger import Chain, Chains, names_of, stepped_leaves, touched
from gradsense.rules.loop.statements import (
    closure_of,
    optimizer_text,
    statement_of,
    stepped_instead,
    uncalled,
)
from gradsense.rules.loop.waste import is_periodic, modulus
from gradsense.rules.rule import Rule

_CLOCKS = ("time.time", "time.perf_counter", "time.monotonic", "timeit.default_timer", "torch.cuda.Event")


def check(timeline: Timeline, context: Context) -> Iterator[Finding]:
    early = dict(_steps_before_window_ends(timeline, context))
    yield from early.values()
    by_user: dict[Span, list[Chain]] = {}
    for chain in _stale_uses(timeline):
        first, _, user = chain.events
        if timeline.of_optimizers and not first.kind == user.kind == "step":
            continue  # it may be another `.grad` that is read
        if user.optimizer not in early:
            by_user.setdefault(user.site, []).append(chain)
    by_backward: dict[Span, list[Chain]] = {}
    for chains in by_user.values():
        by_backward.setdefault(chains[0].events[-2].site, []).extend(chains)
    has_idle_optimizer = _has_idle_optimizer(timeline)
    for site, chains in by_backward.items():
        *_, backward, user = chains[0].events
        leaves = 0
        for chain in chains:
            leaves |= chain.certain
        if bare := uncalled(context, backward, "zero_grad"):
            yield from bare
            continue
        if has_idle_optimizer and stepped_instead(context.code(site), backward):
            continue  # the step names the wrong optimizer, which missing-step reports
        if all(_is_left_over(chain) for chain in chains):
            yield _left_over(context, chains[0], names_of(timeline, leaves))
            continue
        code = context.code(user.site)
        use = "read of `.grad`" if user.kind == "read" else user.kind
        users = [chain.events[-1] for chain in chains]
        yield RULE.finding(
            site,
            f"the gradients of {names_of(timeline, leaves)} are not cleared before this backward adds to "
            f"them, so each {use} uses the sum of all earlier ones too",
            related=[(user.site, "the piled-up gradient is used here")],
            fixes=[
                _zero_grad(code, backward, user)
                if user.kind == "step"
                else _drop_grads(code, users) or _clear_model(code, backward, user)
            ],
            advice="call `optimizer.zero_grad()`, or set `.grad = None`, once per step",
            severity="info" if _is_benchmark(code, site) else "warning" if user.kind == "read" else "error",
        )


def _steps_before_window_ends(timeline: Timeline, context: Context) -> Iterator[tuple[int, Finding]]:
    """Each optimizer that steps in every iteration, and whose only clear comes every few."""
    steps: dict[int, dict[Span, Event]] = {}  # by optimizer and place
    for event in timeline.events:
        if event.kind == "step" and event.optimizer is not None:
            steps.setdefault(event.optimizer, {}).setdefault(event.site, event)
    for optimizer, found in steps.items():
        step, *others = found.values()
        if others:
            continue
        erasing = (
            e
            for e in timeline.events
            if e.kind in ("clear", "assign", "unknown") and touched(e) & step.leaves
        )
        clears = [
            e for e in {e.site: e for e in erasing}.values() if _shares_loop(context, e, step) is not False
        ]
        backward = next((e for e in timeline.events if e.kind == "backward" and e.leaves & step.leaves), None)
        if len(clears) == 1 and backward and _is_rarer_than_step(context, clears[0], step):
            finding = RULE.finding(
                backward.site,
                "the gradients are cleared only every few iterations but the optimizer steps in each, "
                "so it applies those of the earlier batches again",
                related=[(clears[0].site, "this clears them"), (step.site, "this runs in every iteration")],
                advice="to accumulate, step only where `zero_grad()` is called; else clear in every step",
                severity="warning",
            )
            yield optimizer, finding


@optional
def _shares_loop(context: Context, event: Event, step: Event) -> bool:
    """Whether the event is in the step's innermost loop. None if they are in different functions."""
    code = context.code(step.site)
    statement, stepping = code.statement_at(event.site), code.statement_at(step.site)
    need(code.scope(statement) is code.scope(stepping))
    return code.holds(need(code.loops(stepping))[0], statement)


@optional
def _is_rarer_than_step(context: Context, clear: Event, step: Event) -> bool:
    code = context.code(step.site)
    stepping = code.statement_at(step.site)
    need(clear.kind == "clear" and is_periodic(context, clear) and not modulus(context, step))
    need(not any(walk(code.before(stepping), ast.Continue)))
    return code.parent(need(code.parent(code.statement_at(clear.site)))) is code.parent(stepping) and bool(
        _shares_loop(context, clear, step)
    )


@optional
def _is_benchmark(code: Code, backward: Span) -> bool:
    """Whether the loop is timed, and nothing looks at its loss or at the model that its function makes."""
    call = code.call_at(backward, "backward")
    loop, scope = need(code.loops(call))[-1], code.scope(call)
    need(any(code.holds(scope, clock) for clock in code.calls_of(*_CLOCKS)))
    simple = sorted((item for item in walk(loop, ast.stmt) if not hasattr(item, "body")), key=position)
    computing = feeding(simple, reads(call))
    used = {name.id for name in walk([*computing, call], ast.Name)}
    # What is passed in, or is global, outlives the function.
    made = {name for name in used if all(name != alias.name for alias in code.imports.aliases)}
    need(isinstance(scope, ast.Module) or made <= local_names(scope) - set(parameters(scope)))
    others = [item for item in simple if item not in computing and not calls(item, "backward")]
    return made.isdisjoint(reads([*others, *code.following(loop)]))


def _has_idle_optimizer(timeline: Timeline) -> bool:
    cleared, stepped = (
        {e.optimizer for e in timeline.events if e.kind == kind} for kind in ("clear", "step")
    )
    return bool(cleared - stepped - {None})


def _is_left_over(chain: Chain) -> bool:
    """Whether the gradients come from another phase, which ends on a step and not on a clear."""
    earlier, _, later = chain.events
    return earlier.kind == later.kind == "step" and earlier.site != later.site


def _left_over(context: Context, chain: Chain, names: str) -> Finding:
    earlier, backward, later = chain.events
    # A loop that clears after its steps meets the gradients of another phase only in its first.
    is_once = bool(backward.loops) and backward.loops[-1][0] not in dict(earlier.loops)
    return RULE.finding(
        backward.site,
        f"{names} may still hold the gradients that an earlier step used, "
        "so this backward adds to them and the next step applies them again",
        related=[
            (earlier.site, "nothing clears them after this step"),
            (later.site, "this step uses the sum"),
        ],
        fixes=[_clear_after(context.code(earlier.site), earlier)],
        advice="call `optimizer.zero_grad()` between the earlier step and this backward",
        severity="info" if is_once else "warning",
    )


@optional
def _clear_after(code: Code, step: Event) -> Fix:
    patch = Patch(code)
    line = f"{optimizer_text(code, step)}.zero_grad()"
    stepping = statement_of(code, step)
    # The same step may be written again for the last, short window, and needs its clear as well.
    scope = code.scope(stepping)
    around = code.loops(stepping)[-1:] if isinstance(scope, ast.Module) else [scope]
    identical = [item for item in walk(around, ast.Expr) if code.text(item) == code.text(stepping)]
    for item in identical if stepping in identical else [stepping]:
        if item is stepping or not calls(code.after(item), "zero_grad"):
            patch.insert_after(end_of_step(code, item) if step.scaled else item, line)
    return patch.fix(f"Call `{line}` after the step")


def _stale_uses(timeline: Timeline) -> Iterator[Chain]:
    """Chains of backward, use, backward, use, with no clear after the first backward."""
    logging = _logging_reads(timeline)
    stepped = stepped_leaves(timeline)
    fresh, used, stale = Chains(), Chains(), Chains()
    recent: list[Span] = []  # the backward calls since any step
    for event in timeline.events:
        if event.kind in ("clear", "assign", "unknown"):
            for ledger in (fresh, used, stale):
                ledger.erase(event)
        elif event.kind == "backward":
            stale.add(used.extended(event))
            fresh.start(event)
            recent.append(event.site)
        elif event.kind == "update" and event.leaves & stepped:
            continue  # a perturbation of what an optimizer trains, which does not use the gradient up
        elif event.kind in ("step", "update") or (event.kind == "read" and event.site not in logging):
            chains = [chain for chain in stale.extended(event) if chain.certain and _repeats(chain)]
            if chains:  # of equals, the latest: a clear after an older step would leave the later ones
                yield min(
                    reversed(chains),
                    key=lambda chain: (_nearness(recent, chain.events[-2]), _is_left_over(chain)),
                )
            used.add(Chain(one.events[1:], *one[1:]) for one in fresh.extended(event))
            if event.kind == "step":
                recent = []


def _logging_reads(timeline: Timeline) -> set[Span]:
    """Reads that only watch a sum grow, which something else goes on to use."""
    managed = 0
    for event in timeline.events:
        if event.kind in ("step", "update", "clear", "assign", "unknown"):
            managed |= touched(event)
    logging = set()
    discarded = 0  # the leaves whose gradient is next cleared, without another use
    reader = None
    for event in reversed(timeline.events):
        if event.kind == "clear":
            discarded, reader = discarded | event.leaves, None
        elif event.kind == "read":
            reader = reader or event.site
            if event.leaves & managed and (event.leaves & ~discarded or reader != event.site):
                logging.add(event.site)
        elif event.kind not in ("forward", "backward"):
            discarded &= ~touched(event)
    return logging


def _repeats(chain: Chain) -> bool:
    """False for two different reads, by which a script may show the sum on purpose."""
    first, _, second = chain.events
    return second.kind != "read" or first.site == second.site


def _nearness(recent: list[Span], backward: Event) -> int:
    """The first backward of this step comes first. An earlier one belongs to another optimizer."""
    return recent.index(backward.site) if backward.site in recent else len(recent)


@optional
def _zero_grad(code: Code, backward: Event, step: Event) -> Fix:
    patch = Patch(code)
    line = f"{optimizer_text(code, step)}.zero_grad()"
    stepping = statement_of(code, step)
    call = code.find(backward.site, ast.stmt)
    function = code.scope(call) if call else None
    if (
        isinstance(function, ast.FunctionDef)
        and function is not code.scope(stepping)
        and closure_of(code, step)
    ):
        need(patch.can_use(receiver(code.call_at(step.site, "step")), function.body[0]))
        body = [
            item for item in without_docstring(function) if not isinstance(item, ast.Global | ast.Nonlocal)
        ]
        patch.insert_before(body[0], line)  # a closure, which the step may run many times
    elif call and (first := code.sibling(stepping, call)) and first in code.before(stepping):
        patch.insert_before(first, line)
    else:
        return need(_clear_after(code, step))
    return patch.fix(f"Call `{line}` once per step")


@optional
def _drop_grads(code: Code, users: list[Event]) -> Fix:
    patch = Patch(code)
    statements = list(dict.fromkeys(code.statement_at(user.site) for user in users))
    first = statements[0]
    need(all(item in code.block(first) for item in statements))
    grads = _grads(code, statements) or _grads(code, feeding(code.before(first), reads(statements)))
    own = {name for part in walk(statements, ast.comprehension) for name in writes(part.target)}
    need(grads and not any(grad.partition(".")[0] in own for grad in grads))
    last = [item for item in (first, *code.after(first)) if item in statements or reads(item) & set(grads)][
        -1
    ]
    need(not isinstance(last, ast.Return))
    patch.insert_after(last, "\n".join(f"{grad} = None" for grad in grads))
    return patch.fix(f"Clear {listing(grads, '')} after each use")


@optional
def _clear_model(code: Code, backward: Event, user: Event) -> Fix:
    """Clears a whole model before each backward, where one expression reads all of its gradients."""
    patch = Patch(code)
    statement = statement_of(code, backward)
    model = receiver(need(calls(code.statement_at(user.site), "parameters", "named_parameters"))[0])
    need(path(model) and patch.can_use(model, statement))
    patch.insert_before(statement, f"{path(model)}.zero_grad()")
    return patch.fix(f"Call `{path(model)}.zero_grad()` before each backward")


def _grads(code: Code, statements: list[ast.stmt]) -> list[str]:
    return sorted(
        name for name in reads(statements) if name.endswith(".grad") and not code.imports.resolve(name)
    )


RULE = Rule(
    name="missing-zero-grad",
    family="loop",
    severity="error",
    summary="Gradients that a step has used are not cleared before the next backward.",
    explanation="""
`backward()` adds to `.grad`, and `step()` leaves `.grad` as it is. Without a clear in between, every step
moves along the sum of all gradients so far. Several backward calls before one step are accumulation, and
are not reported.

`optimizer.zero_grad()` and `model.zero_grad()` clear only their own parameters. An input that you update by
hand, as in an adversarial attack, needs `x.grad = None`. A closure must clear inside itself, because the
optimizer may run it many times.

It is only information where another phase's gradients reach just the first step of a loop, and in a timed
loop whose loss and weights nothing looks at.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
""",
    corrections={"    loss.backward()": "    optimizer.zero_grad()\n    loss.backward()"},
    check=check,
)
