"""Comparisons, boolean operators and conditional expressions."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from gradsense.flow.choices import Truth, boolean, choose, constant, negate, resolve, settle, truth
from gradsense.flow.implications import Predicate
from gradsense.flow.language.options import decide_branch
from gradsense.flow.language.reflection import is_instance
from gradsense.flow.language.settings import as_chosen
from gradsense.flow.library import cuts
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Choice, Const, Data, External, Map, Seq, Value

ORDERINGS: dict[type[ast.cmpop], Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
NEGATED: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.IsNot: ast.Is, ast.NotEq: ast.Eq, ast.NotIn: ast.In}
MOST_COMPARISONS = 16  # of one value


def test(run: Run, node: ast.expr) -> Truth:
    if type(node) is ast.Call:
        return _predicate(run, node)
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not and type(node.operand) is ast.Call:
        return negate(_predicate(run, node.operand))
    if type(node) is not ast.BoolOp:
        return truth(run, run.evaluate(node))
    # `a or b` is `not (not a and not b)`.
    is_or = type(node.op) is ast.Or
    outer = run.guard
    open_parts: list[int] = []
    answer: Truth = True
    for part in node.values:
        holds = test(run, part)
        holds = negate(holds) if is_or else holds
        if holds is False:
            answer = False
            break
        if holds is not True:
            open_parts.append(holds)
            run.guard = (*run.guard, holds)
    run.guard = outer
    if answer and open_parts:
        answer = open_parts[0] if len(open_parts) == 1 else run.condition("all", *open_parts)
        answer = truth(run, boolean(run, answer))
    return negate(answer) if is_or else answer


def _predicate(run: Run, node: ast.Call) -> Truth:
    """A call that is written again with the same variables, in one pass of a function, answers alike."""
    answer = truth(run, run.evaluate(node))
    if type(answer) is bool:
        return answer
    variables = (run.frame.variables.get(name.id) for name in ast.walk(node) if type(name) is ast.Name)
    key = run.frame, run.loops, run.log, run.frame.source.text_of(node), *variables
    return truth(run, boolean(run, run.conditions.setdefault(key, answer)))


def _either(run: Run, holds: Truth, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
    if type(holds) is bool:
        return yes() if holds else no()
    outer = run.guard
    run.guard = (*outer, holds)
    first = yes()
    run.guard = (*outer, -holds)
    second = no()
    run.guard = outer
    return choose(run, holds, first, second)


def _conditional(run: Run, node: ast.IfExp) -> Value:
    holds = test(run, node.test)
    holds = holds if type(holds) is bool else decide_branch(run, node, holds)
    return _either(run, holds, lambda: run.evaluate(node.body), lambda: run.evaluate(node.orelse))


def _boolean(run: Run, node: ast.BoolOp, start: int = 0) -> Value:
    value = run.evaluate(node.values[start])
    if start == len(node.values) - 1:
        return value
    holds = truth(run, value)
    stops = holds if type(node.op) is ast.Or else negate(holds)
    return _either(run, stops, lambda: value, lambda: _boolean(run, node, start + 1))


def _compare(run: Run, node: ast.Compare) -> Value:
    left = run.evaluate(node.left)
    others = [run.evaluate(comparator) for comparator in node.comparators]
    if len(others) > 1:
        return run.plain()
    op, right = type(node.ops[0]), others[0]
    answer = _answer(run, NEGATED.get(op, op), left, right)
    answer = negate(answer) if op in NEGATED else answer
    if type(answer) is bool or not (op in ORDERINGS or op is ast.Eq or op is ast.NotEq):
        return boolean(run, answer)
    if type(left) is Seq and left.on_misuse and op in ORDERINGS:
        left.on_misuse("not-unpacked")
    # It may be a mask as well as a condition.
    mask = cuts.comparison(run, [settle(run, left), settle(run, right)], node)
    mask.truth = answer
    return mask


def _answer(run: Run, op: type[ast.cmpop], left: Value, right: Value) -> Truth:
    left, right = resolve(left, run.guard), resolve(right, run.guard)
    if run.log.assumed:
        left, right = as_chosen(run, left), as_chosen(run, right)
    if type(left) is Choice:
        yes, no = (boolean(run, _answer(run, op, arm, right)) for arm in (left.yes, left.no))
        return truth(run, choose(run, left.condition, yes, no))
    if type(left) is Data and left.class_of and is_instance(run, left.class_of, right) is False:
        return False
    known = _contains(left, right) if op is ast.In else _relation(op, left, right)
    if known is not None:
        return known
    if op is ast.In and type(right) is Seq and right.exact:
        literal = run.condition(op, _identity(left), *map(_identity, right.items))
        _note_comparison(run, literal, left, operator.eq, right.items)
        return literal
    if op is ast.In and type(right) in (Seq, Map):
        return run.fresh_condition()
    is_setting = type(left) is External or (type(left) is Data and not left.is_tensor)
    if op is ast.Eq and is_setting and type(constant(run, right)) is bool:
        return truth(run, left) if constant(run, right) else negate(truth(run, left))
    literal = run.condition(op, _identity(left), _identity(right))
    if op is ast.Eq or op in ORDERINGS:
        _note_comparison(run, literal, left, ORDERINGS.get(op, operator.eq), [right])
    if op is ast.Eq and type(left) is Data and left.period:
        run.periods[literal] = left.period
    if op is ast.Eq and type(left) is Data and type(right) is Const and isinstance(right.value, str):
        run.equalities[literal] = left, right
    return literal


def _note_comparison(
    run: Run, literal: int, value: Value, relation: Callable[[Any, Any], bool], others: list[Value]
) -> None:
    if type(value) is Data and value.period:
        return  # a remainder also decides those of later passes, which are read as independent
    constants = [other.value for other in others if type(other) is Const]
    is_plain = len(constants) == len(others) and all(isinstance(one, str | int | float) for one in constants)
    if is_plain and len(related := run.comparisons_of.setdefault(_identity(value), {})) < MOST_COMPARISONS:
        run.comparisons[literal] = related
        related[literal] = Predicate(relation, tuple(constants))


def _identity(value: Value) -> object:
    if type(value) is External:  # such as `FLAGS.mode`, of which each mention is a new value
        return (value.dotted,)
    return repr(value.value) if type(value) is Const else value


def _relation(op: type[ast.cmpop], left: Value, right: Value) -> bool | None:
    if type(left) is Const and type(right) is Const:
        try:
            return bool(
                ORDERINGS[op](left.value, right.value) if op in ORDERINGS else left.value == right.value
            )
        except TypeError:
            return None
    if right is NONE and op not in ORDERINGS:
        # Only a tensor that we saw made is certainly there; `.grad` and arguments may be None.
        is_there = type(left) is not Data or left.present or (left.kind == "tensor" and not left.optional)
        return False if is_there else None
    return True if left is right and op is ast.Is else None


def _contains(item: Value, container: Value) -> bool | None:
    if type(item) is Const and type(container) is Const:
        return (
            item.value in container.value
            if isinstance(item.value, str) and isinstance(container.value, str)
            else None
        )
    if type(container) is Map:
        if not container.entries:
            return False if container.exact else None
        if type(item) is Const and container.exact and not isinstance(item.value, slice):
            return item.value in container.entries
        return True if item in container.entries else None
    if type(container) is Seq and container.exact and type(item) is Const:
        constants = [other.value for other in container.items if type(other) is Const]
        return item.value in constants if len(constants) == len(container.items) else None
    return None


EVALUATORS: dict[type[ast.expr], Callable[[Run, Any], Value]] = {
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
}
