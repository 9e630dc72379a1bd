from collections.abc import Iterator

from gradsense.facts.parameters import UnregisteredTensor
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import assignment, callee, calls, is_container, need
from gradsense.rules.editing.tensors import drop_requires_grad, is_assigned_again, markings
from gradsense.rules.rule import Rule


def check(fact: UnregisteredTensor, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"{named(fact.name)} will never train: it requires grad, "
        "but `parameters()` hands the optimizer only what is an `nn.Parameter`",
        fixes=[_register(context.code(fact.site), fact.site)],
        advice="wrap the tensor in `nn.Parameter`",
    )


@optional
def _register(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    if buffers := calls(statement, "register_buffer"):
        need(len(buffers[0].args) == 2 and not buffers[0].keywords)
        patch.rename(buffers[0].func, "register_parameter")
    value = buffers[0].args[1] if buffers else need(assignment(statement))[1]
    need(not is_container(value) and not is_assigned_again(code, statement))
    for mark in markings(value):
        drop_requires_grad(patch, mark)
    if callee(value) == "Variable" and not markings(value):
        drop_requires_grad(patch, value)
    patch.surround(value, patch.spell("torch.nn.Parameter", statement))
    return patch.fix("Make it an `nn.Parameter`")


RULE = Rule(
    name="unregistered-tensor",
    family="leaf",
    severity="error",
    summary="A module's tensor requires grad but is not an `nn.Parameter`, so no optimizer holds it.",
    explanation="""
`requires_grad=True` makes autograd compute a gradient. It does not put the tensor in `parameters()`, which is
where the optimizer looks. The tensor collects gradients and keeps its first value, and it is missing from
checkpoints and from `model.to(device)`.
""",
    bad="""
import torch
from torch import nn


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.gain = torch.ones(4, requires_grad=True)

    def forward(self, x):
        return self.layer(x) * self.gain


model = Scaled()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(8, 4)).square().mean().backward()
optimizer.step()
""",
    corrections={"torch.ones(4, requires_grad=True)": "nn.Parameter(torch.ones(4))"},
    check=check,
)
