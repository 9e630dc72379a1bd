import ast
from collections.abc import Iterator

from gradsense.facts.functions import SavedTensorsMisused
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    calls,
    last_name,
    method,
    need,
    parameters,
    path,
    reads,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.function.signatures import forward_of
from gradsense.rules.rule import Rule

_MESSAGES = {
    "count": "this unpacks a different number of tensors than `forward` saved, so it raises",
    "not-unpacked": "`saved_tensors` is a tuple even if it holds one tensor, so using it as a tensor fails",
    "non-tensor": "`save_for_backward` takes only tensors, so this raises",
    "skipped": "this condition kept `forward` from storing what `backward` reads, so `backward` raises",
    "overwritten": "this second `save_for_backward` replaces the first, whose tensors `backward` needs",
}


def check(fact: SavedTensorsMisused, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    repair = {"non-tensor": _store_on_ctx, "overwritten": _save_once}.get(fact.how, _unpack_as_saved)
    advice = "save all tensors in one call and unpack them in that order; store other values on `ctx`"
    if fact.how == "skipped":
        repair, advice = (
            _always_save,
            "test `ctx.needs_input_grad`: inside `forward`, grad mode is always off",
        )
    yield RULE.finding(
        fact.site,
        _MESSAGES[fact.how],
        related=[(fact.saved_at, "the tensors are saved here")],
        fixes=[_always_save(code, fact) or repair(code, fact)],
        advice=advice,
    )


def _both_ends(code: Code, site: Span) -> tuple[list[ast.Call], ast.stmt, ast.expr]:
    """The saving calls, and the statement and target that unpack them."""
    owner = need(code.enclosing(code.statement_at(site), ast.ClassDef))
    found = [
        (item, bound[0])
        for item in walk(owner, ast.Assign)
        if (bound := assignment(item)) and last_name(bound[1]) == "saved_tensors"
    ]
    need(len(found) == 1)
    return need(calls(owner, "save_for_backward")), *found[0]


def _unpacking(names: list[str]) -> str:
    return f"({names[0]},)" if len(names) == 1 else ", ".join(names)


@optional
def _unpack_as_saved(code: Code, fact: SavedTensorsMisused) -> Fix:
    patch = Patch(code)
    saves, statement, target = _both_ends(code, fact.site)
    need(len(saves) == 1)
    saved, names = (
        [path(given) for given in saves[0].args],
        [need(path(part)) for part in getattr(target, "elts", [target])],
    )
    if len(saved) == len(names) == 1:
        patch.put(target, _unpacking(names))
    elif set(names) <= set(saved):
        patch.put(target, _unpacking([name if name in names else "_" for name in saved]))
    else:
        known = set(parameters(forward_of(code, statement))) | writes(code.before(code.statement(saves[0])))
        need(set(saved) < set(names) <= known)
        patch.put(saves[0], f"{code.text(saves[0].func)}({', '.join(names)})")
    return patch.fix("Unpack the tensors as they were saved")


@optional
def _always_save(code: Code, fact: SavedTensorsMisused) -> Fix:
    """Replaces `is_grad_enabled()`, which is always False inside `forward`, by `needs_input_grad`."""
    patch = Patch(code)
    forward = forward_of(code, code.statement_at(fact.site))
    need(not method(code.enclosing(forward, ast.ClassDef), "setup_context"))
    for call in need(calls(forward, "is_grad_enabled")):
        patch.put(call, f"any({parameters(forward)[0]}.needs_input_grad)")
    return patch.fix("Ask `needs_input_grad` whether a backward may follow")


@optional
def _save_once(code: Code, fact: SavedTensorsMisused) -> Fix:
    patch = Patch(code)
    saves, _, _ = _both_ends(code, fact.site)
    *earlier, last = (code.statement(call) for call in saves)
    for statement in earlier:
        need(not writes(code.between(statement, last)) & reads(statement))
        patch.delete(statement)
    saved = ", ".join(code.text(given) for call in saves for given in call.args)
    patch.put(saves[-1], f"{code.text(saves[-1].func)}({saved})")
    return patch.fix("Save all the tensors in one call")


@optional
def _store_on_ctx(code: Code, fact: SavedTensorsMisused) -> Fix:
    patch = Patch(code)
    saves, statement, target = _both_ends(code, fact.site)
    value = code.get(fact.site, ast.expr)
    names = [need(path(part)) for part in shaped(target, ast.Tuple).elts]
    need(len(saves) == 1 and value in saves[0].args and len(names) == len(saves[0].args) > 1)
    name = names.pop(saves[0].args.index(value))
    patch.insert_after(code.statement(value), f"{code.text(receiver(saves[0]))}.{name} = {code.text(value)}")
    patch.drop_argument(saves[0], value)
    patch.put(target, _unpacking(names))
    patch.insert_after(
        statement, f"{name} = {code.text(shaped(need(assignment(statement))[1], ast.Attribute).value)}.{name}"
    )
    return patch.fix(f"Keep `{name}` as an attribute of the context")


RULE = Rule(
    name="saved-tensors-misused",
    family="function",
    severity="error",
    summary="`ctx.saved_tensors` is not read the way that `save_for_backward` wrote it.",
    explanation="""
`ctx.save_for_backward(a, b)` stores one tuple of tensors, and `ctx.saved_tensors` gives that tuple back, in
the same order and even when it has one item. A second call replaces the first. Numbers, shapes and flags go
on the context as attributes: `ctx.eps = eps`.
""",
    bad="""
import torch


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        result = x.exp()
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx, upstream):
        result = ctx.saved_tensors
        return upstream * result


x = torch.randn(4, requires_grad=True)
Exp.apply(x).sum().backward()
""",
    corrections={"result = ctx": "(result,) = ctx"},
    check=check,
)
