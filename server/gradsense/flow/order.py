"""Notes the calls that clear, step and scale, by the object that they are made on.

The order of those calls can be wrong whatever the model is. So this record needs no leaves, and survives
an optimizer that is passed in, a model that cannot be read, and a budget that has run out.
"""

import re
from collections.abc import Iterator
from itertools import combinations

from gradsense.flow.choices import for_each_arm, resolve
from gradsense.flow.log import CallKind, LoggedCall
from gradsense.flow.places import compatible
from gradsense.flow.reach import Reach
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Choice, Data, Function, Instance, Value

METHODS = frozenset({"zero_grad", "step", "scale", "unscale_", "update"})
TOUCHES_GRADIENTS = re.compile(
    r"_grad(?:ients)?\(\w|(?:zero|clear)_grad|\.grad\b|backward\(|\.step\(|unscale"
)


def note_method(run: Run, receiver: Value, name: str, call: Call) -> None:
    """Notes a call of one of `METHODS`, on what may be an optimizer or a GradScaler."""
    if name == "update" and not run.log.scalers:
        return  # most are those of meters and dicts
    for_each_arm(run, _as_one(run, receiver), lambda arm: _note_arm(run, arm, name, call))


def _note_arm(run: Run, receiver: Value, name: str, call: Call) -> None:
    role = receiver.role if type(receiver) is Instance else ""
    if type(receiver) is Data:
        if receiver.is_neutral or (receiver.is_tensor and name == "scale"):
            return
    elif role not in ("optimizer", "scaler"):
        is_read = type(receiver) is Instance and role == "object" and not receiver.incomplete
        if is_read or name != "zero_grad":  # what a wrapper of the user's does is noted inside it
            return
    given = call.get(0, "optimizer")
    if name == "zero_grad":
        _note(run, "clear", call, receiver)
    elif name == "update":
        if receiver in run.log.scalers:
            _note(run, "rescale", call, None, receiver)
    elif name == "scale":
        run.log.scalers.add(receiver)
        _note(run, "scale", call, None, receiver)
    elif given is None:
        _note(run, "unknown" if call.everything or call.open else "step", call, receiver)
    elif role == "optimizer" or type(given) is Function:  # a closure
        _note(run, "unknown", call, None)
    else:
        kind: CallKind = "step" if name == "step" else "unscale"
        for_each_arm(run, _as_one(run, given), lambda arm: _note(run, kind, call, arm, receiver))


def _as_one(run: Run, value: Value) -> Value:
    """One stand-in for the optimizers that the arms of an option build, since a run has only one of them."""
    value, stand_ins = resolve(value, run.guard), run.log.stand_ins
    arms = [arm for arm in value.arms() if arm is not NONE] if type(value) is Choice else [value]
    built = [arm for arm in arms if type(arm) is Data or (type(arm) is Instance and arm.role != "object")]
    if len(built) < len(arms) or any(compatible(a.born, b.born) for a, b in combinations(set(built), 2)):
        return value
    known = next((stand_ins[arm] for arm in arms if arm in stand_ins), arms[0] if arms else NONE)
    if len(set(arms)) > 1:
        stand_ins.update(dict.fromkeys(arms, known))
    return known


def _note(run: Run, kind: CallKind, call: Call, optimizer: Value | None, scaler: Value | None = None) -> None:
    site, window = run.here(call.node), run.log.window
    is_prepared = optimizer.prepared if type(optimizer) is Instance else kind in ("clear", "step")
    if window and is_prepared and window not in site.guard:  # Accelerate skips it until the window ends
        site.guard = (*site.guard, window)
    if not run.muted and optimizer is not NONE:
        run.log.calls.append(LoggedCall(kind, site, optimizer, scaler))


def note_unread(run: Run, call: Call, found: Reach, callee: Data | Instance | None, discarded: bool) -> None:
    """Notes what unread code was handed, once there are gradients for it to disturb."""
    if not run.log.calls or run.muted or run.log.calls[-1].site.node is call.node:
        return
    handed = found.seen
    if callee is not None:
        # What is called for its result is a model or a loss, and no hook of the object that holds it.
        handed = handed.union(owners(callee) if discarded else _owners_in_method(callee))
    if handed:
        run.log.calls.append(LoggedCall("unread", run.here(call.node), handed=handed))


def note_skipped(run: Run, function: Function, call: Call) -> None:
    """Notes a function of the project that is not run, if its text does anything to gradients."""
    node = function.node
    lines = function.scope.source.bare_lines[node.lineno - 1 : node.end_lineno]
    if run.log.calls and TOUCHES_GRADIENTS.search("\n".join(lines)):
        _note(run, "unknown", call, None)


def _owners_in_method(callee: Data | Instance) -> list[Value]:
    return [callee.parent] if type(callee) is Data and callee.parent else []


def owners(value: Value | None) -> Iterator[Value]:
    """A value, and the objects that it was read from."""
    while value is not None:
        yield value
        if type(value) is not Data:
            break
        value = value.parent or value.of_instance or (value.setting and value.setting[0])
