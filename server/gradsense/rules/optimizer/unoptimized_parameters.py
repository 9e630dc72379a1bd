from collections.abc import Iterator

from gradsense.facts.parameters import Unoptimized
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing
from gradsense.rules.optimizer.holdings import add_owners, drop_filter, repeats_another, switch_model
from gradsense.rules.optimizer.late_changes import after_replacement, later_change, reorder
from gradsense.rules.rule import Rule

_CAUSES = {
    "left-out": "this optimizer is not given those parameters",
    "wrong-model": "this optimizer holds the parameters of another model",
    "replaced": "the optimizer was built earlier, and does not hold what this line makes",
    "never-stepped": "the program ended before their optimizer took a single step",
    "other-stepped": "this steps another optimizer, and theirs never steps",
    "unfrozen": "the optimizer picked its parameters before this line unfroze them",
}
# Where the optimizer holds the right parameters, and only its step is missing.
_ADVICE = {
    "never-stepped": "make sure that `step()` is reached, "
    "also where there are fewer batches than it waits for",
    "other-stepped": "call `step()` on the optimizer that holds them",
}
_BUILD_LATER = (
    "build the optimizer after the model is final, from all that should learn, or call `add_param_group`"
)


def check(fact: Unoptimized, context: Context) -> Iterator[Finding]:
    names = context.names_at(Unoptimized, fact.site, lambda report: report.names)
    yield RULE.finding(
        fact.site,
        f"{listing(names, 'some parameters')} will get gradients but never be updated: {_CAUSES[fact.why]}",
        related=[(fact.optimizer, "the optimizer takes its parameters here")],
        fixes=_repairs(context, fact),
        advice=_ADVICE.get(fact.why, _BUILD_LATER),
    )


def _repairs(context: Context, fact: Unoptimized) -> list[Fix | None]:
    built = fact.optimizer or fact.site
    code = context.code(built)
    if fact.why in _ADVICE:
        return []
    if fact.why == "replaced":
        return after_replacement(context.code(fact.site), fact.site, built)
    if fact.why == "unfrozen":
        return [drop_filter(code, built), add_owners(code, built, [fact])]
    if change := later_change(code, built):
        return [reorder(code, built, change)]
    if fact.why == "wrong-model" or repeats_another(code, built):
        return [switch_model(code, built, fact)]
    return [add_owners(code, built, context.facts_at(Unoptimized, fact.site))]


RULE = Rule(
    name="unoptimized-parameters",
    family="optimizer",
    severity="error",
    summary="Parameters get gradients, but no optimizer holds them.",
    explanation="""
An optimizer updates the tensors that it was given when it was built, and no others. It misses a module that
was not passed in, such as a loss with weights of its own, and anything that changes later: a replaced layer,
`load_state_dict(assign=True)`, or a layer that is unfrozen after a `requires_grad` filter left it out.
""",
    bad="""
import torch
from torch import nn

encoder, decoder = nn.Linear(4, 2), nn.Linear(2, 4)
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    (decoder(encoder(batch)) - batch).square().mean().backward()
    optimizer.step()
""",
    corrections={"encoder.parameters()": "[*encoder.parameters(), *decoder.parameters()]"},
    check=check,
)
