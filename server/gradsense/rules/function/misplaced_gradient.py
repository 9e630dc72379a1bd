import ast
from collections.abc import Iterator

from gradsense.facts.functions import MisplacedGradient
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import is_constant, need, shaped
from gradsense.rules.function.signatures import gradients_in, inputs_of, unreturned_gradient
from gradsense.rules.rule import Rule


def check(fact: MisplacedGradient, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    slot = named(fact.input, "an input")
    starved = listing((name for name in fact.starved if name != fact.input), "it")
    message = {
        "none-for-trainable": (f"`backward` returns None for {slot}, so {starved} will never train"),
        "value-for-constant": f"`backward` returns a gradient for {slot}, which is not a tensor: this raises",
        "swapped": (
            f"{slot} and {named(fact.other, 'another input')} get each other's gradients: "
            "they are returned in the wrong order"
        ),
    }[fact.why]
    yield RULE.finding(
        fact.site,
        message,
        fixes=[_reorder(code, fact)],
        advice="return the gradient of each argument of `forward` in its order, and None only for constants",
    )


@optional
def _reorder(code: Code, fact: MisplacedGradient) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    slots = dict(zip(inputs_of(code, statement), gradients_in(statement), strict=False))
    wrong = need(slots.get(fact.input))
    if fact.other:
        other = need(slots.get(fact.other))
        patch.put(wrong, code.text(other))
        patch.put(other, code.text(wrong))
        return patch.fix(f"Swap the gradients of `{fact.input}` and `{fact.other}`")
    if fact.why == "none-for-trainable":
        computed = need(unreturned_gradient(code, statement, fact.input))
        patch.put(shaped(wrong, ast.Constant), computed)
        return patch.fix(f"Return `{computed}`")
    need(fact.why == "value-for-constant" and not any(is_constant(value, None) for value in slots.values()))
    patch.put(wrong, "None")
    return patch.fix(f"Return None for `{fact.input}`")


RULE = Rule(
    name="misplaced-gradient",
    family="function",
    severity="error",
    summary="The gradients that a custom `backward` returns do not line up with the inputs.",
    explanation="""
Autograd matches gradients to inputs by position alone. None in the slot of a trainable tensor silently
freezes it, two gradients of one shape can be swapped without any error, and a tensor in the slot of a
number raises.
""",
    bad="""
import torch


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, gain):
        ctx.save_for_backward(x, gain)
        return x * gain

    @staticmethod
    def backward(ctx, upstream):
        x, gain = ctx.saved_tensors
        return upstream * gain, None


gain = torch.ones(4, requires_grad=True)
optimizer = torch.optim.SGD([gain], lr=0.1)
Product.apply(torch.randn(4), gain).sum().backward()
optimizer.step()
""",
    corrections={"gain, None": "gain, upstream * x"},
    check=check,
)
