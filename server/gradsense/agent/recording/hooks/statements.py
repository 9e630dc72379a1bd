"""Statements that compute a new tensor from a leaf, and leave the leaf as it was."""

from __future__ import annotations

import ast
from typing import NamedTuple

from torch import Tensor

from ...in_place import MEANT_IN_PLACE
from ..core import graphs, syntax, valueflow
from ..core.calls import OperationCall
from ..core.leaves import LeafRecord
from ..core.notes import FROM_GRAD, Note
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..core.variables import local_variables


class RebindingRecord(NamedTuple):
    """An assignment in a loop, the first time that it ran."""

    statement: ast.AST
    loop: ast.AST
    name: str
    leaf: LeafRecord
    result: Note
    clock: int
    is_loop_variable: bool
    is_unread: bool
    from_gradient: bool


class LeafStatements:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self.seen: set[CallSite | None] = {None}
        self.rebindings: list[RebindingRecord] = []

    def first_seen(self, call: OperationCall, outputs: list[Tensor]) -> None:
        """Looks at a new place for `p.clamp(0, 1)` as a statement, or `p = p.clamp(0, 1)` in a loop."""
        site = call.stack[0]
        self.seen.add(site)
        statement = site.statement
        value = getattr(statement, "value", None)
        if value and syntax.called(value) == "requires_grad_":  # it returns the very same tensor
            value = syntax.receiver(value)
        if value is not site.node:
            return
        if isinstance(statement, ast.Assign) and outputs:
            self._assigned(call, statement, outputs[0])
        elif isinstance(statement, ast.Expr) and syntax.enclosing(
            statement, ast.For, ast.While, ast.FunctionDef
        ):
            self._discarded(call, site)

    def _discarded(self, call: OperationCall, site: CallSite) -> None:
        method = syntax.called(site.node)
        if not (call.inputs and isinstance(getattr(site.node, "func", None), ast.Attribute)):
            return
        leaf, stamp = self._leaf_of(call.inputs[0]), graphs.stamp_of(graphs.node_of(call.inputs[0]))
        is_weight = leaf is not None and bool(leaf.is_parameter or leaf.optimizers or leaf.reached)
        if method == "detach" and stamp.site:
            stamp.discarded_detach = site
        elif method in MEANT_IN_PLACE and (is_weight or stamp.site):
            measured = "nothing was changed"
            self._run.sender.send(
                FactMessage("DiscardedResult", site, measured, method=method, is_computed=not is_weight)
            )

    def _assigned(self, call: OperationCall, store: ast.Assign, output: Tensor) -> None:
        run, loop = self._run, syntax.enclosing(store, ast.For, ast.While)
        name, *others = map(syntax.name_of, syntax.targets(store))
        if loop is None or others:
            return
        is_loop_variable = name in map(syntax.name_of, syntax.targets(loop))
        if not (is_loop_variable or _is_only_updated(loop, name)):
            return
        value = local_variables(next(run.locator.user_frames(call.frame))).get(name)
        leaf = self._leaf_of(value)
        if leaf and (is_loop_variable or (leaf.reached and leaf.note.tensor is value)):
            is_read = any(syntax.start(use) > syntax.end(store) for use in valueflow.mentions(loop, name))
            from_gradient = any(run.notes.taint(tensor) & FROM_GRAD for tensor in call.inputs)
            seen = run.notes.of(output), call.clock, is_loop_variable, not is_read, from_gradient
            self.rebindings.append(RebindingRecord(store, loop, name, leaf, *seen))

    def _leaf_of(self, tensor: object) -> LeafRecord | None:
        """The record for a leaf or its gradient, or for `.data` of either."""
        note = self._run.notes.get(tensor)
        origin = note and (note.alias_of or note)
        return (origin.grad_of or origin.leaf) if origin else None


def _is_only_updated(loop: ast.AST, name: str) -> bool:
    """Whatever the loop gives the variable is computed from it, so that it never means its leaf again."""
    uses = valueflow.mentions(loop, name)
    written = [use for use in uses if isinstance(getattr(use, "ctx", None), ast.Store)]
    reading = {syntax.statement(use) for use in uses if use not in written}
    statements = map(syntax.statement, written)
    return bool(written) and all(one in reading or isinstance(one, ast.AugAssign) for one in statements)
