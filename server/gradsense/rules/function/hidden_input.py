from collections.abc import Iterator

from gradsense.facts.functions import HiddenInput
from gradsense.findings import Finding
from gradsense.rules.context import Context, listing
from gradsense.rules.rule import Rule


def check(fact: HiddenInput, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"{listing(fact.starved, 'a tensor that this Function uses')} will never train: "
        "autograd sees only the tensors that are direct arguments of `apply`",
        related=[(fact.used_at, "it is used here, where autograd records nothing")],
        advice="pass each tensor as an argument of its own, and return its gradient from `backward`",
    )


RULE = Rule(
    name="hidden-input",
    family="function",
    severity="error",
    summary="A trainable tensor reaches a custom Function inside a container, a module or a global.",
    explanation="""
A Function's `forward` runs with autograd off, and its node is linked only to the tensors that are direct
arguments of `apply`. One that arrives in a list, a dict or a module, or from an outer scope, affects the
result and gets no gradient.
""",
    bad="""
import torch


class Shift(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, options):
        return x + options["offset"]

    @staticmethod
    def backward(ctx, upstream):
        return upstream, None


x = torch.randn(4, requires_grad=True)
offset = torch.zeros(4, requires_grad=True)
optimizer = torch.optim.SGD([x, offset], lr=0.1)
for _ in range(3):
    optimizer.zero_grad()
    Shift.apply(x, {"offset": offset}).square().sum().backward()
    optimizer.step()
""",
    corrections={
        'options["offset"]': "offset",
        "options": "offset",
        "upstream, None": "upstream, upstream",
        '{"offset": offset}': "offset",
    },
    check=check,
)
