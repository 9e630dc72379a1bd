"""Names, literals, displays, operators and subscripts."""

import ast
import builtins
import operator
from collections.abc import Callable
from typing import Any

from gradsense.flow.choices import boolean, constant, distribute, negate, resolve, settle, truth
from gradsense.flow.language import containers, imports, strings
from gradsense.flow.language.attributes import part_of_constant
from gradsense.flow.library import cuts, tensors
from gradsense.flow.places import Frame
from gradsense.flow.run import Run
from gradsense.flow.values import (
    FALSE,
    NONE,
    TRUE,
    Choice,
    Const,
    Data,
    External,
    Instance,
    Map,
    Namespace,
    Seq,
    Value,
)

# What these mean in a fragment that leaves its imports out.
CUSTOMARY = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    "Function": "torch.autograd.Function",
    "Parameter": "torch.nn.Parameter",
    "jacobian": "torch.autograd.functional.jacobian",
    "np": "numpy",
    "math": "math",
    "copy": "copy",
}
PREDEFINED: dict[str, Value] = {
    **{name: External(f"builtins.{name}") for name in dir(builtins)},
    **{name: External(dotted) for name, dotted in CUSTOMARY.items()},
}
OPERATORS: dict[type[ast.operator], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.MatMult: "matmul",
    ast.Pow: "pow",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
}
FOLDED: dict[str, Callable[[Any, Any], object]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def lookup(run: Run, name: str) -> Value:
    frame = run.frame
    while (value := frame.variables.get(name)) is None:
        if frame.enclosing is None:
            value = (
                imports.global_value(run, frame, name) or PREDEFINED.get(name) or _unbound(run, frame, name)
            )
            # A local name that this reading's options left unbound is not the same thing in each call.
            if not (run.log.decided and run.frame.function and type(value) is Data and value.undefined):
                frame.variables[name] = value
            break
        frame = frame.enclosing
    kind = type(value)
    if kind is Choice:
        return resolve(value, run.guard)
    return imports.load(run, value) if kind is Namespace else value


def _unbound(run: Run, frame: Frame, name: str) -> Data:
    data = run.unknown(why="unresolved-name")
    data.undefined = not frame.star_imports and name.islower() and not name.startswith("_")
    return data


def _name(run: Run, node: ast.Name) -> Value:
    value = run.frame.variables.get(node.id)
    if type(value) is not Data and type(value) is not Instance:  # most are, and need no more than this
        value = lookup(run, node.id)
    if run.loops and (run.log.decided or run.log.assumed):
        # Where this reading's options leave a name unbound, the first pass raises: no later one finds it set.
        if type(value) is Data and value.undefined:
            run.frame.unbound_reads |= {(node, run.guard)}
        elif (node, run.guard) in run.frame.unbound_reads:
            value = _unbound(run, run.frame, node.id)
    if run.observe:
        run.observe(node, value)
    return value


def _constant(run: Run, node: ast.Constant) -> Value:
    value = node.value
    return NONE if value is None else TRUE if value is True else FALSE if value is False else Const(value)


def spread(run: Run, nodes: list[ast.expr]) -> tuple[list[Value], bool]:
    """Evaluate elements or arguments; False if a starred one has an unknown length."""
    items: list[Value] = []
    exact = True
    for node in nodes:
        if type(node) is ast.Starred:
            exact &= run.each(run.evaluate(node.value), node.value, items.append)
        else:
            items.append(run.evaluate(node))
    return items, exact


def _display(run: Run, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items, exact = spread(run, node.elts)
    return run.sequence(items, "tuple" if type(node) is ast.Tuple else "list", exact)


def _dict(run: Run, node: ast.Dict) -> Value:
    mapping = Map({}, run.guard)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.merge_into(run, mapping, run.evaluate(value), value)
        else:
            containers.put(run, mapping, run.evaluate(key), run.evaluate(value))
    return mapping


def arithmetic(run: Run, op: str, left: Value, right: Value, node: ast.expr) -> Value:
    left, right = settle(run, left), settle(run, right)
    if text := strings.combine(run, op, left, right):
        return text
    if type(left) is Const and type(right) is Const:
        return _fold(run, op, left.value, right.value)
    if type(left) is Seq or type(right) is Seq:
        return containers.combine(run, op, left, right, node)
    if type(left) is Map and type(right) is Map:
        return Map({**left.entries, **right.entries}, run.guard, left.exact and right.exact)
    if type(left) is Data and left.kind == "plain" and not left.node.cuts:
        # `(step + 1) % n` in two places must give the same answer.
        if op == "remainder":
            return _remainder(run, left, right, node)
        if op == "add" and type(right) is Const and type(right.value) is int:
            total = tensors.arithmetic(run, op, left, right, node)
            return run.derived.setdefault((left, op, right.value), total)
    if op == "floor_divide" and any(type(side) is Data and side.is_tensor for side in (left, right)):
        return cuts.discrete(run, "discrete", (left, right), node, integral=False)
    result = tensors.arithmetic(run, op, left, right, node)
    if op == "remainder" and type(node) is ast.BinOp:
        result.period = run.frame.source.text_of(node.right)
    return result


def _remainder(run: Run, left: Data, right: Value, node: ast.expr) -> Data:
    data = run.derived.setdefault((left, "remainder", constant(run, right) or right), run.plain())
    data.period = run.frame.source.text_of(node.right if type(node) is ast.BinOp else node)
    return data


def _fold(run: Run, op: str, left: object, right: object) -> Value:
    if op in FOLDED and isinstance(left, int | float) and isinstance(right, int | float):
        try:
            return Const(FOLDED[op](float(left) if abs(left) > 1 << 32 else left, right))
        except ArithmeticError:
            pass
    return run.plain()


def _binary(run: Run, node: ast.BinOp) -> Value:
    # A long sum nests to the left; unwind it without recursion.
    chain = [node]
    while type(chain[-1].left) is ast.BinOp:
        chain.append(chain[-1].left)
    value = run.evaluate(chain[-1].left)
    for link in reversed(chain):
        value = arithmetic(
            run, OPERATORS.get(type(link.op), "bitwise"), value, run.evaluate(link.right), link
        )
    return value


def _unary(run: Run, node: ast.UnaryOp) -> Value:
    operand = run.evaluate(node.operand)
    if type(node.op) is ast.Not:
        return boolean(run, negate(truth(run, operand)))
    if type(node.op) is ast.UAdd:
        return operand
    if type(node.op) is ast.USub and type(operand) is Const and isinstance(operand.value, int | float):
        return Const(-operand.value)
    return tensors.arithmetic(run, "neg", settle(run, operand), NONE, node)


def _slice(run: Run, node: ast.Slice) -> Value:
    """The slice as a constant, with `...` for a bound that is not a known number."""
    bounds: list[object] = []
    for bound in (node.lower, node.upper, node.step):
        known = bound and constant(run, run.evaluate(bound))
        bounds.append(None if bound is None else known if type(known) is int else ...)
    return Const(slice(*bounds))


def subscript(run: Run, owner: Value, index: Value, node: ast.expr) -> Value:
    if type(owner) is Choice:
        settled = settle(run, owner)
        if type(settled) is not Data or not settled.is_tensor:
            return distribute(run, owner, lambda arm: subscript(run, arm, index, node))
        owner = settled
    if type(owner) is Data:
        return tensors.index(run, owner, index, node)
    if type(owner) is Instance:
        return containers.instance_item(run, owner, index, node)
    if type(owner) is Seq or type(owner) is Map:
        return containers.get_item(run, owner, index, node)
    return owner if type(owner) is External else part_of_constant(run, owner)


def _subscript(run: Run, node: ast.Subscript) -> Value:
    return subscript(run, run.evaluate(node.value), run.evaluate(node.slice), node)


def _yield(run: Run, node: ast.Yield) -> Value:
    value = NONE if node.value is None else run.evaluate(node.value)
    if run.frame.on_yield:
        run.frame.on_yield(value, node)
    return run.unknown()


def _yield_from(run: Run, node: ast.YieldFrom) -> Value:
    on_yield = run.frame.on_yield
    if on_yield:
        run.each(run.evaluate(node.value), node.value, lambda item: on_yield(item, node))
    return run.unknown()


def _inner(run: Run, node: ast.Await | ast.Starred) -> Value:
    return run.evaluate(node.value)


EVALUATORS: dict[type[ast.expr], Callable[[Run, Any], Value]] = {
    ast.Name: _name,
    ast.Constant: _constant,
    ast.List: _display,
    ast.Tuple: _display,
    ast.Set: _display,
    ast.Dict: _dict,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.JoinedStr: strings.formatted,
    ast.Yield: _yield,
    ast.YieldFrom: _yield_from,
    ast.Await: _inner,
    ast.Starred: _inner,
}
