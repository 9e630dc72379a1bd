"""The places at which a run switched `requires_grad`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from ...counting import SETTLED
from ..core import syntax
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite, Stack
from ..hooks.freezes import Freezes
from .numbering import RunNumbering


def freezes(seen: Freezes, numbering: RunNumbering) -> Iterator[Json]:
    for site, freeze in list(seen.places.items()):
        leaves = list(freeze.leaves)
        replaced = [
            seen.successors[leaf] for leaf in leaves if leaf in seen.successors and not freeze.backwards
        ]
        coasting = [leaf for leaf in leaves if leaf.frozen_at is site and seen.coasting[leaf] >= SETTLED]
        yield {
            "site": span(site),
            "parameters": numbering.of(leaves),
            "moment": freeze.clock,
            "backward_calls": freeze.backwards,
            "conditions": _conditions(freeze.stack),
            "in_constructor": any(caller.function == "__init__" for caller in freeze.stack),
            "replaced_at": span(replaced[0][0]) if replaced else None,
            "successors": numbering.of(new for _, new in replaced),
            "coasting": numbering.of(coasting),
            "coasting_steps": max((seen.coasting[leaf] for leaf in coasting), default=0),
        }


def thaws(run: Recording, seen: Freezes, numbering: RunNumbering) -> Iterator[Json]:
    by_site: dict[CallSite, list[LeafRecord]] = {}
    for leaf in list(run.registry.leaves):
        if leaf.marked_at is not None and (leaf.is_parameter or leaf.optimizers):
            by_site.setdefault(leaf.marked_at, []).append(leaf)
    for site, leaves in by_site.items():
        moment = max(leaf.marked_when for leaf in leaves)
        stack, last_forward = seen.sweeps.get(site, ((), 0))
        yield {
            "site": span(site),
            "parameters": numbering.of(leaves),
            "moment": moment,
            "is_before_training": moment < run.first_backward,
            "conditions": _conditions(stack),
            "is_sweeping": site in seen.sweeps,
            "last_forward": last_forward,
        }


def _conditions(stack: Stack) -> list[Json | None]:
    return [
        span(node.test) for site in stack for node in syntax.lineage(site.node) if isinstance(node, ast.If)
    ]
