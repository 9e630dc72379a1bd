import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.modes import TrainingWithoutGrad
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing
from gradsense.rules.cut.freezing import FREEZE, is_optional
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import callers, serves_several_routes
from gradsense.rules.editing.logged_values import detach_where_logged
from gradsense.rules.editing.passes import computing, runs_a_model
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    Function,
    callee,
    calls,
    fed_by,
    last_name,
    need,
    parameters,
    position,
    reads,
    shaped,
    walk,
)
from gradsense.rules.editing.tensors import differentiated, markings
from gradsense.rules.mode.inference_tensor import use_no_grad
from gradsense.rules.rule import Rule

_CAUSES = {
    "block": "autograd is switched off in this block, so its results have no history",
    "decorator": "autograd is switched off in this function, so its results have no history",
    "switch": "this switches autograd off, and it is still off when the loss is computed",
    "yield": "this `yield` leaves the block open, so autograd stays off in the caller's loop",
}


def check(fact: TrainingWithoutGrad, context: Context) -> Iterator[Finding]:
    repair = {
        "block": _leave_block,
        "decorator": _undecorate,
        "switch": _restore,
        "yield": _decorate_generator,
    }[fact.how]
    code = context.code(fact.site)
    fix = _let_it_escape(code, fact) or _enable_in_helper(code, fact)
    if not fix and (fix := repair(code, fact)) and fact.how in ("block", "decorator"):
        inside = code.find(fact.site, ast.With) or code.find(fact.site, ast.expr)
        fix = as_choice(fix) if inside and serves_several_routes(code, inside) else fix
    may_be_meant = fact.may_be_meant or (not fact.sure and is_optional(code, fact.site))
    yield RULE.finding(
        fact.site,
        f"the loss cannot train {listing(fact.starved, 'the model')}: {_CAUSES[fact.how]}",
        related=[
            (fact.computed_at, "this is computed without a history"),
            (fact.backward, "and differentiated here"),
        ],
        fixes=() if may_be_meant else [fix],
        advice=FREEZE
        if may_be_meant
        else "keep `torch.no_grad()` to a `with` block around what needs no gradient",
        severity="info" if may_be_meant else "error" if fact.sure else "warning",
    )


@optional
def _let_it_escape(code: Code, fact: TrainingWithoutGrad) -> Fix | None:
    """The code that trains asks for `enable_grad`, which undoes `no_grad` but not `inference_mode`."""
    trainer = code.scope(code.statement_at(fact.backward))
    need(trainer is not code.tree and "torch.enable_grad" in map(code.qualified, walk(trainer, ast.expr)))
    return use_no_grad(code, fact.site)


@optional
def _enable_in_helper(code: Code, fact: TrainingWithoutGrad) -> Fix:
    """Switches autograd on in a helper that an evaluation calls, such as an attack or a saliency map."""
    patch = Patch(code)
    helper = shaped(code.scope(code.statement_at(fact.backward)), ast.FunctionDef)
    evaluation = (
        code.decorated_at(fact.site) if fact.how == "decorator" else code.scope(code.statement_at(fact.site))
    )
    need(fact.how != "yield" and helper is not evaluation and not calls(helper, "step"))
    need(any(code.scope(call) is evaluation for call in callers(code, helper)) and calls(evaluation, "eval"))
    need(code.leading_to(helper.body, code.statement_at(fact.computed_at)))
    need("torch.inference_mode" not in map(code.qualified, walk(evaluation, ast.expr)))  # nothing escapes it
    patch.decorate(helper, f"{patch.spell('torch.enable_grad', helper)}()")
    return patch.fix(f"Run `{helper.name}` with autograd on")


def _protect_results(patch: Patch, body: list[ast.stmt]) -> None:
    """What is computed here gets a history, also where it is only looked at."""
    for call in sorted(walk(body, ast.Call), key=position):
        if runs_a_model(patch.code, call):
            detach_where_logged(patch, call)


def _open_up(patch: Patch, block: ast.With, mode: ast.withitem) -> None:
    kept = [
        patch.code.text(i.context_expr)
        + (f" as {patch.code.text(i.optional_vars)}" if i.optional_vars else "")
        for i in block.items
        if i is not mode
    ]
    if not kept:
        patch.unwrap(block)
        return
    last = block.items[-1]
    start, end = (
        patch.draft.range(block.items[0].context_expr)[0],
        patch.draft.range(last.optional_vars or last.context_expr)[1],
    )
    patch.draft.write(start, end, ", ".join(kept))


def _mode_of(block: ast.With) -> ast.withitem:
    modes = [
        item
        for item in block.items
        if callee(item.context_expr) in ("no_grad", "inference_mode", "set_grad_enabled")
    ]
    return need(modes)[0]


@optional
def _leave_block(code: Code, fact: TrainingWithoutGrad) -> Fix | None:
    patch = Patch(code)
    block = code.get(fact.site, ast.With)
    mode = _mode_of(block)
    switches = shaped(mode.context_expr, ast.Call).args
    need(all(isinstance(given, ast.Constant) or last_name(given) == "training" for given in switches))
    computed = code.find(fact.computed_at, ast.stmt)
    loops = code.loops(computed) if computed else []
    need(not any(calls(getattr(loop, "iter", []), "parameters") for loop in loops))  # a write would raise
    first = code.sibling(block.body[0], computed) if computed else None
    routes = _naming_the_starved(block, fact)
    first = routes[0] if routes and first not in routes else first
    lifted = fed_by(first, code.after(first)) if first else block.body
    if len(lifted) == len(block.body) or len(block.items) > 1 or calls(block, "backward"):
        need(not calls(block, "copy_", "add_", "sub_", "mul_", "lerp_", "clamp_") or calls(block, "backward"))
        _protect_results(patch, block.body)
        _open_up(patch, block, mode)
        return patch.fix("Compute this with autograd on")
    patch.insert_after(block, patch.take(lifted))
    return patch.fix("Move what should learn out of the block")


def _naming_the_starved(block: ast.With, fact: TrainingWithoutGrad) -> list[ast.stmt]:
    owners = {part for name in fact.starved for part in name.split(".")} - {"self", "weight", "bias"}
    return [item for item in block.body if owners & {name.rpartition(".")[2] for name in reads(item)}]


@optional
def _undecorate(code: Code, fact: TrainingWithoutGrad) -> Fix:
    patch = Patch(code)
    function = code.decorated_at(fact.site)
    if function.name == "step" and (
        closures := calls(function, *parameters(function)[1:2])
    ):  # an optimizer's own
        for call in closures:
            patch.wrap([code.statement(call)], f"with {patch.spell('torch.enable_grad', call)}():")
        return patch.fix("Run the closure under `torch.enable_grad()`")
    decorators = function.decorator_list
    modes = [
        item for item in decorators if (callee(item) or last_name(item)) in ("no_grad", "inference_mode")
    ]
    patch.drop_decorator(need(modes)[0])
    _protect_results(patch, function.body)
    return patch.fix("Remove the decorator")


@optional
def _restore(code: Code, fact: TrainingWithoutGrad) -> Fix:
    patch = Patch(code)
    call = code.call_at(fact.site, "set_grad_enabled")
    switch = shaped(code.parent(call), ast.Expr)
    rest = code.after(switch)
    trainers = [found for place in (fact.computed_at, fact.backward) if (found := code.find(place, ast.stmt))]
    entries = {name for item in trainers for name in [code.function_name(item)] if name} | {
        "backward",
        "train",
    }
    off = list(
        takewhile(
            lambda item: not calls(item, *entries) and not any(code.holds(item, t) for t in trainers), rest
        )
    )
    if calls(rest[len(off) :], "backward"):  # the forward pass of that loss must not be left behind
        backward = calls(rest, "backward")[0]
        if code.statement(backward) in rest:
            forward = computing(code, code.statement(backward), differentiated(backward))
            off = list(takewhile(lambda item: item not in forward, off))
    if (
        off
        and not any(isinstance(item, (*Function, ast.ClassDef)) for item in off)
        and not markings(ast.Module(off, []))
    ):
        patch.without_grad(off)
    patch.delete(switch)
    return patch.fix("Switch autograd off only for what follows here" if off else "Leave autograd on")


@optional
def _decorate_generator(code: Code, fact: TrainingWithoutGrad) -> Fix:
    """Turns the block into a decorator, which switches autograd back on at each yield."""
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    function = shaped(code.scope(statement), ast.FunctionDef)
    block = need(
        [item for item in code.within(statement, ast.With) if calls(item.items, "no_grad", "inference_mode")]
    )[0]
    need("contextlib.contextmanager" not in map(code.qualified, function.decorator_list))
    _open_up(patch, block, _mode_of(block))
    patch.decorate(function, f"{patch.spell('torch.no_grad', function)}()")
    return patch.fix("Decorate the generator instead")


RULE = Rule(
    name="training-without-grad",
    family="mode",
    severity="error",
    summary="What a loss should train is computed under `no_grad` or `inference_mode`.",
    explanation="""
With grad mode off, results have no history. If that covers the whole loss, `backward()` raises "element 0 of
tensors does not require grad". If it covers a part, that part silently stops learning.

A block around just one part of a model is also a way to freeze it. That is a warning while the part still has
its random weights, and information if they may have been loaded, or a test chooses whether to use the block.

The mode belongs to the thread and not to the block of text. A bare `torch.set_grad_enabled(False)` lasts
until it is undone, and a generator that yields inside `with torch.no_grad():` leaves it off for its caller.
""",
    bad="""
import torch

teacher, student = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
batch = torch.randn(8, 4)
with torch.no_grad():
    target = teacher(batch)
    guess = student(batch)
(guess - target).square().mean().backward()
optimizer.step()
""",
    corrections={"    guess": "guess"},
    check=check,
)
