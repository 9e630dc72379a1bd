"""Spares the budget the long calls that do nothing to gradients, such as loading data or validating.

Once a call has been seen to be idle, the same call from the same place gives a result of the same shape.
"""

import ast
from typing import NamedTuple

from gradsense.flow.choices import resolve
from gradsense.flow.graph import OPAQUE
from gradsense.flow.likeness import like
from gradsense.flow.reach import flatten
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Const, Data, Function, Instance, Value

LEAST_COST = 60  # statements; a shorter call is simply run again


class Before(NamedTuple):
    """What a run had come to when a call began."""

    fuel: int
    cuts: int
    stores: int
    reassigned: int
    clock: int
    footprint: tuple[object, ...]


def _footprint(run: Run) -> tuple[object, ...]:
    """What an idle call leaves as it was."""
    log = run.log
    return run.activity, run.changes, run.mode, len(run.facts), len(log.optimizers), log.escaped | OPAQUE


def before(run: Run) -> Before:
    return Before(
        run.fuel, len(run.cuts), len(run.log.stores), len(run.log.reassigned), run.clock, _footprint(run)
    )


def _key(run: Run, call: Call) -> tuple[object, ...] | None:
    """What a repeated call must have in common. None if it is handed a graph that it could extend."""
    given: list[object] = []
    for argument in call.everything:
        for value in flatten(resolve(argument, run.guard)):
            if type(value) is not Data:
                given.append(repr(value.value) if type(value) is Const else value)
            elif value.presumed or value.leaf:
                given.append(value)
            elif run.mode.enabled is not False and (value.node.live > OPAQUE or value.node.cuts):
                return None
    return run.mode.enabled, *given


def note(run: Run, function: Function, call: Call, result: Value, began: Before) -> None:
    if began.fuel - run.fuel < LEAST_COST or run.fuel <= 0 or run.notes or _footprint(run) != began.footprint:
        return
    log = run.log
    if any(store.node.live > OPAQUE for store in log.stores[began.stores :]):
        return
    if any(born < began.clock for born in log.reassigned[began.reassigned :]):
        return
    if all(_is_inert(value, began) for value in flatten(result)) and (key := _key(run, call)):
        # One that ran no model does the same in the next reading.
        known = run.idle_calls if len(run.cuts) == began.cuts else log.idle_calls
        known.setdefault((function.node, call.node), {})[key] = like(run, result)


def _is_inert(value: Value, began: Before) -> bool:
    if type(value) is Data:
        return not (value.presumed or value.formula or value.node.live > (0 if value.is_tensor else OPAQUE))
    if type(value) is Instance:
        held = [part for part in value.attributes.values() if type(part) in (Instance, Data)]
        is_new = value.role == "object" and value.site.time > began.clock
        return is_new and all(
            type(p) is Data or (type(p) is Instance and p.site.time > began.clock) for p in held
        )
    return type(value) is Const


def recall(run: Run, function: Function, call: Call) -> Value | None:
    place: tuple[ast.AST, ast.AST] = function.node, call.node
    for known in (run.log.idle_calls.get(place), run.idle_calls.get(place)):
        if known and (key := _key(run, call)) in known:
            return like(run, known[key])
    return None
