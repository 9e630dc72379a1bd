from collections.abc import Iterator

from gradsense.facts.graph import ForgottenTerm
from gradsense.findings import Finding
from gradsense.rules.context import Context, listing, named
from gradsense.rules.rule import Rule


def check(fact: ForgottenTerm, context: Context) -> Iterator[Finding]:
    starved = listing(fact.starved, "")
    outcome = f"{starved} will never train" if starved else "it has no effect on training"
    yield RULE.finding(
        fact.site,
        f"{named(fact.name, 'this term')} is computed, but is not part of any loss that is differentiated, "
        f"so {outcome}",
        related=[
            (fact.create_graph, "this builds a graph that only this term could use"),
            (fact.backward, "this backward leaves it out"),
        ],
        advice="add it to the loss before `backward()`; if it is only for the log, compute it under "
        "`torch.no_grad()`",
    )


RULE = Rule(
    name="forgotten-term",
    family="loop",
    severity="warning",
    summary="A loss term is computed in every step, and left out of the loss that is differentiated.",
    explanation="""
Only what the loss was computed from gets a gradient. A penalty or an auxiliary loss that is printed but never
added looks alive in the log, and changes nothing.

A term is reported only if it is the one route to parameters that an optimizer holds, if a gradient was
computed with `create_graph=True` for it alone, or if it is added to the loss and that total is not what is
differentiated. Other values that are only logged are left alone.
""",
    bad="""
import torch
from torch import nn

body, head, extra = nn.Linear(4, 4), nn.Linear(4, 1), nn.Linear(4, 4)
optimizer = torch.optim.SGD([*body.parameters(), *head.parameters(), *extra.parameters()], lr=0.1)
for batch in torch.randn(3, 8, 4):
    hidden = body(batch)
    loss = head(hidden).square().mean()
    auxiliary = nn.functional.mse_loss(extra(hidden), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
""",
    corrections={"loss.backward": "(loss + auxiliary).backward"},
    check=check,
    preview=True,
)
