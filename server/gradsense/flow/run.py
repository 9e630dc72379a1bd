"""The state of the interpreter while it reads one file."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, TypeVar

from gradsense.facts import Fact, Observation
from gradsense.facts.basis import INVENTED_CALLER
from gradsense.facts.timeline import EventKind
from gradsense.flow.gaps import LoggedGap, Reason
from gradsense.flow.graph import CONSTANT, OPAQUE, UNREADABLE, CutPoint, Leaf, LeafKind, Loss, Node, members
from gradsense.flow.implications import Predicate
from gradsense.flow.log import GRAD_ON, IdleCalls, Log, LoggedCall, LoggedEvent, RootKind
from gradsense.flow.places import Frame, Guard, Loops, Site
from gradsense.flow.readings import Readings
from gradsense.flow.values import Call, Class, Const, Data, FunctionNode, Instance, Seq, Value
from gradsense.source.text import Located, Source

if TYPE_CHECKING:
    from gradsense.flow.analysis import Project
    from gradsense.flow.language.settings import Assumptions
    from gradsense.flow.mapping.notes import Notes

T = TypeVar("T")
Signal = Literal["continue", "break", "return", "raise"] | None
BY_HAND = ("clear", "clip", "read", "assign", "update")  # `order.py` notes the other calls


class Autocast:
    stepped = 0
    step: Site | None = None

    def __init__(self, site: Site) -> None:
        self.site = site


class Run(ABC):
    """The abstract methods let the model of torch call back into Python without importing it."""

    most_unrolled = 6  # a longer range or list of constants is not unrolled
    notes: Notes | None = None  # for the gradient map, which also has each model read in more detail

    def __init__(self, source: Source, project: Project) -> None:
        self.source = source
        self.project = project
        self.frame = Frame(source, None, ())
        self.finished = self.frame  # of the call that ended last
        self.guard: Guard = ()
        self.inevitable: Guard = ()  # the part of the guard whose other arms only raise
        self.loops: Loops = ()
        self.mode = GRAD_ON
        self.autocast: Autocast | None = None
        self.clock = 0
        self.fuel = 0  # statements left; without any, calls are no longer followed
        self.budget = 0  # what it began with
        self.skimming = False  # building an object only to call it: the detail of how matters little
        self.repeating = False  # in the second pass of a loop
        self.activity = 0  # grows with anything that a second pass of a loop could build on
        self.changes = 0  # grows with anything else that would be missed if a call were not run again
        self.idle_calls: IdleCalls = {}
        self.stored: list[Value] | None = None  # what is given a name or put in something, when asked
        self.periods: dict[int, str] = {}  # the conditions that hold every n-th time, and that n as written
        self.muted = 0  # above 0 while we run code out of its order, as a custom backward is
        self.guesses: set[int] = set()  # conditions that stand for our own ignorance, not for a test
        self.unrolled: set[int] = set()  # loops whose every pass is run
        self.conditions: dict[object, int] = {}
        self.equalities: dict[int, tuple[Data, Const]] = {}  # the conditions that compare with a text
        # By the value that is compared, and again by each of the conditions.
        self.comparisons_of: dict[object, dict[int, Predicate]] = {}
        self.comparisons: dict[int, dict[int, Predicate]] = {}
        self.readings: Readings | None = None  # without, the arms of an option are all run in one reading
        self.left_options_unread = False
        self.forks: dict[ast.AST, int] = {}  # how many arms of each branch need a reading of their own
        self.offered: dict[str, dict[str, None]] = {}  # the texts that argparse has for each option
        self.registries: dict[tuple[Frame, str], dict[str, tuple[Source, str]]] = {}
        self.derived: dict[tuple[Data, str, object], Data] = {}  # results of plain arithmetic and lookups
        self.modules: dict[str, Frame] = {source.path: self.frame}
        self.unexported: set[tuple[Frame, str]] = set()  # names that no star import of a file brings
        self.entered: dict[FunctionNode, int] = {}  # and how many of its calls are under way
        self.defined: dict[ast.AST, Value] = {}  # the file's own functions and classes
        self.applied: set[Class] = set()  # custom Functions
        self.callees: list[tuple[Instance | Data, Site]] | None = None  # the models run, when asked
        self.cuts: list[CutPoint] = []
        self.gradient_cuts = 0
        self.leaves = [Leaf(OPAQUE, "presumed", self.unknown(), self.here(self.frame.statement))]
        self.leaves[0].data.name = "the model"
        self.log = Log("program")
        self.facts: list[Fact] = []
        self.excuses: dict[tuple[type, Fact], str] = {}
        self.observe: Callable[[ast.expr, Value], None] | None = None  # for hover

    def begin(self, kind: RootKind, fuel: int) -> None:
        """Start from the top of the file again, keeping what earlier runs defined."""
        self.log = Log(kind, self.clock)
        self.frame, self.fuel, self.budget = self.modules[self.source.path], fuel, fuel
        if kind == "program":
            self.frame.variables.clear()
            self.frame.only_in_branches.clear()
            self.frame.star_imports = ()
        self.guard, self.loops, self.mode, self.autocast, self.callees = (), (), GRAD_ON, None, None
        self.muted, self.skimming, self.repeating, self.stored = 0, False, False, None

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, body: list[ast.stmt]) -> Signal: ...

    @abstractmethod
    def call(self, callee: Value, call: Call) -> Value: ...

    @abstractmethod
    def call_method(self, receiver: Value, name: str, call: Call) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, node: ast.expr) -> Value: ...

    @abstractmethod
    def declared(self, frame: Frame, name: str, value: Value) -> None:
        """Called when a name at the top level of an imported file has been given its value."""

    @abstractmethod
    def fit(self, module: Value) -> bool:
        """Runs Lightning's loop; False if this is no module of Lightning's."""

    @abstractmethod
    def each(self, iterable: Value, node: ast.expr, consume: Callable[[Value], None]) -> bool:
        """Hand over the items one by one; True if they are exactly the real ones."""

    def collect(self, iterable: Value, node: ast.expr, kind: str = "list") -> Seq:
        sequence = self.sequence([], kind)
        sequence.exact = self.each(iterable, node, lambda item: self.add_item(sequence, item))
        return sequence

    def add_item(self, sequence: Seq, item: Value) -> None:
        if self.guard is not sequence.born and self.since(sequence.born):
            sequence.certain = sequence.certain if sequence.partial else frozenset(sequence.items)
            sequence.exact, sequence.partial = False, True
        elif sequence.partial:
            sequence.certain |= {item}
        sequence.items.append(item)

    def note_stored(self, *values: Value) -> None:
        if self.stored is not None:
            self.stored += values

    def counts_layers(self) -> bool:
        """Whether a range that is made now is likely to."""
        return self.log.kind == "program" and (self.frame.in_forward or self.frame.is_initialiser)

    def two_passes(self) -> Iterator[int]:
        """Runs the caller's loop twice, as a loop that is not in the text."""
        loop, outer = self.fresh_condition(), self.loops
        for turn in range(2):
            self.loops = (*outer, (loop, turn))
            yield turn
        self.loops = outer

    def here(self, node: Located) -> Site:
        self.clock += 1
        return Site(self.frame, node, self.guard, self.loops, self.clock)

    def fresh_condition(self) -> int:
        self.clock += 1
        return self.clock

    def guess(self) -> int:
        literal = self.fresh_condition()
        self.guesses |= {literal, -literal}
        return literal

    def is_guessing(self, guard: Guard) -> bool:
        return not self.guesses.isdisjoint(guard)

    @property
    def follows_names(self) -> bool:
        """Whether it is worth searching the project for what a name may mean."""
        return self.log.kind in ("program", "training") and self.fuel > 0

    @property
    def reads_options(self) -> bool:
        return self.readings is not None and self.follows_names

    def pick(self, node: ast.expr | ast.stmt, arms: int, detail: Hashable = None) -> int:
        """The arm of an option that this reading takes."""
        if arms == 1 or self.readings is None or not self.follows_names:
            return 0
        self.changes += 1
        self.log.has_chosen = True
        return self.readings.pick((node, detail), arms, self.gap("many-options", node))

    def take(self, found: Sequence[tuple[T, Assumptions]], node: ast.expr) -> T | None:
        """One of the things that a name may mean, and from now on what that says about the settings."""
        if not found or (len(found) > 1 and not self.follows_names):
            return None
        asked = tuple(keys for _, keys in found[0][1])  # one helper may be called for several settings
        chosen, assumptions = found[self.pick(node, len(found), asked)]
        self.log.assumed.update(assumptions)
        self.changes += 1
        return chosen

    def condition(self, *key: object) -> int:
        """The same question about the same values has the same answer."""
        literal = self.conditions.get(key)
        if literal is None:
            literal = self.conditions[key] = self.fresh_condition()
            for part in key[1:] if self.periods and key[0] in ("all", "choice") else ():
                if type(part) is int and abs(part) in self.periods:
                    self.periods[literal] = self.periods[abs(part)]
        return literal

    def since(self, born: Guard) -> Guard:
        """The undecided branches entered since something was made."""
        guard = self.guard
        if guard is born or not guard:
            return ()
        born += self.inevitable
        return tuple([literal for literal in guard if literal not in born]) if born else guard

    def suppose(self, fact: Fact, proviso: str) -> None:
        """States a fault that is real only if a caller out of sight does as the proviso says."""
        self.log.observations.append(Observation(fact, "", INVENTED_CALLER._replace(proviso=proviso)))

    def excuse(self, fact: Fact, why: str) -> None:
        """Notes why a fault does no harm, as for `Basis`. An empty reason excuses nothing."""
        self.excuses[type(fact), fact] = why

    def gap(self, reason: Reason, where: Located | None = None) -> LoggedGap:
        return reason, self.frame.source, where or self.frame.statement

    def lose_track(self, gap: LoggedGap | None, leaves: int) -> None:
        """Notes that a gap concerns these leaves."""
        if leaves:
            gap = gap or self.gap("unknown-value")
            self.log.gaps[gap] = self.log.gaps.get(gap, 0) | leaves

    def reveal(self, data: Data) -> None:
        """Gives up on the models that an unknown value stands for, now that it is put to use."""
        self.log.managed_elsewhere |= data.hides
        self.log.escaped |= data.hides
        self.lose_track(data.gap, data.hides)

    def run_out(self) -> None:
        """Notes that something is skipped for lack of budget. All that is skipped later has this cause."""
        if self.log.complete:
            self.log.complete, self.log.ran_out = False, self.gap("budget")
            self.lose_track(self.log.ran_out, -1)
        if self.log.certain_facts is None and not self.skimming:
            self.log.certain_facts = len(self.facts)

    def unknown(self, node: Node = UNREADABLE, why: Reason = "unknown-value") -> Data:
        """An unknown value, whose reason counts only if it is used as a model, a loss or an optimizer."""
        data = Data("unknown", node, self.guard)
        data.gap = why, self.frame.source, self.frame.statement
        return data

    def plain(self, node: Node = CONSTANT) -> Data:
        return Data("plain", node, self.guard)

    def tensor(self, node: Node = CONSTANT) -> Data:
        data = Data("tensor", node, self.guard)
        if self.mode.inference:
            data.inference = self.mode
        return data

    def sequence(self, items: list[Value], kind: str = "list", exact: bool = True) -> Seq:
        return Seq(items, kind, self.guard, self.loops, exact)

    def new_leaf(self, kind: LeafKind, data: Data, site: Site) -> Leaf:
        leaf = Leaf(1 << len(self.leaves), kind, data, site)
        self.leaves.append(leaf)
        self.activity += 1
        return leaf

    def new_cut(self, how: Loss, site: Site, source: Node) -> CutPoint:
        cut = CutPoint(1 << len(self.cuts), how, site, source)
        self.cuts.append(cut)
        return cut

    @property
    def all_leaves(self) -> int:
        return (1 << len(self.leaves)) - 1

    def leaves_in(self, mask: int) -> Iterator[Leaf]:
        return members(mask, self.leaves)

    def cuts_in(self, mask: int) -> Iterator[CutPoint]:
        return members(mask, self.cuts)

    def names_of(self, mask: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(leaf.name for leaf in self.leaves_in(mask & ~OPAQUE)))

    def event(
        self,
        kind: EventKind,
        node: Located,
        leaves: int,
        optimizer: Instance | None = None,
        scaled: bool = False,
    ) -> None:
        if kind == "clip" and _is_in_step(self.here(node)):
            return  # the step was noted as it began, and this clip is a part of it
        calls = self.log.calls
        is_noted = kind == "clear" and calls and calls[-1].site.node is node and calls[-1].optimizer
        if kind in BY_HAND and not (self.muted or is_noted):
            calls.append(LoggedCall(kind, self.here(node), leaves=leaves))
        if leaves and not self.muted:
            self.activity += 1
            self.log.pending &= ~leaves if kind == "update" else -1
            self.log.events.append(LoggedEvent(kind, self.here(node), leaves, optimizer, scaled))


def _is_in_step(site: Site) -> bool:
    """Whether it is inside the `step` of an optimizer that the project writes."""
    return any(
        type(frame.receiver) is Instance and frame.receiver.role == "optimizer"
        for frame in (caller.frame for caller in site.callers())
        if frame.function and frame.function.name == "step"
    )
