"""The top of a value's graph: the operations between it and the last layers."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.facts.timeline import EventKind
from gradsense.findings import Span


class GraphOperation(NamedTuple):
    """One call that the user wrote, or that a layer makes. A graph is a tuple of these, with its root first.

    It ends at layers, at leaves, and where the witness can follow it no further.
    """

    # torch's for the function; or "layer", "leaf", "index", "unknown", or "either" for two branches.
    name: str
    site: Span | None = None
    operands: tuple[int, ...] = ()  # the positions in the graph of those that require grad, in any order
    parameters: tuple[int, ...] = ()  # where the graph ends: all that lie behind it
    moment: int = 0
    is_differentiated: bool = False  # some backward goes through it
    is_root: bool = False  # the backward of the same step starts from it
    basis: Basis = OBSERVED  # assumed if it may not require grad after all


class GradientEvent(NamedTuple):
    kind: EventKind
    site: Span
    parameters: tuple[int, ...]


class LossGraph(NamedTuple):
    """The first backward from one place, and what then happens to the `.grad` that it fills."""

    site: Span
    operations: tuple[GraphOperation, ...]
    parameters: tuple[int, ...]  # those that it reaches
    events: tuple[GradientEvent, ...] = ()  # the next that concern those, in order
    basis: Basis = OBSERVED
