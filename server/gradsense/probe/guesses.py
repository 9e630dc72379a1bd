"""What a run may claim where its input, and not the user's program, was made up."""

from collections.abc import Iterable, Iterator

from gradsense.agent.protocol import Request
from gradsense.facts import Fact, Observation
from gradsense.facts.basis import Basis, weakest
from gradsense.facts.graph import Cut, SingularGradient, ZeroGradient
from gradsense.facts.modes import TrainingWithoutGrad
from gradsense.facts.parameters import NothingToTrain
from gradsense.trace import Trace
from gradsense.verdicts.cuts.suspicion import RANKS

_OF_VALUES = (ZeroGradient, SingularGradient)
_GUESSED_INPUT = Basis("assumed", "the input is a guess", "on the guessed input")
_NOT_THE_PROGRAMS = Basis("assumed", "this backward and its optimizer are the probe's own")


def made_up(trace: Trace) -> Trace:
    """For a run in which the probe, and not a program, has trained the model."""
    return trace._replace(backwards=tuple(one._replace(basis=_NOT_THE_PROGRAMS) for one in trace.backwards))


def without_data(observations: Iterable[Observation]) -> Iterator[Observation]:
    """For a script that lacked its data, whose sizes, values, weights and loop are all guessed."""
    for seen in observations:
        hangs_on_guesses = isinstance(seen.fact, (*_OF_VALUES, TrainingWithoutGrad, NothingToTrain))
        if not (hangs_on_guesses or _may_train_the_input(seen.fact)):
            yield seen


def of_model(observations: Iterable[Observation], request: Request) -> Iterator[Observation]:
    """For `file.py::Class`."""
    for seen in observations:
        if isinstance(seen.fact, _OF_VALUES) and not request.input:
            yield seen._replace(basis=weakest(seen.basis, _GUESSED_INPUT))
        elif not _may_train_the_input(seen.fact):
            yield seen


def _may_train_the_input(fact: Fact) -> bool:
    """A term that is kept from the weights by design, as a commitment loss is, trains the layers before."""
    return isinstance(fact, Cut) and fact.cost == "term" and fact.how in RANKS
