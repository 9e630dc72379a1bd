"""Freezes that do nothing, and freezes that keep an optimizer from all that it is to train."""

from __future__ import annotations

import ast
import inspect
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ..core import syntax
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.recording import Recording
from ..core.sender import FactMessage, counted
from ..core.sites import CallSite, Locator

_SETTLED = 3
_MOVING = ("momentum", "betas", "weight_decay")


class Freezes:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._frozen: dict[CallSite, dict[LeafRecord, None]] = {}
        self._when: dict[CallSite, int] = {}  # how many backward calls had run at its latest freeze
        self._since: dict[CallSite, int] = {}  # the clock at that time
        self._blanket: dict[
            CallSite, int
        ] = {}  # thaws that also met trainable leaves: when a layer had last run
        self._successors: dict[LeafRecord, tuple[CallSite, LeafRecord]] = {}
        self._stepped: Counter[LeafRecord] = Counter()  # steps in a row, while frozen
        self.latest: CallSite | None = None

    def flag_set(self, site: CallSite, tensor: Tensor, wanted: bool) -> None:
        if wanted and tensor.requires_grad:
            self._blanket.setdefault(site, self._run.last_frozen_layer)
        elif not wanted and tensor.requires_grad:
            leaf = self._run.leaf(tensor)
            leaf.frozen_at = self.latest = site
            if leaf.is_parameter or leaf.optimizers:
                self._frozen.setdefault(site, {})[leaf] = None
                self._when[site], self._since[site] = self._run.backwards, self._run.clock

    def replaced(self, site: CallSite, old: object, new: object) -> None:
        """A module's layer or parameter has given way to another."""
        if self._frozen and not self._run.backwards:
            before, after = _parameters(old), _parameters(new)
            for name in (name for name in before if after.get(name, before[name]) is not before[name]):
                self._successors[self._run.leaf(before[name])] = site, self._run.leaf(after[name])

    def stepped(self, optimizer: Any, record: OptimizerRecord) -> None:
        if not self._frozen:
            return
        for group, leaves in zip(optimizer.param_groups, record.groups):
            for parameter, leaf in zip(group["params"], leaves):
                if leaf.frozen_at and not parameter.requires_grad and parameter.grad is not None:
                    moves = leaf.last_reached < record.last_step and any(map(group.get, _MOVING))
                    self._stepped[leaf] = self._stepped[leaf] + 1 if moves and not leaf.assigned else 0

    def facts(self, complete: bool) -> Iterator[FactMessage | None]:
        for site, frozen in self._frozen.items():
            leaves = list(frozen)
            yield self._undone(site, leaves) or self._still_stepped(site, leaves)
            yield self._never_lifted(site, leaves, complete)
        yield from map(self._only_in_eval_mode, self._run.registry.modules())

    def _only_in_eval_mode(self, module: nn.Module) -> FactMessage | None:
        """Where `eval()` changes nothing, and the rest of the model trains, it was meant as a freeze."""
        run, layer = self._run, self._run.registry.layer(module)
        if layer.eval_at is None or layer.training or not layer.root.training:
            return None
        if any(_depends_on_mode(part, run.locator) for part in module.modules()):
            return None
        moved = [leaf for leaf in run.leaves(module.parameters()) if leaf.nonzero and leaf.last_step]
        if not moved or run.steps < _SETTLED:
            return None
        return FactMessage(
            "FreezeUndone", layer.eval_at, "a step changed them", why="eval", names=run.registry.names(moved)
        )

    def _undone(self, site: CallSite, leaves: list[LeafRecord]) -> FactMessage | None:
        """All that this line froze was made trainable again before any training."""
        if self._when[site]:
            return None
        successors = [self._successors[leaf] for leaf in leaves if leaf in self._successors]
        thaws = {leaf.marked_at if leaf.marked_when < self._run.first_backward else None for leaf in leaves}
        if len(successors) == len(leaves):
            why, cause, leaves = "replaced", successors[0][0], [new for _, new in successors]
        elif len(thaws) == 1 and (thaw := thaws.pop()) and self._is_by_accident(thaw, site):
            why, cause = "thawed", thaw
        else:
            return None
        if not all(leaf.fed and leaf.last_step for leaf in leaves):
            return None
        names = self._run.registry.names(leaves)
        return FactMessage("FreezeUndone", cause, "a step changed them", why=why, names=names, frozen_at=site)

    def _is_by_accident(self, thaw: CallSite, freeze: CallSite) -> bool:
        """It sweeps over a whole model, unasked, before the freeze has served even a forward pass."""
        return self._blanket.get(thaw, math.inf) < self._since[freeze] and _always_runs(thaw)

    def _still_stepped(self, site: CallSite, leaves: list[LeafRecord]) -> FactMessage | None:
        moved = [leaf for leaf in leaves if leaf.frozen_at is site and self._stepped[leaf] >= _SETTLED]
        if not moved:
            return None
        measured = f"they were frozen, and had a .grad, in {counted(self._stepped[moved[0]], 'step')}"
        return FactMessage(
            "FreezeUndone", site, measured, why="stepped", names=self._run.registry.names(moved)
        )

    def _never_lifted(self, site: CallSite, leaves: list[LeafRecord], complete: bool) -> FactMessage | None:
        """A freeze for one phase of each step, which is in force for their forward or backward pass too."""
        held = [leaf for leaf in leaves if any(record.steps >= _SETTLED for record in leaf.optimizers)]
        is_toggled = self._when[site] >= _SETTLED - 1 and all(leaf.marked_at for leaf in held)
        if not (held and is_toggled and complete) or any(leaf.fed or leaf.blamed for leaf in held):
            return None
        names, measured = self._run.registry.names(held), "no step found a gradient for them"
        return FactMessage("NothingToTrain", site, measured, names=names, frozen=True)


def _parameters(value: object) -> dict[str, Tensor]:
    if isinstance(value, nn.Module):
        return dict(value.named_parameters())
    return {"": value} if isinstance(value, nn.Parameter) else {}


def _depends_on_mode(module: nn.Module, locator: Locator) -> bool:
    """Another package's layer may."""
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


def _always_runs(thaw: CallSite) -> bool:
    """A thaw under a condition, or in a function of its own, was asked for."""
    function = syntax.scope(thaw.node)
    is_helper = isinstance(function, ast.FunctionDef) and len(function.body) <= 2
    return not is_helper and syntax.enclosing(thaw.node, ast.If) is None
