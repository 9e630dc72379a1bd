"""The modules of a run, and what was put into them."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from torch import nn

from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import Place, span
from ..core.sites import Locator
from .numbering import RunNumbering


def export(run: Recording, numbering: RunNumbering) -> Iterator[Json]:
    for layer in list(numbering.modules):
        module = layer.reference() if layer.eval_at and not layer.training else None
        parts = None if module is None else module.modules()
        yield {
            "parent": numbering.module(layer.outer),
            "kind": "" if hasattr(nn, layer.type) else layer.type,
            "training": layer.training,
            "eval_at": span(layer.eval_at),
            "has_modes": parts and any(_depends_on_mode(part, run.locator) for part in parts),
        }


def placements(run: Recording, numbering: RunNumbering) -> Iterator[Json]:
    """The placements of the leaves that get a gradient and are in no optimizer."""
    leaves = list(run.registry.leaves)
    held = {leaf.key: leaf for leaf in leaves if leaf.optimizers and leaf.key and leaf.layer is None}
    found: dict[tuple[Place, str, str, str, LeafRecord | None], list[LeafRecord]] = {}
    for leaf in (leaf for leaf in leaves if leaf.reached and not leaf.optimizers):
        key: tuple[Place, str, str, str, LeafRecord | None]
        if leaf.container is not None:
            site, name, kind, holds = leaf.container
            key = site.statement, kind, f"self.{name}", holds, None
        elif leaf.attribute is not None and not leaf.is_parameter:
            key = leaf.attribute[0].statement, "attribute", f"self.{leaf.attribute[1]}", "parameters", None
        elif leaf.layer is None and leaf.site is not None and leaf.key in held:
            key = leaf.site, "variable", "", "parameters", held[leaf.key]
        elif leaf.installed_at is not None:
            key = leaf.installed_at, "member", "", "parameters", None
        else:
            continue
        found.setdefault(key, []).append(leaf)
    for (where, slot, name, holds, predecessor), members in found.items():
        yield {
            "site": span(where),
            "slot": slot,
            "parameters": numbering.of(members),
            "moment": max(leaf.installed_when or leaf.born for leaf in members),
            "name": name,
            "holds": holds,
            "unread_layers": len({leaf.root for leaf in members if _is_foreign(leaf)}),
            "predecessors": numbering.of([predecessor] if predecessor else []),
        }


def _is_foreign(leaf: LeafRecord) -> bool:
    """Whether another package has made it, and it is neither loaded nor in eval mode."""
    return leaf.by_library and leaf.layer is not None and leaf.layer.training and not leaf.loaded


def _depends_on_mode(module: nn.Module, locator: Locator) -> bool:
    """Whether the module may behave differently in eval mode, as any layer of another package may."""
    code = getattr(type(module).forward, "__code__", None)
    is_known = type(module).__module__.startswith("torch.nn.modules") or (code and locator.is_user(code))
    has_two_modes = (
        hasattr(module, "dropout")
        or hasattr(module, "track_running_stats")
        or "parametrizations" in module._modules
        or _reads_its_mode(module, locator)
    )
    return (
        not is_known
        or has_two_modes
        or type(module).__module__.endswith("dropout")
        or isinstance(module, nn.RReLU)
    )


def _reads_its_mode(module: nn.Module, locator: Locator) -> bool:
    members = (member for kind in type(module).__mro__ for member in vars(kind).values())
    codes = (getattr(inspect.unwrap(m), "__code__", None) for m in members if inspect.isfunction(m))
    return any(code and locator.is_user(code) and "training" in code.co_names for code in codes)
