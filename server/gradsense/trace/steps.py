"""The places that want a gradient."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis


class Step(NamedTuple):
    """An optimizer's step, an update by hand or a read of `.grad`, however often it runs."""

    parameters: tuple[int, ...]
    backwards: tuple[int, ...] = ()  # those that come just before it, the nearest first
    times: int = 0  # a count
    only_reads: bool = False
    is_empty: bool = False  # an optimizer finds no gradient at all
    uncertain: tuple[int, ...] = ()  # those of the parameters that it may not really have
    basis: Basis = OBSERVED
