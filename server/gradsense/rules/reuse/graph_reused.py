import ast
from collections.abc import Iterator

from gradsense.facts.graph import GraphReused
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.functional import ADVICE, use_directly
from gradsense.rules.editing.helpers import seen_from
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    is_container,
    last_name,
    mentions,
    need,
    only,
    path,
    reads,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import drop_retain_graph, is_parameter
from gradsense.rules.editing.writes import read_write
from gradsense.rules.reuse.boundary import cut_at_boundary, is_zero
from gradsense.rules.reuse.computed_once import once_repairs
from gradsense.rules.reuse.shared import shared_repairs, uses_gradients
from gradsense.rules.rule import Rule

# kind of reuse -> its cause, and what to write where no repair fits
_KINDS = {
    "carried": (
        "{name} carries this step's graph into the next step",
        "detach or reset it once per step, after the backward",
    ),
    "running-loss": (
        "{name} still holds losses that have been backpropagated",
        "start it from zero again after each backward",
    ),
    "uncleared": (
        "{name} is never emptied, and still holds values from earlier steps",
        "empty it after each backward",
    ),
    "computed-once": (
        "{name} is computed once, and its graph is used by every step",
        "compute it again in each step; or, if it is a fixed target, compute it under `torch.no_grad()`",
    ),
    "persistent-write": (
        "this write ties {name}, which outlives the step, to the step's graph",
        "keep the computed value in a local variable, and " + ADVICE,
    ),
    "undetached": (
        "this loss also runs through the graph of {name}, which only the other loss should train",
        "give this loss a `.detach()` of it",
    ),
    "second-route": (
        "{name} keeps the graph of one loss for a second, which also reaches the same weights without it",
        "if it is only a target there, give that loss a `.detach()` of it; "
        "otherwise add the losses and call `backward()` once",
    ),
    "shared": (
        "this backward and a later one both run through the graph of {name}",
        "add the losses and call `backward()` once, run the forward pass again for the second, "
        "or detach it where it is only a target",
    ),
}


def check(fact: GraphReused, context: Context) -> Iterator[Finding]:
    fact = _refined(context.code(fact.site), fact) or fact
    cause, advice = _KINDS[fact.how]
    outcome = (
        "`retain_graph=True` hides the error, and gradients run back through the old graph"
        if fact.retained
        else "a backward frees the graph that it uses, so the next one raises "
        '"backward through the graph a second time"'
    )
    yield RULE.finding(
        fact.site,
        f"{cause.format(name=named(fact.name, 'a tensor'))}: {outcome}",
        related=[
            (
                fact.first,
                "this backward keeps the graph" if fact.retained else "this backward frees the graph",
            ),
            (fact.second if fact.second != fact.first else None, "this one needs it again"),
        ],
        fixes=_repairs(context, fact),
        advice=advice,
        severity="warning" if fact.retained else "error",
    )


@optional
def _refined(code: Code, fact: GraphReused) -> GraphReused:
    """The fact, with a kind that only the text tells from its neighbours, since their repairs differ."""
    statement = code.statement_at(fact.site)
    match statement:
        case ast.AugAssign(ast.Name() as total, ast.Add()) if fact.how == "carried" and is_zero(
            code.origin(total)
        ):
            return fact._replace(how="running-loss")
    if fact.how == "carried":  # a cache that is filled on first use
        test = shaped(code.parent(statement), ast.If).test
        need(reads(test) & writes(statement) and not reads(statement) & writes(statement))
        need(
            len(
                [item for item in walk(code.scope(statement), ast.Assign) if writes(item) & writes(statement)]
            )
            == 1
        )
        need(fact.only_route is not False)
        return fact._replace(how="computed-once")
    backward = code.statement_at(fact.first)  # several backward calls of one step
    loop = shaped(code.parent(backward), ast.For)
    need(fact.how == "computed-once" and not fact.retained and not uses_gradients(loop.body))
    need(loop in code.after(statement))
    return fact._replace(how="shared", site=need(fact.first))


def _repairs(context: Context, fact: GraphReused) -> list[Fix | None]:
    code = context.code(fact.site)
    statement = code.find(fact.site, ast.stmt)
    if not statement:
        return []
    if fact.how == "carried" and _builds_named_tuple(code, statement):
        fact = fact._replace(is_tuple=True)
    if fact.how == "undetached":
        return [_detach_use(code, fact)]
    if fact.how == "shared":
        return shared_repairs(code, fact)
    if fact.how == "second-route":
        detached = fact.use and _detach_use(context.code(fact.use), fact._replace(site=fact.use, name=""))
        shared = (
            shared_repairs(context.code(fact.first), fact._replace(site=fact.first)) if fact.first else []
        )
        return [*map(as_choice, (detached, *shared))]
    if not fact.retained:  # otherwise the repair has to take `retain_graph` out of the backward itself
        fact = fact._replace(
            first=seen_from(code, fact.first, statement), second=seen_from(code, fact.second, statement)
        )
    if fact.how == "uncleared" and code.find(fact.first, ast.stmt) in code.before(statement):
        return [_store_detached(code, statement)]
    if fact.how == "computed-once":
        return once_repairs(code, fact, statement)
    boundary = cut_at_boundary(context.code(fact.first or fact.site), code, fact, statement)
    return (
        [use_directly(code, statement) or boundary]
        if fact.how == "persistent-write" and _is_weight(code, statement)
        else [boundary]
    )


@optional
def _builds_named_tuple(code: Code, store: ast.stmt) -> bool:
    """Whether the statement stores a named tuple, of which a probe sees only the tensors."""
    call = shaped(need(assignment(store))[1], ast.Call)
    bases = getattr(code.class_named(callee(call)), "bases", [])
    return code.called(code.origin(call.func)) == "namedtuple" or "NamedTuple" in map(last_name, bases)


@optional
def _store_detached(code: Code, store: ast.stmt) -> Fix:
    """What is stored only after its own backward is a memory for later steps, not a list to empty."""
    patch = Patch(code)
    value = only(only(calls(store, "append")).args)
    need(not any(map(is_container, sources(code, value))))
    patch.append(value, ".detach()")
    return patch.fix("Store it without its graph, with `.detach()`")


@optional
def _is_weight(code: Code, statement: ast.stmt) -> bool:
    write = read_write(statement)
    return is_parameter(code, write.target) or not mentions(write.value or statement, path(write.target))


@optional
def _detach_use(code: Code, fact: GraphReused) -> Fix:
    patch = Patch(code)
    use = code.find(fact.site, ast.expr)
    if not use or (isinstance(use, ast.Call) and fact.name):
        use = only(mentions(use or code.statement_at(fact.site), fact.name))
    while isinstance(item := code.parent(use), ast.Subscript) and item.value is use:
        use = item  # what is indexed may be a list
    need(last_name(code.parent(use)) != "detach" and not any(map(is_container, sources(code, use))))
    patch.append(use, ".detach()")
    drop_retain_graph(patch, fact.first)
    return patch.fix(f"Detach `{code.text(use)}` for this loss")


RULE = Rule(
    name="graph-reused",
    family="reuse",
    severity="error",
    summary="A backward runs through a graph that an earlier backward has used.",
    explanation="""
`backward()` frees the graph that it walks. If a later loss is built on a tensor from that graph, its
backward raises "Trying to backward through the graph a second time". The repair depends on how the old
tensor got there:

| the old tensor is | repair |
|---|---|
| a recurrent state, carried to the next batch | detach it between batches |
| a running loss, or a list of losses | reset it after each backward |
| computed once, before the loop or in `__init__` | compute it in each step; detach a fixed target |
| copied into a weight | pass the computed weight to `F.linear` or `functional_call` |
| a generator's output, in the discriminator's loss | detach it there |
| a teacher's output, where the student has the same weights | detach it for the student's loss |
| a trunk that two losses share | add the losses, and call `backward()` once |

Torch's own hint, `retain_graph=True`, is rarely the repair. It keeps every old graph alive and sends
gradients through weights that have since changed. Where it hides this fault, the finding is a warning. It is
right only where one graph is differentiated twice with no step in between, and the two cannot be added.
""",
    bad="""
import torch

cell = torch.nn.GRUCell(4, 4)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(8, 4)
for batch in torch.randn(3, 8, 4):
    state = cell(batch, state)
    optimizer.zero_grad()
    state.square().mean().backward()
    optimizer.step()
""",
    corrections={"optimizer.step()": "optimizer.step()\n    state = state.detach()"},
    check=check,
)
