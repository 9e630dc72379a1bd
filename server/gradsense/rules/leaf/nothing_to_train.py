import ast
from collections.abc import Iterator

from gradsense.facts.parameters import NothingToTrain
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    keyword,
    need,
)
from gradsense.rules.rule import Rule


def check(fact: NothingToTrain, context: Context) -> Iterator[Finding]:
    names = listing(fact.names, "what it should train")
    why = (
        "this has switched `requires_grad` off"
        if fact.frozen
        else "a tensor that is made this way does not require grad"
    )
    code = context.code(fact.site)
    remedy = "call `requires_grad_(True)` on what should learn"
    if code.find(fact.site, ast.Call, lambda call: callee(call) == "deepcopy"):
        why = "a copy of a frozen model is frozen too"
    elif fact.frozen:
        remedy = "leave what should learn out of this freeze, or call `requires_grad_(True)` on it"
    yield RULE.finding(
        fact.site,
        f"the loss cannot train {names}: {why}",
        related=[(fact.backward, "the loss is differentiated here")],
        fixes=[] if fact.frozen else [_mark(code, fact.site)],
        advice=f"{remedy} before the forward pass, and see that the optimizer holds it",
    )


@optional
def _mark(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    _, value = need(assignment(code.statement_at(site)))
    need(isinstance(value, ast.Call | ast.BinOp))
    if isinstance(value, ast.Call) and keyword(value, "requires_grad"):
        patch.set_keyword(value, "requires_grad", "True")
    else:
        patch.append(value, ".requires_grad_()")
    return patch.fix("Make it require grad")


RULE = Rule(
    name="nothing-to-train",
    family="leaf",
    severity="error",
    summary="A loss is differentiated, but the tensors that it should train do not require grad.",
    explanation="""
Autograd records only operations on tensors that require grad. A tensor from `torch.randn` or `torch.zeros`
does not, and neither does a parameter that was frozen. An optimizer accepts such tensors and skips them. If
nothing else in the loss requires grad, `backward()` raises "element 0 of tensors does not require grad".
""",
    bad="""
import torch

latent = torch.randn(4)
optimizer = torch.optim.SGD([latent], lr=0.1)
(latent - 1).square().sum().backward()
optimizer.step()
""",
    corrections={"randn(4)": "randn(4, requires_grad=True)"},
    check=check,
)
