import ast
from collections.abc import Iterator

from gradsense.facts.functions import RebuiltModule
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code, local_names
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import assignment, last_name, mentions, need, parameters, path, shaped
from gradsense.rules.function.signatures import forward_of
from gradsense.rules.rule import Rule

# The module that `forward` ran is on the right device, and of the right type, already.
_HARMLESS = ("forward", "parameters", "to", "cuda", "cpu", "float", "double")


def check(fact: RebuiltModule, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"`backward` differentiates {context.quote(fact.site)}, a new module with random weights, "
        "and not the one that `forward` ran, so the gradient is wrong",
        related=[(fact.ran_at, "`forward` runs this one")],
        fixes=[_reuse(context.code(fact.site), fact)],
        advice="keep the module on `ctx` in `forward`, and use that one here",
    )


@optional
def _reuse(code: Code, fact: RebuiltModule) -> Fix:
    patch = Patch(code)
    call = code.get(fact.site, ast.Call, code.constructs)
    original, statement = fact.original, code.statement(call)
    # What is done to the new module, such as loading or freezing it, would be done to the user's own.
    target, value = assignment(statement) or (None, None)
    uses = mentions(code.following(statement), path(target)) if path(target) else [call]
    need(all(_only_runs(code, use) for use in (call, *uses) if use is not value))
    if value is call and code.bindings(code.scope(call), original) == [statement]:
        patch.delete(statement)  # the name then means the module that `forward` ran
        return patch.fix(f"Differentiate the `{original}` that `forward` ran")
    if not original or original in local_names(code.scope(call)):
        ran = code.get(fact.ran_at, ast.Call)
        module = need(path(ran.func))
        need(code.scope(ran) is forward_of(code, call))
        original = module if patch.can_use(ran.func, call) else _keep_on_ctx(patch, ran, call)
    patch.put(call, original)
    return patch.fix(f"Differentiate `{original}`, which `forward` ran")


def _only_runs(code: Code, module: ast.expr) -> bool:
    user = code.parent(module)
    is_called = isinstance(user, ast.Call) and user.func is module
    return is_called or last_name(user) in _HARMLESS


def _keep_on_ctx(patch: Patch, ran: ast.Call, rebuilt: ast.Call) -> str:
    here, there = (parameters(shaped(patch.code.scope(node), ast.FunctionDef))[0] for node in (ran, rebuilt))
    patch.insert_before(patch.code.statement(ran), f"{here}.module = {path(ran.func)}")
    return f"{there}.module"


RULE = Rule(
    name="rebuilt-module",
    family="function",
    severity="error",
    summary="A custom `backward` differentiates a newly built module instead of the one that `forward` ran.",
    explanation="""
Constructing a module draws new random weights. Its gradient has the right shape and is not zero, so nothing
looks wrong, but it belongs to a different function. Use the same object in both directions.
""",
    bad="""
import torch

surrogate = torch.nn.Linear(4, 4).requires_grad_(False)


class Through(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return surrogate(x)

    @staticmethod
    def backward(ctx, upstream):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with torch.enable_grad():
            net = torch.nn.Linear(4, 4)
            return torch.autograd.grad(net(x), x, upstream)


x = torch.randn(4, requires_grad=True)
Through.apply(x).sum().backward()
""",
    corrections={"net = torch.nn.Linear(4, 4)": "net = surrogate"},
    check=check,
)
