"""What one run did, kept for the verdicts that need to know how it ended."""

from __future__ import annotations

import ast
from collections.abc import Set as AbstractSet
from typing import Literal, NamedTuple

from gradsense.facts import Observation
from gradsense.facts.graph import AutogradError
from gradsense.facts.timeline import EventKind
from gradsense.flow.gaps import LoggedGap
from gradsense.flow.graph import CutPoint, Leaf, Node
from gradsense.flow.places import Site
from gradsense.flow.values import Class, Data, Function, FunctionNode, Instance, Value
from gradsense.source.text import Source
from gradsense.trace.stores import StoreKind

# program: a file's top level. forward: a module, called as if it were trained.
# training: a function that calls backward, or a framework's hook. function: any other function.
RootKind = Literal["program", "forward", "training", "function"]
# By function and call, then by arguments: the results of the calls that did nothing to gradients.
IdleCalls = dict[tuple[ast.AST, ast.AST], dict[object, Value]]
WriteKind = Literal["operator", "setitem", "method", "layer", "step"]


class Mode:
    """A grad mode. `enabled` is None where the code does not say; `site` is None if torch set it."""

    cut: CutPoint | None = None  # shared by everything computed while it is off
    is_inference_switch = False

    def __init__(
        self,
        enabled: bool | None,
        site: Site | None = None,
        how: Literal["block", "decorator", "switch", "yield"] = "block",
        inference: bool = False,
    ) -> None:
        self.enabled = enabled
        self.site = site
        self.how = how
        self.inference = inference


GRAD_ON, GRAD_UNKNOWN = Mode(True), Mode(None)


class LoggedBackward:
    assumed = False  # not in the text: we take it that a root's result is differentiated
    accumulates = True  # False for autograd.grad
    scalar = False  # for an assumed one: the result looks like a loss
    mode = GRAD_ON  # in which it was called
    inner = False  # within a custom Function
    wanted = 0  # for autograd.grad: the leaves behind its inputs
    wanted_in_vain = 0  # those of them that a cut keeps out of the graph
    suspects = 0  # cuts that may be to blame, though we lost track of their values
    explained = False

    def __init__(self, site: Site, root: Node, retains: bool | None, creates: bool | None) -> None:
        self.site = site
        self.root = root
        self.retains = retains
        self.creates = creates
        self.reached = root.live
        self.came_from: dict[Node, Node] = {}  # each node that it passed, and the child that led there


class LoggedWrite(NamedTuple):
    site: Site
    how: WriteKind
    unseen: Literal["", "data", "numpy"]  # the route, if autograd cannot notice it
    blamed: Site  # a layer's constructor, else `site`
    idempotent: bool = False  # it clamps or masks, so doing it again changes nothing


class LoggedOverwrite(NamedTuple):
    """A backward comes to a node whose saved tensor has been written to since."""

    backward: LoggedBackward
    saver: Node
    data: Data
    write: LoggedWrite
    certain: bool


class LoggedStore(NamedTuple):
    """A tensor with a graph is given a name, or put in something."""

    site: Site
    how: StoreKind
    target: ast.expr
    holder: object  # the same for stores into the same thing
    node: Node
    data: Data
    in_tuple: bool = False


class DataRead:
    """One evaluation of `x.data`."""

    is_tensor = False

    def __init__(self, site: Site, tensor: Data) -> None:
        self.site = site
        self.tensor = tensor


class LoggedEvent(NamedTuple):
    kind: EventKind
    site: Site
    leaves: int
    optimizer: Instance | None = None
    scaled: bool = False
    backward: LoggedBackward | None = None


CallKind = EventKind | Literal["scale", "unread"]


class LoggedCall(NamedTuple):
    """Something that is done to gradients, whether or not we know whose they are."""

    kind: CallKind
    site: Site
    optimizer: Value | None = None  # what is cleared, unscaled or stepped
    scaler: Value | None = None  # and through what
    leaves: int = 0  # those that are known
    handed: AbstractSet[Value] = frozenset()  # to unread code


class LoggedSwitch(NamedTuple):
    """`requires_grad` is set on a leaf."""

    leaf: Leaf
    site: Site
    trainable: bool | None
    changes: bool  # it was not so before
    last_forward: int  # the time of the last call of a module


class Attachment(NamedTuple):
    module: Instance | Data
    attribute: str
    value: Value
    site: Site


class Log:
    def __init__(self, kind: RootKind, began: int = 0) -> None:
        self.kind = kind
        self.began = began  # what an earlier root did to a graph says nothing about this one
        self.hidden_loop = False  # a framework clears and steps, and we stood in for it
        self.complete = True  # nothing was skipped for lack of budget
        self.certain_facts: int | None = None  # how many were found before anything was skipped or assumed
        self.opens_parts = kind in ("program", "training")  # the modules that a module builds are read too
        self.unopened: list[Class] = []  # or else left unread
        self.writes_in_place = False  # to a tensor, other than by a layer
        self.may_overwrite = False  # a tensor that is saved, or would be if its parts were opened
        self.seeks_writes = False  # it is such a root again, with its parts opened and its input trained
        self.has_backward_hooks = False  # on some module
        self.proviso = ""  # what we took its caller to do, as for `Basis`
        self.as_built: dict[Class, dict[str, Value]] = {}  # the arguments that the project always gives
        self.guessed_model = False  # it fetched by name one of several classes, which no setting names
        self.has_chosen = False  # this reading took one arm of an option
        self.decided: set[int] = set()  # the conditions by which this reading chose its model
        self.assumed: dict[tuple[Value, tuple[str, ...]], object] = {}  # and the values of settings
        self.idle_calls: IdleCalls = {}
        self.window = 0  # under Accelerate's `accumulate()`: the condition that this batch steps
        self.repetition = ""  # the proviso, if we took it that a training step is called again
        self.reassigned: list[int] = []  # for each attribute that changed its kind: when its object was made
        self.called: dict[Instance, int] = {}  # the user's modules, and the leaves that their outputs used
        self.summaries: dict[object, tuple[list[Node], Value]] = {}  # the inputs and results of their calls
        self.ran_out: LoggedGap | None = None  # where that began
        self.gaps: dict[LoggedGap, int] = {}  # and the leaves that each concerns; -1 for any
        self.stepped_by_framework = 0  # leaves, where we stood in for a loop but not for its optimizer
        self.entered: set[FunctionNode] = set()
        self.looped: set[Function] = set()  # those called in a loop
        self.events: list[LoggedEvent] = []
        self.calls: list[LoggedCall] = []
        self.scalers: set[Value] = set()  # what `scale` was called on
        self.stand_ins: dict[Value, Value] = {}  # in those calls, for optimizers that exclude each other
        self.backwards: list[LoggedBackward] = []
        # An earlier backward and a later one through the same nodes.
        self.revisits: list[tuple[LoggedBackward, LoggedBackward]] = []
        self.overwrites: list[LoggedOverwrite] = []
        self.unknown_steps: list[tuple[LoggedBackward, Site]] = []  # the first step after each backward
        self.observations: list[Observation] = []  # faults that rest on an assumption of their own
        self.stores: list[LoggedStore] = []
        self.data_reads: list[DataRead] = []
        self.idle_detaches: list[tuple[Node, Site]] = []  # whose result was thrown away
        self.attachments: list[Attachment] = []
        self.exits: set[tuple[Source, ast.expr]] = set()  # calls given a tensor that they may refuse
        self.switches: list[LoggedSwitch] = []
        self.successors: dict[Leaf, tuple[Leaf, Site]] = {}  # what replaces a frozen leaf, and where
        self.last_forward = 0
        self.refused: dict[CutPoint, AutogradError] = {}  # `numpy()` calls that raise
        self.optimizers: list[Instance] = []
        self.evaluations: list[tuple[Site, Node]] = []  # calls of a model in eval mode, with grad on
        self.outputs: list[tuple[Class, Node]] = []  # what the user's modules returned
        self.scores: list[Node] = []  # log_prob results
        self.rebindings: list[tuple[Leaf, Data, Site, ast.stmt | None]] = []
        self.reseeded = 0  # the last time at which a call may have set the state of a random generator
        self.escaped = 0  # leaves that unreadable code may differentiate
        self.managed_elsewhere = 0  # leaves that unreadable code may step, freeze or clear
        self.asked = 0  # leaves whose gradient is read, or requested from autograd.grad
        self.explained = 0  # leaves whose fault has been told, and would only echo in the timeline
        self.presumed_steps = 0  # leaves stepped by an object of unknown class
        self.rewrapped = 0  # leaves set on a value that this very step computed
        self.graded = 0  # leaves whose .grad may be set
        self.pending = 0  # leaves with a gradient that nothing has stepped yet
