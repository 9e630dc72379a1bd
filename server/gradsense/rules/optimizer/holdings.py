"""Changes which parameters an optimizer is given."""

import ast
from collections.abc import Iterable

from gradsense.facts.parameters import Unoptimized
from gradsense.findings import Fix, Span
from gradsense.rules.context import listing
from gradsense.rules.editing.code import Code, statements_of
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    feeding,
    is_container,
    last_name,
    need,
    path,
    position,
    reads,
    receiver,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import builds_optimizer, optimizers_in


@optional
def repeats_another(code: Code, built: Span) -> bool:
    """Whether another optimizer in the block is given the same parameters, as by a copied line."""
    call, given = parameters_given(code, built)
    others = optimizers_in(code, code.scope(call))
    return any(
        other.args and code.text(other.args[0]) == code.text(given)
        for other in others
        if other is not call and code.statement(other) in code.block(code.statement(call))
    )


def parameters_given(code: Code, built: Span) -> tuple[ast.Call, ast.expr]:
    call = code.find(
        built, ast.Call, lambda call: code.span(call) == built and callee(call) != "step"
    ) or code.get(built, ast.Call, lambda call: builds_optimizer(code, call) or code.constructs(call))
    return call, need(argument(call, 0, "params"))


@optional
def add_owners(code: Code, built: Span, reports: list[Unoptimized]) -> Fix | None:
    patch = Patch(code)
    call, given = parameters_given(code, built)
    owners = {need(fact.owner): fact.owner_is_module for fact in reports}
    items = ", ".join(f"*{name}.parameters()" if is_module else name for name, is_module in owners.items())
    missing = items.removeprefix("*") if len(owners) == 1 else f"[{items}]"
    origin = code.origin(given)
    is_flat = not any(walk(origin, ast.Dict)) and (origin is given or not _is_extended(code, given))
    held = [
        path(receiver(call)) for call in calls(origin, "parameters") if isinstance(call.func, ast.Attribute)
    ]
    statement = code.statement(call)
    picking = feeding(code.before(statement), reads(given))
    walked = calls(picking, "modules", "named_modules", "named_parameters")
    need(
        not owners.keys() & {path(getattr(item.func, "value", None)) for item in walked}
    )  # parts of it are held
    need(not any(_is_optional(code, owner, statement) for owner in owners))
    if late := _made_later(code, statement, owners):
        need(not has_scheduler(code))
        _add_group_after(patch, call, late[-1], missing)
    elif is_flat and held and all(name.startswith(tuple(f"{owner}." for owner in owners)) for name in held):
        patch.put(given, missing)  # the whole, of which only parts were given
    elif isinstance(origin, ast.List) and origin.elts and (origin is given or not is_flat):
        patch.put(
            origin.elts[-1],
            f"{patch.text(origin.elts[-1])}, {items if is_flat else parameter_group(missing)}",
        )
    elif is_flat and (held or isinstance(origin, ast.List)):
        patch.put(given, f"[*{patch.operand(given)}, {items}]")
    else:
        _add_group_after(patch, call, statement, missing)
    fix = patch.fix(f"Give {listing(owners, '')} to the optimizer too")
    return fix if is_flat else as_choice(fix)  # among groups, it may need options of its own


def _made_later(code: Code, built: ast.stmt, owners: Iterable[str]) -> list[ast.stmt]:
    """The statements below the optimizer that first make one of these."""
    known = writes(
        [
            item
            for item in statements_of(code.scope(built))
            if not code.holds(item, built) and item.lineno < built.lineno
        ]
    )
    names = {name for owner in owners for name in (owner, owner.partition(".")[0])} - known
    made = [next((item for item in code.after(built) if name in writes(item)), None) for name in names]
    late = sorted(filter(None, made), key=position)
    need(all(map(assignment, late)))
    return late


def _is_optional(code: Code, owner: str, built: ast.stmt) -> bool:
    """Whether it is a layer that only some settings create."""
    own = f"self.{owner.rpartition('.')[2]}"
    stores = [item for item in walk(code.tree, ast.Assign) if own in writes(item)] if "." in owner else []
    return len(stores) == 1 and any(not code.holds(test, built) for test in code.within(stores[0], ast.If))


def _add_group_after(patch: Patch, optimizer: ast.Call, anchor: ast.stmt, missing: str) -> None:
    target, value = need(assignment(patch.code.statement(optimizer)))
    need(value is optimizer)
    patch.insert_after(anchor, f"{patch.code.text(target)}.add_param_group({parameter_group(missing)})")


def has_scheduler(code: Code, statements: list[ast.stmt] | None = None) -> bool:
    """Whether a scheduler is made, which keeps the optimizer and the groups that it was built with."""
    made = walk(code.tree if statements is None else statements, ast.Call)
    return any("lr_scheduler" in code.qualified(call).split(".") for call in made)


def parameter_group(parameters: str) -> str:
    return f'{{"params": {parameters}}}'


def _is_extended(code: Code, name: ast.expr) -> bool:
    return any(
        path(call.func).startswith(f"{path(name)}.") for call in calls(code.scope(name), "append", "extend")
    )


@optional
def switch_model(code: Code, built: Span, fact: Unoptimized) -> Fix:
    patch = Patch(code)
    _, given = parameters_given(code, built)
    listings = calls(given, "parameters")
    need(fact.owner and fact.owner_is_module)
    if len(listings) == 1:
        patch.put(receiver(listings[0]), fact.owner)
    else:
        need(not any(walk(code.origin(given), ast.Dict)))  # groups have options that would be lost
        made = sources(code, given)
        is_loose = any(is_container(item) or callee(item) == "values" for item in made)
        need(not is_loose or calls(made, "parameters"))  # tensors that were listed one by one are meant
        patch.put(given, f"{fact.owner}.parameters()")
    return patch.fix(f"Optimize `{fact.owner}` instead")


@optional
def drop_filter(code: Code, built: Span) -> Fix:
    """Removes the filter on `requires_grad` from an optimizer's parameters."""
    # An optimizer skips a frozen parameter by itself, for as long as it is frozen.
    patch = Patch(code)
    call, given = parameters_given(code, built)
    listings = feeding(code.before(code.statement(call)), reads(given))
    for node in walk([given, *listings], ast.expr):
        match node:
            case ast.Call(ast.Name("filter"), [ast.Lambda(body=ast.Attribute(attr="requires_grad")), source]):
                patch.put(node, patch.text(source))
        for clause in getattr(node, "generators", ()):
            if [last_name(test) for test in clause.ifs] == ["requires_grad"]:
                patch.draft.write(patch.draft.range(clause.iter)[1], patch.draft.range(clause.ifs[0])[1], "")
    return patch.fix("Give the optimizer the frozen parameters too")
