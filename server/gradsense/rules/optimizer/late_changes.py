"""Repairs for parameters that are made or replaced after the optimizer has taken the old ones."""

import ast

from gradsense.findings import Fix, Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    Loop,
    UnexpectedShapeError,
    argument,
    assignment,
    callee,
    calls,
    fed_by,
    feeding,
    keyword,
    mentions,
    need,
    path,
    reads,
    receiver,
    shaped,
    unindexed,
    walk,
)
from gradsense.rules.editing.tensors import builds_optimizer, is_grad_off
from gradsense.rules.editing.writes import tensor_of
from gradsense.rules.optimizer.holdings import has_scheduler, parameters_given
from gradsense.rules.optimizer.layer_in_forward import hoist


def after_replacement(code: Code, site: Span, built: Span) -> list[Fix | None]:
    statement = code.find(site, ast.stmt)
    if statement and code.function_name(statement) == "forward":
        return [hoist(code, code.span(statement))]
    return [_keep_parameters(code, site), reorder(code, built, site)]


@optional
def later_change(code: Code, built: Span) -> Span:
    """Where the model that the optimizer was given, or one of its layers, is made anew afterwards."""
    call, given = parameters_given(code, built)
    models = {path(receiver(source)) for source in calls(given, "parameters")}
    for statement in walk(code.after(code.statement(call)), ast.Assign):
        target = path(unindexed(statement.targets[0]))
        is_new = any(code.constructs(made) for made in walk(statement.value, ast.Call))
        if is_new and any(f"{target}.".startswith(f"{model}.") for model in models):
            return code.span(statement)
    raise UnexpectedShapeError


@optional
def _keep_parameters(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    for call in calls(statement, "load_state_dict"):
        need(
            "meta" not in [text.value for text in walk(code.tree, ast.Constant)]
        )  # meta tensors take no values
        patch.drop_argument(call, need(keyword(call, "assign")))
        return patch.fix("Load the values into the existing parameters")
    target, value = need(assignment(statement))
    need(callee(value) == "Parameter" and not calls(value, "cat", "stack", "pad"))
    new = need(argument(shaped(value, ast.Call), 0, "data"))
    need(not any(path(tensor_of(part)) == path(target) for part in walk(new, ast.Subscript)))  # another shape
    need(mentions(new, path(target)) or not _reorder_is_possible(code, statement))
    patch.put(statement, f"{patch.text(target)}.copy_({patch.text(new)})")
    if not is_grad_off(code, statement):
        patch.without_grad([statement])
    return patch.fix("Copy the values into the existing parameter")


def _reorder_is_possible(code: Code, statement: ast.stmt) -> bool:
    return any(builds_optimizer(code, call) for call in walk(code.before(statement), ast.Call))


@optional
def reorder(code: Code, optimizer: Span, site: Span) -> Fix:
    patch = Patch(code)
    built, changing = code.statement_at(optimizer), code.statement_at(site)
    change = need(code.leading_to(code.after(built), changing))
    between = code.between(built, change)
    name = need(path(need(assignment(built))[0]))
    listings = [
        item
        for item in feeding(code.before(built), reads(built))
        if calls(item, "parameters", "named_parameters")
    ]
    dependents = fed_by(built, between)
    if isinstance(change, Loop):  # each fold or stage has a model of its own
        change = need(code.leading_to(change.body, changing))
        need(not calls(change, "step", "backward"))
        while isinstance(change, ast.If) and not change.orelse:
            change = need(code.leading_to(change.body, changing))
    elif all(assignment(item) for item in dependents) and not any(walk(between, Loop)):
        need(not calls(change, "step", "backward"))
        patch.insert_after(change, patch.take([*listings, *dependents]))
        return patch.fix(f"Build `{name}` after this change")
    need(not has_scheduler(code, dependents))
    patch.insert_after(change, patch.code_lines([*listings, built]))
    return patch.fix(f"Build `{name}` again after this change")
