import ast
from collections.abc import Iterator

from gradsense.facts.functions import UpstreamMisused
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    callee,
    calls,
    is_constant,
    need,
    parameters,
    shaped,
    walk,
    without_docstring,
)
from gradsense.rules.editing.tensors import is_function
from gradsense.rules.function.signatures import forward_of, gradients_in
from gradsense.rules.rule import Rule

_MIXING = """
    bmm cat cumprod cumsum dot einsum flip linear matmul mm roll softmax sort stack t transpose
""".split()  # noqa: SIM905
_REDUCTIONS = ("amax", "amin", "logsumexp", "max", "mean", "min", "norm", "prod", "std", "sum", "var")


def check(fact: UpstreamMisused, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    name = named(fact.name, "the incoming gradient")
    if fact.how == "ignored":
        message = (
            f"`backward` ignores {name}, which breaks the chain rule: "
            "the gradient is wrong unless the loss is a plain sum of the output"
        )
        fix, advice = _multiply(code, fact), "multiply the local derivative by it"
    elif fact.how == "count":
        message = (
            f"autograd passes `backward` one gradient for each of the {fact.outputs} outputs of `forward`, "
            "but it takes another number, so it raises an error"
        )
        fix, advice = None, "take one argument for each output, after `ctx`"
    else:
        message = (
            f"this changes {name} in place, but other parts of the graph may be given the same tensor, "
            "so their gradients silently go wrong"
        )
        fix, advice = _clone(code, fact), "work on a `clone()`"
    yield RULE.finding(
        code.header(fact.site) if fact.how == "count" else fact.site, message, fixes=[fix], advice=advice
    )


def _upstream(code: Code, statement: ast.stmt) -> tuple[ast.FunctionDef, list[str]]:
    backward = shaped(code.scope(statement), ast.FunctionDef)
    return backward, parameters(backward)[1:]


@optional
def _multiply(code: Code, fact: UpstreamMisused) -> Fix:
    """Multiplies each gradient by the incoming one, for an elementwise or a scalar result."""
    # Only for those is the chain rule a plain product.
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    _, names = _upstream(code, statement)
    forward = forward_of(code, statement)
    reductions = [
        call
        for call in calls(forward, *_REDUCTIONS)
        if len(call.args) + len(call.keywords) > is_function(code, call)
    ]
    is_scalar = any(
        callee(code.origin(item.value)) in ("sum", "mean") for item in walk(forward, ast.Return) if item.value
    )
    reshapes = calls(statement, "unsqueeze", "expand", "expand_as", "view", "reshape")
    need(len(names) == 1 and not reductions and (is_scalar or not (_mixes(forward) or reshapes)))
    for gradient in gradients_in(statement):
        if not is_constant(gradient, None):
            patch.put(gradient, f"{names[0]} * {patch.operand(gradient)}")
    return patch.fix(f"Multiply by `{names[0]}`")


def _mixes(forward: ast.FunctionDef) -> bool:
    return any(walk(forward, ast.MatMult)) or bool(calls(forward, *_MIXING))


@optional
def _clone(code: Code, fact: UpstreamMisused) -> Fix:
    patch = Patch(code)
    backward, names = _upstream(code, code.statement_at(fact.site))
    name = need(fact.name if fact.name in names else names[0] if len(names) == 1 else "")
    patch.insert_before(without_docstring(backward)[0], f"{name} = {name}.clone()")
    return patch.fix(f"Work on a copy of `{name}`")


RULE = Rule(
    name="upstream-misused",
    family="function",
    severity="error",
    summary="A custom `backward` ignores or changes the gradient that it is given, or takes too few.",
    explanation="""
`backward` receives the gradient of the loss with respect to its output, and must multiply its own
derivative by it. Leaving it out looks right for `output.sum().backward()`, where it is all ones, and is
wrong for anything else.

That tensor is not yours to change. A sum hands the same one to both of its branches, so a write corrupts
the other.

A `forward` that returns several outputs gives `backward` one gradient for each.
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
        return 3 * x**2


x = torch.randn(4, requires_grad=True)
Cube.apply(x).square().mean().backward()
""",
    corrections={"return 3 *": "return upstream * 3 *"},
    check=check,
)
