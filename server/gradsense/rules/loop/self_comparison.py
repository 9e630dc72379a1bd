from collections.abc import Iterator

from gradsense.facts.graph import SelfComparison
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.rule import Rule


def check(fact: SelfComparison, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} runs on the very weights that are trained, so the loss compares the "
        "model with itself: the margin is always zero, and the loss on it can never fall",
        related=[(fact.loss, "the loss is taken of the margin here")],
        advice="compute the reference with weights of its own, such as a `copy.deepcopy` of the model "
        "that is made before training, or with the adapters switched off",
    )


RULE = Rule(
    name="self-comparison",
    family="loop",
    severity="warning",
    summary="A loss on the margin over a reference gets that reference from the model that it trains.",
    explanation="""
`no_grad` stops a gradient, and does not hold the weights still. If the reference of a preference loss is the
trained model itself, the two outputs are equal in every step. A logistic loss then stays at 0.693, while its
gradient never eases off and nothing ties the model to where it started.

A probe reports a logistic, hinge or squared loss whose input is exactly the same in at least 3 steps that
move the weights, so dropout hides the fault. A ratio such as `(logp - old_logp).exp()` is not reported: a
policy gradient is often written as one that is always 1.
""",
    bad="""
import copy

import torch
import torch.nn.functional as F

model = torch.nn.Linear(4, 1)
reference = model
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for chosen, rejected in torch.randn(4, 2, 8, 4):
    with torch.no_grad():
        before = reference(chosen) - reference(rejected)
    margin = model(chosen) - model(rejected) - before
    optimizer.zero_grad()
    (-F.logsigmoid(margin)).mean().backward()
    optimizer.step()
""",
    corrections={"reference = model": "reference = copy.deepcopy(model)"},
    check=check,
    probe_only=True,
)
