import ast
from collections.abc import Iterator

from gradsense.facts.graph import AutogradError
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.checkpoint.checkpoint_without_input import non_reentrant
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import callee, reads, receiver
from gradsense.rules.editing.tensors import differentiated
from gradsense.rules.rule import Rule

_ADVICE = {
    "scalar outputs": "reduce the output to one number first, with `mean()` or `sum()`",
    "numpy()": "call `detach()` first if the array is only for the log; if a loss needs it, stay in torch",
    "deepcopy protocol": "use `clone()`, or `detach().clone()` for a copy that needs no gradient",
    "out=...": "assign the result, and leave out `out=`",
    "`.grad` is None": "use `.grad` after the backward, or clear with `zero_grad(set_to_none=False)`",
}
_ANY_ERROR = {"BaseException", "Exception"}
_UNUSED = {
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
    if not context.live:
        if _is_caught(code, fact):
            return
        # Where a loss needs the array, `detach()` would only silence the error.
        if not any(report.sink for report in context.facts_at(AutogradError, fact.site)):
            fixes = [_detach(code, fact.site)]
    yield RULE.finding(
        fact.site,
        f"torch raises here: {fact.message}",
        fixes=[non_reentrant(code, fact.site)] if "use_reentrant" in fact.message else fixes,
        advice=next((advice for sign, advice in _ADVICE.items() if sign in fact.message), ""),
    )


@optional
def _is_caught(code: Code, fact: AutogradError) -> bool:
    """Whether it is raised in the body of a `try` whose handler for that error does not raise in turn."""
    raised = {"AttributeError", "TypeError"} if "`.grad` is None" in fact.message else {"RuntimeError"}
    statement = code.statement_at(fact.site)
    for block in code.within(statement, ast.Try):
        if any(code.holds(part, statement) for part in block.body):
            matching = (h for h in block.handlers if not h.type or reads(h.type) & (raised | _ANY_ERROR))
            if (handler := next(matching, None)) and not isinstance(handler.body[-1], ast.Raise):
                return True
    return False


@optional
def _detach(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    tensor = receiver(code.call_at(site, "numpy"))
    patch.append(receiver(tensor) if callee(tensor) == "cpu" else tensor, ".detach()")
    return patch.fix("Call `detach()` first, as no loss needs the array")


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
    summary="torch raises an autograd error that no other rule explains.",
    explanation="""
The finding is on the line that raises, and quotes torch. A probe reports any such error. `check` reports all
of these but the first, where the tensor certainly requires grad:

| torch says | write |
|---|---|
| grad can be implicitly created only for scalar outputs | `loss.mean().backward()` |
| Can't call numpy() on Tensor that requires grad | `x.detach().numpy()`, if the result needs no gradient |
| Only Tensors created explicitly by the user support the deepcopy protocol | `x.clone()` |
| functions with out=... arguments don't support automatic differentiation | `y = torch.add(a, b)` |
| an error about `NoneType`, on `.grad` after `zero_grad()` | `zero_grad(set_to_none=False)` |

`np.array(x)` and `plt.plot(x)` call `numpy()` too.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
scores = model(torch.randn(8, 4)).numpy()
""",
    corrections={".numpy()": ".detach().numpy()"},
    check=check,
)
