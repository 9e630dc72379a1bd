"""States what a stop costs, as the fact for its kind."""

from collections.abc import Iterable
from typing import cast

from gradsense.facts import Fact
from gradsense.facts.functions import GradOffInBackward, HiddenInput, MisplacedGradient
from gradsense.facts.graph import ConstantGradient, Cost, Cut, CutKind
from gradsense.facts.modes import BadCheckpoint, TrainingWithoutGrad
from gradsense.facts.parameters import NothingToTrain
from gradsense.findings import Span
from gradsense.trace import Backward, Trace
from gradsense.verdicts.claims import Claim, Explained, claim, labels
from gradsense.verdicts.cuts.suspicion import Suspect


def blame(
    trace: Trace,
    suspect: Suspect,
    backward: Backward,
    cost: Cost,
    measured: str,
    *,
    sure: bool,
    may_be_meant: bool = False,
    explains: Iterable[int] = (),
    term: Span | None = None,
    is_final: bool = False,
) -> Claim:
    """A claim that explains the stop, the parameters in `explains`, and the dead ends made of its value.

    `sure`: it rests on no guess at intent. `may_be_meant`: people freeze a model in just this way.
    `term`: the place to report, if the stop itself is not at fault.
    """
    stop = suspect.stop
    parameters, stops = (*explains, *dead_ends(trace, stop.into)), [suspect.route.stop]
    fact = _fact(suspect, labels(trace, _lost_here(trace, suspect)), backward, cost, sure, term)
    if fact is None:
        return Claim((), Explained(frozenset(parameters), frozenset(stops)))
    if isinstance(fact, Cut | TrainingWithoutGrad):
        fact = fact._replace(may_be_meant=may_be_meant)
    return claim(
        trace, fact, measured, [stop, backward], parameters=parameters, stops=stops, is_final=is_final
    )


def _lost_here(trace: Trace, suspect: Suspect) -> Iterable[int]:
    """What the stop costs. For a freeze, that leaves out what was frozen before it, as a base model is."""
    here = [f for f in trace.freezes if suspect.stop.how == "frozen" and f.site == suspect.stop.site]
    return suspect.lost & {index for freeze in here for index in freeze.parameters} or suspect.lost


def dead_ends(trace: Trace, leaves: Iterable[int]) -> list[int]:
    """Those of the leaves that get a gradient which nothing holds or looks at."""
    gradients = ((index, trace.parameters[index].gradient) for index in leaves)
    return [
        index
        for index, gradient in gradients
        if gradient.nonzero and not gradient.used
        if not any(index in optimizer.parameters for optimizer in trace.optimizers)
    ]


def _fact(
    suspect: Suspect, starved: tuple[str, ...], backward: Backward, cost: Cost, sure: bool, term: Span | None
) -> Fact | None:
    """The fact for this kind of stop. None where torch itself has switched grad mode off."""
    stop, first, sink = suspect.stop, suspect.route.computed_at, backward.site
    match stop.how, stop.detail:
        case _, "in-function":
            return GradOffInBackward(first or stop.site, sink)
        case _, "no-input" | "side-output" as why:
            return BadCheckpoint(stop.site, why, starved)
        case _, "block" | "decorator" | "switch" | "yield" as how:
            return TrainingWithoutGrad(stop.site, how, starved, first, sink, sure)
        case "no-grad", _:
            return None
        case "hidden-input", _:
            return HiddenInput(stop.site, starved, stop.source)
        case "none-returned", _:
            return MisplacedGradient(stop.site, "none-for-trainable", stop.input, "", starved)
        case "frozen", _:
            return NothingToTrain(stop.site, starved, stop.detail != "never-marked", sink)
        case "constant-gradient", _:
            raises = backward.is_disconnected and not (backward.reaches or backward.is_implied)
            return ConstantGradient(stop.site, stop.read, sink, raises)
    places = stop.source, sink, stop.hidden_by, stop.target
    return Cut(stop.site, cast(CutKind, stop.how), cost, starved, *places, sure, stop.listed, term)
