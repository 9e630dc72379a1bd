"""Weights that are updated from another model's, where the two models hold the same weights."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..core import syntax, tensors
from ..core.calls import OperationCall
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..core.variables import is_a, local_variables


class Aliases:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._loop_variables: dict[CallSite, set[str]] = {}
        self._looks = Schedule(first=1024)

    def writing(self, call: OperationCall, site: CallSite) -> None:
        """Reports a write in a loop that has paired a weight with itself."""
        if site not in self._loop_variables:
            loop = syntax.enclosing(site.node, ast.For)
            self._loop_variables[site] = {syntax.name_of(target) for target in syntax.targets(loop)}
        names = self._loop_variables[site]
        if len(names) < 2 or not self._looks.due(site):
            return
        variables = local_variables(next(self._run.locator.user_frames(call.frame)))
        weights = [variables[name] for name in names if is_a(variables.get(name), nn.Parameter)]
        written = [w for w in weights if w.requires_grad and _is_same(w, call.written[0])]
        if len(written) > len(set(map(id, written))):
            self._run.sender.send(FactMessage("AliasedCopy", site.statement))


def check_load(run: Recording, site: CallSite, module: nn.Module, state: Mapping[str, Any]) -> None:
    """Reports `a.load_state_dict(b.state_dict())` where both have the same weights."""
    # After a load with `assign`, the two share memory in any case.
    call = site.node
    if not isinstance(call, ast.Call) or not call.args or syntax.called(call.args[0]) != "state_dict":
        return
    if call.args[2:] or any(given.arg in ("assign", None) for given in call.keywords):
        return
    weights = {name: weight for name, weight in module.named_parameters() if weight.requires_grad}
    is_shared = bool(weights) and all(_is_same(weight, state.get(name)) for name, weight in weights.items())
    if is_shared and ast.dump(syntax.receiver(call)) != ast.dump(syntax.receiver(call.args[0])):
        run.sender.send(FactMessage("AliasedCopy", site.statement))


def _is_same(weight: Tensor, other: object) -> bool:
    if not (isinstance(other, Tensor) and tensors.is_ordinary(weight) and tensors.is_ordinary(other)):
        return False
    return tensors.memory(weight) == tensors.memory(other)
