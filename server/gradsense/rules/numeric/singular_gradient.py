import ast
from collections.abc import Iterator

from gradsense.facts.graph import SingularGradient
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import later_reads
from gradsense.rules.editing.patch import optional
from gradsense.rules.editing.syntax import assignment, shaped
from gradsense.rules.numeric.poles import repair
from gradsense.rules.rule import Rule


def check(fact: SingularGradient, context: Context) -> Iterator[Finding]:
    if fact.why == "masked-row":
        yield _on_masked_row(fact, context)
    elif fact.why == "discarded" and not fact.where:
        yield _on_discarded(fact, context)
    else:
        yield _on_pole(fact, context)


def _on_masked_row(fact: SingularGradient, context: Context) -> Finding:
    return RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} gets a row that is -inf in every position: its softmax is NaN, "
        "and so are the gradients, even if the loss ignores that row",
        related=[(fact.mask, "a mask is applied here")],
        advice="leave at least one position of every row unmasked, padding rows too, "
        "or drop those rows before this call",
    )


def _on_discarded(fact: SingularGradient, context: Context) -> Finding:
    code = context.code(fact.site)
    return RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} is NaN or infinite in elements that the loss does not use, "
        "and they still turn gradients to NaN: their gradient is zero, but zero times NaN is NaN",
        # A clamp would change a NaN that the program keeps, to show it or to test for it.
        fixes=[repair(code, fact) if _is_only_selected(code, fact) else None],
        advice="compute only the valid elements, under an `if` or on `x[valid]`, and fill in the others "
        "afterwards; or `detach()` the inputs, if no loss uses any of this result",
    )


@optional
def _is_only_selected(code: Code, fact: SingularGradient) -> bool:
    """Whether the program sees nothing of the result but one selection from it."""
    result: ast.expr = code.get(fact.site, (ast.Call, ast.BinOp))
    statement = code.statement(result)
    bound = assignment(statement)
    is_named = bound is not None and bound[1] is result and isinstance(bound[0], ast.Name)
    uses = later_reads(code, statement) if is_named else [result]
    return len({code.text(shaped(code.parent(use), ast.Subscript).slice) for use in uses}) == 1


def _on_pole(fact: SingularGradient, context: Context) -> Finding:
    code = context.code(fact.site)
    masked = ": `where` hides the value, but zero times NaN is still NaN" if fact.where else ""
    return RULE.finding(
        fact.site,
        f"the slope of {context.quote(fact.site)} is infinite or undefined at some of its inputs, "
        f"so gradients turn to NaN{masked}",
        related=[
            (fact.where, "both branches are differentiated"),
            (fact.bound, "this bound still lets such a value through"),
        ],
        fixes=[repair(code, fact)],
        advice="keep the input away from those values, with a clamp or a small constant; "
        "`nan_to_num` on the result does not help",
        severity="error" if context.live else "warning",
    )


RULE = Rule(
    name="singular-gradient",
    family="numeric",
    severity="error",
    summary="An operation is evaluated where its slope is infinite or undefined.",
    explanation="""
`sqrt(0)` and `acos(1)` are finite, but their slopes are not. The loss looks fine, the gradient is NaN, and
one step ruins the weights.

`torch.where` is no protection. Autograd differentiates both branches and multiplies the unused one by zero,
and zero times NaN is NaN. Mask or clamp the input of the operation, not its result. The same holds for
elements that the loss never selects, and for a row of scores that a mask sets to -inf throughout, even if
`ignore_index` skips it.

A probe that sees the NaN reports an error. From the source alone it is a warning.
""",
    bad="""
import torch

x = torch.tensor([-1.0, 0.0, 4.0], requires_grad=True)
y = torch.where(x > 0, x.sqrt(), 0.0)
y.sum().backward()
""",
    corrections={"x.sqrt()": "x.clamp(min=1e-12).sqrt()"},
    check=check,
)
