"""In-place writes to tensors that a backward still needs."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span
from gradsense.trace.revisits import BackwardCall


class Write(NamedTuple):
    """One in-place change to a tensor."""

    site: Span  # as for `facts.graph.SavedOverwritten`
    how: Literal["operator", "setitem", "method", "layer", "step", "backward", "data", "numpy"]
    name: str = ""  # of what is written, for a message
    bumps_version: bool = True  # so that autograd notices it
    changes_values: bool | None = None
    basis: Basis = OBSERVED  # assumed if the backward may well run without meeting it


class SavedTensor(NamedTuple):
    """A tensor that an operation saved, with the writes that it met before the backward of that operation."""

    writes: tuple[Write, ...]  # oldest first
    backward: BackwardCall
    site: Span | None = None  # the operation
    operation: str = ""
    storage: int = 0  # the same for tensors that share their memory
    version: int | None = None  # when it was saved
    basis: Basis = OBSERVED  # assumed if the operation may have saved nothing
