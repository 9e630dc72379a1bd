from collections.abc import Iterator

from gradsense.facts.functions import WrongGradient
from gradsense.findings import Finding
from gradsense.rules.context import Context, named
from gradsense.rules.rule import Rule

_FACTOR = "a factor that only one of `forward` and `backward` applies, such as the divisor of a mean"
# (reversed, rescaled) -> what is wrong, and what to do
_KINDS = {
    (False, False): ("is not the slope of its `forward`", "derive it again"),
    (False, True): ("is the slope of its `forward` times a factor", f"look for {_FACTOR}"),
    (True, False): (
        "has the wrong sign, so training moves the wrong way",
        "look for a minus, as in `1 - x`, that only one of `forward` and `backward` has",
    ),
    (True, True): (
        "has the wrong sign and size, so training moves the wrong way",
        f"negate it, look for {_FACTOR}",
    ),
}


def check(fact: WrongGradient, context: Context) -> Iterator[Finding]:
    fault, remedy = _KINDS[fact.is_reversed, fact.is_rescaled]
    yield RULE.finding(
        fact.site,
        f"the gradient that {named(fact.function, 'this Function')} returns for "
        f"{named(fact.input, 'an input')} {fault}",
        advice=f"{remedy}, and test it with `torch.autograd.gradcheck` on random inputs in float64; "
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
test with random ones. The message says so when the sign is flipped, or when the whole gradient is off by
one factor.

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
