import ast
from collections.abc import Iterator

from gradsense.facts.functions import GradientCount
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import argument, calls, need, number, path, shaped
from gradsense.rules.function.signatures import gradients_in, inputs_of, unreturned_gradient
from gradsense.rules.rule import Rule


def check(fact: GradientCount, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    yield RULE.finding(
        fact.site,
        f"`backward` must return one gradient for each input of `forward`, which has {len(fact.inputs)} "
        f"({listing(fact.inputs, 'none')}), but it returns {fact.returned}, so it raises an error",
        fixes=[_pad(code, fact)],
        advice="return a gradient for each argument of `apply`, in order, "
        "and None only for those that need none",
    )


@optional
def _pad(code: Code, fact: GradientCount) -> Fix:
    """Adds the missing gradients, with None only for constants."""
    # None for an input that should learn would turn the error into silence.
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    given = gradients_in(statement)
    need(len(given) == fact.returned < len(fact.inputs))
    constants = (
        set(fact.inputs[fact.returned :]) if fact.missing_are_constants else _constants(code, statement)
    )
    rest = map(patch.text, given)
    slots = [
        "None" if name in constants else unreturned_gradient(code, statement, name) or next(rest, "")
        for name in fact.inputs
    ]
    need(all(slots) and not list(rest))
    if slots[: len(given)] == list(map(patch.text, given)):
        patch.put(given[-1], ", ".join(slots[len(given) - 1 :]))
    else:
        patch.put(need(shaped(statement, ast.Return).value), ", ".join(slots))
    return patch.fix("Return a value for each input, with None for the constants")


def _constants(code: Code, statement: ast.stmt) -> set[str]:
    """The inputs that every call in this file gives a literal."""
    owner = need(code.enclosing(statement, ast.ClassDef))
    uses = [call for call in calls(code.tree, "apply") if path(call.func) == f"{owner.name}.apply"]
    return {
        name
        for index, name in enumerate(inputs_of(code, statement))
        if uses and all(_is_literal(code, argument(call, index)) for call in uses)
    }


def _is_literal(code: Code, given: ast.expr | None) -> bool:
    return given is not None and (number(given) is not None or isinstance(code.origin(given), ast.Constant))


RULE = Rule(
    name="gradient-count",
    family="function",
    severity="error",
    summary="A custom `backward` returns the wrong number of gradients.",
    explanation="""
`backward` returns one value for each argument that was passed to `apply`, in the same order. Numbers, flags
and other constants need a slot too, which holds None. Do not pad with None for a tensor that should learn:
the error goes away and the tensor never trains.
""",
    bad="""
import torch


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, upstream):
        return upstream * ctx.factor


x = torch.randn(4, requires_grad=True)
Scale.apply(x, 3.0).sum().backward()
""",
    corrections={"* ctx.factor": "* ctx.factor, None"},
    check=check,
)
