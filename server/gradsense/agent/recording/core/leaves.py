"""The records of leaves, of the modules that own them, and of the optimizers that hold them."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Optional

from torch import Tensor, nn

from ...counting import SETTLED
from . import tensors
from .health import Health
from .notes import Note, TensorNotes
from .sites import CallSite, Stack, first

_KEPT_DEAD = 1000  # programs that make new leaves every step must not fill the memory
WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")  # what wrappers add to a path
# The leaves of each of the backward calls that no step came between.
Reached = dict[Optional[CallSite], list["LeafRecord"]]


class ModuleRecord:
    """One `nn.Module`: its place in its model, and where it was made."""

    path = ""  # within its root
    label = ""  # for a root: the user's expression for it
    in_place_at: CallSite | None = None  # `layer.inplace = True`
    eval_at: CallSite | None = None
    parent: ModuleRecord | None = None
    training = True  # during some backward
    seen_in_backward = False
    has_layers = False  # of its own, with parameters
    loaded = False  # by load_state_dict, unpickling or deepcopy, so its weights are not just random

    def __init__(self, module: nn.Module, made: Stack) -> None:
        self.reference = weakref.ref(module)
        self.type = type(module).__name__
        self.made = made
        self.root = self
        self.stores: dict[str, CallSite] = {}  # where each plain container was assigned

    @property
    def outer(self) -> ModuleRecord | None:
        """The module around it. Unlike `parent`, this never leads in a circle."""
        if self.parent is not None and len(self.parent.path) < len(self.path):
            return self.parent
        return self.root if self.path and not self.root.path else None


class OptimizerRecord:
    """One optimizer: what it holds, and what its steps have found."""

    type = ""
    steps = 0
    last_step = 0  # by the run's clock
    stepped_at: CallSite | None = None
    part_of: OptimizerRecord | None = None  # which has handed it this process's share of the parameters
    has_state = False  # such as momentum
    restored = False  # by load_state_dict
    is_cleared = False  # its `zero_grad` has been called
    skipped = 0  # steps that a GradScaler did not take
    scaled = False  # its step is being taken by a GradScaler
    deliveries = 0  # gradients that backward calls had brought its leaves, at its last step
    empty_steps = 0  # its latest steps in a row for which none came
    frozen_steps = 0  # steps in which none of its leaves required grad

    def __init__(self, number: int, site: CallSite | None, born: int) -> None:
        self.number, self.site, self.born = number, site, born
        self.groups: list[list[LeafRecord]] = []
        self.leaves: frozenset[LeafRecord] = frozenset()
        self.follows: deque[Reached] = deque(maxlen=SETTLED)  # for each of its latest steps
        self.in_scope: dict[ModuleRecord, str] = {}  # the roots that have a name where it is constructed

    @property
    def is_frozen(self) -> bool:
        return all(leaf.frozen_at and not leaf.trainable for leaf in self.leaves)


class LeafRecord:
    """One leaf tensor: how it was made, and what has happened to its gradient."""

    key = ""  # its name within its layer; without a layer, the user's variable
    layer: ModuleRecord | None = None
    made: Stack = ()
    by_library = False  # as part of a model from another package, which is likely to be pretrained
    after_backward = 0  # how many had run when it was made
    trainable = True

    reached = 0  # by this many backward calls
    last_reached = 0  # by the run's clock
    first_used = math.inf  # likewise, by an operation that a backward then went through
    measured = 0  # times that it had a gradient afterwards
    nonzero = False
    nonfinite = False
    norm: float | None = None
    last_backward: CallSite | None = None

    assigned = False  # its gradient was set by hand
    used = False  # its gradient was read, or asked for
    supplied = False  # `autograd.grad` returned one for it, or values were seen to be put into `.grad`
    missed = False  # the user read its gradient and found None
    passed_over = False  # a backward could have reached it, but was given other `inputs`
    updated = False  # by hand
    loaded = False
    written_after = 0  # how many backward calls had run when it was first changed by hand
    last_step = 0  # by the run's clock
    stepped_at: CallSite | None = None

    frozen_at: CallSite | None = None
    marked_at: CallSite | None = None  # requires_grad was switched on
    marked_when = 0
    installed_at: CallSite | None = None  # it was put into a module after an optimizer took that module's
    installed_when = 0
    attribute: tuple[CallSite, str] | None = None  # it was stored on a module as a plain tensor
    container: tuple[CallSite, str, str, str] | None = None  # a plain one: where, name, kind, of what
    cut: CallSite | None = None  # the operation that passes it zeros
    is_round_off = False  # all that its gradient was made of has cancelled
    dead_terms: tuple[str, ...] = ()  # those whose only route to it is numerically dead
    is_sharded = False  # each process has a part of it
    used_at: CallSite | None = None  # the first operation that computed with it
    written_at: CallSite | None = None  # by hand, after a backward
    is_explained = False  # a fact has explained why it does not train

    def __init__(self, note: Note, tensor: Tensor, born: int) -> None:
        self.note, self.born = note, born
        self.is_parameter = isinstance(tensor, nn.Parameter)
        self.optimizers: list[OptimizerRecord] = []
        self.health = Health()
        self.shape: tuple[int, ...] = ()
        self.device = ""

    def describe(self, tensor: Tensor) -> None:
        self.trainable = tensor.requires_grad
        if not isinstance(tensor, nn.UninitializedParameter) and not tensor.is_nested:
            self.shape, self.device = tuple(tensor.shape), str(tensor.device)
        self.is_sharded = self.is_sharded or tensors.is_shard(tensor)

    @property
    def fed(self) -> bool:
        return self.nonzero or self.assigned

    @property
    def is_number(self) -> bool:
        return self.shape in ((), (1,))

    @property
    def root(self) -> ModuleRecord | None:
        return self.layer.root if self.layer else None

    @property
    def site(self) -> CallSite | None:
        return first(self.made) or self.marked_at


class Registry:
    """All the records of leaves, modules and optimizers."""

    def __init__(self, notes: TensorNotes) -> None:
        self._notes = notes
        self._prune_at = 4 * _KEPT_DEAD
        self._layers: dict[int, ModuleRecord] = {}
        self.leaves: list[LeafRecord] = []
        self.optimizers: list[OptimizerRecord] = []
        self.several_models = False

    def leaf(self, tensor: Tensor, now: int) -> LeafRecord:
        note = self._notes.of(tensor)
        if note.leaf is None:
            if len(self.leaves) >= self._prune_at:
                self._prune()
            note.leaf = LeafRecord(note, tensor, now)
            self.leaves.append(note.leaf)
        return note.leaf

    def known(self, tensor: object) -> LeafRecord | None:
        note = self._notes.get(tensor)
        return note.leaf if note else None

    def _prune(self) -> None:
        late = [leaf for leaf in self.leaves[_KEPT_DEAD:] if leaf.note.tensor is not None]
        self.leaves[_KEPT_DEAD:] = late
        self._prune_at = 2 * len(self.leaves)
        self.optimizers[_KEPT_DEAD:-_KEPT_DEAD] = []

    def layer(self, module: nn.Module, made: Stack = ()) -> ModuleRecord:
        key = id(module)
        if key not in self._layers:
            layer = self._layers[key] = ModuleRecord(module, made)
            layer.reference = weakref.ref(module, lambda _: self._layers.pop(key, None))
        return self._layers[key]

    def modules(self) -> list[nn.Module]:
        alive = (layer.reference() for layer in list(self._layers.values()))
        return [module for module in alive if module is not None]

    def layer_name(self, layer: ModuleRecord) -> str:
        """A module's dotted path. It starts with the model's variable only where there are several models."""
        prefix = layer.root.label if self.several_models or not layer.path[:1].isalpha() else ""
        parts = f"{prefix}.{layer.path}".split(".")
        return ".".join(part for part in parts if part and part not in WRAPPED)

    def name(self, leaf: LeafRecord) -> str:
        return f"{self.layer_name(leaf.layer)}.{leaf.key}".lstrip(".") if leaf.layer else leaf.key

    def names(self, leaves: Iterable[LeafRecord]) -> list[str]:
        ordered = sorted(leaves, key=lambda leaf: leaf.born)
        return list(dict.fromkeys(filter(None, map(self.name, ordered))))
