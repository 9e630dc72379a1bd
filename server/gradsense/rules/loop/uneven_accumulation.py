from collections.abc import Iterator

from gradsense.facts.graph import UnevenAccumulation
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.rule import Rule


def check(fact: UnevenAccumulation, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} is a mean over one micro-batch's own number of elements, which varies: "
        "if the micro-batches of a step stand for one batch, the accumulated gradient is not that batch's",
        advice="take the sum in each micro-batch, and divide it only by the count over all the micro-batches "
        "of the step; if each is meant to weigh the same, add `# gradsense: ignore[uneven-accumulation]`",
    )


RULE = Rule(
    name="uneven-accumulation",
    family="loop",
    severity="warning",
    summary="Accumulated micro-batches are each averaged over their own, uneven number of tokens.",
    explanation="""
The mean of several means is the mean of the whole only if their counts are equal. With padding or
`ignore_index` they are not: a token among few weighs more than a token among many, and the gradient changes
with the size of the micro-batch. Count the tokens of the whole step first.

A probe reports it where the counts differ by half or more in most of the first 8 steps. It knows a sum that
is divided by a count, the mean of a selection, and the mean that `cross_entropy` takes. Micro-batches of one
sequence are not reported, since a mean for each sequence is an objective in its own right.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
masks = torch.arange(8) < torch.tensor([[1, 2], [7, 8]]).unsqueeze(-1)
for batches in torch.randn(3, 2, 2, 8, 4):
    optimizer.zero_grad()
    for batch, mask in zip(batches, masks):
        errors = model(batch).squeeze(-1).square() * mask
        loss = errors.sum() / mask.sum() / len(masks)
        loss.backward()
    optimizer.step()
""",
    corrections={"mask.sum() / len(masks)": "masks.sum()"},
    check=check,
    probe_only=True,
)
