"""The abstract autograd graph. Sets of leaves and of cuts are bit masks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import TYPE_CHECKING, Literal, TypeVar

from gradsense.facts.graph import CutKind
from gradsense.flow.library.operations import LAYER_OPERATIONS
from gradsense.flow.places import Guard, Site
from gradsense.trace.stops import Detail

if TYPE_CHECKING:
    from gradsense.facts import Fact
    from gradsense.facts.parameters import IneffectiveFlag
    from gradsense.flow.gaps import LoggedGap
    from gradsense.flow.log import LoggedBackward, Mode
    from gradsense.flow.values import Data, Instance, Value

T = TypeVar("T")

OPAQUE = 1  # the leaf that stands for whatever unreadable code may bring

# presumed: the parameters that an object of unknown class may have. input: an argument of a root.
LeafKind = Literal["parameter", "tensor", "presumed", "input"]
Loss = CutKind | Literal["no-grad", "frozen", "constant-gradient", "none-returned", "hidden-input"]


class Node:
    """How a value came about. It outlives cuts, so that they can be traced to a loss."""

    site: Site | None = None
    operands: Sequence[Value] = ()
    saved: tuple[Data, ...] = ()
    holds = False  # it or a live ancestor saved tensors, so a second backward would raise
    condition = 0  # for a join: parents[0] if this holds, else parents[1]
    cut: CutPoint | None = None
    gap: LoggedGap | None = None  # why we could not read the code that computed it
    passes: tuple[LoggedBackward, ...] = ()
    hazard: Callable[[LoggedBackward], None] | None = None  # runs when a backward comes through
    second_order: Callable[[Site], Fact | None] | None = None  # the fault, if its backward is differentiated
    bounds: tuple[object, object] = (None, None)  # of a clamp
    is_layer = False  # a layer with weights computed it
    called: Data | Instance | None = None  # the object of unknown class that computed it, as a layer would
    from_model = False  # such an object computed it or an ancestor
    reduces = False  # a loss layer computed it
    in_place = False
    hooked = False  # a hook is handed its gradient
    drops = False  # a dropout layer that is known to be active computed it
    evaluating = False  # a module in eval mode computed it

    def __init__(self, op: str, parents: Sequence[Node], live: int, cuts: int, sure: bool) -> None:
        self.op = op
        self.parents = parents
        self.live = live  # the leaves that a gradient may reach from here
        self.cuts = cuts  # the cuts that its value has come through
        self.sure = sure  # certainly requires grad

    def under(self, guard: Guard) -> Node:
        node = self
        while node.condition:
            if node.condition in guard:
                node = node.parents[0]
            elif -node.condition in guard:
                node = node.parents[1]
            else:
                break
        return node

    @property
    def is_model(self) -> bool:
        return self.is_layer or self.op in LAYER_OPERATIONS

    @property
    def is_activation(self) -> bool:
        """Whether it is computed from leaves, and is not just one of them or a copy."""
        behind = ancestors(self, lambda _, parent: parent.live)
        return any(node.site and node.op not in ("leaf", "clone", "overwritten") for node in behind)

    def may_be(self, other: Node) -> bool:
        """Whether it is that node, in some branch."""
        return other in ancestors(self, lambda child, _: child.condition) if self.condition else self is other


CONSTANT = Node("constant", (), 0, 0, False)
UNREADABLE = Node("unknown", (), OPAQUE, 0, False)


def join(condition: int, yes: Node, no: Node) -> Node:
    if yes is no:
        return yes
    node = Node("join", (yes, no), yes.live | no.live, yes.cuts | no.cuts, yes.sure and no.sure)
    node.condition = condition
    node.holds, node.from_model = yes.holds or no.holds, yes.from_model and no.from_model
    return node


def blend(parents: Sequence[Node], live: int = 0) -> Node:
    """The result of unreadable code, which may or may not pass gradients on to what it was given."""
    cuts = 0
    for parent in parents:
        live |= parent.live
        cuts |= parent.cuts
    return Node("unknown", parents, live, cuts, False) if live or cuts else CONSTANT


def part_of(whole: Node) -> Node:
    """The history of an attribute or an item of something whose class is unknown."""
    if not whole.parents:
        return whole
    node = blend([whole])
    if whole.from_model and whole.live:
        node.from_model = True
    return node


def ancestors(root: Node, follow: Callable[[Node, Node], object]) -> Iterator[Node]:
    """The root and what lies behind it, along the (child, parent) edges that `follow` accepts."""
    seen = {root}
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        for parent in node.parents:
            if parent not in seen and follow(node, parent):
                seen.add(parent)
                stack.append(parent)


def certainly_reached(root: Node, guard: Guard, goal_of: Callable[[Node], int], through_unknown: bool) -> int:
    """The mask of the goals that a gradient gets to, however the branches go that `guard` leaves open.

    `goal_of` gives a node's bit, or -1 if it is all that is sought.
    """
    answers: dict[Node, int] = {}
    stack = [root]
    while stack:
        node = stack[-1]
        goal = goal_of(node)
        passes_on = goal >= 0 and node.live and (through_unknown or node.op != "unknown")
        parents = [parent.under(guard) for parent in node.parents] if passes_on else []
        if waiting := [parent for parent in parents if parent not in answers]:
            stack += waiting
        else:
            behind = [answers[parent] for parent in parents] or [0]
            answers[stack.pop()] = goal | reduce(and_ if node.condition else or_, behind)
    return answers[root]


def depends_on(root: Node, wanted: Node) -> bool:
    """Whether a gradient may flow from `root` to `wanted`."""
    return wanted in ancestors(root, lambda _, parent: parent.live & wanted.live)


class Leaf:
    layer: Instance | None = None  # the torch layer whose weights it stands for
    module: Instance | None = None  # the first that it was set on
    gap: LoggedGap | None = None  # for presumed weights: why their module is unknown
    presumed_for: Data | None = None  # the attribute that they were presumed for, if that is all we know
    written = False  # given values by hand or from another model, as a target network is
    loaded = False  # from a state dict or a vector
    pretrained = False  # loaded on every branch that makes it, before any backward
    rewritten = False  # written after a backward
    rewraps = 0  # the cuts that its own value had come through
    failed_thaw: IneffectiveFlag | None = None  # a misspelt flag that was to make it train
    frozen_cuts = 0
    frozen_at: Site | None = None
    gradient: LoggedBackward | None = None  # the last backward that reached it

    def __init__(self, bit: int, kind: LeafKind, data: Data, site: Site) -> None:
        self.bit = bit
        self.kind = kind
        self.data = data
        self.site = site

    @property
    def may_be_setting(self) -> bool:
        """Whether nothing treats its object as a module, which may be a number that a module keeps."""
        owner = self.presumed_for
        return owner is not None and not (owner.called or owner.attributes)

    @property
    def name(self) -> str:
        if self.layer is not None:
            return self.layer.label
        module, attribute = self.module, self.data.name.rpartition(".")[2]
        if module and module.parent and module.root.name and module.attributes.get(attribute) is self.data:
            return f"{module.path}.{attribute}"
        return self.data.name or self.site.text(self.site.node).partition("(")[0] + "(...)"


class CutPoint:
    hidden_by: Site | None = None
    target: Site | None = None  # for a write: what made the tensor written to
    of_input = False  # for a gradient: it is with respect to a model's input
    read: Site | None = None  # for a gradient: the `.grad` that it came through
    backward: LoggedBackward | None = None  # for a gradient: what computed it
    mode: Mode | None = None  # for no-grad
    reparameterisable = False  # for a sample: there is a way to draw it that passes a gradient
    of_tensor = True  # False where what was cut may have been plain data all along
    of_activation = False  # for no-grad: it was handed a value that had been computed with a graph
    in_metric = False  # it is made in a function that a decorator runs without grad
    listed = False  # for a constructor: it was given a list of tensors
    scored = False  # for a sample: its log_prob is taken
    never_marked = False  # for frozen: it never required grad in the first place
    explained = False  # another fact already tells this story
    detail: Detail = ""
    input = ""  # for none-returned: the name of the Function's input

    def __init__(self, bit: int, how: Loss, site: Site, source: Node) -> None:
        self.bit = bit
        self.how = how
        self.site = site
        self.source = source
        self.lost = source.live


def members(mask: int, table: Sequence[T]) -> Iterator[T]:
    while mask:
        lowest = mask & -mask
        yield table[lowest.bit_length() - 1]
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)
