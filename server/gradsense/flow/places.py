"""Where and when something happens: frames, sites and the guards of undecided branches."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gradsense.findings import Span
from gradsense.source.text import Located, Source

if TYPE_CHECKING:
    from gradsense.flow.language.declarations import Declarations
    from gradsense.flow.values import Function, Value

# Both arms of an undecided branch are run, one under +n and one under -n.
Guard = tuple[int, ...]
Loops = tuple[tuple[int, int], ...]  # (loop, pass), outermost first


def compatible(first: Guard, second: Guard) -> bool:
    return not any(-literal in second for literal in first)


def nested(first: Guard, second: Guard) -> bool:
    """Whether one of the guards holds whenever the other does."""
    # Branches that are merely compatible may exclude each other unseen.
    return all(literal in second for literal in first) or all(literal in first for literal in second)


def repeating_loop(earlier: Loops, later: Loops) -> int | None:
    """The depth of the loop that went round between two moments."""
    for depth, (before, after) in enumerate(zip(earlier, later, strict=False)):
        if before != after:
            return depth if before[0] == after[0] else None
    return None


class Frame:
    """The variables of one module, class body, call or comprehension."""

    function: Function | None = None
    receiver: Value | None = None  # the first argument, for super()
    caller: Site | None = None
    depth = 0
    in_forward = False  # inside the call of a module or of a custom Function
    outer_names: frozenset[str] = frozenset()  # declared global or nonlocal
    unbound_reads: frozenset[tuple[ast.Name, Guard]] = frozenset()
    on_yield: Callable[[Value, ast.expr], None] | None = None
    loop: ast.For | ast.AsyncFor | ast.While | None = None  # the innermost that is running
    star_imports: tuple[Value, ...] = ()
    statement: ast.stmt = ast.Pass(lineno=1, col_offset=0, end_lineno=1, end_col_offset=0)
    # An imported file is run one name at a time.
    declarations: Declarations | None = None
    declared: set[ast.stmt]

    def __init__(self, source: Source, enclosing: Frame | None, born: Guard) -> None:
        self.source = source
        self.enclosing = enclosing
        self.born = born
        self.variables: dict[str, Value] = {}
        self.only_in_branches: dict[str, dict[Guard, Value]] = {}  # the variables that may be unbound
        self.returns: list[tuple[Site, Value]] = []

    @property
    def is_initialiser(self) -> bool:
        return self.function is not None and self.function.name == "__init__"


class Site:
    __slots__ = ("frame", "guard", "loops", "node", "statement", "time")

    def __init__(self, frame: Frame, node: Located, guard: Guard, loops: Loops, time: int) -> None:
        self.frame = frame
        self.node = node
        self.statement = frame.statement
        self.guard = guard
        self.loops = loops
        self.time = time

    @property
    def span(self) -> Span:
        return self.frame.source.span(self.node)

    @property
    def statement_span(self) -> Span:
        return self.frame.source.span(self.statement)

    @property
    def recurs(self) -> bool:
        """Whether it is part of each training step, and not of setting up."""
        building = [site for site in self.callers() if site.frame.is_initialiser]
        construction = (building[-1].frame.caller or self) if building else self
        return bool(construction.loops) or construction.frame.in_forward

    def under(self, guard: Guard) -> Site:
        """The same moment, on the branches that a longer guard picks."""
        if guard is self.guard:
            return self
        site = copy.copy(self)
        site.guard = guard
        return site

    def text(self, node: Located) -> str:
        return self.frame.source.text_of(node)

    def seen_from(self, other: Site) -> Site:
        """The call that leads here, in the innermost function that is running at `other` too."""
        frames = {site.frame for site in other.callers()}
        return next((site for site in self.callers() if site.frame in frames), self)

    def callers(self) -> Iterator[Site]:
        """This site, then the calls that led to it."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.frame.caller


def callee_name(node: ast.AST) -> str:
    """The last word of what a call calls."""
    callee = node.func if type(node) is ast.Call else node
    return callee.attr if type(callee) is ast.Attribute else callee.id if type(callee) is ast.Name else ""


def span_of(site: Site | None) -> Span | None:
    return None if site is None else site.span
