"""Spares the budget most passes of a loop over a model's parameters or layers, which only look at each.

Items that are alike before a pass are alike after it. So if a pass has left nothing behind but what it
logged about its own item's leaves, that is logged for the others of its sort, and they are not run.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from gradsense.flow.graph import OPAQUE, Leaf, union
from gradsense.flow.reach import flatten, submodules
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import Const, Data, Instance, Seq, Value

PASSES_IN_FULL = 6
MASKS = ("asked", "escaped", "managed_elsewhere", "explained", "pending", "graded")  # of the log
FLAGS = ("written", "rewritten")  # of a leaf
# What an idle pass may change in a tensor. Its writes are repeated, and the others decide no finding.
TRACES = frozenset({"gradient", "writes", "was_used", "name"})


class AlikePasses:
    """Those of one loop."""

    def __init__(self, run: Run, body: Callable[[Value], Signal]) -> None:
        self._run, self._body = run, body
        self._count = 0
        self._examples: dict[Hashable, _Example] = {}

    def next(self, item: Value) -> Signal:
        self._count += 1
        if self._count <= PASSES_IN_FULL or self._run.notes:
            return self._body(item)
        run, parts = self._run, item.items if type(item) is Seq else [item]
        sort = run.guard, run.mode, *(_sort(run, part) for part in parts)
        example = self._examples.get(sort)
        if example is None:
            example = self._examples[sort] = _Example(run, parts, partial(self._body, item))
        elif example.is_idle:
            run.fuel -= 1
            example.repeat_for(_leaves(parts))
        else:
            return self._body(item)
        return example.signal


def _leaves(parts: Sequence[Value]) -> list[Leaf]:
    """The leaves that the parts are, or have as their own weights."""
    held = (one for part in parts for one in (part.attributes.values() if type(part) is Instance else [part]))
    return [one.leaf for one in held if type(one) is Data and one.leaf]


def _sort(run: Run, part: Value) -> Hashable:
    """What two values must share for a pass to take the same route, and to have the same effect."""
    if type(part) is Const:
        return repr(part.value)
    states = tuple(_state(run, leaf) for leaf in _leaves([part]))
    if type(part) is Instance and part.role == "module":
        return part.cls, part.builtin, part.incomplete, *part.attributes, states
    if type(part) is not Data or part.presumed or (part.node.live > OPAQUE and not part.leaf):
        return part
    return part.kind, part.node.live & OPAQUE, bool(part.node.cuts), part.grad_of, states


def _state(run: Run, leaf: Leaf) -> Hashable:
    node = leaf.data.node
    marks = (bool(getattr(run.log, name) & leaf.bit) for name in MASKS)
    flags = (getattr(leaf, name) for name in FLAGS)
    return leaf.kind, leaf.gradient, node.sure, bool(node.live), node.condition, *marks, *flags


def _may_hold_weights(value: Value) -> bool:
    return any(
        part.node.live > OPAQUE or part.leaf if type(part) is Data else type(part) is not Const
        for part in flatten(value)
    )


def _lasting(run: Run, parts: Sequence[Value]) -> Iterator[object]:
    """What an idle pass leaves as it was."""
    log = run.log
    yield run.changes, run.mode, len(run.leaves), len(run.frame.returns), len(log.stores)
    yield len(log.backwards), len(log.optimizers), len(log.switches), len(log.attachments)
    inner = [one for part in parts if type(part) is Instance for one in submodules(part)[1:]]
    yield [(leaf.written, leaf.data.writes) for leaf in _leaves(inner)]
    for fields in map(vars, (*parts, *inner)):
        yield {name: value for name, value in fields.items() if name not in TRACES}
        yield dict(fields.get("attributes") or ())


class _Example:
    """Runs a pass, and notes what it logs."""

    def __init__(self, run: Run, parts: Sequence[Value], body: Callable[[], Signal]) -> None:
        log = self._log = run.log
        before, events, calls, cuts = (
            list(_lasting(run, parts)),
            len(log.events),
            len(log.calls),
            len(run.cuts),
        )
        outer, stored = run.stored, list[Value]()
        self._leaves, run.stored = _leaves(parts), stored
        written = [len(leaf.data.writes) for leaf in self._leaves]
        self.signal = body()
        self._writes = [leaf.data.writes[count:] for leaf, count in zip(self._leaves, written, strict=True)]
        run.stored = outer
        if outer is not None:
            outer += stored
        own = union(leaf.bit for leaf in self._leaves) | OPAQUE
        self._events, self._calls = range(events, len(log.events)), range(calls, len(log.calls))
        self._cuts = [*run.cuts[cuts:], *filter(None, [run.mode.cut])]
        self._marks = [[bool(getattr(log, name) & leaf.bit) for name in MASKS] for leaf in self._leaves]
        self.is_idle = (
            not any(event.leaves & ~own for event in log.events[events:])
            and list(_lasting(run, parts)) == before
            and not any(map(_may_hold_weights, stored))
        )

    def repeat_for(self, leaves: Sequence[Leaf]) -> None:
        log = self._log
        for own, leaf, marks, writes in zip(self._leaves, leaves, self._marks, self._writes, strict=True):
            leaf.data.writes += writes
            for index in self._events:
                if (event := log.events[index]).leaves & own.bit:
                    log.events[index] = event._replace(leaves=event.leaves | leaf.bit)
            for index in self._calls:
                if (call := log.calls[index]).leaves & own.bit:
                    log.calls[index] = call._replace(leaves=call.leaves | leaf.bit)
            for cut in self._cuts:
                cut.lost |= leaf.bit if cut.lost & own.bit else 0
            for name, is_marked in zip(MASKS, marks, strict=True):
                setattr(log, name, getattr(log, name) & ~leaf.bit | leaf.bit * is_marked)
            for name in FLAGS:
                setattr(leaf, name, getattr(own, name))
