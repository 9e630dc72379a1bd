"""Ends a root: states flow's own facts, and has its trace judged by the shared verdicts."""

from collections.abc import Sequence

from gradsense.facts import Observation
from gradsense.facts.basis import DERIVED
from gradsense.facts.parameters import Unoptimized
from gradsense.facts.timeline import Timeline
from gradsense.flow import attached_samples, harmless_uses
from gradsense.flow.export import order, timeline
from gradsense.flow.export.numbering import RootNumbering, basis_of_root
from gradsense.flow.export.trace import OwnExplanation, trace_of
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import union
from gradsense.flow.run import Run
from gradsense.verdicts.precedence import claims_of


def conclude(run: Run) -> tuple[list[Observation], list[Timeline]]:
    """The observations and the timelines of the root that has just run. Empties `run.facts`."""
    log = run.log
    if not (log.backwards or log.events or log.data_reads or log.evaluations or log.attachments):
        return _met(run), []
    usage = Usage(run)
    told = [
        leaf for leaf in run.leaves_in(usage.dead_ends) if any(c.explained for c in run.cuts_in(leaf.rewraps))
    ]
    found = [
        OwnExplanation(_met(run)),
        OwnExplanation(leaves=log.explained | union(leaf.bit for leaf in told)),
    ]
    attached_samples.report(run, usage)
    found.append(OwnExplanation(_concluded(run), yields_to_stops=True))
    observations = _judged(run, usage, found)
    if log.guessed_model:  # whether a script and a class go together, only the author can know
        observations = [_about_a_guess(one) for one in observations]
    harmless_uses.report(run)
    of_parameters = timeline.export(run, usage)
    timelines = (of_parameters, order.export(run, of_parameters))
    return observations + _concluded(run), [one for one in timelines if one]


def _about_a_guess(observation: Observation) -> Observation:
    if type(observation.fact) is not Unoptimized:
        return observation
    excuse = "but only with a class that is fetched by its name, and that no setting in sight names"
    return observation._replace(basis=observation.basis._replace(excuse=excuse))


def _judged(run: Run, usage: Usage, found: Sequence[OwnExplanation]) -> list[Observation]:
    numbering = RootNumbering(run)
    trace = trace_of(run, usage, numbering, found)
    if trace is None:
        return [observation for own in found for observation in own.observations]
    claims, leaves = claims_of(trace), list(numbering.leaves)
    run.log.explained |= union(leaves[index].bit for claim in claims for index in claim.explains.parameters)
    return [observation for claim in claims for observation in claim.observations]


def _met(run: Run) -> list[Observation]:
    """The faults met on the way hold whoever calls the code, unless something before them was in doubt."""
    certain = run.facts[: run.log.certain_facts]
    del run.facts[: len(certain)]
    return [Observation(fact, "", DERIVED) for fact in certain] + run.log.observations + _concluded(run)


def _concluded(run: Run) -> list[Observation]:
    facts, run.facts, basis = run.facts, [], basis_of_root(run.log)
    return [Observation(fact, "", basis) for fact in facts]
