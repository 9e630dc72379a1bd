import ast
from collections.abc import Iterator

from gradsense.facts.parameters import BadClosure
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    callee,
    calls,
    need,
    receiver,
    shaped,
    walk,
)
from gradsense.rules.editing.tensors import differentiated
from gradsense.rules.rule import Rule

_MESSAGES = {
    "missing": "this optimizer evaluates the loss several times per step, and needs a closure to do so",
    "called": (
        "the closure is called here, "
        "so the optimizer gets one loss instead of a function that it can call again"
    ),
    "no-return": "this closure does not return the loss, which the optimizer needs",
    "no-backward": "this closure never calls `backward()`, so the optimizer sees no gradient",
}


def check(fact: BadClosure, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    repair = {"called": _pass_uncalled, "no-return": _add_return, "no-backward": _add_backward}.get(fact.why)
    yield RULE.finding(
        code.header(fact.site) if fact.why.startswith("no-") else fact.site,
        _MESSAGES[fact.why],
        fixes=[repair(code, fact.site)] if repair else [],
        advice="pass `step` a function that clears the gradients, computes the loss, "
        "calls `backward()` and returns the loss",
    )


@optional
def _pass_uncalled(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    given = shaped(argument(code.call_at(site, "step"), 0, "closure"), ast.Call)
    patch.put(
        given, f"lambda: {patch.text(given)}" if given.args or given.keywords else patch.text(given.func)
    )
    return patch.fix("Pass the function itself")


@optional
def _add_return(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    closure = code.get(site, ast.FunctionDef)
    backwards = calls(closure, "backward")
    need(len(backwards) == 1 and not any(walk(closure, ast.Return)))
    loss = patch.reusable(differentiated(backwards[0]), "loss")
    patch.insert_after(closure.body[-1], f"return {loss}")
    return patch.fix(f"Return `{loss}`")


@optional
def _add_backward(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    end = shaped(code.get(site, ast.FunctionDef).body[-1], ast.Return)
    value = need(end.value)
    if callee(value) in ("item", "detach"):
        value = receiver(value)
    loss = patch.reusable(value, "loss")
    patch.insert_before(end, f"{loss}.backward()")
    return patch.fix(f"Call `{loss}.backward()`")


RULE = Rule(
    name="bad-closure",
    family="loop",
    severity="error",
    summary="An optimizer such as LBFGS gets no closure, or one that cannot re-evaluate the loss.",
    explanation="""
LBFGS tries several points in each step. It needs a function that clears the gradients, computes the loss,
calls `backward()` and returns the loss. Pass that function itself: `optimizer.step(closure)`.
""",
    bad="""
import torch

x = torch.ones(4, requires_grad=True)
optimizer = torch.optim.LBFGS([x], max_iter=3)


def closure():
    optimizer.zero_grad()
    loss = (x - 3).square().sum()
    return loss


optimizer.step(closure)
""",
    corrections={"    return loss": "    loss.backward()\n    return loss"},
    check=check,
)
