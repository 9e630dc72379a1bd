"""Running a layer with computed weights, instead of storing them in it."""

import ast

from gradsense.findings import Fix
from gradsense.rules.editing.code import Code, statements_of
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    callee,
    calls,
    last_name,
    mentions,
    need,
    path,
    reads,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import is_parameter
from gradsense.rules.editing.writes import WriteStatement, combined, read_write

ADVICE = (
    "pass the computed weight to the operation, as in `F.linear(x, weight)` or "
    "`torch.func.functional_call(model, weights, (x,))`"
)
RUN_ON_WEIGHTS = (
    "run the model on them with `torch.func.functional_call(model, dict(zip(names, weights)), (x,))`, "
    "where `names` are those of `model.named_parameters()`"
)


def use_directly(code: Code, statement: ast.stmt) -> Fix | None:
    """Uses a computed value itself, where a statement stores it in a tensor that outlives the step."""
    return _pass_to_users(code, statement) or _replace_attribute(code, statement)


def _computed(code: Code, write: WriteStatement) -> ast.expr:
    value = need(write.value)
    while True:
        if isinstance(value, ast.Attribute) and value.attr == "data":
            value = value.value
        elif isinstance(value, ast.Call) and code.called(value) == "Parameter":
            value = need(argument(value, 0, "data"))
        else:
            return value


def new_value(patch: Patch, write: WriteStatement) -> str:
    """What a statement makes of its tensor, as an expression that keeps every history."""
    statement = write.statement
    for alias in reversed(list(walk(statement, ast.Attribute))):
        if alias.attr == "data":
            patch.drop_suffix(alias)
    if write.value:
        return patch.value(_computed(patch.code, write))
    if isinstance(statement, ast.AugAssign):
        need(not isinstance(statement.target, ast.Subscript))
        return combined(patch, statement, patch.text(write.target))
    call = shaped(shaped(statement, ast.Expr).value, ast.Call)
    need(callee(call) in ("add_", "sub_", "mul_", "div_") and path(receiver(call)))
    patch.rename(call.func, callee(call)[:-1])
    return patch.text(call)


def no_grad_around(code: Code, statement: ast.stmt) -> ast.With | None:
    block = code.parent(statement)
    is_off = isinstance(block, ast.With) and callee(block.items[0].context_expr) == "no_grad"
    return shaped(block, ast.With) if is_off else None


@optional
def _writes_with(code: Code, statement: ast.stmt, layer: str) -> WriteStatement:
    """The statement as a write to another tensor of the same layer."""
    write = read_write(statement)
    need(write.value and path(shaped(write.target, ast.Attribute).value) == layer)
    return write


@optional
def _pass_to_users(code: Code, statement: ast.stmt) -> Fix:
    first = read_write(statement)
    layer = shaped(first.target, ast.Attribute).value
    owner = need(path(layer))
    stores = [first]
    if owner != "self":
        found = (_writes_with(code, other, owner) for other in code.block(statement))
        stores = [write for write in found if write and is_parameter(code, write.target)] or stores
    block = no_grad_around(code, statement)
    need(not block or len(block.body) == len(stores))
    later = code.after(block or stores[-1].statement)
    patch = Patch(code)
    weights = {
        last_name(write.target): patch.new_name(last_name(write.target), statement) for write in stores
    }
    uses = [(use, name) for field, name in weights.items() for use in mentions(later, f"{owner}.{field}")]
    runs = [call for call in walk(later, ast.Call) if path(call.func) == owner]
    need(uses or runs)
    # A change to a buffer, or one outside `forward`, is meant to last.
    need(first.value or (code.function_name(statement) == "forward" and is_parameter(code, first.target)))
    need(not {f"{owner}.{field}{alias}" for field in weights for alias in ("", ".data")} & writes(later))
    for use, name in uses:
        patch.put(use, name)
    for call in reversed(runs):
        patch.put(call, _functional(patch, call, weights))
    for write in stores:
        patch.put(write.statement, f"{weights[last_name(write.target)]} = {new_value(patch, write)}")
    if block:
        patch.unwrap(block)
    return patch.fix(f"Use the computed value directly instead of storing it in `{path(first.target)}`")


def _functional(patch: Patch, call: ast.Call, weights: dict[str, str]) -> str:
    layer = call.func
    if patch.code.qualified(patch.code.origin(layer)) == "torch.nn.Linear" and len(call.args) == 1:
        weight, bias = (weights.get(field, f"{path(layer)}.{field}") for field in ("weight", "bias"))
        return (
            f"{patch.spell('torch.nn.functional.linear', call)}({patch.text(call.args[0])}, {weight}, {bias})"
        )
    entries = ", ".join(f'"{field}": {name}' for field, name in weights.items())
    return functional_call(patch, call, f"{{{entries}}}")


def functional_call(patch: Patch, call: ast.Call, weights: str) -> str:
    given = ", ".join(patch.text(item) for item in call.args) + ("," if len(call.args) == 1 else "")
    named = f", dict({', '.join(map(patch.text, call.keywords))})" if call.keywords else ""
    function = patch.spell("torch.func.functional_call", call)
    return f"{function}({patch.text(call.func)}, {weights}, ({given}){named})"


@optional
def _replace_attribute(code: Code, statement: ast.stmt) -> Fix:
    """Puts the computed tensor in the Parameter's place, for a layer that runs somewhere else."""
    patch = Patch(code)
    need(
        not any(
            calls(getattr(loop, "iter", []), "parameters", "named_parameters")
            for loop in code.loops(statement)
        )
    )
    if isinstance(statement, ast.Expr) and callee(statement.value) == "setattr":
        call = shaped(statement.value, ast.Call)
        owner, field, value = need(call.args if len(call.args) == 3 else None)
        patch.put(value, patch.text(_computed(code, WriteStatement(statement, owner, value))))
        patch.insert_before(statement, f"delattr({patch.text(owner)}, {patch.text(field)})")
    else:
        write = read_write(statement)
        name = need(path(shaped(write.target, ast.Attribute)))
        # Code that reads the tensor here, or puts it back, relies on its being a Parameter or a buffer.
        others = [item for item in statements_of(code.scope(statement)) if not code.holds(item, statement)]
        need(
            not mentions(_computed(code, write), name)
            and name not in reads(code.before(statement)) | writes(others)
        )
        block = no_grad_around(code, statement)
        need(not block or len(block.body) == 1)
        if is_parameter(code, write.target):
            need(
                code.binding(write.target) is not None
                or path(write.target).count(".") > name.startswith("self.")
            )
            patch.insert_before(block or statement, f"del {name}")
        patch.put(statement, f"{name} = {patch.value(_computed(code, write))}")
        if block:
            patch.unwrap(block)
    return patch.fix("Put the computed tensor itself in place of the stored one")


@optional
def run_with_weights(code: Code, statement: ast.stmt, model: str, lines: str, weights: str) -> Fix:
    """Replaces a statement that loads weights into a model by `lines`, and runs the model on `weights`."""
    block = no_grad_around(code, statement)
    need(not block or len(block.body) == 1)
    later = code.after(block or statement)
    runs = need([call for call in walk(later, ast.Call) if path(call.func) == model])
    switches = [use for name in ("zero_grad", "train", "eval") for use in mentions(later, f"{model}.{name}")]
    need(len(mentions(later, model)) == len(runs) + len(switches))
    patch = Patch(code)
    for call in reversed(runs):
        patch.put(call, functional_call(patch, call, weights))
    if not lines:
        patch.delete(need(None if block else statement))
    else:
        patch.substitute(statement, lines)
        if block:
            patch.unwrap(block)
    return patch.fix(f"Run `{model}` on the computed weights with `functional_call`")
