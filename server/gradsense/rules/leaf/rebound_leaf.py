import ast
from collections.abc import Iterator

from gradsense.facts.parameters import ReboundLeaf
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, listing, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import definition
from gradsense.rules.editing.functional import ADVICE, RUN_ON_WEIGHTS
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    calls,
    feeding,
    mentions,
    need,
    reads,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import is_grad_off
from gradsense.rules.editing.writes import OPERATORS, tensor_of
from gradsense.rules.rule import Rule


def check(fact: ReboundLeaf, context: Context) -> Iterator[Finding]:
    if _is_swap(context.code(fact.site), fact.site):
        yield RULE.finding(
            fact.site,
            f"this only moves the name {named(fact.name, 'on the left')} to another tensor: "
            "the leaf that it stood for never changes, and nor does a model that holds it",
            related=[(fact.leaf, "the leaf is made here")],
            advice=f"to differentiate through other weights, {RUN_ON_WEIGHTS}; "
            "to take only their values, call `copy_` on the leaf under `torch.no_grad()`",
        )
        return
    yield RULE.finding(
        fact.site,
        f"this makes a new tensor instead of updating {named(fact.name, 'the old one')}: "
        "the original, which gets the gradient, never changes",
        related=[(fact.leaf, "the leaf is made here")],
        fixes=[update_in_place(context.code(fact.site), fact.site)],
        advice="update the leaf in place under `torch.no_grad()`, as in `w -= lr * w.grad`; "
        "to differentiate through the new value, " + ADVICE,
    )


@optional
def _is_swap(code: Code, site: Span) -> bool:
    """Whether a loop's variable is given a tensor that is not computed from it."""
    statement = code.statement_at(site)
    target, value = need(assignment(statement))
    name = shaped(target, ast.Name).id
    is_loop_variable = any(name in writes(getattr(loop, "target", [])) for loop in code.loops(statement))
    return is_loop_variable and not mentions([value, *feeding(code.before(statement), reads(value))], name)


@optional
def update_in_place(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    written, value = need(assignment(statement))
    pairs = [(written, value)]
    if isinstance(written, ast.Tuple):
        need(len(written.elts) == len(shaped(value, ast.Tuple).elts))
        pairs = list(zip(written.elts, shaped(value, ast.Tuple).elts, strict=True))
    # Weights that are swapped in, or that are to be differentiated through, are no update.
    need(all(code.text(target) in map(code.text, walk(new, ast.expr)) for target, new in pairs))
    need(not any(option.arg == "create_graph" for option in code.near("create_graph", ast.keyword)))
    lines = [_in_place(patch, target, new) for target, new in pairs]
    names = [code.text(target) for target, _ in pairs]
    patch.put(statement, f"\n{patch.indent_of(statement)}".join(lines))
    if not is_grad_off(code, statement):
        patch.without_grad([statement])
    # Each new tensor started without a gradient. The leaf keeps its own until it is cleared.
    uses = [
        item for item in (statement, *code.after(statement)) if reads(item) & {f"{n}.grad" for n in names}
    ]
    helpers = [helper for call in walk(value, ast.Call) if (helper := definition(code, call))]
    if any(node.attr == "grad" for node in walk([value, *helpers], ast.Attribute)):
        uses = uses or [statement]
    loop = next(iter(code.loops(statement)[-1:]), code.scope(statement))
    if uses and (uncleared := [name for name in names if not _clears(loop, name)]):
        patch.insert_after(uses[-1], "\n".join(f"{name}.grad = None" for name in uncleared))
    return patch.fix(f"Update {listing(names, '')} in place")


def _in_place(patch: Patch, target: ast.expr, value: ast.expr) -> str:
    name = patch.text(target)
    if (
        isinstance(value, ast.BinOp)
        and patch.text(tensor_of(value.left)) == name
        and type(value.op) in OPERATORS
    ):
        symbol, method = OPERATORS[type(value.op)]
        if isinstance(target, ast.Name):
            return f"{name} {symbol}= {patch.value(value.right)}"
        return f"{name}.{method}({patch.text(value.right)})"
    return f"{name}.copy_({patch.text(value)})"


def _clears(loop: ast.AST, name: str) -> bool:
    return bool({f"{name}.grad", f"{name}.grad.data"} & writes(loop) or calls(loop, "zero_grad"))


RULE = Rule(
    name="rebound-leaf",
    family="leaf",
    severity="error",
    summary="An update assigns a new tensor to the name of a leaf, instead of changing the leaf.",
    explanation="""
`w = w - lr * w.grad` does not change `w`. It computes another tensor and moves the name to it. That tensor
is not a leaf, so its `.grad` is None on the next step; under `no_grad` it does not require grad at all. A
model or an optimizer that holds the original never sees the update.
""",
    bad="""
import torch

w = torch.randn(4, requires_grad=True)
for batch in torch.randn(3, 8, 4):
    (batch @ w).square().mean().backward()
    w = w - 0.1 * w.grad
""",
    corrections={
        "    w = w - 0.1 * w.grad": "    with torch.no_grad():\n        w -= 0.1 * w.grad\n    w.grad = None"
    },
    check=check,
)
