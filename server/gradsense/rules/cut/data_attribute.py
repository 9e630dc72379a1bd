import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.graph import Cut, DataUse, SavedOverwritten
from gradsense.facts.modes import Claim
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.cut.data_forms import DataForm, detach, form_of, rewrite_write
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import need, shaped, walk
from gradsense.rules.legacy.proofs import is_echoed, proven
from gradsense.rules.rule import Rule

_LONGEST_RUN = 100  # statements in one block
_UNCHECKED = "hides changes from autograd, so a wrong gradient would go unnoticed"
_MESSAGES: dict[DataForm, str] = {
    "needless": "is not needed here",
    "init-argument": "is not needed here: `nn.init` switches autograd off by itself",
    "read": f"is the old form of `.detach()`, and {_UNCHECKED}",
    "copy": "is the old form of `.detach()`",
    "element": "is the old way to get a number; use `.item()`",
    "write": f"{_UNCHECKED}; write under `torch.no_grad()`",
    "initialise": f"{_UNCHECKED}; `nn.init` does this safely",
    "reshape": "is a temporary alias, so this changes the alias and not the tensor",
    "swap": f"replaces the memory of the tensor, which {_UNCHECKED}",
}
_ADVICE: dict[DataForm, str] = {
    "swap": (
        "to change only the values, call `copy_` under `torch.no_grad()`; a new shape, "
        "dtype or device needs `.data`"
    ),
    "reshape": "to change the tensor itself, assign the result of the out-of-place method",
}


def check(fact: DataUse, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    node = code.find(fact.site, ast.Attribute, lambda node: node.attr == "data")
    if not node or _is_outranked(context, code.span(code.statement(node))):
        return
    form = form_of(code, node, scalar=any(use.scalar for use in context.facts_at(DataUse, fact.site)))
    yield RULE.finding(
        fact.site,
        f"{context.quote(fact.site)} {_MESSAGES[form]}",
        fixes=[_modernise(context, code, node, form, fact.site)],
        advice=_ADVICE.get(form, "if no backward still needs the old values, write under `torch.no_grad()`"),
    )


def _is_outranked(context: Context, statement: Span) -> bool:
    """Whether a real fault sits on the statement. Its repair, not ours, decides what `.data` becomes."""
    return any(
        site.path == statement.path and statement.line <= site.line <= statement.end_line
        for kind in (Cut, SavedOverwritten)
        for site in context.sites(kind)
    )


@optional
def _modernise(context: Context, code: Code, node: ast.Attribute, form: DataForm, site: Span) -> Fix:
    patch = Patch(code)
    need(form not in ("swap", "reshape") and not is_echoed(code, node))
    statement, claims = code.statement(node), proven(context, site)
    if _written_in(context, code, statement):
        return _modernise_writes(context, code, statement)
    if form in ("needless", "init-argument") and ("bare" in claims or not claims):
        patch.drop_suffix(node)
        return patch.fix("Remove `.data`", safe=bool(claims))
    if form == "element":
        patch.put(shaped(code.parent(node), ast.Subscript), f"{patch.operand(node.value)}.item()")
        return patch.fix("Use `.item()`", safe="scalar" in claims)
    need(claims or form not in ("write", "initialise") or not _runs_inside_a_pass(code, node))
    detach(patch, node)
    return patch.fix("Use `.detach()`", safe=bool(claims))


def _runs_inside_a_pass(code: Code, node: ast.AST) -> bool:
    """Whether the node is in a `forward` or a `backward`."""
    # There a write usually hides from the version check on purpose, and the modern form would raise.
    return code.function_name(node) in ("forward", "backward")


def _uses(context: Context, code: Code, statement: ast.stmt) -> dict[ast.Attribute, DataForm]:
    """The reported uses in a simple statement, innermost first."""
    found = [] if hasattr(statement, "body") else list(walk(statement, ast.Attribute))
    reported = [node for node in found if node.attr == "data" and context.facts_at(DataUse, code.span(node))]
    return {node: form_of(code, node) for node in reversed(reported)}


def _written_in(context: Context, code: Code, statement: ast.stmt) -> bool:
    forms = set(_uses(context, code, statement).values())
    return bool(forms & {"write", "initialise"}) and not forms & {"swap", "reshape"}


def _modernise_writes(context: Context, code: Code, statement: ast.stmt) -> Fix:
    """Puts a run of adjacent writes in one `no_grad` block. Every use in them gets this same fix."""

    def claims(item: ast.stmt) -> frozenset[Claim]:
        return proven(context, *map(code.span, _uses(context, code, item)))

    def rewrite(patch: Patch, item: ast.stmt) -> bool:
        need(not any(is_echoed(code, node) for node in _uses(context, code, item)))
        return rewrite_write(patch, item, _uses(context, code, item), claims(item))

    def needs_block(item: ast.stmt) -> bool:
        writes = _written_in(context, code, item) and not _is_outranked(context, code.span(item))
        same_cell = code.source.cell_at(item.lineno) == code.source.cell_at(statement.lineno)
        alike = writes and same_cell and bool(claims(item)) == safe
        return alike and bool(optional(rewrite)(Patch(code), item))

    if statement in context.joint_fixes:
        return context.joint_fixes[statement]
    safe = bool(claims(statement))
    need(safe or not _runs_inside_a_pass(code, statement))
    patch = Patch(code)
    if not needs_block(statement):
        rewrite(patch, statement)
        return patch.fix("Write without `.data`", safe=safe)
    earlier, later = (
        list(
            takewhile(lambda item: item not in context.joint_fixes and needs_block(item), side[:_LONGEST_RUN])
        )
        for side in (code.before(statement)[::-1], code.after(statement))
    )
    run = [*reversed(earlier), statement, *later]
    for item in run:
        rewrite(patch, item)
    patch.without_grad(run)
    fix = patch.fix("Write under `torch.no_grad()`", safe=safe)
    context.joint_fixes.update(dict.fromkeys(run, fix))
    return fix


RULE = Rule(
    name="data-attribute",
    family="cut",
    severity="info",
    summary="`.data` is used where a checked, modern form exists.",
    explanation="""
`tensor.data` shares the tensor's memory but not its version counter. If it is changed between a forward
pass and its backward, autograd cannot notice, and the gradient is silently wrong. The modern forms raise
an error there instead.

| use | modern form |
|---|---|
| `x.data`, read | `x.detach()` |
| `x.data.shape`, `x.data.item()` | `x.shape`, `x.item()` |
| `loss.data[0]` | `loss.item()` |
| `p.data.mul_(k)`, `p.data[i] = v` | the same without `.data`, under `torch.no_grad()` |
| `p.data += d` | `p.add_(d)` under `torch.no_grad()` |
| `p.data.normal_(0, s)` | `nn.init.normal_(p, 0, s)` |
| `p.data = t` | none in general: it also takes the shape, dtype and device of `t` |

The fix is safe where it is proven that the object is a dense tensor, that no graph or view from before a
write is used after it, and that no graph keeps the result of a read. Anywhere else it is unsafe.
A `.data` that loses a gradient is a [graph-cut](graph-cut.md), and one that
corrupts a gradient is a [saved-tensor-overwritten](saved-tensor-overwritten.md).
""",
    bad="""
import torch

online, target = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)
for slow, fast in zip(target.parameters(), online.parameters()):
    slow.data.lerp_(fast.data, 0.01)
""",
    corrections={
        "    slow.data.lerp_(fast.data, 0.01)": "    with torch.no_grad():\n        slow.lerp_(fast, 0.01)"
    },
    check=check,
)
