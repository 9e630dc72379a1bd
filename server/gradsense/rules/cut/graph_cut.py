import ast
from collections.abc import Iterator

from gradsense.facts.graph import Cut
from gradsense.findings import Finding
from gradsense.rules.context import Context, listing
from gradsense.rules.cut.freezing import FREEZE, is_optional
from gradsense.rules.cut.reconnect import repairs
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.functional import ADVICE
from gradsense.rules.editing.syntax import callee, keyword
from gradsense.rules.rule import Rule

_WRITE = (
    "write into a new tensor that does not require grad, without `.data` or `no_grad`; for a weight, "
    + ADVICE
)
# kind of cut -> what it does, and what to write where no repair fits
_KINDS = {
    "detach": ("drops the history of the value", "use the tensor itself"),
    "data-read": ("drops the history of the value", "use the tensor itself, without `.data`"),
    "data-write": ("hides this write from autograd", _WRITE),
    "data-assign": ("takes the numbers that are assigned to it, but not their history", ADVICE),
    "no-grad-write": ("writes under `no_grad`, which leaves the history behind", _WRITE),
    "number": ("makes a Python number, which has no history", "keep the value as a tensor"),
    "math": ("makes a Python number, which has no history", "use the torch function of the same name"),
    "numpy": (
        "leaves torch, and autograd cannot follow NumPy",
        "keep it a tensor all the way to the loss: use torch operations, and `torch.stack` to join numbers; "
        "or wrap the NumPy part in a `torch.autograd.Function` with its own backward",
    ),
    "constructor": (
        "copies the numbers without their history",
        "combine tensors with `torch.stack` or `torch.cat`",
    ),
    "rewrap": (
        "starts a new leaf, which has no history",
        "use the computed tensor as it is; for a weight, " + ADVICE,
    ),
    "integer-cast": ("makes integers, which have no gradient", "keep the value as floats up to the loss"),
    "discrete": (
        "changes only in jumps, so its gradient is zero",
        "give the loss the scores themselves, or a smooth form such as `softmax` or `sigmoid`",
    ),
    "sample": (
        "draws a sample that passes no gradient back",
        "use `rsample()` or `F.gumbel_softmax`, or weight the `log_prob` of the sample by its reward",
    ),
    "collective": (
        "fills its outputs with numbers that have no history",
        "use `torch.distributed.nn.functional`, or put this process's own tensor back in its slot",
    ),
    "copy": ("copies the numbers without their history", ADVICE),
}


def check(fact: Cut, context: Context) -> Iterator[Finding]:
    starved = listing(context.names_at(Cut, fact.site, lambda report: report.starved), "")
    upstream = starved or "the layers before this line"
    consequence = {
        "loss": f"the loss cannot train {upstream}",
        "parameters": f"{upstream} will never train",
        "term": "this term of the loss is a constant, so it trains nothing",
        "path": f"the gradient stops here, short of {upstream}",
        "derivative": "the derivative comes out as zero",
    }[fact.cost]
    effect, advice = _KINDS[fact.how]
    if fact.how == "copy" and context.code(fact.site).find(
        fact.site, ast.Call, lambda c: callee(c) == "deepcopy"
    ):
        effect = "makes new parameters, whose gradients do not reach the original"
        advice = "run the original, or give the optimizer the parameters of the copy"
    sure = fact.sure
    if fact.how == "collective" and _returns_what_it_gathers(context.code(fact.site), fact):
        effect, sure = "returns numbers without their history, when there are several devices", False
        advice = "pass `sync_grads=True` to Lightning, or use `torch.distributed.nn.functional.all_gather`"
    if fact.term:
        yield RULE.finding(
            fact.term,
            f"{consequence}: it depends on {upstream} only through {context.quote(fact.site)}, "
            f"which {effect}",
            related=[
                (fact.site, "the gradient stops here"),
                (fact.sink, "the term is differentiated from here"),
            ],
            advice="compute at least one factor of the term from the scores themselves",
            severity="warning",
        )
        return
    may_be_meant = fact.may_be_meant or (
        not sure and fact.cost == "parameters" and is_optional(context.code(fact.site), fact.site)
    )
    siblings = [cut for cut in context.facts(Cut) if cut.sink == fact.sink and cut.site != fact.site]
    yield RULE.finding(
        fact.site,
        f"{consequence}: {context.quote(fact.site)} {effect}",
        related=[
            (
                fact.source,
                f"this value carries the gradient of {starved}" if starved else "the value is computed here",
            ),
            (fact.target, "the tensor that is written to is made here"),
            (fact.hidden_by, "requiring grad here hides the error, and does not restore the history"),
            (fact.sink, "the result is differentiated from here"),
        ],
        fixes=() if may_be_meant else repairs(context.code(fact.site), fact, siblings),
        advice=FREEZE if may_be_meant else advice,
        severity="info" if may_be_meant else "error" if sure else "warning",
    )


def _returns_what_it_gathers(code: Code, fact: Cut) -> bool:
    """Whether it is a framework's gather, which on one device returns its argument as it is."""
    call = code.find(fact.site, ast.Call)
    return call is not None and not isinstance(code.parent(call), ast.Expr) and not keyword(call, "async_op")


RULE = Rule(
    name="graph-cut",
    family="cut",
    severity="error",
    summary="A value loses its history on the way to the loss, so what computed it gets no gradient.",
    explanation="""
Autograd records each torch operation on a tensor, and `backward()` walks that record in reverse. The walk
stops at anything that makes a value without the record:

| cut | write instead |
|---|---|
| `detach()`, `.data`, `item()`, `float()`, `tolist()` | the tensor itself |
| `math.exp(t)`, a NumPy round trip | the torch function |
| `torch.tensor([a, b])`, `FloatTensor([a, b])` | `torch.stack([a, b])` |
| `nn.Parameter(t)`, `Variable(t)` | `t` |
| `buffer.data[i] = t` | `buffer[i] = t`, on a buffer that does not require grad |
| `layer.weight.data = t`, `load_state_dict(computed)` | `F.linear(x, t)` or `torch.func.functional_call` |
| `sample()`, `torch.normal(mean, std)` | `rsample()` |
| `all_gather`, `accelerator.gather` | a differentiable gather, or `t` put back in its slot |
| `argmax`, `round`, `sign`, a comparison, an integer cast | a smooth form, or a straight-through estimator |

Calling `requires_grad_()` on the result does not mend the cut. It stops the error, and the model still
learns nothing.

A cut is reported only where it costs a gradient that the code evidently wants. Logging, targets and the
detached input of a discriminator are left alone. It is a warning where the cut may be meant: a `detach()`
or an operation without a slope that starves only part of an optimizer's parameters, or a detached term. It is
information, with no fix, where that part has been loaded, or a test chooses between the cut and the same
code without it.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
losses = [model(batch).square().mean() for batch in torch.randn(3, 8, 4)]
loss = torch.tensor(losses, requires_grad=True).mean()
loss.backward()
optimizer.step()
""",
    corrections={"torch.tensor(losses, requires_grad=True)": "torch.stack(losses)"},
    check=check,
)
