"""What each optimizer holds, and what its steps find."""

from typing import NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span


class Reference(NamedTuple):
    """An expression for a module, or else for a parameter."""

    text: str
    module: int | None = None
    parameter: int | None = None


class Optimizer(NamedTuple):
    """One optimizer, or several that one place has made for the same parameters."""

    name: str
    parameters: tuple[int, ...]
    basis: Basis = OBSERVED
    site: Span | None = None  # its construction
    moment: int = 0
    kind: str = ""  # the name of its class
    may_hold_more: bool = False  # it may have been given parameters that are not listed
    has_state: bool = False  # it carries something from step to step, such as momentum
    is_restored: bool = False  # from a state dict or a copy
    is_cleared: bool = False  # its `zero_grad` is called
    references: tuple[Reference, ...] = ()  # valid at `site`
    steps_of_each: tuple[int, ...] = ()  # a count for each of them
    stepped_at: Span | None = None  # the latest step
    follows: tuple[int, ...] = ()  # what was reached by the last backward calls before its latest steps
    empty_steps: int = 0  # a count of its latest steps in a row for which no backward reached what it holds
    frozen_steps: int = 0  # a count of the steps in which nothing that it holds required grad
    skipped_steps: int = 0  # by a GradScaler

    @property
    def steps(self) -> int:
        return sum(self.steps_of_each)
