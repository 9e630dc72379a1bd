import ast
from collections.abc import Iterator

from gradsense.facts.parameters import FreezeUndone
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, listing
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    last_name,
    need,
    path,
    receiver,
    shaped,
    writes,
)
from gradsense.rules.editing.tensors import is_parameter
from gradsense.rules.rule import Rule

# why -> the cause, and what to write where no repair fits
_KINDS = {
    "thawed": (
        "this switches `requires_grad` on again before the freeze has had any effect",
        "unfreeze only what should learn, or freeze after this line",
    ),
    "replaced": (
        "this puts new parameters, which require grad, in the place of the frozen ones",
        "freeze after this line",
    ),
    "eval": (
        "`eval()` only changes how layers such as dropout behave, and freezes nothing",
        "call `requires_grad_(False)` as well",
    ),
    "stepped": (
        "they keep their last `.grad`, and the optimizer steps every parameter that has one",
        "set the `.grad` of each to None when you freeze it",
    ),
}


def check(fact: FreezeUndone, context: Context) -> Iterator[Finding]:
    cause, advice = _KINDS[fact.why]
    repair = {"thawed": _drop_thaw, "replaced": _freeze_new, "eval": _freeze_too, "stepped": _drop_gradients}[
        fact.why
    ]
    yield RULE.finding(
        fact.site,
        f"{listing(fact.names, 'some parameters')} will change, although meant to be frozen: {cause}",
        related=[(fact.frozen_at, "they are frozen here")],
        fixes=[repair(context.code(fact.site), fact.site)],
        advice=advice,
        preview=fact.why == "eval",
    )


def _flagged(statement: ast.stmt) -> ast.expr:
    """The tensor or module whose `requires_grad` a statement sets."""
    if bound := assignment(statement):
        need(last_name(bound[0]) == "requires_grad")
        return shaped(bound[0], ast.Attribute).value
    call = shaped(statement, ast.Expr).value
    need(callee(call) == "requires_grad_")
    return receiver(call)


@optional
def _drop_thaw(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    _flagged(statement)
    patch.delete(code.with_its_loops(statement))
    return patch.fix("Leave the frozen parameters frozen")


@optional
def _freeze_new(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    target = code.text(need(assignment(statement))[0])
    patch.insert_after(statement, f"{target}.requires_grad_(False)")
    return patch.fix(f"Freeze the new `{target}` too")


@optional
def _freeze_too(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    patch.append(code.call_at(site, "eval"), ".requires_grad_(False)")
    return patch.fix("Freeze it with `requires_grad_(False)`")


@optional
def _drop_gradients(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    frozen = _flagged(statement)
    is_each = any(path(frozen) in writes(getattr(loop, "target", [])) for loop in code.loops(statement))
    if assignment(statement) or (is_each and calls(code.loops(statement), "parameters", "named_parameters")):
        patch.insert_after(statement, f"{code.text(frozen)}.grad = None")
    else:
        need(not is_parameter(code, frozen))
        patch.insert_after(statement, f"{patch.operand(frozen)}.zero_grad(set_to_none=True)")
    return patch.fix("Drop the gradients of what is frozen")


RULE = Rule(
    name="freeze-undone",
    family="leaf",
    severity="warning",
    summary="Parameters that the code freezes are trained all the same.",
    explanation="""
`requires_grad = False` is a flag on one tensor, and it only stops new gradients. A later
`model.requires_grad_(True)` sets it back, and a layer that is replaced comes with new, trainable parameters.
`eval()` does not touch the flag at all. Taking it for a freeze is a guess, so that finding is in preview: it
is off unless this rule is selected by name, or with `--preview`.

An optimizer does not look at the flag. It steps every parameter that has a `.grad`, so one that is frozen in
the middle of training, and whose gradient is zeroed instead of dropped, is still moved by momentum and weight
decay. Only a probe sees that.
""",
    bad="""
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
model[0].weight.requires_grad = False
model[0].weight = nn.Parameter(torch.eye(4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in torch.randn(3, 8, 4):
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()
""",
    corrections={"model[0].weight.requires_grad = False\n": "", "eye(4))": "eye(4), requires_grad=False)"},
    check=check,
)
