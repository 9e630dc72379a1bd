"""Each backward, the terms that it differentiates, and where their gradients arrive."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span
from gradsense.trace.stops import Route

# negligible: it arrives as zero or round-off, which only a run can tell.
State = Literal["reaches", "negligible", "unknown", "stopped", "frozen"]
# The reasons for which an arrival is unknown although its routes are all known.
UNREAD_CLASS = "its class is not read, so neither are its parameters"
UNDECIDED_FREEZE = "it is frozen on a condition that the text does not decide"
ROUTES_KNOWN = (UNREAD_CLASS, UNDECIDED_FREEZE)


class Sample(NamedTuple):
    """The norm of an arrival in one step."""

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
    routes: tuple[Route, ...] = ()
    reaches: tuple[int, ...] = ()  # unlike `arrivals`, also the parameters that are not on the map
    consumed: tuple[int, ...] = ()  # as for its backward, if only some calls of that include it
    is_reduced: bool = False  # it sums up a tensor, before or after a stop
    is_per_sample: bool = False  # it is added to a tensor that is averaged afterwards
    is_penalty: bool = False  # no data goes into it, while some goes into another term


class Backward(NamedTuple):
    """One place that calls backward, however often it runs."""

    site: Span
    terms: tuple[Term, ...]  # one without any is not on the map
    optimizers: tuple[int, ...] = ()  # those that step on its gradients
    basis: Basis = OBSERVED
    calls: int = 0  # a count
    summands: tuple[Term, ...] = ()  # constants inside its terms, which the map does not split off
    routes: tuple[Route, ...] = ()
    reaches: tuple[int, ...] = ()
    # The parameters that are stepped or read after it, before they are cleared.
    consumed: tuple[int, ...] = ()
    asked: tuple[int, ...] = ()  # for a derivative: the parameters behind its inputs
    accumulates: bool = True  # False for `autograd.grad` and Jacobians
    # No graph leads to what is asked for; or to anything but leaves that were set on a stopped value.
    is_disconnected: bool = False
    is_awaited: bool = False  # what is asked for is what DDP waited for, and not the inputs of a derivative
    # No code calls it: the result of a model or function is taken to be differentiated.
    is_implied: bool = False
