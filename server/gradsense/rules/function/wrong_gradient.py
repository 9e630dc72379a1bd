from collections.abc import Iterator

from gradsense.facts.functions import WrongGradient
from gradsense.findings import Finding
from gradsense.rules.context import Context, named
from gradsense.rules.rule import Rule


def check(fact: WrongGradient, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"the gradient that {named(fact.function, 'this Function')} returns for "
        f"{named(fact.input, 'an input')} "
        "is not the slope of its `forward`",
        advice="derive it again, and test it with `torch.autograd.gradcheck` on random inputs in float64; "
        "if it is a surrogate on purpose, add `# gradsense: ignore[wrong-gradient]` to this line",
        severity="warning",
    )


RULE = Rule(
    name="wrong-gradient",
    family="function",
    severity="warning",
    summary="A custom `backward` disagrees with the measured slope of its `forward`.",
    explanation="""
Autograd trusts whatever `backward` returns. A probe compares it with finite differences on the inputs that
the program really used. A slip can be invisible at special values, such as weights that are all one, so
test with random ones.

A surrogate gradient differs on purpose. A probe recognises the common kinds by what they compute; for any
other, put `# gradsense: ignore[wrong-gradient]` on the `return`.
""",
    bad="""
import torch


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, upstream):
        (x,) = ctx.saved_tensors
        return upstream * 3 * x


x = torch.randn(4, requires_grad=True)
Cube.apply(x).sum().backward()
""",
    corrections={"3 * x\n": "3 * x**2\n"},
    check=check,
    probe_only=True,
)
