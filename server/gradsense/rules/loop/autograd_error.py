from collections.abc import Iterator

from gradsense.facts.graph import AutogradError
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.checkpoint.checkpoint_without_input import non_reentrant
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.tensors import differentiated
from gradsense.rules.rule import Rule

_ADVICE = {
    "scalar outputs": "reduce the output to one number first, with `mean()` or `sum()`",
    "numpy()": "call `detach()` first if the array is only for the log; if a loss needs it, stay in torch",
}
_UNUSED = {
    "cut": ("this cuts the graph", "keep the graph here"),
    "output-unused": ("this result reaches no loss", "use it in the loss"),
    "not-called": ("this layer took no part in the last loss", "use it in every step"),
}


def check(fact: AutogradError, context: Context) -> Iterator[Finding]:
    if fact.why:
        cause, remedy = _UNUSED[fact.why]
        message = f"{cause}, so DDP waits in vain for a gradient for {listing(fact.unused, 'it')}, and raises"
        advice = f"{remedy}, or freeze what should not train before the model is wrapped"
        if fact.why == "not-called":
            advice += "; a layer that only some batches use needs `find_unused_parameters=True`"
        yield RULE.finding(fact.site, message, advice=advice)
        return
    reductions = ("mean", "sum") if "scalar outputs" in fact.message else ()
    code = context.code(fact.site)
    fixes = [as_choice(_reduce(code, fact.site, reduction)) for reduction in reductions]
    yield RULE.finding(
        fact.site,
        f"torch raises here: {fact.message}",
        fixes=[non_reentrant(code, fact.site)] if "use_reentrant" in fact.message else fixes,
        advice=next((advice for sign, advice in _ADVICE.items() if sign in fact.message), ""),
    )


@optional
def _reduce(code: Code, site: Span, reduction: str) -> Fix:
    patch = Patch(code)
    call = code.call_at(site, "backward")
    patch.append(differentiated(call), f".{reduction}()")
    return patch.fix(f"Differentiate the {reduction} of the losses")


RULE = Rule(
    name="autograd-error",
    family="loop",
    severity="error",
    summary="The program stopped with an autograd error that no other rule explains.",
    explanation="""
The finding is on the line that raised, and quotes torch. Two common ones:

| torch says | write |
|---|---|
| grad can be implicitly created only for scalar outputs | `loss.mean().backward()` |
| Can't call numpy() on Tensor that requires grad | `x.detach().numpy()`, if the result needs no gradient |
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
loss = model(torch.randn(8, 4)).square()
loss.backward()
""",
    corrections={"square()": "square().mean()"},
    check=check,
    probe_only=True,
)
