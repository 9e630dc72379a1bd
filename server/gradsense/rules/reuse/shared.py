"""Repairs for two losses of one iteration that run through the same graph."""

import ast

from gradsense.facts.graph import GraphReused
from gradsense.findings import Fix, Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.passes import changes_weights
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    Comprehension,
    Loop,
    calls,
    need,
    path,
    reads,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.inplace.recompute import recompute_after


def shared_repairs(code: Code, fact: GraphReused) -> list[Fix | None]:
    return [_add_losses(code, fact) or _keep_graph(code, fact) or _recompute(code, fact)]


def _plain_backward(code: Code, site: Span | None) -> tuple[ast.Call, ast.stmt]:
    call, statement = _backward(code, site)
    need(not call.args and not call.keywords)
    return call, statement


def uses_gradients(statements: list[ast.stmt]) -> bool:
    touched = any(node.attr == "grad" for node in walk(statements, ast.Attribute))
    return touched or bool(calls(statements, "step", "zero_grad", "clip_grad_norm_", "clip_grad_value_"))


@optional
def _add_losses(code: Code, fact: GraphReused) -> Fix:
    patch = Patch(code)
    (first, earlier), (second, later) = _plain_backward(code, fact.site), _plain_backward(code, fact.second)
    between = code.between(earlier, later)
    need(not uses_gradients(between))
    if writes(between) & reads(receiver(first)) or not path(receiver(first)):
        name = patch.new_name("first_loss", first)
        patch.put(earlier, f"{name} = {patch.value(receiver(first))}")
    else:
        name = path(receiver(first))
        patch.delete(earlier)
    patch.put(second, f"({name} + {patch.text(receiver(second))}).backward()")
    return patch.fix("Add the two losses, and call `backward()` once")


@optional
def _keep_graph(code: Code, fact: GraphReused) -> Fix:
    """Passes `retain_graph=True`, for two gradients of one graph with no change of weights between them."""
    patch = Patch(code)
    first, second = (code.call_at(site, "backward", "grad") for site in (fact.site, fact.second or fact.site))
    earlier, later = code.statement(first), code.statement(second)
    if first is second:
        repeated = [*code.loops(first), code.scope(first)][0]  # a loop, or a function that a solver calls
        between = [earlier] if code.within(first, Comprehension) else repeated.body
        need(code.called(first) == "grad" or isinstance(repeated, Loop))
    else:
        need(code.sibling(later, earlier))
        between = [item for item in code.preceding(later) if item.lineno > earlier.lineno]
    is_read = any(node.attr == "grad" for node in walk(between, ast.Attribute))
    need(is_read or any(call.args or call.keywords for call in (first, second)))
    need(not fact.retained and not changes_weights(code, between))
    patch.set_keyword(first, "retain_graph", "True")
    return patch.fix("Keep the graph for the second gradient, with `retain_graph=True`")


@optional
def _recompute(code: Code, fact: GraphReused) -> Fix | None:
    (_, earlier), (_, later) = (_backward(code, site) for site in (fact.site, fact.second))
    between = [item for item in code.preceding(later) if item.lineno > earlier.lineno]
    step = need(calls(between, "step"))[-1]
    return recompute_after(code, code.span(step), fact.second)


def _backward(code: Code, site: Span | None) -> tuple[ast.Call, ast.stmt]:
    call = code.call_at(site, "backward")
    return call, shaped(code.parent(call), ast.Expr)
