"""In-place writes: reading them, and giving them an out-of-place form."""

import ast
from typing import NamedTuple

from gradsense.findings import Fix, Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.expressions import bracketed
from gradsense.rules.editing.methods import HAS_IN_PLACE_FORM
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    is_constant,
    is_container,
    is_in_place,
    keyword,
    last_name,
    mentions,
    need,
    path,
    receiver,
    shaped,
    unindexed,
    walk,
)
from gradsense.rules.editing.tensors import is_function, is_parameter, subject

OPERATORS: dict[type[ast.operator], tuple[str, str]] = {
    ast.Add: ("+", "add_"),
    ast.Sub: ("-", "sub_"),
    ast.Mult: ("*", "mul_"),
    ast.Div: ("/", "div_"),
    ast.Pow: ("**", "pow_"),
    ast.FloorDiv: ("//", "floor_divide_"),
    ast.Mod: ("%", "remainder_"),
    ast.BitAnd: ("&", "bitwise_and_"),
    ast.BitOr: ("|", "bitwise_or_"),
    ast.BitXor: ("^", "bitwise_xor_"),
}
_CONTAINERS = ("OrderedDict", "defaultdict", "dict", "list")
# Where `inplace` stands among the arguments of each layer that has it.
_INPLACE_POSITIONS = {
    **dict.fromkeys(("relu", "relu6", "selu", "silu", "mish", "hardswish", "hardsigmoid"), 0),
    **dict.fromkeys(("leakyrelu", "elu", "celu", "dropout", "dropout1d", "dropout2d", "dropout3d"), 1),
    **dict.fromkeys(("hardtanh", "threshold", "rrelu"), 2),
}


class WriteStatement(NamedTuple):
    statement: ast.stmt
    target: ast.expr  # the tensor, without any index or `.data`
    value: ast.expr | None  # what replaces all of it, if that is what the statement does


def read_write(statement: ast.stmt) -> WriteStatement:
    if bound := assignment(statement):
        written, value = bound
    elif isinstance(statement, ast.AugAssign):
        return WriteStatement(statement, tensor_of(statement.target), None)
    else:
        call = shaped(shaped(statement, ast.Expr).value, ast.Call)
        written = receiver(call)
        while is_in_place(callee(written)):
            written = receiver(written)
        if callee(call) not in ("copy_", "set_") or not call.args:
            return WriteStatement(statement, tensor_of(written), None)
        value = call.args[0]
    whole = not isinstance(written, ast.Subscript) or _takes_all(written.slice)
    return WriteStatement(statement, tensor_of(written), value if whole else None)


def tensor_of(written: ast.expr) -> ast.expr:
    written = unindexed(written)
    if isinstance(written, ast.Attribute) and written.attr == "data":
        return tensor_of(written.value)
    return tensor_of(receiver(written)) if callee(written) == "detach" else written


def _takes_all(index: ast.expr) -> bool:
    if isinstance(index, ast.Tuple):
        return all(map(_takes_all, index.elts))
    return is_constant(index, ...) or (isinstance(index, ast.Slice) and not any(ast.iter_child_nodes(index)))


def combined(patch: Patch, statement: ast.AugAssign, left: str) -> str:
    """`x /= a + b` as the expression `x / (a + b)`."""
    symbol = "@" if isinstance(statement.op, ast.MatMult) else need(OPERATORS.get(type(statement.op)))[0]
    value = statement.value
    binds_tighter = isinstance(value, ast.BinOp) and isinstance(value.op, ast.Mult | ast.Div | ast.MatMult)
    plain = symbol in ("+", "-") and binds_tighter
    return f"{left} {symbol} {patch.value(value) if plain else patch.operand(value)}"


def out_of_place(patch: Patch, write: ast.AST) -> None:
    """Makes a write produce a new tensor under the same name. `write` is a statement or a call."""
    code = patch.code
    if isinstance(write, ast.Call):
        _call_out_of_place(patch, write)
        return
    statement = shaped(write, ast.stmt)
    target = read_write(statement).target
    written = written_by(statement)
    name, slot = _rebindable(code, target), _slot(code, written)
    name = code.text(slot) if slot else name
    if isinstance(statement, ast.AugAssign) and (written is slot or not isinstance(written, ast.Subscript)):
        patch.put(statement, f"{name} = {combined(patch, statement, name)}")
        return
    need(written is not slot)
    _drop_aliases(patch, written)
    value = statement.value if isinstance(statement, ast.AugAssign) else need(assignment(statement))[1]
    if isinstance(statement, ast.AugAssign):
        if not isinstance(statement.op, ast.Add | ast.Sub) or mentions(value, path(target)):
            new = patch.new_name("updated", statement)
            patch.insert_before(statement, f"{new} = {combined(patch, statement, patch.text(written))}")
            patch.put(statement, f"{patch.text(written)} = {new}")
    elif mentions(value, path(target)):  # read from the clone, the value would be saved and overwritten again
        new = patch.new_name("updated", statement)
        patch.insert_before(statement, f"{new} = {patch.value(value)}")
        patch.put(value, new)
    patch.insert_before(statement, f"{name} = {name}.clone()")


def _call_out_of_place(patch: Patch, call: ast.Call) -> None:
    code = patch.code
    while callee(outer := code.parent(need(code.parent(call)))).endswith("_") and receiver(outer) is call:
        call = shaped(outer, ast.Call)
    statement = code.parent(call)
    chain = [call]
    while not is_function(code, chain[-1]) and is_in_place(callee(inner := receiver(chain[-1]))):
        chain.append(shaped(inner, ast.Call))
    written = given.value if (given := keyword(call, "out")) else subject(code, chain[-1])
    has_in_place_forms = all(
        callee(link)[:-1] in HAS_IN_PLACE_FORM and is_in_place(callee(link)) for link in chain
    )
    _drop_aliases(patch, written)
    if (
        isinstance(statement, ast.Expr)
        and not given
        and (not has_in_place_forms or isinstance(written, ast.Subscript))
    ):
        slot = _slot(code, written)
        name = code.text(slot) if slot else _rebindable(code, tensor_of(written))
        patch.insert_before(statement, f"{name} = {name}.clone()")
        return
    if given:
        patch.drop_argument(call, given)
    elif has_in_place_forms:
        for link in chain:
            patch.rename(link.func, callee(link)[:-1])
    else:
        patch.append(written, ".clone()")
    if isinstance(statement, ast.Expr):
        need(not isinstance(written, ast.Subscript))
        patch.put(statement, f"{_rebindable(code, tensor_of(written))} = {patch.text(call)}")


def _slot(code: Code, written: ast.expr) -> ast.Subscript | None:
    """The subscript `features[i]`, if `features` is a list or dict and the written tensor is its item."""
    subscripts = [item for item in walk(written, ast.Subscript) if item.value is unindexed(written)]
    if not subscripts:
        return None
    made = sources(code, subscripts[0].value)
    need(not any(isinstance(source, ast.Tuple) for source in made))
    has_name = isinstance(getattr(subscripts[0].slice, "value", None), str)
    is_built = any(is_container(source) or code.called(source) in _CONTAINERS for source in made)
    return subscripts[0] if has_name or is_built else None


def _rebindable(code: Code, target: ast.expr) -> str:
    need(not is_parameter(code, target) and last_name(target) != "grad")
    return need(path(target))


def _drop_aliases(patch: Patch, written: ast.expr) -> None:
    alias = unindexed(written)
    if alias is not tensor_of(written):
        patch.put(alias, bracketed(patch.text(tensor_of(written))))


@optional
def drop_inplace_flag(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    target, value = assignment(code.statement_at(site)) or (None, None)
    if last_name(target) == "inplace" and is_constant(value, True):
        patch.put(need(value), "False")
        return patch.fix("Leave `inplace` off")
    call = code.get(site, ast.Call, lambda call: _inplace_flag(code, call))
    patch.drop_argument(call, need(_inplace_flag(code, call)))
    return patch.fix("Remove `inplace=True`")


def _inplace_flag(code: Code, call: ast.Call) -> ast.expr | ast.keyword | None:
    name = code.called(call)
    index = _INPLACE_POSITIONS.get(name.lower().replace("_", ""))
    if index is not None and name.islower():  # the function takes the input first
        index += 2 if name.startswith("dropout") else 1  # and dropout takes `training` too
    return keyword(call, "inplace") or (None if index is None else argument(call, index))


def find_write(code: Code, site: Span) -> ast.Call | ast.stmt:
    """The in-place call at a site, or else its statement."""
    statement = code.statement_at(site)
    target = getattr(statement, "targets", [None])[0]
    stores = isinstance(statement, ast.AugAssign) or isinstance(target, ast.Subscript)
    is_whole = code.span(statement)[1:3] >= site[1:3]
    if stores and (is_whole or not calls(statement, *(f"{name}_" for name in HAS_IN_PLACE_FORM))):
        return statement
    return code.get(site, ast.Call, lambda call: is_in_place(callee(call)) or keyword(call, "out"))


def written_by(statement: ast.stmt) -> ast.expr:
    return statement.target if isinstance(statement, ast.AugAssign) else need(assignment(statement))[0]
