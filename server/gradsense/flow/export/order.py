"""A timeline whose leaves are the optimizers themselves, for where the one of the parameters has gaps."""

import ast
from collections.abc import Iterator
from itertools import islice

from gradsense.facts.timeline import Event, EventKind, Timeline
from gradsense.flow.export.numbering import basis_of_root
from gradsense.flow.graph import union
from gradsense.flow.implications import with_implied
from gradsense.flow.log import Log, LoggedCall
from gradsense.flow.order import owners
from gradsense.flow.places import compatible
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance, Value

PROVISO = "unless code that was not read changes the gradients"
LONGEST_PHASE = 200  # calls; keeps the export linear


def export(run: Run, of_parameters: Timeline | None) -> Timeline | None:
    """None where there is nothing to order, or the timeline of the parameters has it all."""
    log = run.log
    if log.hidden_loop or not {"backward", "step"} <= {call.kind for call in log.calls}:
        return None
    if of_parameters and not log.stand_ins and _is_exact(log, of_parameters):
        return None
    order = _Order(run)
    if not order.bits:
        return None
    basis = basis_of_root(log)
    basis = basis._replace(kind="assumed", proviso=log.repetition or PROVISO)
    return Timeline(list(order.events()), order.names(), False, basis, of_optimizers=True)


def _is_exact(log: Log, timeline: Timeline) -> bool:
    told = {(event.kind, event.site) for event in timeline.events}
    return all(event.kind != "unknown" for event in timeline.events) and all(
        (call.kind, call.site.span) in told for call in log.calls if call.kind in ("backward", "step", "clip")
    )


def optimizers_of(log: Log) -> list[Value]:
    """What steps and is an optimizer: by its class, or since it is cleared, scaled or steps on a backward."""
    calls = log.calls
    cleared = {call.optimizer for call in calls if call.kind in ("clear", "unscale")}
    found = {
        call.optimizer: None
        for call in calls
        if call.kind == "step" and call.optimizer and _may_be_optimizer(call.optimizer)
        if type(call.optimizer) is Instance or call.optimizer in cleared or _is_scaled(log, call)
    }
    # Only the optimizer is sure to step on every backward; a scheduler or a profiler steps besides.
    served: set[object] = set()
    sole: dict[object, Value] = {}
    for index, call in enumerate(calls):
        if call.kind == "backward" and (steps := list(_steps_after(calls, index))):
            first = steps[0]
            if any(step.optimizer in found for step in steps):
                served.add(call.site.node)
            elif _steps_alone(calls, call, first, is_only_one=not found) and first.optimizer:
                sole.setdefault(call.site.node, first.optimizer)
    return list(found | {optimizer: None for node, optimizer in sole.items() if node not in served})


def _steps_alone(calls: list[LoggedCall], backward: LoggedCall, step: LoggedCall, is_only_one: bool) -> bool:
    """Whether the step ends the backward's phase, so that no other optimizer goes on to use its gradients."""
    if step.scaler or not (step.optimizer and _may_be_optimizer(step.optimizer)):
        return False
    later = (call.kind for call in calls if call.site.time > step.site.time)
    is_last = next((kind for kind in later if kind in ("clear", "backward")), "clear") == "clear"
    return is_only_one or (is_last and step.site.loops == backward.site.loops)


def _may_be_optimizer(value: Value) -> bool:
    if type(value) is Instance:
        return value.role == "optimizer"
    # An engine that runs the backward also clears. One of several alternatives has no identity.
    return type(value) is Data and value.kind == "unknown" and not (value.differentiates or value.parts)


def _is_scaled(log: Log, step: LoggedCall) -> bool:
    """Whether the step goes through an object that scales losses."""
    scaler = step.scaler
    if type(scaler) is Instance:
        return bool(scaler.builtin)
    return scaler in log.scalers


def _steps_after(calls: list[LoggedCall], index: int) -> Iterator[LoggedCall]:
    """The steps that follow a backward, up to the backward that begins another phase."""
    guard, has_stepped = calls[index].site.guard, False
    for call in islice(calls, index + 1, index + LONGEST_PHASE):
        if call.kind in ("step", "backward") and compatible(call.site.guard, guard):
            if call.kind == "step":
                has_stepped = True
                yield call
            elif has_stepped:
                return


class _Order:
    def __init__(self, run: Run) -> None:
        self._run, self._calls = run, run.log.calls
        self.bits = {optimizer: 1 << index for index, optimizer in enumerate(optimizers_of(run.log))}
        self._all = union(self.bits.values())
        cleared = {call.optimizer for call in self._calls if call.kind == "clear"}
        # Where one optimizer steps and one model is cleared, that is the optimizer's model.
        self._has_one_clear = len(cleared) == len(self.bits) == 1
        self._scalers = {c.scaler for c in self._calls if c.kind == "step" and _is_scaled(run.log, c)}

    def names(self) -> list[str]:
        written = {call.optimizer: _spelling(call) for call in reversed(self._calls) if call.kind == "step"}
        return [written.get(optimizer) or optimizer.name for optimizer in self.bits]

    def events(self) -> Iterator[Event]:
        scaling: LoggedCall | None = None
        last = ""  # of backward, clip, step and clear
        for index, call in enumerate(self._calls):
            kind, bit = call.kind, self._bit(call)
            if kind == "rescale":
                yield self._event(kind, call, self._all)
            elif kind == "scale":
                scaling = call if call.scaler in self._scalers else scaling
            elif kind == "backward":
                reached = union(map(self._bit, _steps_after(self._calls, index)))
                is_scaled = scaling is not None and scaling.site.guard == call.site.guard
                yield self._event("backward", call, reached or self._all, is_scaled)
                scaling = None
            elif kind == "unread":
                if touched := self._all if self._may_differentiate(index, last) else self._handed(call):
                    yield self._event("unknown", call, touched)
            elif kind in ("clip", "read", "update", "assign"):
                yield self._event(kind, call, self._holding(call.leaves))
            elif bit and kind != "unknown" and not self._run.is_guessing(call.site.guard):
                yield from self._on_optimizer(kind, call, bit)
            elif bit or kind != "step" or last in ("backward", "clip"):  # else it is a scheduler's step
                yield self._event("unknown", call, self._all)
            last = kind if kind in ("backward", "clip") or (bit and kind != "unscale") else last

    def _bit(self, call: LoggedCall) -> int:
        """The optimizer that a call is made on; 0 for none."""
        if call.optimizer is None:
            return 0
        return self._all if call.kind == "clear" and self._has_one_clear else self.bits.get(call.optimizer, 0)

    def _on_optimizer(self, kind: EventKind, call: LoggedCall, bit: int) -> Iterator[Event]:
        is_scaled = call.kind == "step" and call.scaler in self._scalers
        if call.kind == "clear" and (others := self._sharing(call.optimizer) & ~bit):
            yield self._event("unknown", call, others)
        # A clip is taken to concern every optimizer, so one that is unscaled must do for all.
        leaves = self._all if call.kind == "unscale" else bit
        yield self._event(kind, call, leaves, is_scaled)._replace(optimizer=bit.bit_length() - 1)

    def _event(self, kind: EventKind, call: LoggedCall, leaves: int, scaled: bool = False) -> Event:
        site = call.site
        period = self._run.periods.get(abs(site.guard[-1]), "") if site.guard else ""
        guard = with_implied(site.guard, self._run.comparisons)
        return Event(kind, site.span, leaves, None, scaled, guard, site.loops, period)

    def _holding(self, leaves: int) -> int:
        """The optimizers that are known to hold some of these leaves; all, if none is."""
        known = (bit for one, bit in self.bits.items() if type(one) is Instance and one.held & leaves)
        unknown = (bit for one, bit in self.bits.items() if type(one) is not Instance or one.incomplete)
        return union(known) | union(unknown) or self._all

    def _sharing(self, optimizer: Value | None) -> int:
        """The optimizers whose gradients this one may clear too."""
        if type(optimizer) is not Instance:
            return 0
        if optimizer.cls:  # it may wrap another
            return self._all
        return union(b for one, b in self.bits.items() if type(one) is Instance and one.held & optimizer.held)

    def _handed(self, call: LoggedCall) -> int:
        return union(bit for one, bit in self.bits.items() if not call.handed.isdisjoint(owners(one)))

    def _may_differentiate(self, index: int, last: str) -> bool:
        """Whether unread code runs between a clear and a step that have no backward between them."""
        later = islice(self._calls, index + 1, index + LONGEST_PHASE)
        following = (call.kind for call in later if call.kind in ("backward", "step"))
        return last in ("clear", "step") and next(following, "backward") != "backward"


def _spelling(step: LoggedCall) -> str:
    """How the step names its optimizer."""
    match step.site.node:
        case ast.Call(_, [optimizer, *_]) | ast.Call(ast.Attribute(optimizer)):
            return step.site.text(optimizer)
    return ""
