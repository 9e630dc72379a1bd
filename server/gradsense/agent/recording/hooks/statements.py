"""Statements that compute a new tensor from a leaf, and leave the leaf as it was."""

from __future__ import annotations

import ast
from typing import NamedTuple

from ...in_place import MEANT_IN_PLACE
from ..core import syntax, valueflow
from ..core.calls import OperationCall
from ..core.leaves import LeafRecord
from ..core.notes import FROM_GRAD
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite, outwards
from ..core.variables import local_variables


class RebindingRecord(NamedTuple):
    """An assignment that gives a loop's variable a new tensor."""

    statement: ast.AST
    name: str
    leaf: LeafRecord
    is_unread: bool
    from_gradient: bool


class LeafStatements:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self.seen: set[CallSite | None] = {None}
        self.rebindings: list[RebindingRecord] = []

    def first_seen(self, call: OperationCall) -> None:
        """Looks at a new place for `p.clamp(0, 1)` as a statement, or `p = p.clamp(0, 1)` in a loop."""
        site = call.stack[0]
        self.seen.add(site)
        statement = site.statement
        if getattr(statement, "value", None) is not site.node:
            return
        if isinstance(statement, ast.Assign):
            self._assigned(call, statement)
        elif isinstance(statement, ast.Expr) and syntax.enclosing(
            statement, ast.For, ast.While, ast.FunctionDef
        ):
            self._discarded(call, site)

    def _discarded(self, call: OperationCall, site: CallSite) -> None:
        method = syntax.called(site.node)
        is_method = isinstance(getattr(site.node, "func", None), ast.Attribute) and method in MEANT_IN_PLACE
        leaf = self._leaf_of(call.inputs[0]) if is_method and call.inputs else None
        if leaf and (leaf.is_parameter or leaf.optimizers or leaf.reached):
            self._run.sender.send(FactMessage("DiscardedResult", site, "nothing was changed", method=method))

    def _assigned(self, call: OperationCall, store: ast.Assign) -> None:
        run, loop = self._run, syntax.enclosing(store, ast.For)
        name, *others = map(syntax.name_of, syntax.targets(store))
        if loop is None or others or name not in map(syntax.name_of, syntax.targets(loop)):
            return
        frame = next(frame for frame in outwards(call.frame) if run.locator.is_user(frame.f_code))
        if leaf := self._leaf_of(local_variables(frame).get(name)):
            is_read = any(syntax.start(use) > syntax.end(store) for use in valueflow.mentions(loop, name))
            from_gradient = any(run.notes.taint(tensor) & FROM_GRAD for tensor in call.inputs)
            self.rebindings.append(RebindingRecord(store, name, leaf, not is_read, from_gradient))

    def _leaf_of(self, tensor: object) -> LeafRecord | None:
        """The record for a leaf or its gradient, or for `.data` of either."""
        note = self._run.notes.get(tensor)
        origin = note and (note.alias_of or note)
        return (origin.grad_of or origin.leaf) if origin else None
