import ast
from collections.abc import Iterator

from gradsense.facts.graph import DiscardedResult
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import need, path, receiver, shaped, writes
from gradsense.rules.rule import Rule


def check(fact: DiscardedResult, context: Context) -> Iterator[Finding]:
    consequence = "the tensor keeps its history" if fact.method == "detach" else "the tensor is not changed"
    yield RULE.finding(
        fact.site,
        f"`{fact.method}` returns a new tensor, which this line throws away, so {consequence}",
        related=[(fact.backward, "this backward then runs into the graph of an earlier step")],
        fixes=[_keep_the_result(context.code(fact.site), fact)],
        advice="assign the result, or use the method that ends in `_`",
        severity="warning" if fact.is_computed else "error",
        preview=fact.is_computed,
    )


@optional
def _keep_the_result(code: Code, fact: DiscardedResult) -> Fix:
    patch = Patch(code)
    call = code.call_at(fact.site, fact.method)
    statement = shaped(code.parent(call), ast.Expr)
    if fact.method != "detach" and not fact.is_computed:
        patch.rename(call.func, f"{fact.method}_")
        return patch.fix(f"Change it in place with `{fact.method}_`")
    # `detach_` would refuse a view, which the state of a recurrent layer often is. And a write to an
    # activation may overwrite what backward needs.
    target = need(path(receiver(call)))
    need(not any(target in writes(getattr(loop, "target", [])) for loop in code.loops(statement)))
    patch.put(statement, f"{target} = {code.text(call)}")
    return patch.fix(f"Assign the result to `{target}`")


RULE = Rule(
    name="discarded-result",
    family="loop",
    severity="error",
    summary="A gradient, weight, state or activation is meant to change, but the new tensor is thrown away.",
    explanation="""
Methods such as `clamp`, `sub` and `detach` leave their tensor as it is and return another. As a statement
they do nothing: the gradient is not clipped, the weight is not updated, or the state keeps its history. Only
the forms that end in `_` work in place.

On an activation or a loss, as in `scores.masked_fill(mask, -inf)` or `loss.add(penalty)`, it is a warning,
and is reported only with `--preview`.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in 10 * torch.randn(3, 8, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    for parameter in model.parameters():
        parameter.grad.clamp(-1, 1)
    optimizer.step()
""",
    corrections={"grad.clamp(": "grad.clamp_("},
    check=check,
)
