"""Each backward, the terms that it differentiates, and where their gradients arrive."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span

# negligible: it arrives as zero or round-off, which only a run can tell.
State = Literal["reaches", "negligible", "unknown", "stopped", "frozen"]


class Sample(NamedTuple):
    step: int
    norm: float


class Arrival(NamedTuple):
    """What one term's gradient does for one parameter that the term's value depends on."""

    parameter: int
    state: State
    stops: tuple[int, ...] = ()  # on any route to it, even if another route is open
    frozen_at: Span | None = None
    norm: float | None = None  # the latest, with the term's weight in it
    history: tuple[Sample, ...] = ()
    basis: Basis = OBSERVED  # for the state "unknown", its reason says why


class Term(NamedTuple):
    """One summand of what a backward differentiates."""

    name: str  # in the user's words
    site: Span  # where its value is computed
    arrivals: tuple[Arrival, ...] = ()
    weight: float | None = 1.0  # None if it is not known as a number
    weight_text: str = ""  # in that case, as the user wrote it
    constant: bool = False  # it certainly has no gradient
    basis: Basis = OBSERVED


class Backward(NamedTuple):
    """One place that calls backward, however often it runs."""

    site: Span
    terms: tuple[Term, ...]
    optimizers: tuple[int, ...] = ()  # those that step on its gradients
    basis: Basis = OBSERVED
