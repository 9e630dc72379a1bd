"""Chooses the repair for each kind of cut."""

import ast
from collections.abc import Sequence
from itertools import takewhile

from gradsense.facts.graph import Cut
from gradsense.findings import Fix
from gradsense.rules.cut.retrace import Retracer
from gradsense.rules.cut.sampling import reparameterise
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import carries_history, serves_several_routes, users
from gradsense.rules.editing.functional import run_with_weights, use_directly
from gradsense.rules.editing.logged_values import detach_where_logged
from gradsense.rules.editing.passes import reduces
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    last_name,
    mentions,
    need,
    path,
    receiver,
    shaped,
    unindexed,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import is_parameter, is_trained, markings, unmark
from gradsense.rules.editing.writes import read_write

_CALLS = {
    "detach": ("detach", "detach_"),
    "number": ("item", "tolist", "float"),
    "rewrap": ("Parameter", "Variable"),
}


@optional
def _node(code: Code, cut: Cut) -> ast.expr:
    if cut.how.startswith("data-"):
        return code.get(cut.site, ast.Attribute, lambda node: node.attr == "data")
    if cut.how in _CALLS:
        return code.call_at(cut.site, *_CALLS[cut.how])
    node: ast.expr = code.get(cut.site, (ast.Call, ast.Compare))
    return node


def repairs(code: Code, cut: Cut, siblings: Sequence[Cut]) -> list[Fix | None]:
    statement = code.find(cut.site, ast.stmt)
    if statement and cut.how in ("data-write", "data-assign", "no-grad-write"):
        return [_fill_buffer(code, cut, statement) or use_directly(code, statement)]
    node = _node(code, cut)
    if not node or not statement:
        return []
    if cut.how == "rewrap" and _stores_in_module(statement):
        return [use_directly(code, statement)]
    if cut.how == "sample":
        return [reparameterise(_without_flags(code, cut, node) or Patch(code), node)]
    if cut.how == "copy" and isinstance(node, ast.Call):
        return [_keep_variables(code, node) or _skip_copy(code, node)]
    if cut.how in ("integer-cast", "discrete", "collective", "copy") or _may_be_installed(code, node):
        return []
    fix = _retrace(code, cut, node, siblings)
    if fix is None:
        return []
    # People also write these on purpose, and only a starved parameter shows that they did not.
    is_in_doubt = (cut.how, cut.cost) in (("detach", "term"), ("detach", "path"), ("data-read", "path"))
    is_in_doubt |= cut.how in ("detach", "data-read") and serves_several_routes(code, node)
    return [as_choice(fix) if is_in_doubt else fix]


@optional
def _without_flags(code: Code, cut: Cut, node: ast.expr) -> Patch:
    patch = Patch(code)
    for flag in _flags(code, cut, node):
        patch.delete(flag)
    return patch


def _flags(code: Code, cut: Cut, node: ast.expr) -> list[ast.stmt]:
    """Each `result.requires_grad = True` after a cut. Once the result has a history again, that raises."""
    reached = {user for _, user in users(code, node, carries_history)}
    return [
        code.statement(flag)
        for flag in code.near("requires_grad", ast.Attribute)
        if flag.attr == "requires_grad"
        and isinstance(flag.ctx, ast.Store)
        and (
            flag in reached
            or code.statement(flag) is code.find(cut.hidden_by, ast.Assign)
            or (cut.cost == "loss" and _is_a_loss(code, flag.value))
        )
    ]


def _is_a_loss(code: Code, name: ast.expr) -> bool:
    origin = code.origin(name)
    is_differentiated = mentions(code.following(name), f"{path(name)}.backward")
    return bool(is_differentiated) or (isinstance(origin, ast.Call) and reduces(code, origin))


def _stores_in_module(statement: ast.stmt) -> bool:
    bound = assignment(statement)
    return bool(calls(statement, "setattr")) or (bound is not None and isinstance(bound[0], ast.Attribute))


def _may_be_installed(code: Code, wrapper: ast.expr) -> bool:
    """Whether a new Parameter may be stored in a module, which takes no plain tensor in its place."""
    if code.called(wrapper) != "Parameter":
        return False
    takers = (user for _, user in users(code, wrapper, lambda *_: False) if isinstance(user, ast.Call))
    return any(not code.qualified(call).startswith("torch.") for call in takers)


@optional
def _keep_variables(code: Code, call: ast.Call) -> Fix:
    need(callee(call) == "state_dict" and not calls(code.statement(call), "load_state_dict", "deepcopy"))
    patch = Patch(code)
    method = code.parent(call)
    if replacement := {"values": "parameters", "items": "named_parameters"}.get(last_name(method)):
        patch.put(
            shaped(code.parent(need(method)), ast.Call), f"{patch.text(receiver(call))}.{replacement}()"
        )
        return patch.fix(f"Use `{replacement}()`")
    patch.set_keyword(call, "keep_vars", "True")
    return patch.fix("Get the parameters themselves, with `keep_vars=True`")


@optional
def _retrace(code: Code, cut: Cut, node: ast.expr, siblings: Sequence[Cut]) -> Fix:
    need(not _is_straight_through(code, node) and not _is_snapshot(code, node))
    patch = Patch(code)
    others = {found for other in siblings if (found := _node(code, other))}
    retracer = Retracer(patch, node, others, cut.listed)
    retracer.run()
    need(patch.text(code.statement(node)) != code.text(code.statement(node)) or callee(node) == "detach_")
    edited = patch.draft.last_line()
    for statement in takewhile(
        lambda item: item.lineno <= edited, (start := code.statement(node), *code.following(start))
    ):
        patch.drop_if_idle(statement)
    for flag in _flags(code, cut, node):
        patch.delete(flag)
    if cut.how in ("detach", "data-read", "number"):
        detach_where_logged(patch, node, was_number=callee(node) in ("item", "float"))
    if cut.how in ("math", "numpy", "constructor"):
        return patch.fix("Compute this with torch operations, which keep the history")
    return patch.fix(f"Remove `{callee(node) or '.data'}` and keep the history")


def _is_snapshot(code: Code, node: ast.expr) -> bool:
    """Whether it copies the weights for an object to keep, which is meant to stay as it is."""
    statement = code.statement(node)
    is_kept = any(name.startswith("self.") for name in writes(statement)) and not markings(statement)
    return (
        is_kept
        and last_name(code.parent(node)) == "clone"
        and bool(calls(statement, "parameters", "named_parameters"))
    )


def _is_straight_through(code: Code, node: ast.expr) -> bool:
    """Whether it is `x + (hard - x).detach()`."""
    # That cuts on purpose. What it starves needs a loss term of its own.
    match code.parent(node), node:
        case ast.BinOp(left, ast.Add(), right), ast.Call(ast.Attribute(ast.BinOp(_, ast.Sub(), soft))):
            return code.text(soft) in (code.text(left), code.text(right))
    return False


@optional
def _fill_buffer(code: Code, cut: Cut, statement: ast.stmt) -> Fix:
    """Lets autograd record the write, where the tensor written to is made afresh for the purpose."""
    target = shaped(read_write(statement).target, ast.Name)
    creation = need(code.binding(target))
    need(code.scope(creation) is code.scope(statement) and not is_parameter(code, target))
    need(not any(target.id in writes(getattr(loop, "target", [])) for loop in code.loops(statement)))
    patch = Patch(code)
    for alias in walk(statement, ast.Attribute):
        if alias.attr == "data" and path(unindexed(alias.value)) == target.id:
            patch.drop_suffix(alias)
    flags = [node for node in walk(code.after(creation), ast.Attribute) if path(node.value) == target.id]
    if markings(creation) or any(last_name(flag).startswith("requires_grad") for flag in flags):
        need(not is_trained(code, target.id, statement))
        unmark(patch, code.span(creation))
    if cut.how == "no-grad-write":
        patch.unwrap(need(code.within(statement, ast.With))[0])
    return patch.fix(f"Write into `{target.id}` directly, and let it get its gradient from what is written")


@optional
def _skip_copy(code: Code, call: ast.Call) -> Fix | None:
    statement = code.statement(call)
    patch = Patch(code)
    given = need(call.args)[0]
    if callee(call) == "load_state_dict":
        weights = path(given) or patch.new_name("weights", call)
        lines = "" if path(given) else f"{weights} = {patch.value(given)}"
        refilled = weights in writes(list(walk(code.before(statement), ast.Subscript)))
        need(refilled or not calls(code.origin(given), "state_dict"))  # its values are detached already
        return run_with_weights(code, statement, path(receiver(call)), lines, weights)
    need(
        callee(call) == "vector_to_parameters"
        and len(call.args) == 2
        and callee(call.args[1]) == "parameters"
    )
    model = need(path(receiver(call.args[1])))
    pieces, weights = patch.new_name("pieces", call), patch.new_name("weights", call)
    lines = (
        f"{pieces} = {patch.operand(given)}.split([p.numel() for p in {model}.parameters()])\n"
        f"{weights} = {{name: piece.view_as(p) "
        f"for (name, p), piece in zip({model}.named_parameters(), {pieces})}}"
    )
    return run_with_weights(code, statement, model, lines, weights)
