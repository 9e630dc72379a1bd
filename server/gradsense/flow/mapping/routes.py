"""Follows a term's value back to the parameters, and says what its gradient does on the way there."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from gradsense.flow.graph import CutPoint, Leaf, Node, ancestors, union
from gradsense.flow.library.operations import OPERATIONS, words
from gradsense.flow.mapping.reading import MapInterpreter
from gradsense.flow.places import Guard, Site
from gradsense.trace.backwards import UNREAD_CLASS

# What flow itself calls a node that passes gradients on.
STRUCTURAL = words(
    "leaf join index layer output outputs function target overwritten gradient copy pad_sequence "
    "distribution rsample log_prob entropy kl_divergence rearrange"
)
DIFFERENTIABLE = STRUCTURAL | {name for name, row in OPERATIONS.items() if row.effect != "several"}
WEIGHTS = ("leaf", "overwritten")


class RouteMasks(NamedTuple):
    """Sets of parameters, as bit masks. Each lies within the one before."""

    used: int = 0  # the value depends on them
    possible: int = 0  # a gradient may get there
    firm: int = 0  # it does, on some branch
    certain: int = 0  # on every branch, and not only through a derivative


class Survey(NamedTuple):
    reach: RouteMasks
    stops: dict[CutPoint, int]  # and the parameters behind each
    frozen: dict[int, Site]  # by a parameter's bit
    trainable: int  # those of the used that may require grad
    doubts: list[tuple[int, str]]  # why a gradient may not get to these
    in_derivative: int  # those behind a gradient that was itself taken with create_graph


class Routes:
    """The graph, as a backward under this guard sees it."""

    def __init__(self, run: MapInterpreter, bits: Mapping[Leaf, int], guard: Guard, root: Node) -> None:
        self._run, self._bits, self._guard, self._root = run, bits, guard, root
        self._leaves = {leaf.site: leaf for leaf in run.leaves}
        self._parents = cache(self._find_parents)
        self._made_under = _by_branch(bits)
        self._copied: set[Node] = set()  # known to have no model's output behind them
        self._reaches: dict[Node, RouteMasks] = {}
        # Where the loss itself is computed in an unknown mode, its backward shows that mode to be on.
        self._in_unknown_mode = set() if root in run.notes.in_unknown_mode else run.notes.in_unknown_mode

    def survey(self, nodes: Iterable[Node]) -> Survey:
        top = Node("outputs", sorted(nodes, key=_time), -1, 0, False)
        stops: dict[CutPoint, int] = {}
        frozen: dict[int, Site] = {}
        doubts: list[tuple[int, str]] = []
        trainable = in_derivative = 0
        for node in self._behind(top):
            reach, own = self._reaches[node], self._own(node)
            if node.cut and node.cut.how == "frozen":
                frozen[own] = node.cut.site
            elif node.cut:
                stops[node.cut] = stops.get(node.cut, 0) | reach.used
            trainable |= own if node.live or node.op != "leaf" else 0
            in_derivative |= reach.firm if node.op == "gradient" else 0
            if reach.possible and (doubt := self._doubt(node)):
                doubts.append((reach.possible, doubt))
        return Survey(self._reaches[top], stops, frozen, trainable, doubts, in_derivative)

    def _behind(self, top: Node) -> Iterator[Node]:
        """Each node after its parents, with its reach worked out."""
        done: set[Node] = set()
        stack = [(top, False)]
        while stack:
            node, is_ready = stack.pop()
            if is_ready:
                if node not in self._reaches:
                    self._reaches[node] = self._reach(node)
                yield node
            elif node not in done:
                done.add(node)
                stack += [(node, True), *((parent, False) for parent in reversed(self._parents(node)))]

    def _find_parents(self, node: Node) -> list[Node]:
        """Where weights were copied from is no part of a loss, unless it stands in the way of training."""
        parents = list(node.parents)
        leaf = self._leaf(node)
        if leaf and leaf.kind != "tensor":
            parents = [parent for parent in parents if parent.live or self._matters(node, parent)]
        elif node.op == "overwritten" and _is_weight(node) and not self._matters(node, parents[1]):
            parents = parents[: 1 + bool(parents[1].live)]
        return [parent.under(self._guard) for parent in parents]

    def _matters(self, weight: Node, value: Node) -> bool:
        """Whether a write into a weight is a stop: a model computed the value, or a repeated copy trains."""
        is_repeated = bool(value.cut and value.cut.how == "copy" and value.cut.site.loops)
        return (is_repeated and bool(weight.live & self._root.live)) or self._is_predicted(value)

    def _is_predicted(self, value: Node) -> bool:
        seen = []
        for node in ancestors(
            value, lambda child, parent: child.op not in WEIGHTS and parent not in self._copied
        ):
            if node.is_model:
                return True
            seen.append(node)
        self._copied.update(seen)
        return False

    def _leaf(self, node: Node) -> Leaf | None:
        return self._leaves.get(node.site) if node.op == "leaf" and node.site else None

    def _own(self, node: Node) -> int:
        """The parameter that the node is, or those that a custom Function hides behind it."""
        if leaf := self._leaf(node):
            return self._bits.get(leaf, 0)
        hidden = self._run.leaves_in(node.cut.lost) if node.cut and not node.parents else ()
        return union(self._bits.get(leaf, 0) for leaf in hidden)

    def _reach(self, node: Node) -> RouteMasks:
        parents = [self._reaches[parent] for parent in self._parents(node)]
        own = self._own(node)
        used, possible, firm, certain = (
            own | union(parent[field] for parent in parents) for field in range(4)
        )
        if not node.live:
            return RouteMasks(used)
        if node.condition:
            yes, no = parents
            # A module that exists only on one branch needs to be reached only there.
            only_yes, only_no = self._made_under[node.condition], self._made_under[-node.condition]
            certain = (yes.certain | only_no) & (no.certain | only_yes) & certain
            if node.condition in self._run.guesses:
                firm &= (yes.firm | only_no) & (no.firm | only_yes)
        elif node.op == "gradient":
            return RouteMasks(used, possible, firm)
        elif self._doubt(node):
            return RouteMasks(used, possible)
        return RouteMasks(used, possible, firm, certain)

    def _doubt(self, node: Node) -> str:
        """Why a gradient that comes to this node may not go on; "" if it does."""
        if leaf := self._leaf(node):
            if leaf.kind == "presumed":
                return UNREAD_CLASS
            return (
                "" if node.sure else "whether it requires grad depends on a value that the text does not give"
            )
        if node.condition:
            return "which item of a collection is used cannot be told" * (node.condition in self._run.guesses)
        if node in self._in_unknown_mode:
            return f"the grad mode is not known at {_place(node)}"
        if node.op == "unknown" or node.op not in DIFFERENTIABLE:
            return f"it goes through {_place(node)}, which cannot be read"
        return ""


def _by_branch(bits: Mapping[Leaf, int]) -> defaultdict[int, int]:
    """For each branch, the parameters that exist only there."""
    guards: dict[int, set[int]] = {}
    for leaf, bit in bits.items():
        guards.setdefault(bit, set(leaf.data.born)).intersection_update(leaf.data.born)
    found: defaultdict[int, int] = defaultdict(int)
    for bit, guard in guards.items():
        for literal in guard:
            found[literal] |= bit
    return found


def _time(node: Node) -> int:
    return node.site.time if node.site else 0


def _is_weight(node: Node) -> bool:
    while node.op in ("overwritten", "join"):
        node = node.parents[0]
    return node.op == "leaf"


def _place(node: Node) -> str:
    site = node.site
    if site is None:
        return "an object or a collection"
    named = site.node.func if isinstance(site.node, ast.Call) else site.node
    text = " ".join(site.text(named).split())
    return f"`{text if len(text) <= 40 else '...' + text[-37:]}` (line {site.node.lineno})"
