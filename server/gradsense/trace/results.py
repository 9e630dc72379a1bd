"""Results that go nowhere."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span
from gradsense.trace.operations import GraphOperation


class UnusedResult(NamedTuple):
    """A statement of a training step whose value has a graph, and is part of no loss, even behind a cut."""

    site: Span
    name: str  # of its variable, for a message
    operations: tuple[GraphOperation, ...]
    backward: Span | None = None  # the next of the same step
    steps: int = 0  # a count of those that run it
    depth: int = 0  # of calls
    is_unread: bool = False  # no statement reads it
    basis: Basis = OBSERVED


class Rebinding(NamedTuple):
    """An assignment that moves a variable from a leaf, or its gradient, to a new tensor."""

    site: Span
    name: str  # of the variable, for a message
    parameter: int
    made_at: Span | None = None  # the leaf
    new_leaf: int | None = None  # if the new tensor is made a leaf in its turn
    is_loop_variable: bool = False
    is_unread: bool = False  # the rest of that pass of the loop does not use the new tensor
    from_gradient: bool = False  # the new tensor is computed from a `.grad`
    # A count of the leaf's steps in the same loop, if that goes on and the variable was its own.
    steps: int = 0
    basis: Basis = OBSERVED
