"""The statements behind the events of a timeline."""

import ast
from itertools import takewhile

from gradsense.facts.parameters import Uncalled
from gradsense.facts.timeline import Event
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code, statements_of
from gradsense.rules.editing.dataflow import definition, returned
from gradsense.rules.editing.passes import reduces
from gradsense.rules.editing.patch import optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    fed_by,
    need,
    path,
    position,
    receiver,
    walk,
    writes,
)
from gradsense.rules.editing.writes import written_by
from gradsense.rules.loop import uncalled_method

_NUMBERS = ("item", "detach", "float", "argmax", "time", "len")
CLIPS = ("clip_grad_norm_", "clip_grad_value_", "clip_grad_norm")


@optional
def closure_of(code: Code, step: Event) -> ast.expr:
    need(not step.scaled)
    return need(argument(code.call_at(step.site, "step"), 0, "closure"))


def statement_of(code: Code, event: Event) -> ast.stmt:
    """The statement of an event, which must do nothing else."""
    statement = code.statement_at(event.site)
    need(isinstance(statement, ast.Expr) or assignment(statement))
    return statement


def optimizer_text(code: Code, event: Event) -> str:
    """The optimizer in `optimizer.step()`, `optimizer.zero_grad()` or `scaler.step(optimizer)`."""
    call = code.call_at(event.site, "step", "zero_grad")
    return code.text(
        need(argument(call, 0, "optimizer")) if event.scaled and callee(call) == "step" else receiver(call)
    )


def before_preparations(code: Code, step: ast.stmt) -> ast.stmt:
    """The first of the statements that clip or unscale directly before a step, or else the step."""
    return [step, *takewhile(lambda item: calls(item, *CLIPS, "unscale_"), reversed(code.before(step)))][-1]


def uncalled(context: Context, near: Event, method: str) -> list[Finding]:
    """The findings for a method that a timeline lacks because it is written without its parentheses."""
    code = context.code(near.site)
    statement = code.find(near.site, ast.stmt)
    lines = code.near(rf"\b{method}\b(?![ \t]*\()", ast.Expr)
    bare = [item.value for item in lines if statement and code.holds(code.scope(statement), item)]
    sites = [code.span(value) for value in bare if isinstance(value, ast.Attribute) and value.attr == method]
    sites += [
        site for site in context.sites(Uncalled) if context.facts_at(Uncalled, site)[0].method == method
    ]
    return [finding for site in sites for finding in uncalled_method.check(Uncalled(site, method), context)]


def loss_before(code: Code, statement: ast.stmt) -> str:
    """The name of the loss among the values that a block computes before this statement."""
    tops = [top for top in code.before(statement) if not isinstance(top, ast.FunctionDef | ast.ClassDef)]
    earlier = [item for top in tops for item in (top, *statements_of(top))]
    stores = [item for item in earlier if isinstance(item, ast.AugAssign) or assignment(item)]
    tensors = [item for item in stores if not calls(item, *_NUMBERS)]
    names = writes([item for item in tensors if not isinstance(item, ast.AugAssign)])
    reduced = [item for item in tensors if any(reduces(code, call) for call in walk(item, ast.Call))]
    final = {item for start in reduced for item in fed_by(start, tensors[tensors.index(start) + 1 :])}
    candidates = [_loss_in(code, item) for item in sorted(final, key=position)]
    return need([name for name in candidates if name and name in names])[-1]


def _loss_in(code: Code, store: ast.stmt) -> str:
    """The name that a statement assigns or, of several, the only one that gets a loss."""
    target = written_by(store)
    function = definition(code, getattr(store, "value", None))
    if not isinstance(target, ast.Tuple) or not function:
        return path(target)
    results = [getattr(result, "elts", []) for result in returned(function)]
    losses = {
        path(name)
        for parts in results
        for name, part in zip(target.elts, parts, strict=False)
        if any(reduces(code, call) for call in walk(code.origin(part), ast.Call))
        and not calls(code.origin(part), *_NUMBERS)
    }
    return losses.pop() if len(losses) == 1 else ""


def after_clipping(code: Code, backward: ast.stmt) -> ast.stmt:
    """The last of the statements that clip or unscale directly after a backward, or else the backward."""
    return [backward, *takewhile(lambda item: calls(item, *CLIPS, "unscale_"), code.after(backward))][-1]


@optional
def stepped_instead(code: Code, backward: Event) -> ast.Call:
    """The step after this backward, if it names an optimizer that has another step in the same block."""
    statement = code.statement_at(backward.site)
    step = need(calls(code.after(after_clipping(code, statement))[:1], "step"))[0]
    need(sum(code.text(other) == code.text(step) for other in calls(code.block(statement), "step")) > 1)
    return step
