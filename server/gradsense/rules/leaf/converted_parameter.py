from collections.abc import Iterator

from gradsense.facts.parameters import ConvertedParameter, NonLeaf
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import assignment, callee, calls, need
from gradsense.rules.editing.tensors import is_assigned_again
from gradsense.rules.rule import Rule


def check(fact: ConvertedParameter, context: Context) -> Iterator[Finding]:
    is_certain = fact.always or bool(context.facts_at(NonLeaf, fact.site))
    when = "" if is_certain else " where this really converts it, as on a GPU"
    yield RULE.finding(
        fact.site,
        f"{named(fact.name, 'this attribute')} will not train{when}: an operation on a Parameter gives "
        "a plain tensor, which `parameters()` does not hand to the optimizer",
        fixes=[_wrap_last(context.code(fact.site), fact.site)],
        advice="apply the operation first, and wrap its result in `nn.Parameter`",
        severity="error" if is_certain else "warning",
    )


@optional
def _wrap_last(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    _, value = need(assignment(statement))
    need(not is_assigned_again(code, statement))
    wrappers = calls(value, "Parameter")
    if wrappers:
        need(len(wrappers) == 1 and wrappers[0].args)
        wrapper, options = patch.text(wrappers[0].func), patch.arguments(wrappers[0], 1)
        patch.replace(wrappers[0], patch.text(wrappers[0].args[0]))
    else:
        need(callee(value) in ("to", "cuda", "cpu", "float", "double", "half", "type"))
        wrapper, options = patch.spell("torch.nn.Parameter", value), []
    patch.put(value, f"{wrapper}({', '.join([patch.text(value), *options])})")
    return patch.fix("Wrap the finished tensor in `Parameter`")


RULE = Rule(
    name="converted-parameter",
    family="leaf",
    severity="error",
    summary="A module stores the result of an operation on an `nn.Parameter`, which is a plain tensor.",
    explanation="""
A module registers an attribute only if the value itself is an `nn.Parameter`. `.to(device)`, `.cuda()`,
`.double()` and arithmetic return plain tensors, so the attribute is missing from `parameters()` and from
checkpoints, and it keeps its first value.

A conversion with nothing to do returns the Parameter unchanged. The same line can therefore work on a CPU and
fail silently on a GPU, and is then reported as a warning.
""",
    bad="""
import torch
from torch import nn


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4).double()
        self.gain = nn.Parameter(torch.ones(4)).double()

    def forward(self, x):
        return self.layer(x) * self.gain


model = Scaled()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(8, 4).double()).square().mean().backward()
optimizer.step()
""",
    corrections={"torch.ones(4)).double()": "torch.ones(4).double())"},
    check=check,
)
