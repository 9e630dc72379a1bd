"""Optimizers that never get going: never stepped, swapped, or made anew for every step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ..core import syntax
from ..core.leaves import OptimizerRecord
from ..core.recording import Recording
from ..core.sender import FactMessage, counted
from ..core.sites import CallSite

_SETTLED = 4


def facts(run: Recording, complete: bool) -> Iterator[FactMessage | None]:
    by_site: dict[CallSite, list[OptimizerRecord]] = {}
    for record in run.registry.optimizers:
        if record.site is not None:
            by_site.setdefault(record.site, []).append(record)
    yield from _crossed(run)
    for site, optimizers in by_site.items():
        yield _rebuilt(run, site, optimizers)
        if complete and not any(record.steps for record in optimizers):
            yield _never_stepped(run, site, optimizers[-1])


def _crossed(run: Recording) -> Iterator[FactMessage]:
    """Two optimizers, each of which steps after the backward that reaches the other's parameters."""
    pair = [record for record in run.registry.optimizers if record.steps]
    if len(pair) == 2 and all(h.crossed >= _SETTLED and any(leaf.nonzero for leaf in h.leaves) for h in pair):
        for record, other in (pair, pair[::-1]):
            measured, names = (
                "each step followed a backward that reached none of its own",
                run.registry.names(other.leaves),
            )
            yield FactMessage(
                "Unoptimized", record.site, measured, why="wrong-model", names=names, optimizer=record.site
            )


def _rebuilt(run: Recording, site: CallSite, optimizers: list[OptimizerRecord]) -> FactMessage | None:
    """Weights that are set by hand in between, as in federated learning, rightly start afresh."""
    used = [record for record in optimizers if record.steps]
    if len(used) < _SETTLED or any(h.steps > 1 or h.restored or not h.has_state for h in used):
        return None
    kept = [leaf for leaf in used[0].leaves & used[-1].leaves if leaf.fed]
    if not kept or any(leaf.written_after for leaf in kept):
        return None
    measured = f"{counted(len(used), 'optimizer')} took one step each"
    return FactMessage(
        "RebuiltOptimizer", site, measured, optimizer=used[0].type, names=run.registry.names(kept)
    )


def _never_stepped(run: Recording, site: CallSite, record: OptimizerRecord) -> FactMessage | None:
    fed = [leaf for leaf in record.leaves if leaf.nonzero and leaf.reached >= _SETTLED]
    if not fed or record.skipped or any(leaf.last_step or leaf.updated for leaf in record.leaves):
        return None
    measured = f"the program ended after {counted(fed[0].reached, 'backward call')} and no step for them"
    names = run.registry.names(fed)
    for other in run.registry.optimizers:
        if other.empty_steps >= _SETTLED and other.last_step > fed[0].last_reached and not other.idle_steps:
            return FactMessage(
                "Unoptimized",
                other.stepped_at,
                measured,
                why="wrong-model",
                names=names,
                optimizer=other.site,
            )
    # The timeline shows a step that is missing from the text.
    condition = fed[0].last_backward and _condition_of_step(fed[0].last_backward)
    return FactMessage("Unoptimized", condition, measured, why="never-stepped", names=names, optimizer=site)


def _condition_of_step(backward: CallSite) -> ast.AST | None:
    """The test that guards a `step()` beside this backward, be it around the step or a `continue` before."""
    loop = syntax.enclosing(backward.node, ast.For, ast.While) or syntax.scope(backward.node)
    for branch in syntax.within(loop, ast.If):
        steps = any(syntax.called(call) == "step" for call in syntax.within(branch, ast.Call))
        skips = isinstance(branch.body[-1], (ast.Continue, ast.Return))
        is_setting = bool(syntax.name_of(getattr(branch.test, "operand", branch.test)))  # `if not dry_run:`
        if syntax.start(branch) > syntax.start(backward.node) and (steps or skips) and not is_setting:
            return branch.test
    return None
