"""The places that switch `requires_grad`."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span


class Freeze(NamedTuple):
    """One place that switches it off for parameters that had it, however often it runs."""

    site: Span
    parameters: tuple[int, ...]
    moment: int = 0  # the latest
    backward_calls: int = 0  # a count of those before that moment
    conditions: tuple[Span, ...] = ()  # the `if` tests around it, and around the calls that lead to it
    in_constructor: bool = False
    replaced_at: Span | None = None  # before any backward, this puts new parameters in the place of some
    successors: tuple[int, ...] = ()  # one for each that is replaced
    coasting: tuple[int, ...] = ()  # those that keep a `.grad`, by which momentum or decay moves them
    coasting_steps: int = 0
    basis: Basis = OBSERVED


class Thaw(NamedTuple):
    """One place that switches it on, with the parameters for which it was the last to do so."""

    site: Span
    parameters: tuple[int, ...]
    moment: int = 0  # the latest
    is_before_training: bool = False  # no backward had run by then
    conditions: tuple[Span, ...] = ()
    is_sweeping: bool = False  # it is also applied to parameters that were not frozen
    last_forward: int = 0  # the moment of the last forward pass that a freeze may have served before it
    basis: Basis = OBSERVED
