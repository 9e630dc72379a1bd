"""Results that no statement reads: a layer's, which then never trains, or a change meant for a leaf."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torch import Tensor

from ...counting import SETTLED
from ..core import graphs, syntax, valueflow
from ..core.calls import OperationCall
from ..core.graphs import Stamp
from ..core.leaves import LeafRecord
from ..core.optable import words
from ..core.recording import Recording
from ..core.sender import FactMessage, counted, listing
from ..core.sites import CallSite, outwards
from ..core.variables import local_variables

_CHANGES = words("add sub mul div clamp clip clamp_min clamp_max addcmul addcdiv lerp masked_fill nan_to_num")
_KEPT = 64  # operations at each place


class Dropped:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self.seen: set[CallSite | None] = {None}
        self._unread: dict[CallSite, tuple[list[Stamp], set[LeafRecord]] | None] = {}

    def first_seen(self, call: OperationCall) -> None:
        """`p.clamp(0, 1)` as a statement, or `p = p.clamp(0, 1)` in a loop over the parameters."""
        site = call.stack[0]
        self.seen.add(site)
        store, method = site.statement, syntax.called(site.node)
        if getattr(store, "value", None) is not site.node:
            return
        if isinstance(store, ast.Expr) and syntax.enclosing(store, ast.For, ast.While, ast.FunctionDef):
            is_method = isinstance(getattr(site.node, "func", None), ast.Attribute) and method in _CHANGES
            is_state = is_method and bool(call.inputs) and self._is_state(call.inputs[0])
            if is_state or (is_method and call.inputs and graphs.node_of(call.inputs[0]) is not None):
                self._run.sender.send(
                    FactMessage(
                        "DiscardedResult",
                        site,
                        "nothing was changed",
                        method=method,
                        is_computed=not is_state,
                    )
                )
        elif name := _rebound_loop_variable(store):
            frame = next(frame for frame in outwards(call.frame) if self._run.locator.is_user(frame.f_code))
            if self._is_state(local_variables(frame).get(name)):
                self._run.sender.send(
                    FactMessage("ReboundLeaf", store, "the leaf itself was not changed", name=name)
                )

    def _is_state(self, tensor: object) -> bool:
        """A parameter or its gradient, or `.data` of either."""
        note = self._run.notes.get(tensor)
        origin = note and (note.alias_of or note)
        return bool(
            origin
            and (origin.grad_of or (origin.leaf and (origin.leaf.is_parameter or origin.leaf.optimizers)))
        )

    def computed(self, stamp: Stamp, output: Tensor) -> None:
        for site in stamp.stack:
            if site not in self._unread:
                is_own = site is stamp.site or site.function == "forward"
                self._unread[site] = ([], set()) if is_own and _is_unread(site) else None
            found = self._unread[site]
            if found is not None and len(found[0]) < _KEPT:
                found[0].append(stamp)
                found[1].update(self._run.leaves(graphs.variables_under(output)))

    def facts(self, _: bool) -> Iterator[FactMessage]:
        run = self._run
        for site, found in self._unread.items():
            if found is None or any(stamp.differentiated for stamp in found[0]):
                continue  # the latter: a hook has taken what it needs
            idle = [
                leaf for leaf in found[1] if not (leaf.reached or leaf.fed or leaf.updated or leaf.blamed)
            ]
            idle = [leaf for leaf in idle if any(record.steps >= SETTLED for record in leaf.optimizers)]
            if idle and site.last_run > run.first_backward:
                names, store = run.registry.names(idle), site.statement
                measured = f"{listing(names)} had no gradient in {counted(run.steps, 'step')}"
                name = "".join(map(syntax.name_of, syntax.targets(store)))
                yield FactMessage("ForgottenTerm", store, measured, name=name, starved=names)


def _is_unread(site: CallSite) -> bool:
    store = site.statement
    if getattr(store, "value", None) is not site.node:
        return False
    if isinstance(store, ast.Expr):
        return site.function == "forward"
    places = syntax.targets(store)
    is_named = len(places) == 1 and isinstance(places[0], ast.Name)
    return isinstance(store, ast.Assign) and is_named and not valueflow.reads_of(places[0])


def _rebound_loop_variable(store: ast.AST) -> str:
    loop, names = syntax.enclosing(store, ast.For), list(map(syntax.name_of, syntax.targets(store)))
    if loop is None or not isinstance(store, ast.Assign) or len(names) != 1:
        return ""
    is_read = any(syntax.start(use) > syntax.end(store) for use in valueflow.mentions(loop, names[0]))
    return names[0] if names[0] in map(syntax.name_of, syntax.targets(loop)) and not is_read else ""
