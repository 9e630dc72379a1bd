"""Repairs for a value with a graph that is computed once and used by every step."""

import ast

from gradsense.facts.graph import GraphReused
from gradsense.findings import Fix
from gradsense.rules.editing.code import Code, statements_of
from gradsense.rules.editing.dataflow import definition, sources
from gradsense.rules.editing.passes import (
    computing,
    stepped_models,
)
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    fed_by,
    feeding,
    is_container,
    last_name,
    mentions,
    need,
    only,
    path,
    reads,
    shaped,
    unindexed,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import (
    DIFFERENTIATING,
    differentiated,
    drop_retain_graph,
    is_grad_off,
    markings,
    optimizers_in,
)


def once_repairs(code: Code, fact: GraphReused, statement: ast.stmt) -> list[Fix | None]:
    """The fixes for a value that is computed once: compute it again; or, as a choice, detach it."""
    # A value that a model computed may as well be a fixed target, and only its author knows.
    uncached = _drop_cache(code, fact, statement) or _drop_memo(code, statement)
    again = _move_into_loop(code, fact, statement) or uncached
    if fact.only_route or _is_what_learns(code, fact, statement) or _is_penalty(code, statement):
        return [again]
    return [as_choice(again), as_choice(_detach(code, fact, statement))]


@optional
def _is_what_learns(code: Code, fact: GraphReused, statement: ast.stmt) -> bool:
    """Whether the loss reaches the model that is stepped through this value alone."""
    call = code.call_at(fact.first, "backward")
    backward = code.statement(call)
    model = only(list(stepped_models(code, backward) & reads(statement)))
    forward = [item for item in computing(code, backward, differentiated(call)) if item is not statement]
    helpers = [helper for item in walk([*forward, backward], ast.Call) if (helper := definition(code, item))]
    return not helpers and not mentions([*forward, backward], model)


def _is_penalty(code: Code, statement: ast.stmt) -> bool:
    """Whether it sums up the weights, which is never meant as a constant, as a copy of them may be."""
    whole = code.with_its_loops(statement)
    return bool(calls(whole, "parameters", "named_parameters") and calls(whole, "norm", "sum", "mean"))


@optional
def _detach(code: Code, fact: GraphReused, statement: ast.stmt) -> Fix:
    patch = Patch(code)
    need(not isinstance(statement, ast.FunctionDef | ast.Return) and not calls(statement, *DIFFERENTIATING))
    target, value = assignment(statement) or (None, None)
    backward = code.find(fact.first, ast.stmt)
    if backward and code.leading_to(
        [statement], backward
    ):  # `train(encoder(x))`: no_grad would stop training
        given = [item for item in shaped(getattr(statement, "value", None), ast.Call).args if callee(item)]
        need(len(given) == 1)
        patch.append(given[0], ".detach()")
        return patch.fix("Pass it as a fixed input, without a graph")
    runs_a_model = any(
        not code.qualified(call) and callee(call) not in ("append", "extend")
        for call in walk(statement, ast.Call)
    )
    if runs_a_model:
        patch.without_grad([statement])
    else:  # `no_grad` does nothing to a tensor that is only passed on
        need(path(target) and not fact.is_tuple)
        need(not is_container(value))
        patch.append(need(value), ".detach()")
    drop_retain_graph(patch, fact.first)
    return patch.fix("Treat it as a fixed target, without a graph")


@optional
def _move_into_loop(code: Code, fact: GraphReused, statement: ast.stmt) -> Fix:
    patch = Patch(code)
    backward = code.statement_at(fact.first or fact.second)
    loops = need([loop for loop in code.loops(backward) if not code.holds(loop, statement)])
    if isinstance(statement, ast.AugAssign):  # a sum, which moves together with its start and its loop
        statement = need(code.binding(statement.target))
    outer = need(code.sibling(statement, loops[-1]))
    need(assignment(statement))
    between = code.between(statement, outer)
    derived = [item for item in fed_by(statement, between) if assignment(item) or _only_adds(item)]
    wanted = [item for item in derived if item in feeding(derived, reads(outer))]
    moved = [*_sources_with_graph(code, statement), *need(wanted)]
    recorded = [
        item for item in statements_of(outer) if not hasattr(item, "body") and not is_grad_off(code, item)
    ]
    targets = [loop.target for loop in walk(outer, ast.For)]
    need(not reads(moved) & writes([*recorded, *targets]) - writes(moved))
    need(not writes(moved) & reads(optimizers_in(code, code.scope(statement))))  # it would be made anew
    # The innermost loop that steps: each of its passes needs a graph of its own.
    body = loops[0].body
    user = need(next((item for item in body if reads(item) & writes(moved)), None))
    need(not writes(moved) & reads([loop.iter for loop in walk(outer, ast.For)]))
    drop_retain_graph(patch, fact.first)
    staying = [item for item in code.before(outer) if item not in moved]
    shared = feeding(moved, reads(staying) | (reads(outer) - reads(body)))
    patch.insert_before(user, patch.take(moved, keeping=shared))
    return patch.fix("Compute it again in every step")


def _only_adds(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.For) and all(isinstance(item, ast.AugAssign) for item in statement.body)


def _sources_with_graph(code: Code, statement: ast.stmt) -> list[ast.stmt]:
    """The earlier statements that derive this one's inputs from leaves, which need a new graph too."""
    found: list[ast.stmt] = []
    tracked: set[str] = set()
    for item in feeding(code.before(statement), reads(statement)):
        value = bound[1] if (bound := assignment(item)) else None
        builds = value and any(code.constructs(call) for call in walk(value, ast.Call))
        if markings(item) or builds or (value and any(map(markings, sources(code, value)))):
            tracked |= writes(item)
        elif (
            value and reads(value) & tracked and not calls(value, "to", "cuda", "eval", "deepcopy", "detach")
        ):
            found.append(item)
            tracked |= writes(item)
    return found


@optional
def _drop_cache(code: Code, fact: GraphReused, statement: ast.stmt) -> Fix:
    patch = Patch(code)
    target, value = need(assignment(statement))
    cache = path(unindexed(target))
    guard = code.parent(statement)
    drop_retain_graph(patch, fact.first)
    if isinstance(guard, ast.If) and not guard.orelse and reads(guard.test) & writes(guard.body):
        patch.unwrap(guard)
    else:
        later = code.after(statement)
        need(path(value) and mentions(later, path(value)) and not mentions(later, cache))
        patch.delete(statement)
    return patch.fix(f"Compute it on every call instead of keeping it in `{cache}`")


@optional
def _drop_memo(code: Code, statement: ast.stmt) -> Fix:
    patch = Patch(code)
    function = shaped(code.scope(statement), ast.FunctionDef)
    names = {callee(item) or last_name(item): item for item in function.decorator_list}
    if memo := names.get("cached_property"):
        patch.put(memo, "property")
    else:
        patch.drop_decorator(need(names.get("lru_cache") or names.get("cache")))
    return patch.fix(f"Compute `{function.name}` on every call instead of caching it")
