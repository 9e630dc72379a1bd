"""Assignment and deletion, of names, attributes and items."""

import ast
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from gradsense.flow.choices import (
    MOST_ARMS,
    any_of,
    constant,
    distribute,
    for_each_arm,
    overlay,
    resolve,
    settle,
    unsettle,
)
from gradsense.flow.graph import CONSTANT, OPAQUE
from gradsense.flow.language import containers
from gradsense.flow.language.attributes import set_attribute
from gradsense.flow.language.expressions import OPERATORS, arithmetic, lookup, subscript
from gradsense.flow.library import attachments, leaves, tensors, writes
from gradsense.flow.places import Guard
from gradsense.flow.reach import parameter_mask, tensors_in
from gradsense.flow.run import Run, Signal
from gradsense.flow.stores import remember
from gradsense.flow.values import NONE, Call, Choice, Const, Data, External, Instance, Map, Seq, Value

TABLE_LINES = 20
CODE = (ast.Name, ast.Attribute)  # as the values of a table, they may be classes
NAME = re.compile(r"(?<![\w./'\"-])[^\W\d]\w*+(?!=)")


def assign(run: Run, target: ast.expr, value: Value, named: bool = True) -> None:
    if type(target) is ast.Name:
        _bind(run, target, value, named)
    elif type(target) is ast.Attribute:
        set_attribute(run, run.evaluate(target.value), target.attr, value, target)
    elif type(target) is ast.Subscript:
        _set_item(run, run.evaluate(target.value), run.evaluate(target.slice), value, target)
    elif type(target) is ast.Tuple or type(target) is ast.List:
        for element, item in zip(target.elts, _unpack(run, target, value), strict=True):
            assign(run, element.value if type(element) is ast.Starred else element, item, named)


def _bind(run: Run, target: ast.Name, value: Value, named: bool) -> None:
    name, frame = target.id, run.frame
    if name in frame.outer_names:
        run.changes += 1
        while frame.enclosing and (frame is run.frame or name not in frame.variables):
            frame = frame.enclosing
    old = frame.variables.get(name)
    if named:
        if type(old) is Data and type(value) is Data and (old.leaf or old.replaces):
            leaves.note_rebinding(run, old, value, target)
        remember(run, "variable", target, (frame, name), value)
    if run.observe:
        run.observe(target, value)
    guard = run.since(frame.born)
    if guard and run.loops and (old is None or name in frame.only_in_branches):
        bindings = frame.only_in_branches.setdefault(name, {})
        frame.variables[name] = _from_branches(run, bindings, old, guard, value)
        return
    frame.only_in_branches.pop(name, None)
    is_new = old is None or (not named and type(value) is Const)  # a loop's own variable
    frame.variables[name] = value if is_new else overlay(run, old, guard, value)


def _from_branches(
    run: Run, bindings: dict[Guard, Value], merged: Value | None, guard: Guard, value: Value
) -> Value:
    """Where no branch binds a name, its use would raise: so it never means a value of the last pass."""
    is_on_top = guard not in bindings or (len(bindings) > 1 and guard == next(reversed(bindings)))
    if (old := bindings.pop(guard, None)) is not None:
        value = overlay(run, old, (), value)
    bindings[guard] = value
    if len(bindings) > MOST_ARMS:
        for oldest in list(bindings)[: MOST_ARMS // 2]:
            del bindings[oldest]
    elif is_on_top:
        return overlay(run, merged, guard, value)
    merged = None
    for branch, bound in bindings.items():
        merged = overlay(run, merged, branch, bound)
    return merged or value


def _unpack(run: Run, target: ast.Tuple | ast.List, value: Value) -> list[Value]:
    count = len(target.elts)
    star = next((i for i, element in enumerate(target.elts) if type(element) is ast.Starred), None)
    source = settle(run, value)
    if type(source) is Data:
        return [tensors.element(run, source, target) for _ in range(count)]
    sequence = source if type(source) is Seq else run.collect(source, target)
    items = sequence.items
    if sequence.exact and star is None and len(items) == count:
        return items
    if sequence.exact and star is not None and len(items) >= count - 1:
        end = len(items) - (count - star - 1)
        return [*items[:star], run.sequence(items[star:end]), *items[end:]]
    if sequence.alike:
        return [items[i % len(items)] for i in range(count)]
    if sequence.on_misuse and sequence.exact and star is None:
        sequence.on_misuse("count")
    return [run.sequence(items[:], exact=False) if i == star else any_of(run, items) for i in range(count)]


def _set_item(run: Run, owner: Value, index: Value, value: Value, target: ast.Subscript) -> None:
    if type(owner) is Choice:
        unsettle(owner)
        for_each_arm(run, owner, lambda arm: _set_item(run, arm, index, value, target))
    elif type(owner) is Data and type(value) is Instance and value.role == "module":
        set_attribute(run, owner, f"[{ast.unparse(target.slice)}]", value, target)  # a layer of its own
        run.log.managed_elsewhere |= parameter_mask(value)  # any lookup there may fetch it
    elif type(owner) is Data:
        writes.set_item(run, owner, index, value, target)
    elif type(owner) is Seq or type(owner) is Map:
        containers.set_item(run, owner, index, value, target)
    elif type(owner) is Instance:
        if owner.content is not None:
            containers.set_item(
                run, owner.content, index, attachments.attach(run, owner, "", value, target), target
            )
        else:
            run.call_method(owner, "__setitem__", Call([index, value], {}, target))


def _is_table(run: Run, node: ast.Assign) -> bool:
    """Whether it is a long table of settings at the top of a file, which costs time and holds no fault."""
    if (node.end_lineno or 0) - node.lineno < TABLE_LINES or run.loops:
        return False
    is_needed = run.frame.declarations is not None or run.source.has_in_code("__main__")
    if is_needed and type(node.value) is ast.Dict and any(type(v) in CODE for v in node.value.values):
        return False
    names = set(NAME.findall("\n".join(run.frame.source.bare_lines[node.lineno - 1 : node.end_lineno])))
    return "lambda" not in names and not any(_may_hold_weights(run.frame.variables.get(n)) for n in names)


def _may_hold_weights(value: Value | None) -> bool:
    if type(value) is External:
        return value.dotted.partition(".")[0] == "torch"
    return type(value) in (Instance, Data, Choice)


def _assign(run: Run, node: ast.Assign) -> Signal:
    is_table = not run.frame.function and _is_table(run, node)
    value = run.unknown(why="budget") if is_table else run.evaluate(node.value)
    for target in node.targets:
        assign(run, target, value)
    return None


def _annotated(run: Run, node: ast.AnnAssign) -> Signal:
    if node.value is not None:
        assign(run, node.target, run.evaluate(node.value))
    return None


def _augmented(run: Run, node: ast.AugAssign) -> Signal:
    target, op = node.target, OPERATORS.get(type(node.op), "bitwise")
    if type(target) is ast.Subscript:
        owner, index = settle(run, run.evaluate(target.value)), run.evaluate(target.slice)
        value = run.evaluate(node.value)
        if type(owner) is Data:
            writes.set_item(run, owner, index, value, target, op)
        else:
            result = _update(run, op, subscript(run, owner, index, target), value, node)
            _set_item(run, owner, index, result, target)
    elif type(target) is ast.Attribute:
        owner = run.evaluate(target.value)
        old = run.attribute(owner, target.attr, target)
        result = _update(run, op, old, run.evaluate(node.value), node)
        if target.attr not in ("data", "grad") or result is not old:
            set_attribute(run, owner, target.attr, result, target)
    elif type(target) is ast.Name:
        assign(run, target, _update(run, op, lookup(run, target.id), run.evaluate(node.value), node))
    return None


def _update(run: Run, op: str, old: Value, value: Value, node: ast.AugAssign) -> Value:
    old = resolve(old, run.guard)
    if type(old) is Data and (old.is_tensor or (old.kind == "array" and old.owner)):
        writes.write(run, old, op, [value], node, "operator")
        return old
    if op == "add" and ((type(old) is Seq and old.kind == "list") or (type(old) is Instance and old.content)):
        run.call_method(old, "extend", Call([value], {}, node.target))
        return old
    if type(old) is Choice and type(node.target) is ast.Name and _is_tensor_on_each_branch(run, old):
        unsettle(old)
        distribute(run, old, lambda arm: _update(run, op, arm, value, node))
        return old
    if type(node.op) is ast.BitOr and constant(run, old) is True:
        return old
    result = arithmetic(run, op, old, value, node.value)
    # With its parts opened, a module may show that this is a tensor.
    run.log.may_overwrite |= any(data.node.live > OPAQUE and data.node.parents for data in tensors_in(old))
    # A counter has values that two passes never show.
    return run.plain(CONSTANT) if type(result) is Const else result


def _is_tensor_on_each_branch(run: Run, value: Value) -> bool:
    """Not where we only guess which tensor it is: a write to the wrong one would spoil that."""
    if type(value) is not Choice:
        return type(value) is Data and value.is_tensor
    arms = value.yes, value.no
    return value.condition not in run.guesses and all(_is_tensor_on_each_branch(run, arm) for arm in arms)


def _delete(run: Run, node: ast.Delete) -> Signal:
    for target in node.targets:
        if type(target) is ast.Subscript:
            owner, index = run.evaluate(target.value), run.evaluate(target.slice)
            distribute(run, owner, partial(_delete_item, run, target, index))
        elif type(target) is ast.Attribute:
            owner = settle(run, run.evaluate(target.value))
            if type(owner) is Instance:
                owner.attributes.pop(target.attr, None)
    return None


def _delete_item(run: Run, target: ast.Subscript, index: Value, owner: Value) -> Value:
    if type(owner) is Seq:
        containers.remove_items(run, owner, containers.is_whole(index))
    elif type(owner) is Map:
        run.call_method(owner, "pop", Call([index], {}, target))
    return NONE


def evaluate_named(run: Run, node: ast.NamedExpr) -> Value:
    value = run.evaluate(node.value)
    assign(run, node.target, value)
    return value


EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
}
