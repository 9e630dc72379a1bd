"""Backward calls that run into an older graph."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span
from gradsense.trace.stores import Store


class BackwardCall(NamedTuple):
    """One run of `backward` or `autograd.grad`, and what it has to do with one tensor."""

    site: Span | None = None
    moment: int = 0
    retains: bool = False
    accumulates: bool = True  # False for `autograd.grad`
    use: Span | None = None  # where its loss takes the tensor in
    use_name: str = ""  # what the tensor is called there
    basis: Basis = OBSERVED


class Revisit(NamedTuple):
    """One tensor by which a backward comes into a graph that is older than an earlier backward."""

    first: BackwardCall
    later: BackwardCall
    store: Store  # from which the later one has the tensor
    parameters: tuple[int, ...] = ()  # those behind the tensor
    elsewhere: tuple[int, ...] = ()  # of those and the trained ones, what the later one reaches otherwise
    updated_between: tuple[int, ...] = ()  # by a step or by hand
    updated_after: tuple[int, ...] | None = None  # likewise, in the rest of that iteration; None if not seen
    is_next_iteration: bool = False  # a loop went round in between, or the same call runs again
    precedes_loop: bool = False  # the tensor was computed outside that loop
    # What torch raises: the saved tensors are freed, or were modified in place.
    error: Literal["", "freed", "modified"] = ""
    calls: int = 1  # a count of the backward calls in a row that have run into old nodes
    old_nodes: tuple[int, ...] = ()  # how many each of them met
    has_copies: bool = False  # the old nodes made new values of the parameters, and not just views
    discarded_detach: Span | None = None  # a `detach()` of the tensor whose result is thrown away
    holder: str = ""  # an expression for the store that is valid at `first`
