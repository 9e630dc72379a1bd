import ast
from collections.abc import Iterator

from gradsense.facts.functions import NoDoubleBackward
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import calls, last_name, need, parameters, path, walk
from gradsense.rules.function.signatures import forward_of
from gradsense.rules.rule import Rule

_CAUSES = {
    "once": "it is marked `once_differentiable`",
    "intermediate": "it uses a value that `forward` computed and saved, which has no history",
    "cut": "this drops the history of the gradient",
}


def check(fact: NoDoubleBackward, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    yield RULE.finding(
        fact.site,
        f"a loss needs the second derivative of {named(fact.function, 'this Function')}, "
        f"which its `backward` cannot give: {_CAUSES[fact.why]}",
        related=[(fact.needed_at, "the second derivative is needed from here")],
        fixes=[_keep_history(code, fact)],
        advice="save only inputs and outputs, and compute the gradient from them with torch operations",
    )


@optional
def _keep_history(code: Code, fact: NoDoubleBackward) -> Fix:
    patch = Patch(code)
    need(fact.why != "intermediate")
    backward = code.get(fact.site, ast.FunctionDef) if fact.why == "cut" else code.decorated_at(fact.site)
    forward = forward_of(code, backward)
    results = [item.value for item in walk(forward, ast.Return) if item.value]
    tracked = {
        *parameters(forward),
        *(path(part) for value in results for part in getattr(value, "elts", [value])),
    } - {""}
    # With anything else saved, removing the mark would swap the error for a wrong gradient.
    need(all(path(given) in tracked for call in calls(forward, "save_for_backward") for given in call.args))
    need(not calls(backward, "numpy", "item", "requires_grad_"))
    for call in calls(backward, "detach"):
        patch.drop_suffix(call)
    for alias in walk(backward, ast.Attribute):
        if alias.attr == "data":
            patch.drop_suffix(alias)
    for decorator in backward.decorator_list:
        if last_name(decorator) == "once_differentiable":
            patch.drop_decorator(decorator)
    return patch.fix("Let autograd record this `backward`")


RULE = Rule(
    name="no-double-backward",
    family="function",
    severity="error",
    summary="A loss needs the second derivative of a custom Function that cannot give it.",
    explanation="""
With `create_graph=True`, autograd records your `backward` in order to differentiate it later. That works
only if `backward` is made of torch operations on saved inputs and outputs. Anything else that `forward`
computed is a constant, so its share of the second derivative is silently lost; `once_differentiable` makes
it an error instead.
""",
    bad="""
import torch


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.cos())
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        (saved,) = ctx.saved_tensors
        return upstream * saved


weight = torch.randn(4, requires_grad=True)
x = torch.randn(4, requires_grad=True)
(slope,) = torch.autograd.grad(Sine.apply(weight * x).sum(), x, create_graph=True)
slope.square().sum().backward()
""",
    corrections={"(x.cos())": "(x)", "* saved": "* saved.cos()"},
    check=check,
)
