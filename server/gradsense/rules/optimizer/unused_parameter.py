from collections.abc import Iterator

from gradsense.facts.parameters import UnusedParameter
from gradsense.findings import Finding
from gradsense.rules.context import Context, listing
from gradsense.rules.rule import Rule

_MOST_FORGOTTEN = 2  # more are kept on purpose, so that a checkpoint loads


def check(fact: UnusedParameter, context: Context) -> Iterator[Finding]:
    names = listing([f"self.{name}" for name in fact.names], "some layers")
    yield RULE.finding(
        fact.site,
        f"no result of `{fact.owner}` depends on {names}, so those weights never get a gradient",
        related=[(site, "this is unused too") for site in fact.sites],
        advice="use them in `forward`, or remove them; if checkpoints need them, freeze them",
        severity="info" if len(fact.names) > _MOST_FORGOTTEN else None,
    )


RULE = Rule(
    name="unused-parameter",
    family="optimizer",
    severity="warning",
    summary="A module makes a layer or parameter that none of its methods uses.",
    explanation="""
Either the layer was forgotten in `forward`, or it is dead weight: it is saved and counted, never trains, and
makes `DistributedDataParallel` raise in the second step. Three or more in one class are probably kept for a
checkpoint, and are only information.

Only `gradsense probe --models` reports this. It is silent if the layer is frozen, if any method of the
class, its bases or its subclasses may use it, or if other code under the probed path reads an attribute of
that name.
""",
    bad="""
import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(4, 4)
        self.second = nn.Linear(4, 4)

    def forward(self, x):
        return self.first(self.first(x).tanh())


block = Block()
optimizer = torch.optim.SGD(block.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    block(batch).square().mean().backward()
    optimizer.step()
""",
    corrections={"self.first(self.first": "self.second(self.first"},
    check=check,
    probe_only=True,
)
