from collections.abc import Iterator

from gradsense.facts.parameters import RebuiltOptimizer
from gradsense.findings import Finding
from gradsense.rules.context import Context, listing, named
from gradsense.rules.rule import Rule


def check(fact: RebuiltOptimizer, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"this {named(fact.optimizer, 'optimizer')} is built anew for every step of "
        f"{listing(fact.names, 'the same parameters')}, so it forgets the running averages that it relies on",
        advice="build it once, beside the model, and pass it in",
    )


RULE = Rule(
    name="rebuilt-optimizer",
    family="optimizer",
    severity="warning",
    summary="An optimizer with running averages is built anew for every step.",
    explanation="""
Adam and its relatives scale each step by averages of earlier gradients, and momentum is such an average too.
They live in the optimizer. A new one has seen no gradient, so each of its steps is a first step: for Adam,
one of the full learning rate in every coordinate, however small the gradient is.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
for batch in torch.randn(3, 8, 4):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
""",
    corrections={
        "    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)\n": "",
        "for batch": "optimizer = torch.optim.Adam(model.parameters(), lr=0.1)\nfor batch",
    },
    check=check,
    preview=True,
)
