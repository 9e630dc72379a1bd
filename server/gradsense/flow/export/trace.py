"""Assembles the trace of one root."""

from collections.abc import Sequence
from typing import NamedTuple

from gradsense.facts import Observation
from gradsense.flow.export import (
    backwards,
    freezes,
    kept,
    modules,
    operations,
    optimizers,
    parameters,
    results,
    revisits,
    stops,
    writes,
)
from gradsense.flow.export.numbering import RootNumbering, basis_of_root, count
from gradsense.flow.export.usage import Usage
from gradsense.flow.run import Run
from gradsense.trace import Explanation, Trace


class OwnExplanation(NamedTuple):
    """What flow has accounted for by itself: an `Explanation` whose leaves have no positions yet."""

    observations: Sequence[Observation] = ()
    leaves: int = 0
    yields_to_stops: bool = False


def trace_of(
    run: Run, usage: Usage, numbering: RootNumbering, found: Sequence[OwnExplanation]
) -> Trace | None:
    """The root's trace. None if there is nothing to judge, as in most roots."""
    log = run.log
    placements = tuple(modules.placements(run, usage, numbering))
    remade = numbering.of(parameters.made_in_forward(usage))
    loss_graphs = tuple(operations.loss_graphs(run, usage, numbering))
    revisited = tuple(revisits.export(run, usage, numbering))
    unused = tuple(results.unused_results(run, usage, numbering))
    rebindings = tuple(results.rebindings(run, numbering))
    saved_tensors = tuple(writes.saved_tensors(run))
    kept_graphs = tuple(kept.export(run, usage, numbering))
    old_graphs = revisited or kept_graphs or saved_tensors
    passes, steps = backwards.export(run, usage, numbering)
    items = (log.optimizers, passes, old_graphs, placements, remade, loss_graphs, unused, rebindings)
    if not (any(items) or freezes.are_undone(log)):
        return None
    trace = Trace(
        optimizers=tuple(optimizers.export(run, usage, numbering)),
        stops=tuple(stops.export(run, usage, numbering)),
        backwards=passes,
        steps=steps,
        placements=placements,
        freezes=tuple(freezes.freezes(log, numbering)),
        thaws=tuple(freezes.thaws(log, numbering)),
        loss_graphs=loss_graphs,
        revisits=revisited,
        unused_results=unused,
        rebindings=rebindings,
        saved_tensors=saved_tensors,
        kept_graphs=kept_graphs,
        backward_calls=count(backward.site for backward in log.backwards if backward.accumulates),
        complete=log.complete,
        basis=basis_of_root(log),
    )
    # These come last, as they describe whatever the other items refer to.
    return trace._replace(
        parameters=parameters.export(run, usage, numbering),
        modules=modules.export(numbering),
        explanations=(
            Explanation(
                (), stops=tuple(n for n, cuts in enumerate(numbering.cuts) if any(c.explained for c in cuts))
            ),
            *(
                Explanation(numbering.known(own.leaves), tuple(own.observations), (), own.yields_to_stops)
                for own in found
            ),
        ),
    )
