"""The neutral trace: what a witness saw of one program, as frozen plain data.

It holds observations, and `gradsense.verdicts` draws the conclusions. A default always means "not seen", so a
witness leaves out what it cannot know. Items refer to each other by their positions in the tuples of `Trace`.

A *moment* orders two things in one trace, and means nothing else. In a *count*, what the text repeats in a
loop has happened at least `SETTLED` times.

Every type here can be made from JSON by `probe.decoding.Decoder.decode`.
"""

from typing import NamedTuple

from gradsense.agent.counting import LONG, SETTLED
from gradsense.facts import Observation
from gradsense.facts.basis import DERIVED, OBSERVED, Basis
from gradsense.trace.backwards import Arrival, Backward, Sample, State, Term
from gradsense.trace.freezes import Freeze, Thaw
from gradsense.trace.kept import KeptGraphs
from gradsense.trace.modules import Module, Placement
from gradsense.trace.operations import LossGraph
from gradsense.trace.optimizers import Optimizer
from gradsense.trace.parameters import Disuse, Parameter
from gradsense.trace.results import Rebinding, UnusedResult
from gradsense.trace.revisits import Revisit
from gradsense.trace.steps import Step
from gradsense.trace.stops import Route, Stop
from gradsense.trace.writes import SavedTensor

__all__ = [
    "DERIVED",
    "LONG",
    "OBSERVED",
    "SETTLED",
    "Arrival",
    "Backward",
    "Basis",
    "Disuse",
    "Explanation",
    "Optimizer",
    "Parameter",
    "Route",
    "Sample",
    "State",
    "Step",
    "Stop",
    "Term",
    "Trace",
]


class Explanation(NamedTuple):
    """Parameters and stops that the witness has accounted for with facts of its own."""

    parameters: tuple[int, ...]
    observations: tuple[Observation, ...] = ()  # the facts that say so, unless it has reported them already
    stops: tuple[int, ...] = ()
    yields_to_stops: bool = False  # it rests on symptoms that a stop could cause too


class Trace(NamedTuple):
    """All that one witness saw of one program, or of one root."""

    parameters: tuple[Parameter, ...] = ()  # those on the map are in the order of `named_parameters()`
    optimizers: tuple[Optimizer, ...] = ()
    stops: tuple[Stop, ...] = ()
    backwards: tuple[Backward, ...] = ()
    steps: tuple[Step, ...] = ()
    modules: tuple[Module, ...] = ()
    placements: tuple[Placement, ...] = ()
    freezes: tuple[Freeze, ...] = ()
    thaws: tuple[Thaw, ...] = ()
    loss_graphs: tuple[LossGraph, ...] = ()
    revisits: tuple[Revisit, ...] = ()
    unused_results: tuple[UnusedResult, ...] = ()
    rebindings: tuple[Rebinding, ...] = ()
    saved_tensors: tuple[SavedTensor, ...] = ()
    kept_graphs: tuple[KeptGraphs, ...] = ()
    explanations: tuple[Explanation, ...] = ()
    backward_calls: int = 0
    complete: bool = False  # the code that it covers was followed to its own end
    basis: Basis = OBSERVED  # every item rests on this too

    @property
    def is_whole(self) -> bool:
        """Whether it covers a program from start to end, so that what is not in it never happens."""
        return self.complete and not self.basis.is_assumed

    @property
    def held(self) -> set[int]:
        """The parameters that are in some optimizer."""
        return {index for optimizer in self.optimizers for index in optimizer.parameters}
