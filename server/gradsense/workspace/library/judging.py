"""What a trial may claim, given that its caller, its loop and its input are made up."""

from collections.abc import Iterator
from typing import cast

from gradsense.agent.protocol import ModuleClass
from gradsense.facts import Fact, Observation
from gradsense.facts.basis import INVENTED_CALLER
from gradsense.facts.graph import Cut, CutKind, GraphRetained, GraphReused, SingularGradient, ZeroGradient
from gradsense.facts.modes import TrainingWithoutGrad
from gradsense.facts.parameters import NothingToTrain, UnusedParameter
from gradsense.probe.library import TrialResult, TrialSetting
from gradsense.trace import Trace
from gradsense.verdicts.cuts.suspicion import RANKS
from gradsense.workspace.library.listing import ClassIndex

# These have no pole, but a chain of them overflows on zeros.
_WITH_EPSILON = ("normalize", "layer_norm", "batch_norm", "group_norm", "instance_norm", "rms_norm")


def believable(trial: TrialResult, tried: ModuleClass, index: ClassIndex) -> Iterator[Observation]:
    basis = INVENTED_CALLER._replace(proviso=_proviso(tried.name, trial.setting))
    for seen in (*trial.report.evidence.observations, *_rebuilt_inputs(trial.report.trace)):
        fact = seen.fact
        if isinstance(fact, UnusedParameter):
            pairs = zip(fact.names, fact.sites, strict=True)
            left = {name: site for name, site in pairs if not index.is_named_from_outside(name)}
            if not left:
                continue
            fact = UnusedParameter(min(left.values()), tuple(left), tuple(left.values()), fact.owner)
        elif isinstance(fact, GraphReused | GraphRetained) and index.can_reset(fact.site, fact.name):
            continue
        is_our_own = fact.site[:2] == (tried.path, tried.line)  # the loop stands on the line of the class
        if not is_our_own and _is_fault(fact, trial.setting, trial.report.trace):
            yield Observation(fact, seen.measured, basis)


def _rebuilt_inputs(trace: Trace) -> Iterator[Observation]:
    """The verdicts pass over these, since only here does an input stand for the layers before it."""
    for backward in trace.backwards:
        for stop in (trace.stops[route.stop] for route in backward.routes if route.is_direct):
            is_new_leaf = stop.of_activation and not set(stop.into).isdisjoint(backward.reaches)
            if stop.how in ("constructor", "numpy") and is_new_leaf and not stop.behind:
                how = cast(CutKind, stop.how)
                cut = Cut(stop.site, how, "path", (), stop.source, backward.site, listed=stop.listed)
                yield Observation(cut, "the gradient ended at this new tensor")


def _is_fault(fact: Fact, setting: TrialSetting, trace: Trace) -> bool:
    match fact:
        case SingularGradient():
            # An output that is not finite means an input outside the domain.
            return setting.is_finite and fact.operation not in _WITH_EPSILON
        case _ if setting.at_zero:
            return False
        case ZeroGradient():
            return False  # it hangs on the sizes, the values and the first weights
        case TrainingWithoutGrad() | NothingToTrain():
            return False  # a freeze
        case Cut() if fact.how in RANKS:  # a stop that is written as one, or a metric's argmax
            return bool(fact.starved) and not fact.may_be_meant and not _trains_the_input(fact, trace)
    return True


def _trains_the_input(cut: Cut, trace: Trace) -> bool:
    """Whether the terms that this cut keeps from the weights still have a graph, as a commitment loss has."""
    terms = (term for backward in trace.backwards for term in (*backward.terms, *backward.summands))
    stopped = (term for term in terms if any(trace.stops[one.stop].site == cut.site for one in term.routes))
    return cut.cost == "term" and not any(term.constant for term in stopped)


def _proviso(name: str, setting: TrialSetting) -> str:
    option = f" with `{setting.option}`" if setting.option else ""
    return f"when `{name}` is trained{option}{' on an input of zeros' * setting.at_zero}"
