"""In the second pass of a loop, and once the budget runs low, a module that has been run before is summed up.

That keeps a large model from using up what the rest of the program needs.
"""

import ast
from functools import partial
from typing import NamedTuple

from gradsense.flow.choices import resolve
from gradsense.flow.graph import CONSTANT, OPAQUE, Node, union
from gradsense.flow.library import tensors
from gradsense.flow.likeness import like
from gradsense.flow.log import LoggedStore
from gradsense.flow.reach import flatten, parameter_mask, reach, tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Const, Data, Instance, Value

# The share of the budget that is left when it begins. Without gradients there is less to see.
LOW, LOW_WITHOUT_GRAD = 0.55, 0.8
LEAST_COST = 12  # statements


class ModuleCall(NamedTuple):
    """What a run had come to when a call began."""

    inputs: list[Node]
    fuel: int
    clock: int
    stores: int
    footprint: tuple[int, ...]


def _footprint(run: Run) -> tuple[int, ...]:
    """What a call must leave as it was, to be summed up."""
    log = run.log
    return len(log.events), len(log.backwards), len(run.leaves), len(log.reassigned), log.managed_elsewhere


def _inputs(run: Run, call: Call) -> list[Node]:
    return [tensors.node_of(run, data) for given in call.everything for data in tensors_in(given)]


def _key(run: Run, module: Instance, call: Call) -> tuple[object, ...]:
    """Calls that agree in this take the same route."""
    given = [module.attributes.get("training"), *(resolve(value, run.guard) for value in call.everything)]
    parts = (part for value in given if value for part in flatten(value))
    kinds = (
        p.node.live > OPAQUE if type(p) is Data else repr(p.value) if type(p) is Const else p for p in parts
    )
    return module, *call.keywords, *kinds


def begin(run: Run, call: Call) -> ModuleCall | None:
    if run.notes or run.muted or run.log.kind not in ("program", "training"):
        return None
    return ModuleCall(_inputs(run, call), run.fuel, run.clock, len(run.log.stores), _footprint(run))


def keep(run: Run, module: Instance, call: Call, began: ModuleCall, result: Value) -> None:
    """Notes what it returned, if that is all that it did."""
    log = run.log
    nodes = reach(run, [result]).nodes
    stopped = union(cut.lost for cut in run.cuts_in(union(node.cuts for node in nodes)))
    log.called[module] = log.called.get(module, 0) | union(node.live for node in nodes) | stopped
    if (
        began.fuel - run.fuel < LEAST_COST
        or run.fuel <= 0
        or not run.mode.enabled
        or _footprint(run) != began.footprint
    ):
        return
    is_plain = all(type(part) in (Data, Const) for part in flatten(result))
    keeps_state = any(_outlasts(store, began, result) for store in log.stores[began.stores :])
    if is_plain and not keeps_state and _inputs(run, call) == began.inputs:
        log.summaries[_key(run, module, call)] = began.inputs, like(run, result)


def _outlasts(store: LoggedStore, began: ModuleCall, result: Value) -> bool:
    if store.how == "write":
        target = store.data.memory
        return bool(target.is_buffer or target.leaf or (target.made and target.made.time <= began.clock))
    return store.how == "attribute" and not (type(store.holder) is tuple and store.holder[0] is result)


def recall(run: Run, module: Instance, call: Call) -> Value | None:
    left = 0 if run.repeating else run.fuel / run.budget
    if left > LOW_WITHOUT_GRAD or module not in run.log.called or run.muted:
        return None
    if run.mode.enabled is False:
        used = run.leaves_in(run.log.called[module] & parameter_mask(module))
        nodes = reach(run, call.everything).nodes + [leaf.data.node for leaf in used]
        return Data("likely", tensors.derive(run, "layer", nodes, call.node), run.guard)
    known = run.log.summaries.get(_key(run, module, call)) if left <= LOW else None
    if known is None:
        return None
    run.fuel -= 1
    pairs = list(zip(known[0], _inputs(run, call), strict=False))
    return like(run, known[1], partial(_again, run, pairs, parameter_mask(module), call.node))


def _again(run: Run, inputs: list[tuple[Node, Node]], own: int, where: ast.expr, old: Node) -> Node:
    """The history of an output, from these inputs in the place of those that it had."""
    frozen = union(cut.lost for cut in run.cuts_in(old.cuts) if cut.how == "frozen")  # they may have thawed
    given = union(before.live for before, _ in inputs)
    weights = (old.live | frozen) & (own | ~given) & ~OPAQUE
    parents = [leaf.data.node for leaf in run.leaves_in(weights)]
    parents += [now for before, now in inputs if old.live and not before.live & ~old.live]
    node = tensors.derive(run, "layer", parents, where) if parents else old
    if node is not old and node is not CONSTANT:
        node.is_layer, node.holds, node.sure = True, old.holds and bool(node.live), node.sure and old.sure
    return node
