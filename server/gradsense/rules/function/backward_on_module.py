from collections.abc import Iterator

from gradsense.facts.functions import BackwardOnModule
from gradsense.findings import Finding
from gradsense.rules.context import Context, named
from gradsense.rules.rule import Rule


def check(fact: BackwardOnModule, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    yield RULE.finding(
        code.header(fact.site),
        f"autograd never calls this `backward`: {named(fact.module, 'this class')} is an `nn.Module`, "
        "so the operations in its `forward` are differentiated instead",
        advice="move both methods to a subclass of `torch.autograd.Function`, "
        "and call its `apply` in `forward`",
    )


RULE = Rule(
    name="backward-on-module",
    family="function",
    severity="warning",
    summary="An `nn.Module` defines a `backward` method, which autograd never calls.",
    explanation="""
Autograd records the operations that a module's `forward` runs, and differentiates those. It does not look
at the module's other methods, so a gradient reversal or a surrogate gradient that is written there silently
does nothing.

A gradient of your own belongs in a `torch.autograd.Function`. To change only the gradient that passes
through a tensor, register a hook on it.
""",
    bad="""
import torch
from torch import nn


class Reverse(nn.Module):
    def forward(self, x):
        return x.view_as(x)

    def backward(self, grad_output):
        return -grad_output


model = nn.Sequential(nn.Linear(4, 4), Reverse(), nn.Linear(4, 1))
model(torch.randn(8, 4)).square().mean().backward()
""",
    corrections={
        "class Reverse(nn.Module):": (
            "class Flip(torch.autograd.Function):\n"
            "    @staticmethod\n    def forward(ctx, x):\n        return x.view_as(x)\n\n"
            "    @staticmethod\n    def backward(ctx, grad_output):\n        return -grad_output\n\n\n"
            "class Reverse(nn.Module):"
        ),
        "x.view_as(x)\n\n    def backward(self, grad_output):\n        return -grad_output": "Flip.apply(x)",
    },
    check=check,
)
