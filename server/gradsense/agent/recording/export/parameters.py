"""The leaves of a run, as parameters of its trace."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from functools import cache

from ..core import syntax
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite, constructor_call
from .numbering import RunNumbering


def export(run: Recording, numbering: RunNumbering) -> Iterator[Json]:
    """The fields of each `Parameter`, all but its address on the map."""
    leaves = list(numbering.leaves)
    steps_with_new: dict[CallSite | None, set[int]] = {}
    for leaf in leaves:
        if leaf.after_backward:
            steps_with_new.setdefault(constructor_call(leaf.made), set()).add(leaf.after_backward)
    condition_of = cache(_condition_of_step)
    for leaf in leaves:
        site = constructor_call(leaf.made) or leaf.site or leaf.note.made
        is_waiting = leaf.optimizers and not leaf.last_step and leaf.last_backward
        yield {
            "label": run.registry.name(leaf),
            "kind": "parameter" if leaf.is_parameter else "tensor",
            "owner": numbering.module(leaf.layer),
            "is_number": leaf.is_number,
            "is_rewritten": 0 < leaf.written_after < run.backwards,
            "creation": {
                "site": span(site),
                "moment": leaf.born,
                "callee": "deepcopy"
                if site and site.calls("deepcopy")
                else (site and syntax.called(site.node)) or "",
                "origin": _origin(leaf, run.backwards),
                "repeats": len(steps_with_new.get(site, ())) or 1,
            },
            "gradient": {
                "calls": leaf.reached,
                "nonzero": leaf.nonzero,
                "assigned": leaf.assigned,
                "used": leaf.used or leaf.updated,
                "stepped": bool(leaf.last_step or leaf.updated),
                "first_norm": leaf.health.first if math.isfinite(leaf.health.first) else 0.0,
                "first_use": leaf.first_used if math.isfinite(leaf.first_used) else None,
                "step_condition": span(condition_of(leaf.last_backward)) if is_waiting else None,
            },
        }


def _origin(leaf: LeafRecord, backwards: int) -> str:
    is_restored_at_end = leaf.written_after == backwards > 0
    if (leaf.loaded and not is_restored_at_end) or leaf.by_library:
        return "loaded"
    if leaf.layer is not None and leaf.layer.loaded and not is_restored_at_end:
        return "copied"
    if leaf.note.is_dead_end and leaf.after_backward:
        return "computed"
    return "unknown" if leaf.site is None else "given" if leaf.note.is_dead_end else "random"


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
