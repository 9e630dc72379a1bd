"""The neutral trace: what a witness saw of one program, as frozen plain data.

Items refer to each other by their positions in the tuples of `Trace`. Every type here can be made from
JSON by `probe.decoding.Decoder.decode`, and a field that has a default may be left out.
"""

from typing import Literal, NamedTuple

from gradsense.findings import Span

# negligible: it arrives as zero or round-off, which only a run can tell.
State = Literal["reaches", "negligible", "unknown", "stopped", "frozen"]
# Why no loss depends on a parameter. target: it is given its values by hand or from another model.
Disuse = Literal["never-called", "output-unused", "target", "frozen", "unknown"]


class Basis(NamedTuple):
    """How an item is known: seen in a run, worked out from the text, or taken to be so."""

    kind: Literal["observed", "derived", "assumed"] = "observed"
    reason: str = ""  # what is assumed


OBSERVED, DERIVED = Basis("observed"), Basis("derived")


class Parameter(NamedTuple):
    """A leaf that can be trained. In a module whose class cannot be read, one item stands for them all."""

    model: str  # the user's name for the outermost module, unique in the trace; "" if there is none
    module: str  # the dotted path from the model to the module that owns it; "" for the model itself
    name: str  # in that module, or the variable's if it has none; "" for all of a module's
    disuse: Disuse | None = None  # where a term has an arrival for it, only "target" is read
    disuse_site: Span | None = None  # the call whose output is unused, the write, or the freeze
    basis: Basis = OBSERVED


class Optimizer(NamedTuple):
    name: str
    parameters: tuple[int, ...]
    basis: Basis = OBSERVED


class Stop(NamedTuple):
    """An operation that passes a value on and no gradient back, whether or not that is meant."""

    site: Span
    how: str  # a `facts.graph.CutKind`, "no-grad", or another key that cli/map/text.py has words for
    behind: tuple[int, ...] = ()  # the parameters that its input depends on
    basis: Basis = OBSERVED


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


class Trace(NamedTuple):
    parameters: tuple[Parameter, ...] = ()  # in the order of `named_parameters()`, model by model
    optimizers: tuple[Optimizer, ...] = ()
    stops: tuple[Stop, ...] = ()
    backwards: tuple[Backward, ...] = ()
