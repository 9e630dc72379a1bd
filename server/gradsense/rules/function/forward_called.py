import ast
from collections.abc import Iterator

from gradsense.facts.functions import ForwardCalled
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    callee,
    is_constant,
    last_name,
    method,
    need,
    parameters,
    path,
    receiver,
)
from gradsense.rules.rule import Rule


def check(fact: ForwardCalled, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"{named(fact.function, 'this Function')} is not run through `apply`, "
        "so autograd never uses its `backward`",
        fixes=[_use_apply(context.code(fact.site), fact)],
        advice="make `forward` and `backward` static, pass the options as arguments, and call `apply`",
    )


@optional
def _use_apply(code: Code, fact: ForwardCalled) -> Fix:
    patch = Patch(code)
    call = code.get(fact.site, ast.Call)
    if isinstance(outer := code.parent(call), ast.Call) and outer.func is call:
        call = outer
    through_forward = callee(call) == "forward"
    target = code.origin(receiver(call) if through_forward else call.func)
    if isinstance(target, ast.Call):
        need(not target.args and not target.keywords)
        target = target.func
    need(last_name(target) == fact.function.rpartition(".")[2] and not call.keywords)
    forward = method(code.class_named(last_name(target)), "forward")
    if through_forward and call.args:
        takes_all = (
            forward
            and len(call.args) == len(parameters(forward))
            and parameters(forward)[0] in ("ctx", "self")
        )
        if is_constant(call.args[0], None) or path(call.args[0]) in ("ctx", "self") or takes_all:
            patch.drop_argument(call, call.args[0])
    patch.put(call.func, f"{code.text(target)}.apply")
    return patch.fix(f"Call `{code.text(target)}.apply`")


RULE = Rule(
    name="forward-called",
    family="function",
    severity="error",
    summary="A custom Function is called as an object, or through `forward`, instead of through `apply`.",
    explanation="""
`apply` is what puts a Function into the graph. Calling `forward` runs it as plain code, and autograd
differentiates its operations instead of using your `backward`. Calling an instance raises "Legacy autograd
function".
""",
    bad="""
import torch


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.round()

    @staticmethod
    def backward(ctx, upstream):
        return upstream


x = torch.randn(4, requires_grad=True)
RoundThrough.forward(None, x).sum().backward()
""",
    corrections={"forward(None, x)": "apply(x)"},
    check=check,
)
