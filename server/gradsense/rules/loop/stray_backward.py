import ast
from collections.abc import Iterator

from gradsense.facts.parameters import StrayBackward
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import Comprehension, keyword, need, path
from gradsense.rules.rule import Rule


def check(fact: StrayBackward, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        "this backward is for the gradient of an input, but also adds to the gradients of "
        f"{listing(fact.names, 'the model')}, so the next step trains on it",
        related=[(fact.read, "the input's gradient is read here"), (fact.step, "this step applies the rest")],
        fixes=[_limit_to_input(context.code(fact.site), fact)],
        advice="get the gradient from `torch.autograd.grad(output, input)`, which leaves `.grad` alone",
    )


@optional
def _limit_to_input(code: Code, fact: StrayBackward) -> Fix:
    patch = Patch(code)
    call = code.call_at(fact.site, "backward")
    tensor = code.get(fact.read, ast.Attribute, lambda node: node.attr == "grad").value
    need(path(tensor) and patch.can_use(tensor, call) and not keyword(call, "inputs"))
    need(
        not code.within(tensor, Comprehension) and all(code.holds(loop, call) for loop in code.loops(tensor))
    )
    patch.add_argument(call, f"inputs=[{path(tensor)}]")
    return patch.fix(f"Limit this backward to `{path(tensor)}`")


RULE = Rule(
    name="stray-backward",
    family="loop",
    severity="warning",
    summary="A backward that is run for an input's gradient also feeds the optimizer's next step.",
    explanation="""
`backward()` adds to the `.grad` of every leaf that the output depends on. Run for an adversarial example, a
saliency map or a surface normal, it fills the gradients of the weights too. If nothing clears them before the
step, the model is also trained on that output. `backward(inputs=[x])` and `torch.autograd.grad` compute only
what is asked for.

It is reported where the output is a network's own, or its sum, and where the backward runs several times
before the step's own loss. A loss that is differentiated once may be meant to count for both.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    probe = batch.clone().requires_grad_()
    model(probe).sum().backward()
    attacked = batch + 0.1 * probe.grad.sign()
    model(attacked).square().mean().backward()
    optimizer.step()
""",
    corrections={"sum().backward()": "sum().backward(inputs=[probe])"},
    check=check,
    preview=True,
)
