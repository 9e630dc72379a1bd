"""Values that depend on undecided branches.

Nothing is copied at a branch. A write under a guard stores a Choice between the new value and the
old one, and a read drops the arms that the current guard rules out.
"""

import copy
from collections.abc import Callable, Sequence

from gradsense.flow.graph import OPAQUE, blend, join, union
from gradsense.flow.places import Guard
from gradsense.flow.reach import children, parameter_mask, reach
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Choice, Const, Data, External, Instance, Map, Seq, Value

MOST_ARMS = 12

Truth = bool | int  # decided, or the literal that holds exactly when the test does


def resolve(value: Value, guard: Guard) -> Value:
    while type(value) is Choice:
        if value.condition in guard:
            value = value.yes
        elif -value.condition in guard:
            value = value.no
        else:
            break
    return value


def choose(run: Run, literal: int, yes: Value, no: Value) -> Value:
    if yes is no or (type(yes) is Const and type(no) is Const and yes.value is no.value):
        return yes
    choice = Choice(literal, yes, no)
    return choice if choice.size <= MOST_ARMS else _settled(run, choice)


def overlay(run: Run, old: Value | None, guard: Guard, new: Value) -> Value:
    """`new` where all of `guard` holds, else `old`."""
    if old is None or not (guard or type(new) is Const):
        return new
    others = []  # what it stays where each part of the guard is the first to fail
    size = new.size if type(new) is Choice else 1
    for literal in guard:
        other, old = resolve(old, (-literal,)), resolve(old, (literal,))
        others.append(other)
        size += other.size if type(other) is Choice else 1
    if run.loops and type(new) is Const and type(old) is Const and _is_count(old, new):
        new = run.plain()  # a counter has values that two passes never show
    if type(new) is Choice and new.size + len(guard) > MOST_ARMS:
        new = _settled(run, new) if guard else new
    for literal in reversed(guard):
        # Those are settled rather than the result, so that `new` stays exact within its branch.
        new = choose(run, literal, new, _settled(run, others.pop()) if size > MOST_ARMS else others.pop())
    return new


def _is_count(old: Const, new: Const) -> bool:
    return type(old.value) in (int, float) and type(new.value) in (int, float) and old.value != new.value


def any_of(run: Run, values: Sequence[Value]) -> Value:
    if not values:
        return run.unknown(why="unknown-item")
    if len(values) > MOST_ARMS:
        return run.unknown(blend(reach(run, values).nodes), "many-options")
    result = values[-1]
    if len(values) > 1:
        live = union(value.node.live for value in values if type(value) is Data)
        run.lose_track(run.gap("unknown-item"), live & ~OPAQUE)
    for value in reversed(values[:-1]):
        result = choose(run, run.guess(), value, result)
    return result


def distribute(run: Run, value: Value, action: Callable[[Value], Value]) -> Value:
    """Apply `action` to each arm under its own guard. An arm that is None would have raised."""
    value = resolve(value, run.guard)
    if type(value) is not Choice:
        return action(value)
    if value.yes is NONE or value.no is NONE:
        return distribute(run, value.no if value.yes is NONE else value.yes, action)
    outer = run.guard
    run.guard = (*outer, value.condition)
    yes = distribute(run, value.yes, action)
    run.guard = (*outer, -value.condition)
    no = distribute(run, value.no, action)
    run.guard = outer
    return choose(run, value.condition, yes, no)


def unsettle(value: Value) -> None:
    """Forgets the value that stood for all the arms, since they are about to change in place."""
    if type(value) is Choice:
        value.settled = None
        unsettle(value.yes)
        unsettle(value.no)


def for_each_arm(run: Run, value: Value, action: Callable[[Value], None]) -> None:
    def perform(arm: Value) -> Value:
        action(arm)
        return NONE

    distribute(run, value, perform)


def settle(run: Run, value: Value) -> Value:
    """One value that stands for all the arms."""
    if type(value) is not Choice:
        return value
    value = resolve(value, run.guard)
    return _settled(run, value)


def _settled(run: Run, value: Value) -> Value:
    if type(value) is not Choice:
        return value
    if value.settled is None:
        value.settled = _merge(run, value.condition, _settled(run, value.yes), _settled(run, value.no))
    return value.settled


def _merge(run: Run, condition: int, yes: Value, no: Value) -> Value:
    if yes is no:
        return yes
    if type(yes) is Const and type(no) is Const:
        return run.plain()
    if yes is NONE or no is NONE:
        return no if yes is NONE else yes
    if type(yes) is Seq and type(no) is Seq:
        if yes.exact and no.exact and len(yes.items) == len(no.items):
            pairs = zip(yes.items, no.items, strict=True)
            merged = run.sequence([choose(run, condition, a, b) for a, b in pairs], yes.kind)
            merged.fields = yes.fields
            return merged
        if yes.kind == no.kind == "list":
            merged = run.sequence(_items_of_either(run, condition, yes.items, no.items), exact=False)
            merged.partial = True
            return merged
    if type(yes) is Instance and type(no) is Instance and _are_lists(yes, no):
        either = copy.copy(yes)
        either.content = run.sequence([], exact=False)
        either.content.items = [*children(yes.content or NONE), *children(no.content or NONE)]
        either.content.partial = True
        return either
    if type(yes) is Map and type(no) is Map:
        entries = {**no.entries, **yes.entries}
        for key in yes.entries.keys() & no.entries.keys():
            entries[key] = choose(run, condition, yes.entries[key], no.entries[key])
        return Map(entries, run.guard, exact=False)
    return _merge_data(run, condition, _as_data(run, yes), _as_data(run, no))


def _are_lists(*modules: Instance) -> bool:
    return all(module.builtin == "ModuleList" and not module.cls for module in modules)


def _items_of_either(run: Run, condition: int, yes: list[Value], no: list[Value]) -> list[Value]:
    """The items of two lists. Where many of them have a graph, one item stands for those."""
    shared = set(yes).intersection(no)
    items = [item if item in shared else _only_if(run, condition, item) for item in yes]
    items += [_only_if(run, -condition, item) for item in no if item not in shared]
    # Each merge copies them, so a list that is filled under branches in a loop would double every time.
    graphs = {item: item.node for item in items if type(item) is Data and item.node.holds}
    if len(graphs) <= 2 * MOST_ARMS:
        return items
    others = [item for item in items if item not in graphs]
    return [*others, run.unknown(blend(list(graphs.values())), "many-options")]


def _only_if(run: Run, condition: int, item: Value) -> Value:
    """The item of one arm alone, which brings its graph only where the condition holds."""
    if type(item) is not Data or not item.node.holds:
        return item
    return _merge_data(run, condition, item, run.plain())


def _as_data(run: Run, value: Value) -> Data:
    if type(value) is Data:
        return value
    if type(value) is Const:
        return run.plain()
    found = reach(run, [value])
    data = run.unknown(blend(found.nodes, OPAQUE), "many-options")
    data.hides = found.parameters
    return data


def _merge_data(run: Run, condition: int, yes: Data, no: Data) -> Data:
    kind = yes.kind if no.kind in (yes.kind, "plain") else no.kind if yes.kind == "plain" else "unknown"
    if kind == "unknown" and yes.is_tensor and no.is_tensor:
        kind = "likely"
    data = Data(kind, join(condition, yes.node, no.node), run.guard)
    data.parts = (*(yes.parts or (yes,)), *(no.parts or (no,)))[:MOST_ARMS]
    if run.log.seeks_writes:  # an arm may be one that no run takes, which is no ground for an error
        data.merges = condition, yes, no
    data.scalar = (yes.scalar or yes.kind == "plain") and (no.scalar or no.kind == "plain")
    data.scaled, data.gap = yes.scaled or no.scaled, yes.gap or no.gap
    data.hides, data.is_neutral = yes.hides | no.hides, yes.is_neutral and no.is_neutral
    for model in (yes, no):  # the layers that were set on it are no longer in sight
        if model.attributes and Instance in map(type, model.attributes.values()):
            data.hides |= parameter_mask(model)
    # Not one that a cache may have kept: whether it did depends on values.
    if (mode := yes.inference or no.inference) and mode.site and mode.site.frame.in_forward:
        data.inference = mode
    return data


def truth(run: Run, value: Value) -> Truth:
    answer = _truth(run, value)
    if type(answer) is not bool:
        if answer in run.guard or answer in run.log.decided:
            return True
        if -answer in run.guard or -answer in run.log.decided:
            return False
    return answer


def _truth(run: Run, value: Value) -> Truth:
    if type(value) is Const:
        return bool(value.value)
    if type(value) is Data:
        if not value.truth:
            value.truth = run.fresh_condition()
        return value.truth
    if type(value) is Choice:
        value = resolve(value, run.guard)
        if type(value) is not Choice:
            return _truth(run, value)
        yes, no = _truth(run, value.yes), _truth(run, value.no)
        if type(yes) is not bool and abs(yes) == abs(value.condition):  # the `a` of `a and b` or `a or b`
            yes = yes == value.condition
        if type(yes) is bool and type(no) is bool:
            return yes if yes == no else value.condition if yes else -value.condition
        return run.condition("choice", value.condition, repr(yes), repr(no))
    if type(value) is Seq and value.exact:
        return bool(value.items)
    if type(value) is Map and value.exact:
        return bool(value.entries)
    if type(value) is Seq or type(value) is Map:
        return run.fresh_condition()
    return run.condition("truth", value.dotted if type(value) is External else value)


def flag(run: Run, value: Value | None, default: bool | None = False) -> bool | None:
    """An optional argument as True, False or None for undecided."""
    if value is None or value is NONE:
        return default
    answer = truth(run, value)
    return answer if type(answer) is bool else None


def boolean(run: Run, answer: Truth) -> Value:
    if type(answer) is bool:
        return Const(answer)
    data = run.plain()
    data.truth = answer
    return data


def negate(answer: Truth) -> Truth:
    return not answer if type(answer) is bool else -answer


def constant(run: Run, value: Value | None) -> object:
    """The Python value, or None where there is none to know."""
    value = value and resolve(value, run.guard)
    return value.value if type(value) is Const else None


def first_argument(run: Run, call: Call) -> Value:
    return settle(run, call.args[0]) if call.args else run.unknown()
