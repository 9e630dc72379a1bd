"""Finds the cuts that lie nearest to a value, on each route to its leaves."""

from collections import deque
from typing import Literal, NamedTuple

from gradsense.flow.graph import OPAQUE, CutPoint, Node, union

_Role = Literal["operand", "target", "selector"]
_Way = _Role | Literal["subtracted"]  # from a prediction, in a loss that is written by hand
_SIZES = frozenset({"pow", "square", "abs", "norm", "vector_norm"})


class CutRoute(NamedTuple):
    cut: CutPoint
    node: Node  # the first that came of it
    role: _Role
    lost: int  # the leaves that it, and no nearer cut, keeps a gradient from

    @property
    def recurs(self) -> bool:
        # A no_grad block may be entered once, around the whole loop.
        return (self.node.site if self.node.op == "no-grad" and self.node.site else self.cut.site).recurs


def nearest_cuts(root: Node, leaves: int) -> list[CutRoute]:
    """The cuts that keep `root` from some of these leaves, each in its most direct role."""
    found: dict[tuple[CutPoint, str, int], CutRoute] = {}
    seen = {root: leaves}
    distances: set[Node] = set()  # the differences whose size is taken
    postponed: deque[tuple[Node, _Way, int]] = deque([(root, "operand", leaves)])
    while postponed:
        start, role, sought = postponed.popleft()
        if start is not root:
            sought &= ~seen.get(start, 0)
            seen[start] = seen.get(start, 0) | sought
        stack = [(start, sought)]
        while stack:
            node, sought = stack.pop()
            cut = node.cut
            if cut and cut.bit & root.cuts and (lost := _lost_at(node, cut) & sought):
                # One block may run several models, and a fix must know where each begins.
                key = cut, role, lost if node.op == "no-grad" else 0
                known = found.get(key)
                first = known.node if known and _time(known.node) <= _time(node) else node
                found[key] = CutRoute(cut, first, _role(role, cut), lost | (known.lost if known else 0))
                sought &= -1 if cut.how == "no-grad" else ~lost
            for parent in node.parents:
                new = parent.cuts and _visible(node, parent) & sought & ~seen.get(parent, 0)
                if new and role == "operand" and parent.op in ("target", "selector"):
                    postponed.append((parent, "target" if parent.op == "target" else "selector", new))
                elif new and role == "operand" and node in distances and _is_target(parent, node):
                    postponed.append((parent, "subtracted", new))
                elif new:
                    if parent.op == "sub" and node.op in _SIZES:
                        distances.add(parent)
                    seen[parent] = seen.get(parent, 0) | new
                    stack.append((parent, new))
    return sorted(found.values(), key=lambda route: _time(route.node))


def _role(way: _Way, cut: CutPoint) -> _Role:
    """Both sides of a difference may be meant to train, so only an explicit stop marks a target."""
    if way != "subtracted":
        return way
    return "target" if cut.how in ("detach", "no-grad") else "operand"


def _is_target(side: Node, difference: Node) -> bool:
    """Whether this side trains nothing, while the other does."""
    return side.live <= OPAQUE < difference.live


def _visible(child: Node, node: Node) -> int:
    """The mask of the leaves whose cuts are still sought behind this node."""
    # A detach hides the cuts behind it; but `a + (b - a).detach()` stands for b.
    if child.op == "no-grad" and node.live > OPAQUE:  # and so does a block that cuts this very value
        return 0
    cut = node.cut
    if cut is None or cut.how != "detach":
        return -1
    is_straight_through = child.op == "add" and any(parent in child.parents for parent in cut.source.parents)
    return -1 if is_straight_through else cut.lost


def _lost_at(node: Node, cut: CutPoint) -> int:
    return union(parent.live for parent in node.parents) if node.op == "no-grad" else cut.lost


def _time(node: Node) -> int:
    return node.site.time if node.site else 0
