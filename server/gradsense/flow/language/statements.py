"""Branches, `with`, `try` and the simple statements."""

import ast
from collections.abc import Callable
from typing import Any

from gradsense.facts.modes import IneffectiveMode
from gradsense.facts.parameters import Uncalled
from gradsense.flow import expected_errors
from gradsense.flow.choices import resolve
from gradsense.flow.language.assignment import assign
from gradsense.flow.language.conditions import test
from gradsense.flow.language.options import decide_branch
from gradsense.flow.library import modes
from gradsense.flow.log import GRAD_UNKNOWN
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import NONE, Call, Choice, Data, Instance, Method, ModeSwitch, Stream, Value

SOFTEST_FIRST: tuple[Signal, ...] = ("continue", "break", "return", "raise")
TRAINING_METHODS = frozenset({"backward", "step", "zero_grad"})
# An arm's guard has a literal for each test before it, so a longer chain of `elif`s is read as a `match` is.
MOST_NESTED = 32


def branch(run: Run, literal: int, yes: Callable[[], Signal], no: Callable[[], Signal]) -> Signal:
    """Run both arms. If one leaves the block, what follows stays under the guard of the other."""
    outer, mode = run.guard, run.mode
    statement = run.frame.statement
    run.guard = (*outer, literal)
    first = yes()
    guard_after_yes, mode_after_yes = run.guard, run.mode
    run.guard, run.mode, run.frame.statement = (*outer, -literal), mode, statement
    second = no()
    guard_after_no = run.guard
    if second and not first:
        run.guard, run.mode = guard_after_yes, mode_after_yes
    elif not first and run.mode.enabled != mode_after_yes.enabled:
        run.mode = GRAD_UNKNOWN
    if bool(first) == bool(second) or "raise" in (first, second):
        # An arm that was left from deeper inside makes what follows conditional too.
        arms = ((first, guard_after_yes), (second, guard_after_no))
        may_have_left = any(not signal and len(guard) > len(outer) + 1 for signal, guard in arms)
        run.guard = (*outer, run.fresh_condition()) if may_have_left else outer
    return min(first, second, key=SOFTEST_FIRST.index) if first and second else None


def _if(run: Run, node: ast.If) -> Signal:
    holds = test(run, node.test)
    holds = holds if type(holds) is bool else decide_branch(run, node, holds)
    if type(holds) is bool:
        return run.execute(node.body if holds else node.orelse)
    if _elif(node) and len(chain := _chain(node)) > MOST_NESTED:
        return _one_of(run, _possible_arms(run, chain))
    outer = run.inevitable
    if node.orelse and _only_fails(node.orelse[-1]):
        run.inevitable += (holds,)
    signal = branch(run, holds, lambda: run.execute(node.body), lambda: run.execute(node.orelse))
    run.inevitable = outer
    return signal


def _elif(node: ast.If) -> ast.If | None:
    return node.orelse[0] if len(node.orelse) == 1 and type(node.orelse[0]) is ast.If else None


def _chain(node: ast.If) -> list[ast.If]:
    chain = [node]
    while following := _elif(chain[-1]):
        chain.append(following)
    return chain


def _possible_arms(run: Run, chain: list[ast.If]) -> list[list[ast.stmt]]:
    """The blocks that may run, in a chain of `elif`s whose first test is undecided."""
    arms = [chain[0].body]
    for link in chain[1:]:
        run.frame.statement = link
        holds = test(run, link.test)
        if holds is True:
            return [*arms, link.body]
        if holds:
            arms.append(link.body)
    return [*arms, chain[-1].orelse]


def _only_fails(node: ast.stmt) -> bool:
    is_false = type(node) is ast.Assert and type(node.test) is ast.Constant and not node.test.value
    return is_false or type(node) is ast.Raise


def _one_of(run: Run, blocks: list[list[ast.stmt]]) -> Signal:
    """Runs each under a guard that rules out the others. Halving keeps the guards short."""
    if len(blocks) == 1:
        return run.execute(blocks[0])
    half = len(blocks) // 2
    return branch(
        run, run.fresh_condition(), lambda: _one_of(run, blocks[:half]), lambda: _one_of(run, blocks[half:])
    )


def _try(run: Run, node: ast.Try | ast.TryStar) -> Signal:
    handlers = [handler.body for handler in node.handlers if type(handler.body[-1]) is not ast.Raise]
    for handler in node.handlers:
        if handler.name:
            run.frame.variables[handler.name] = run.plain()
    with expected_errors.excused(run, expected_errors.is_shown(run, node)):
        signal = _one_of(run, [node.body + node.orelse, *handlers])
    return run.execute(node.finalbody) or signal


def _match(run: Run, node: ast.Match) -> Signal:
    subject = run.evaluate(node.subject)
    for case in node.cases:
        for pattern in ast.walk(case.pattern):
            if isinstance(pattern, ast.MatchAs | ast.MatchStar) and pattern.name:
                run.frame.variables[pattern.name] = subject if pattern is case.pattern else run.unknown()
    last = node.cases[-1].pattern
    exhaustive = type(last) is ast.MatchAs and last.pattern is None
    return _one_of(run, [case.body for case in node.cases] + ([] if exhaustive else [[]]))


def _with(run: Run, node: ast.With | ast.AsyncWith, position: int = 0) -> Signal:
    if position == len(node.items):
        with expected_errors.excused(run, expected_errors.is_asserted(node)):
            return run.execute(node.body)
    item = node.items[position]
    manager = _manager(run, item.context_expr)
    signal: Signal = None
    entered, guard, mode = False, run.guard, run.mode

    def body(value: Value) -> None:
        nonlocal signal, entered
        if not entered:
            entered = True
            if run.mode is mode:  # whichever branch of a generator yields, the block runs
                run.guard = guard
            if item.optional_vars:
                assign(run, item.optional_vars, value)
            signal = _with(run, node, position + 1)

    if type(manager) is Stream:
        manager.produce(body)
        body(run.unknown())
    elif type(manager) is Instance and manager.cls:
        call = Call([], {}, item.context_expr)
        body(run.call_method(manager, "__enter__", call))
        run.call_method(manager, "__exit__", call.having(NONE, NONE, NONE))
    else:
        with modes.entered(run, manager, item.context_expr):
            body(manager)
    return signal


def _manager(run: Run, node: ast.expr) -> Value:
    if type(node) is not ast.BoolOp or type(node.op) is not ast.And:
        return resolve(run.evaluate(node), run.guard)
    managers = [run.evaluate(part) for part in node.values]
    if any(type(manager) is ModeSwitch and manager.previous is None for manager in managers[:-1]):
        run.facts.append(IneffectiveMode(run.here(node).span, "and"))
        return run.unknown()
    return managers[-1]


def _expression(run: Run, node: ast.Expr) -> Signal:
    expression = node.value
    if type(expression) is ast.Constant:
        return None
    value = run.evaluate(expression)
    if type(value) is ModeSwitch and type(expression) is ast.Call and value.mode and value.previous is None:
        run.facts.append(IneffectiveMode(run.here(expression).span, "bare"))
        if not value.mode.enabled:
            run.mode = GRAD_UNKNOWN  # one fault, one finding: read on as if it may have worked
    elif type(expression) is ast.Attribute and expression.attr in TRAINING_METHODS and _is_method(value):
        run.facts.append(Uncalled(run.here(expression).span, expression.attr))
        run.event("unknown", expression, run.all_leaves)
        run.log.escaped = run.log.managed_elsewhere = run.all_leaves
    return None


def _is_method(value: Value) -> bool:
    if type(value) is Choice:
        return all(map(_is_method, value.arms()))
    return type(value) is Method or (
        type(value) is Data and value.parent is not None and _untyped_method(value)
    )


def _untyped_method(attribute: Data) -> bool:
    """False for a `step` that was assigned on an object of unknown class, as it may be a counter."""
    assert attribute.parent is not None
    return (attribute.parent.attributes or {}).get("step") is not attribute


def _return(run: Run, node: ast.Return) -> Signal:
    value = NONE if node.value is None else run.evaluate(node.value)
    run.frame.returns.append((run.here(node), value))
    return "return"


def _assert(run: Run, node: ast.Assert) -> Signal:
    run.evaluate(node.test)
    return "raise" if _only_fails(node) else None


def _outer_names(run: Run, node: ast.Global | ast.Nonlocal) -> Signal:
    run.frame.outer_names |= frozenset(node.names)
    return None


EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    ast.Expr: _expression,
    ast.If: _if,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.Match: _match,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Return: _return,
    ast.Assert: _assert,
    ast.Global: _outer_names,
    ast.Nonlocal: _outer_names,
    ast.Raise: lambda run, node: "raise",
    ast.Break: lambda run, node: "break",
    ast.Continue: lambda run, node: "continue",
}
