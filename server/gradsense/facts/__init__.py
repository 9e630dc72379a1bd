"""The vocabulary shared by the two witnesses, flow and the agent, and read by the rules.

A fact's `site` is the cause: the exact span of one expression or statement. Names are the user's
own, such as `self.project` or `project.weight`, and empty when the value has none.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span, Witness


class Fact(Protocol):
    @property
    def site(self) -> Span: ...


class Observation(NamedTuple):
    fact: Fact
    measured: str = ""  # from a probe: "project.weight had no gradient in 5 of 5 steps"
    basis: Basis = OBSERVED  # the weakest of all that it rests on


class Evidence(NamedTuple):
    witness: Witness
    observations: Sequence[Observation]
    timelines: Sequence[Timeline]
    by_program: Sequence[Sequence[Observation]] = ()  # the same observations, if several programs made them
