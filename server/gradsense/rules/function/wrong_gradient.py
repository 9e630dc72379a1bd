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
_SUPPRESS = "add `# gradsense: ignore[wrong-gradient]` to this line"
# The message and the advice.
_CAUSES = {
    "trip": (
        "this value leaves torch and comes back into the loss, so the gradient misses its part of the slope",
        "compute it with torch operations; if it is meant as a constant, compute it under `torch.no_grad()`",
    ),
    "overwrite": (
        "autograd does not see this write, so the gradient is that of the value before it",
        f"compute a new tensor, with grad mode on and without `.data`; if it is meant, {_SUPPRESS}",
    ),
    "hook": (
        "this hook changes the gradient, which is then not the slope of the loss",
        f"let a hook that only looks return None; if the change is meant, {_SUPPRESS}",
    ),
}


def check(fact: WrongGradient, context: Context) -> Iterator[Finding]:
    if fact.cause in _CAUSES:
        message, advice = _CAUSES[fact.cause]
        yield RULE.finding(fact.site, message + ", and has the wrong sign" * fact.is_reversed, advice=advice)
        return
    fault, remedy = _KINDS[fact.is_reversed, fact.is_rescaled]
    yield RULE.finding(
        fact.site,
        f"the gradient that {named(fact.function, 'this Function')} returns for "
        f"{named(fact.input, 'an input')} {fault}",
        advice=f"{remedy}, and test it with `torch.autograd.gradcheck` on random inputs in float64; "
        f"if it is a surrogate on purpose, {_SUPPRESS}",
        severity="warning",
    )


RULE = Rule(
    name="wrong-gradient",
    family="function",
    severity="warning",
    summary="A gradient disagrees with the measured slope.",
    explanation="""
Autograd trusts whatever `backward` returns. A probe compares it with finite differences on the inputs that
the program really used. A slip can be invisible at special values, such as weights that are all one, so
test with random ones. The message says so when the sign is flipped, or when the whole gradient is off by
one factor.

A surrogate gradient differs on purpose. A probe recognises the common kinds by what they compute; for any
other, put `# gradsense: ignore[wrong-gradient]` on the `return`.

With `--gradcheck`, a probe compares the gradient of a whole step with finite differences of its loss. The
rule then also marks a value that leaves torch and comes back into the loss, a write that autograd does not
see, and a hook that changes the gradient.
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
