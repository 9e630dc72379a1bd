import ast
from collections.abc import Iterator

from gradsense.facts.modes import Claim, LegacyUse
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    is_constant,
    keyword,
    last_name,
    need,
    parameters,
    path,
    shaped,
    walk,
    writes,
)
from gradsense.rules.legacy.proofs import is_echoed, proven
from gradsense.rules.rule import Rule


def check(fact: LegacyUse, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    if fact.what == "Variable":
        message = "`Variable` is no longer needed: every tensor can take part in autograd"
        fix = _unwrap(code, fact.site, proven(context, fact.site))
        advice = "use the tensor itself, or its `detach()` where the history should end"
    elif fact.what == "volatile":
        message = (
            "`volatile` has no effect any more, so a graph is built here unless you use `torch.no_grad()`"
        )
        fix = _drop_volatile(context, code, fact.site)
        advice = "remove it, and evaluate under `torch.no_grad()`"
    elif fact.what == "import":
        message = "`Variable` is imported, but no longer used"
        fix, advice = (
            _drop_import(context, code, fact.site),
            "remove it from the import",
        )
    else:
        message = "`saved_variables` is the old name of `saved_tensors`"
        fix, advice = _rename(code, fact.site), "use `ctx.saved_tensors`"
    yield RULE.finding(fact.site, message, fixes=[fix], advice=advice)


@optional
def _unwrap(code: Code, site: Span, claims: frozenset[Claim]) -> Fix:
    """Removes `Variable`."""
    # `Variable(y)` is `y.detach()`, so only a tensor without a graph can stand for itself.
    patch = Patch(code)
    call = code.call_at(site, "Variable")
    tensor = need(argument(call, 0, "data"))
    need(len(call.args) <= 1 and all(given.arg in ("data", "requires_grad") for given in call.keywords))
    need(not is_echoed(code, call))
    flag = keyword(call, "requires_grad")
    marks = flag is not None and not is_constant(flag.value, False)
    if "bare" not in claims:
        patch.append(tensor, ".detach()")
    if flag and marks:
        value = "" if is_constant(flag.value, True) else f"bool({patch.text(flag.value)})"  # it took 1, too
        patch.append(tensor, f".requires_grad_({value})")
    is_loose = isinstance(code.parent(call), ast.BoolOp | ast.IfExp | ast.comprehension)
    patch.replace(call, patch.operand(tensor) if is_loose else patch.text(tensor))
    statement = code.statement(call)
    if not isinstance(code.enclosing(statement, (ast.ClassDef, ast.FunctionDef)), ast.ClassDef):
        optional(patch.drop_if_idle)(statement)  # in a class body, `x = x` makes an attribute
    return patch.fix("Use the tensor without `Variable`", safe=bool(claims))


@optional
def _drop_volatile(context: Context, code: Code, site: Span) -> Fix:
    patch = Patch(code)
    if given := code.find(site, ast.keyword, lambda given: given.arg == "volatile"):
        holder, value = shaped(code.parent(given), ast.expr), given.value
        patch.drop_argument(shaped(holder, ast.Call), given)
    else:
        statement = code.statement_at(site)
        holder, value = need(assignment(statement))
        need(last_name(holder) == "volatile")
        patch.delete(statement)
    need(not is_echoed(code, holder))
    dropped = [value] if given else [value, holder]
    is_idle = not any(walk(dropped, (ast.Call, ast.NamedExpr, ast.Yield, ast.Await)))
    return patch.fix("Remove `volatile`", safe=is_idle and bool(proven(context, code.span(holder))))


@optional
def _rename(code: Code, site: Span) -> Fix:
    """Renames `saved_variables`, which is `saved_tensors` on the context that a `backward` is given."""
    patch = Patch(code)
    node = code.get(site, ast.Attribute, lambda node: node.attr == "saved_variables")
    need(isinstance(node.ctx, ast.Load) and not is_echoed(code, node))
    function = need(code.enclosing(node, ast.FunctionDef))
    is_context = function.name == "backward" and parameters(function)[:1] == [path(node.value)]
    is_called = any(
        call.args and code.class_named(path(getattr(call.func, "value", None)))
        for call in code.calls_to("backward")
    )
    patch.rename(node, "saved_tensors")
    return patch.fix(
        "Use `saved_tensors`", safe=is_context and not is_called and path(node.value) not in writes(function)
    )


@optional
def _drop_import(context: Context, code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.get(site, ast.ImportFrom)
    kept = [code.text(alias) for alias in statement.names if alias.name != "Variable"]
    if kept:
        patch.put(statement, f"from {statement.module} import {', '.join(kept)}")
    else:
        patch.delete(statement)
    return patch.fix("Remove the import of `Variable`", safe=bool(proven(context, site)))


RULE = Rule(
    name="legacy-autograd",
    family="legacy",
    severity="info",
    summary="`Variable`, `volatile` or `saved_variables` is used.",
    explanation="""
Tensors and variables were merged in torch 0.4.

| old form | today |
|---|---|
| `Variable(x)` | `x`; or `x.detach()` if `x` has a graph, because `Variable` drops it |
| `Variable(x, requires_grad=True)` | `x.detach().requires_grad_()` |
| `volatile=True` | it has no effect; evaluate under `torch.no_grad()` |
| `ctx.saved_variables` | `ctx.saved_tensors` |
""",
    bad="""
import torch
from torch.autograd import Variable

x = Variable(torch.ones(3), requires_grad=True)
x.square().sum().backward()
""",
    corrections={
        "Variable(torch.ones(3), req": "torch.ones(3, req",
        "from torch.autograd import Variable\n": "",
    },
    check=check,
)
