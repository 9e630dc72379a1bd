"""The tree of modules, and what is put into it."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span

# member: a layer or Parameter is registered on a module that had been built before some optimizer.
# variable: a new leaf takes the variable of an older one. attribute: a plain tensor is set on a module.
# The others: the plain container that is set on a module.
Slot = Literal["member", "variable", "attribute", "list", "tuple", "dict"]


class Module(NamedTuple):
    """One `nn.Module`, with its place in its model."""

    parent: int | None = None
    kind: str = ""  # the name of its class, if that is known and not one of torch's
    training: bool = True  # False if every backward found it in eval mode
    eval_at: Span | None = None  # the call that put this very module there
    has_modes: bool | None = None  # it, or some part of it, behaves differently in eval mode
    basis: Basis = OBSERVED


class Placement(NamedTuple):
    """An assignment that decides whether `parameters()`, or an optimizer, finds these parameters."""

    site: Span
    slot: Slot
    parameters: tuple[int, ...]  # for a plain attribute or container, those that no module registers
    moment: int = 0
    name: str = ""  # of the attribute, for a message
    holds: Literal["modules", "parameters"] = "parameters"
    predecessors: tuple[int, ...] = ()  # what the variable meant before
    unread_layers: int = 0  # a count of the modules in it that are in use, and come from another package
    escapes: bool = False  # code that was not followed may fetch them from there
    basis: Basis = OBSERVED
    has_new_layers: bool = False  # several, with random weights, though no gradient was followed to them
