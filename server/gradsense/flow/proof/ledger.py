"""The argument of the proof.

`x.data` and `x.detach()` differ in one thing: the second shares the version counter of `x`. Only a graph or
a view that is older than a write can notice. So the ledger notes when each write through `.data` happens and
how old each graph is, and doubts a write when something older is differentiated, or goes out of sight.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from gradsense.facts.modes import Claim
from gradsense.flow.proof.things import ITEMS, NEVER, Arguments, Kind, Thing, Value, join
from gradsense.source.text import Source


class OutOfFuelError(Exception):
    pass


class Doubts(ABC):
    def __init__(self) -> None:
        self.clock = 0
        self.node: ast.AST | None = None
        self.sites: dict[ast.expr, Source] = {}
        self.doubts: set[tuple[ast.AST, Claim]] = set()
        self.abroad: set[Thing] = set()  # the memory that unreadable code may hold in a graph
        self.begin(0, assuming=False)

    def begin(self, fuel: int, *, assuming: bool) -> None:
        """Starts an entry. `assuming`: its caller is out of sight, and gives it only ordinary values."""
        self.fuel, self.assuming = fuel, assuming
        self.recording, self.inferring, self.casting = True, False, False
        self.plain: Value = (self.new("plain"),)
        self.unknown: Value = (self.new("unknown"),)
        self.unknown[0].made = 0
        self.abroad.update(() if assuming else self.unknown)
        self.visited: list[ast.AST] = []
        self.in_statement: list[ast.AST] = []
        self.writes: dict[ast.AST, int] = {}  # when each `.data` was last written through
        self.written: dict[ast.AST, set[Thing]] = {}  # and to which memory
        self.updates: set[ast.AST] = set()  # those of them that do more than fill
        self.unusual: set[ast.AST] = set()  # those that may do more than set a weight from others
        self.wrapped: list[tuple[ast.AST, Value]] = []  # each `Variable`, with its argument and result
        self.later: list[Callable[[], object]] = []
        self.last_graph = 0
        self.blind_since = NEVER  # from then on, a graph that we cannot see may be waiting
        self.is_ordinary = True  # dense tensors in eager mode, in a program that does not look at itself
        self.effects = 0  # grows with all that would be different under no_grad
        self.watched = False  # by a tracer, a handler of errors or whatever else is unknown
        self.unordered_since = NEVER  # we are in code that may run at any time, entered at this one

    @abstractmethod
    def call(self, callee: Value, arguments: Arguments) -> Value: ...

    @abstractmethod
    def items(self, value: Value) -> Value: ...

    @abstractmethod
    def exposed(self, thing: Thing) -> Value:
        """What can be got at through a thing."""

    @abstractmethod
    def repeat(self, body: Callable[[], object]) -> None: ...

    @contextmanager
    def setting(self, **state: object) -> Iterator[None]:
        before = {name: getattr(self, name) for name in state}
        vars(self).update(state)
        try:
            yield
        finally:
            vars(self).update(before)

    def now(self) -> int:
        self.clock += 1
        return self.clock

    def new(self, kind: Kind, name: str = "") -> Thing:
        thing = Thing(kind, self.node, self.now())
        thing.name, thing.is_inference = name, self.inferring
        return thing

    def box(self, items: Value = (), name: str = "") -> Value:
        box = self.new("box", name)
        box.fields[ITEMS] = items
        return (box,)

    def row(self, *parts: Value) -> Value:
        row = self.box(join(*parts))
        row[0].parts = list(parts)
        return row

    def stream(self, produce: Callable[[], Value]) -> Value:
        stream = self.new("box")
        stream.produce = produce
        return (stream,)

    def routine(self, run: Callable[[Arguments], Value], name: str = "") -> Value:
        routine = self.new("routine", name)
        routine.run = run
        return (routine,)

    def store(self, holder: Thing, key: str, value: Value) -> None:
        self.effects += 1
        if holder.kind in ("plain", "unknown", "name") and any(
            t.kind not in ("plain", "name") for t in value
        ):
            holder.lost = True
            is_patch = holder.kind == "name" and any(thing.kind != "unknown" for thing in value)
            self.is_ordinary &= not is_patch
        if holder.lost:
            self.lose(value)
        elif holder.kind != "unknown":
            holder.fields[key], holder.parts = join(holder.fields.get(key, ()), value), None

    def contents(self, thing: Thing) -> Value:
        return join(*thing.fields.values(), thing.produce() if thing.produce else ())

    def doubt(self, sites: Iterable[ast.AST], claim: Claim = "modern") -> None:
        self.doubts.update((site, claim) for site in sites)

    def visit(self, site: ast.expr, source: Source) -> None:
        self.sites[site] = source
        self.visited.append(site)
        self.in_statement.append(site)
        if self.watched:
            self.doubt([site])

    def write(self, alias: Thing, *, fills: bool) -> None:
        memory = alias.memory
        is_barred = self.inferring or any(owner.is_inference or owner in self.abroad for owner in memory)
        if is_barred or self.unordered_since < NEVER:
            self.doubt(alias.uses)
        elif any(owner.made <= self.last_graph for owner in memory):  # else it is newer than every graph
            for use in alias.uses:
                self.writes[use] = self.now()
                self.written.setdefault(use, set()).update(memory)
            self.updates.update(() if fills else alias.uses)

    def outlives(self, time: int) -> None:
        """Doubts every write since `time`, as something that autograd made then is still needed."""
        self.doubt(use for use, written in self.writes.items() if written > time)

    def look(self, value: Iterable[Thing]) -> None:
        """Doubts the writes that a view in use has met."""
        # A view that requires grad is rebuilt, or refused, when it is next used after a write.
        for view in value if self.writes else ():
            if view.bases and (view.views_leaf or view.age < NEVER):
                later = (use for use, time in self.writes.items() if time > view.made)
                self.doubt(use for use in later if not self.written[use].isdisjoint(view.memory))

    def touch(self, value: Iterable[Thing]) -> None:
        for thing in value:
            for same in (thing, *thing.bases):
                same.is_touched = True

    def mark(self, tensor: Thing) -> None:
        self.effects += 1
        self.doubt(tensor.uses)
        tensor.is_root |= not tensor.may_require_grad
        for same in (tensor, *tensor.bases):
            same.is_leaf = same.is_touched = same.kind == "tensor"

    def differentiate(self, tensors: Iterable[Thing]) -> None:
        self.effects += 1
        for tensor in tensors:
            self.look([tensor])
            self.outlives(tensor.age)
            self.doubt(use for same in (tensor, *tensor.bases) for use in same.saved)

    def go_blind(self, since: int) -> None:
        self.last_graph = self.now()
        self.blind_since = min(self.blind_since, since)

    def lose(self, value: Value) -> Value:
        """Hands these to code that we cannot read, which may do anything with them, now or later."""
        self.effects += 1
        waiting = list(value)
        for thing in waiting:
            if thing.kind == "unknown" and thing.since < NEVER:
                self.go_blind(thing.since)
            if thing.kind in ("plain", "unknown", "name") or (
                thing.lost and thing.age >= self.blind_since and not thing.saved
            ):
                continue
            self.fuel -= 1
            if not thing.lost:
                waiting += self.exposed(thing)
            thing.lost = True
            if thing.kind == "tensor":
                self.differentiate([thing])
                self.go_blind(thing.age)
                self.abroad.update(thing.memory)
                self.mark(thing)
            elif thing.kind == "routine":
                self.go_blind(0)
                self.at_any_time((thing,), Arguments([], {}, self.unknown), watched=True)
        return self.unknown

    def unordered(self, run: Callable[[], Value], *, watched: bool = False) -> Value:
        """Runs code whose place in time we do not know. If it meets a graph, nothing's order is known."""
        since = min(self.unordered_since, self.now())
        with self.setting(unordered_since=since, recording=True, watched=self.watched or watched):
            return run()

    def at_any_time(self, callee: Value, arguments: Arguments, *, watched: bool = False) -> None:
        def run() -> None:
            result = self.unordered(lambda: self.call(callee, arguments), watched=watched)
            if watched:
                self.lose(result)

        run()
        self.later.append(run)

    def conclude(self) -> None:
        for run in self.later[:]:
            run()
        self.outlives(self.blind_since)
        for site, same in self.wrapped:
            if any(t.may_require_grad or t.is_touched for thing in same for t in (thing, *thing.bases)):
                self.doubt([site], "bare")
        if not self.is_ordinary:
            self.doubt(self.visited)
