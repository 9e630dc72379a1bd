import ast
from collections.abc import Iterator

from gradsense.facts.graph import ZeroGradient
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import callee, calls, only, path, shaped
from gradsense.rules.editing.tensors import DIFFERENTIATING
from gradsense.rules.rule import Rule

_ZEROS = ("zeros", "zeros_like", "new_zeros")

# why -> the cause, and what to write
_KINDS = {
    "constant": (
        "`{operation}` gives the same result for any input here, as a softmax over one element does",
        "check its `dim` and the shape of its input; to weight a top-k choice, take the softmax first",
    ),
    "factor": (
        "`{operation}` multiplies the gradient by a factor that is all zeros",
        "check that factor; of two that both learn, start one away from zero",
    ),
    "underflow": (
        "at `{operation}` the gradient becomes too small for its type, and is rounded to zero",
        "compute this in float32, work with logarithms, or scale the loss with a `GradScaler`",
    ),
    "cancelled": (
        "`{operation}` compares a value with itself, so the gradients along the two routes cancel",
        "compare it with a `detach()` of the other side, or with the value that should be its target",
    ),
    "round-off": (
        "the result of this `{operation}` does not depend on its input, so only round-off comes back",
        "a single weight that is normalised is always 1: leave out the normalisation, or keep more than one",
    ),
    "seed": (
        "the gradient that this call starts from is all zeros",
        "start from `torch.ones_like(output)`",
    ),
}


def check(fact: ZeroGradient, context: Context) -> Iterator[Finding]:
    upstream = listing(fact.starved, "the earlier layers")
    if fact.why == "cancelled" and fact.operation == "log_prob":
        cause = "the sample from `rsample()` moves together with the mean, so its `log_prob` does not change"
        advice = "draw with `sample()`, or score the `detach()` of the sample"
    elif fact.why in _KINDS:
        cause, advice = _KINDS[fact.why]
        cause = cause.format(operation=fact.operation)
    elif fact.saturated:
        slope = "next to zero" if fact.faint else "zero"
        inputs = f": its inputs reach {fact.largest_input:.3g}, where its slope is {slope}"
        cause = f"`{fact.operation}` is saturated" + (inputs if fact.largest_input else "")
        advice = (
            "make its inputs smaller: normalise them, divide by a temperature, "
            "or give the logits to a `*_with_logits` loss"
        )
    elif context.code(fact.site).find(fact.site, ast.Call, lambda call: callee(call) == "grad"):
        cause = f"`{fact.operation}` is made of straight pieces, so this second derivative is zero everywhere"
        advice = "give the network a curved activation, such as `tanh`, `softplus` or `silu`"
    else:
        cause = f"`{fact.operation}` is flat at every value that it gets, and passes back only zeros"
        advice = (
            "move its inputs into the range where it has a slope, "
            "or use a smooth form such as `softplus` or `leaky_relu`"
        )
    route = " through this term" if fact.why == "cancelled" else ""
    route += f" from `{fact.term}`" if fact.term else ""
    route += "" if fact.since is None else f" since step {fact.since}"
    repair = {"seed": _start_from_ones, "cancelled": _detach_target}.get(fact.why)
    yield RULE.finding(
        fact.site,
        f"no {'usable ' * (fact.faint and fact.since is None)}gradient reaches {upstream}{route}: {cause}",
        fixes=[repair(context.code(fact.site), fact.site) if repair else None],
        advice=advice,
        severity="warning" if fact.faint or fact.why == "cancelled" else "error",
    )


@optional
def _start_from_ones(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    call = code.call_at(site, *DIFFERENTIATING)
    given = [code.origin(seed) for seed in (*call.args, *(item.value for item in call.keywords))]
    zeros = only([seed for seed in given if isinstance(seed, ast.Call) and callee(seed) in _ZEROS])
    patch.rename(zeros.func, callee(zeros).replace("zeros", "ones"))
    return patch.fix("Start from ones")


@optional
def _detach_target(code: Code, site: Span) -> Fix:
    """Detaches the sample in a `log_prob`, or the straight-through copy that a value is compared with."""
    patch = Patch(code)
    node: ast.expr = code.get(site, (ast.BinOp, ast.Call))
    sides = [node.left, node.right] if isinstance(node, ast.BinOp) else shaped(node, ast.Call).args[:2]
    if callee(node) == "log_prob":
        patch.append(only(sides), ".detach()")
        return patch.fix("Score the sample as a constant")
    copies = [side for side in sides if path(side) and calls(sources(code, side), "detach")]
    patch.append(only(copies), ".detach()")
    return patch.fix(f"Make `{code.text(copies[0])}` a fixed target")


RULE = Rule(
    name="zero-gradient",
    family="numeric",
    severity="error",
    summary="An operation passes back only zeros, as a saturated activation does.",
    explanation="""
The graph is whole, but one operation multiplies the gradient by zero. In float32 a sigmoid does so for
inputs above about 17 or below about -89, `relu` for negative inputs, and `clamp` outside its bounds.
So do a factor of zero, a softmax over one element, and the difference between a value and itself.

Most of these depend on the values, so they take a probe, whose message says how large the inputs were.
`gradsense check` finds a value that is compared with itself, and a backward that starts from zeros.

It is a warning where the gradient of a whole module is only negligible, has died during the run, or is dead
for one term of the loss while other terms hide that.
""",
    bad="""
import torch

layer = torch.nn.Linear(4, 1)
torch.nn.init.ones_(layer.weight)
optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
for pixels in torch.randint(100, 256, (3, 8, 4)).float():
    optimizer.zero_grad()
    torch.sigmoid(layer(pixels)).mean().backward()
    optimizer.step()
""",
    corrections={"layer(pixels)": "layer(pixels / 255)"},
    check=check,
    probe_only=True,
)
