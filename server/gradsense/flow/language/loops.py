"""Iteration. A loop of unknown length is run twice, to see what one pass hands to the next."""

import ast
import copy
from collections.abc import Callable
from typing import Any

from gradsense.flow.alike import AlikePasses
from gradsense.flow.choices import any_of, settle
from gradsense.flow.graph import OPAQUE
from gradsense.flow.language import containers
from gradsense.flow.language.assignment import assign
from gradsense.flow.language.conditions import test
from gradsense.flow.language.definitions import find_member
from gradsense.flow.library import optimizers, tensors
from gradsense.flow.places import Frame
from gradsense.flow.reach import flatten, reach
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import NONE, Call, Const, Data, Instance, Map, Seq, Stream, Value
from gradsense.source.bindings import Comprehension

LONG_PASSES = 400  # statements, in two passes


def twice(run: Run, make_item: Callable[[], Value], consume: Callable[[Value], None]) -> None:
    before = run.activity
    consume(make_item())
    # Within the second pass of an outer loop, the inner ones have shown what they carry already.
    if run.activity == before or run.skimming or run.repeating:
        return
    if run.fuel <= 0:
        run.run_out()
        return
    run.repeating = True
    consume(make_item())
    run.repeating = False


def each(run: Run, iterable: Value, node: ast.expr, consume: Callable[[Value], None]) -> bool:
    value = settle(run, iterable)
    if type(value) is Instance:
        if value.cls and find_member(run, value.cls, "__iter__"):
            inner = run.call_method(value, "__iter__", Call([], {}, node))
            value = run.unknown() if inner is value else inner
            return each(run, value, node, consume)
        value = value.content or run.unknown()
    if type(value) is Map:
        value = containers.keys(run, value)
    if type(value) is Seq:
        return _each_item(run, value, node, consume)
    if type(value) is Stream:
        value.produce(consume)
    elif type(value) is Data:
        data = value
        twice(run, lambda: _batch(run, data, node), consume)
    else:
        twice(run, run.plain if type(value) is Const else run.unknown, consume)
    return False


def _batch(run: Run, source: Data, node: ast.expr) -> Data:
    item = tensors.element(run, source, node)
    if item.node is not source.node and item.kind == "unknown":
        item.node.from_model = False  # what is iterated over is more likely a loader than a model's result
    item.present = not run.frame.in_forward and source.node.live <= OPAQUE
    return item


def _each_item(run: Run, sequence: Seq, node: ast.expr, consume: Callable[[Value], None]) -> bool:
    if sequence.generator:
        optimizers.spend(run, sequence, node)
    items = sequence.items[:]
    if not sequence.exact and len(items) < 2 and not (items and _is_model_part(run, items[0])):
        first = items[0] if items else run.unknown()
        is_vague = type(first) is Data and first.kind != "tensor"  # what one pass does to it is its own
        turns = iter((first, copy.copy(first) if is_vague else first))
        twice(run, turns.__next__, consume)
        return False
    if len(items) > run.most_unrolled and all(type(item) is Const for item in items):
        twice(run, run.plain, consume)
        return False
    fuel = run.fuel
    for position, item in enumerate(items):
        if position == 2 and len(items) > 3 and fuel - run.fuel > LONG_PASSES and _are_settings(run, items):
            return False
        if run.fuel <= 0 and len(items) - position > 2:
            run.run_out()
            consume(any_of(run, items[position:]))
            return False
        outer = run.guard
        if sequence.partial and item not in sequence.certain:
            run.guard = (*outer, run.guess())
        consume(item)
        run.guard = outer
    return sequence.exact


def _are_settings(run: Run, items: list[Value]) -> bool:
    """Whether the items are constants outside a model, like seeds that each run the same experiment."""
    is_outside_model = not run.frame.in_forward and not run.frame.is_initialiser
    return is_outside_model and all(type(part) is Const for item in items for part in flatten(item))


def _is_model_part(run: Run, item: Value) -> bool:
    """Whether the item is a layer or has a graph."""
    # Meeting the same one twice would be taken for reuse, so it cannot stand in for its like.
    found = reach(run, [item])
    is_layer = any(type(part) is Instance and part.role == "module" for part in flatten(item))
    return is_layer or bool(found.parameters) or any(node.live and node.parents for node in found.nodes)


class _Passes:
    """Runs the body of one loop, pass after pass, until something ends it."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.identity = run.fresh_condition()
        self.outer = run.loops
        self.count = 0
        self.ended: Signal = None

    def next(self, body: Callable[[], Signal]) -> None:
        if self.ended:
            return
        run = self.run
        guard, loops = run.guard, run.loops
        run.loops = (*self.outer, (self.identity, self.count))
        self.count += 1
        signal = body()
        run.guard, run.loops = guard, loops
        self.ended = None if signal == "continue" else signal

    def finish(self, orelse: list[ast.stmt]) -> Signal:
        if self.ended:
            return None if self.ended == "break" else self.ended
        # The loop may also have been left by a break, so its `else` ends nothing for certain.
        guard = self.run.guard
        if orelse:
            self.run.guard = (*guard, self.run.fresh_condition())
            self.run.execute(orelse)
            self.run.guard = guard
        return None


def _is_unrolled(run: Run, iterable: Value) -> bool:
    value = settle(run, iterable)
    value = value.content or value if type(value) is Instance and not value.cls else value
    return type(value) is Seq and value.exact and len(value.items) <= run.most_unrolled and run.fuel > 0


def _for(run: Run, node: ast.For | ast.AsyncFor) -> Signal:
    frame, passes = run.frame, _Passes(run)
    iterable = run.evaluate(node.iter)

    alike = AlikePasses(run, lambda _: run.execute(node.body))

    def body(item: Value) -> Signal:
        frame.statement = node
        assign(run, node.target, item, named=False)
        return alike.next(item)

    if _is_unrolled(run, iterable):
        run.unrolled.add(passes.identity)
    outer, frame.loop = frame.loop, node
    each(run, iterable, node.iter, lambda item: passes.next(lambda: body(item)))
    frame.loop = outer
    return passes.finish(node.orelse)


def _while(run: Run, node: ast.While) -> Signal:
    frame, passes = run.frame, _Passes(run)

    def body() -> Signal:
        frame.statement = node
        return "break" if test(run, node.test) is False else run.execute(node.body)

    outer, frame.loop = frame.loop, node
    twice(run, lambda: NONE, lambda _: passes.next(body))
    frame.loop = outer
    return passes.finish(node.orelse)


def _comprehend(run: Run, node: Comprehension, level: int, emit: Callable[[], None]) -> bool:
    if level == len(node.generators):
        emit()
        return True
    clause, passes = node.generators[level], _Passes(run)
    exact = True

    def body(item: Value) -> Signal:
        nonlocal exact
        assign(run, clause.target, item, named=False)
        for condition in clause.ifs:
            holds = test(run, condition)
            if holds is False:
                return None
            if holds is not True:
                exact = False
                run.guard = (*run.guard, holds)
        exact &= _comprehend(run, node, level + 1, emit)
        return None

    return (
        each(run, run.evaluate(clause.iter), clause.iter, lambda item: passes.next(lambda: body(item)))
        and exact
    )


def _gather(run: Run, sequence: Seq, item: Value) -> None:
    if type(item) is Data and item.node.cuts and not item.node.live and run.since(sequence.born):
        item = run.plain()  # a filter that we cannot decide may be there to drop just such an item
    run.add_item(sequence, item)


def _comprehension(run: Run, node: Comprehension) -> Value:
    outer = run.frame
    frame = run.frame = Frame(outer.source, outer, run.guard)
    frame.statement, frame.caller, frame.depth = outer.statement, outer.caller, outer.depth
    frame.function, frame.receiver, frame.in_forward = outer.function, outer.receiver, outer.in_forward
    result: Seq | Map
    if isinstance(node, ast.DictComp):
        mapping = result = Map({}, run.guard)
        key, value = node.key, node.value
        exact = _comprehend(
            run, node, 0, lambda: containers.put(run, mapping, run.evaluate(key), run.evaluate(value))
        )
    else:
        sequence = result = run.sequence([])
        element = node.elt
        exact = _comprehend(run, node, 0, lambda: _gather(run, sequence, run.evaluate(element)))
        if type(node) is ast.GeneratorExp and any(type(i) is Data and i.leaf for i in sequence.items):
            sequence.generator = run.here(node)
    result.exact = result.exact and exact
    run.frame = outer
    return result


EVALUATORS: dict[type[ast.expr], Callable[[Run, Any], Value]] = dict.fromkeys(
    (ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension
)
EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
}
