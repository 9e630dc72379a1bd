"""A backward that runs through an earlier one's graph: finds the variable that carried it."""

from __future__ import annotations

import ast
import sys

from torch import Tensor
from torch.nn.utils import parametrize

from ..core import graphs, optable, syntax, valueflow, variables
from ..core.graphs import Node, Stamp, Visit
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, Place, counted
from ..core.sites import CallSite, outwards
from ..core.tracebacks import FREED
from ..hooks.modes import Modes

_STREAK = 3
_COPYING = optable.words("cat stack add sub clone tocopy mean sum neg")  # save nothing, so never raise
_LAYER_FUNCTIONS = ("forward", "__call__")


class Reuse:
    def __init__(self, run: Recording, modes: Modes) -> None:
        self._run, self._modes = run, modes
        self._streaks: dict[CallSite | None, list[int]] = {}

    def freed(self, current: Pass) -> FactMessage | None:
        """The cause of "backward through the graph a second time"."""
        hooks = self._run.saved_tensor_hooks
        spent = [node for node, mark in current.graph.marks.items() if not mark.visit.retained]
        emptied = (node for node in spent if any(FREED in error for _, error in graphs.saved(node, hooks)))
        node = next(emptied, None) or next(iter(spent), None)
        return None if node is None else self.fact(current, node, "the second backward met a freed graph")

    def is_from_earlier_iteration(self, current: Pass, node: Node) -> bool:
        mark = current.graph.marks.get(node)
        if mark is None:
            return False
        stamp = current.graph.stamps[node]
        return mark.visit.site is current.site or 0 < stamp.clock < self._run.previous_at.get(current.site, 0)

    def left_in_a_buffer(self, current: Pass, node: Node) -> FactMessage | None:
        """A graph that no backward has seen, written into a tensor that outlived the last iteration."""
        since = self._run.previous_at.get(current.site, 0)
        above = (current.graph.stamps[user] for user in current.graph.above(node))
        site = next((stamp.site for stamp in above if stamp.in_place and 0 < stamp.clock < since), None)
        if site is None:
            return None
        measured, name = (
            "its graph had saved weights that a step has changed since",
            syntax.name_of(syntax.receiver(site.node)),
        )
        return FactMessage(
            "GraphReused", site, measured, how="persistent-write", name=name, second=current.site
        )

    def silent(self, current: Pass) -> FactMessage | None:
        """Before a backward: old nodes that raise nothing, though their weights have moved on."""
        run, graph = self._run, current.graph
        if not graph.marks:
            self._streaks.pop(current.site, None)
            return None
        old = [
            n for n, m in graph.marks.items() if m.visit.site is current.site and m.visit.steps < run.steps
        ]
        if not old:
            if any(mark.visit.steps < run.steps for mark in graph.marks.values()):
                self._streaks.pop(current.site, None)
            return None
        sizes = self._streaks.setdefault(current.site, [])
        if len(sizes) >= _STREAK:
            return None
        sizes.append(len(old))
        stale = [node for node in old[:64] if self._has_moved_on(current, node)]
        casts = [
            node for node in stale if graphs.kind(node) == "tocopy" and graph.stamps[node].operation != "to"
        ]
        if casts and self._modes.autocast and self._modes.autocast_since < run.last_step:
            step = next(leaf.stepped_at for leaf in run.leaves(graph.variables) if leaf.stepped_at)
            measured = "a forward pass used weights that were cast before the last step"
            return FactMessage("StaleAutocast", self._modes.autocast.node(("autocast",)), measured, step=step)
        if len(sizes) < _STREAK or not stale:
            return None
        if sizes[0] < sizes[1] < sizes[2]:
            measured = f"each backward ran through more old nodes: {', '.join(map(str, sizes))}"
        elif graph.marks[stale[0]].visit.retained or any(graphs.kind(node) in _COPYING for node in stale):
            measured = f"{counted(len(sizes) + 1, 'backward call')} used values from before the first step"
        else:
            return None
        return self.fact(current, stale[0], measured)

    def _has_moved_on(self, current: Pass, node: Node) -> bool:
        made = graphs.stamp_of(node).clock or current.graph.marks[node].visit.clock
        return any(leaf.last_step > made for leaf in self._run.leaves(graphs.Graph([node]).variables))

    def fact(self, current: Pass, node: Node, measured: str) -> FactMessage:
        graph = current.graph
        earlier = graph.marks[node].visit
        older = (n for n in graph.above(node) if graph.stamps[n].clock < earlier.clock)
        old = [node, *(n for n in older if n in graph.marks or graph.stamps[n].clock)]
        old += [n for n in graph.above(old[-1]) if _follows(graph.stamps[n], earlier, current.site)]
        carrier, stamp = old[-1], graph.stamps[old[-1]]
        site: Place
        site, name = valueflow.storing_statement(stamp.stack) if stamp.stack else (earlier.site, "")
        if self._is_one_of_many_derivatives(current, earlier):
            site, how = earlier.site, "shared"
        elif (
            self.is_from_earlier_iteration(current, node)
            and stamp.stack
            and not self._takes_turns(current, earlier)
        ):
            how = _how_carried(current, carrier, earlier)
            if getattr(parametrize, "_cache_enabled", 0) and how == "computed-once":
                site = next(iter(valueflow.mentions_anywhere(self._run.locator.user_files, ".cached")), site)
            elif how == "carried" and isinstance(site, ast.Expr):
                how = "uncleared"
            elif stamp.entry and (made := _distribution_of(stamp.stack[0], stamp.entry)):
                how, site, name = "computed-once", made, syntax.name_of(made.targets[0])
            elif how == "persistent-write":
                site, name = stamp.stack[0].node, syntax.name_of(syntax.receiver(stamp.stack[0].node))
        else:
            site, how = self._within_iteration(current, carrier, earlier, name)
        holder, is_tuple = self._holder(current, site, name) if how == "carried" else ("", False)
        return FactMessage(
            "GraphReused",
            site,
            measured,
            how=how,
            name=name,
            first=earlier.site,
            second=current.site,
            retained=earlier.retained,
            holder=holder,
            only_route=self._is_only_route(current, carrier) if how == "computed-once" else None,
            is_tuple=is_tuple,
        )

    def _is_one_of_many_derivatives(self, current: Pass, earlier: Visit) -> bool:
        """Rows of a Jacobian, or products with a Hessian: nothing has changed, so the graph is to be kept."""
        is_same_call = earlier.site is current.site and not current.accumulates and not earlier.retained
        has_changed = self._run.steps > earlier.steps or any(leaf.written_after for leaf in current.leaves)
        return is_same_call and not has_changed and all(leaf.born < earlier.clock for leaf in current.leaves)

    def _takes_turns(self, current: Pass, earlier: Visit) -> bool:
        """One backward call in a loop over several networks, each with its own optimizer."""
        optimizers = {holder for leaf in current.leaves for holder in leaf.optimizers}
        have_stepped = {holder.last_step > earlier.clock for holder in optimizers}
        return earlier.site is current.site and len(have_stepped) == 2

    def _holder(self, current: Pass, store: Place, name: str) -> tuple[str, bool]:
        """An expression for the carried value at the backward call, and whether it is a tuple."""
        if not isinstance(store, ast.AST) or current.site is None:
            return "", False
        locator, suffix = self._run.locator, "." + name.partition(".")[2]
        is_local = syntax.scope(store) is syntax.scope(current.site.node)
        frames = [frame for frame in outwards(sys._getframe()) if locator.is_user(frame.f_code)]
        found = [
            (expression, not variables.is_a(value, Tensor))
            for expression, value in variables.held(frames[:1], locator)
            if (expression == name if is_local else expression.endswith(suffix))
        ]
        if len(found) == 1:
            return found[0]
        outside = (value for expression, value in variables.held(frames[1:], locator) if expression == name)
        return name if is_local else "", variables.is_a(next(outside, None), (tuple, list))

    def _is_only_route(self, current: Pass, carrier: Node) -> bool:
        graph = current.graph
        fresh = (node for node in graph.stamps if node not in graph.marks and node is not carrier)
        elsewhere = {
            id(getattr(child, "variable", None)) for node in fresh for child in graphs.children(node)
        }
        beneath = graphs.Graph([carrier]).variables
        return any(
            self._run.leaf(variable).optimizers and id(variable) not in elsewhere for variable in beneath
        )

    def _within_iteration(self, current: Pass, carrier: Node, earlier: Visit, name: str) -> tuple[Place, str]:
        """A loss whose step passes over what made the shared value should have detached it."""
        run, graph = self._run, current.graph
        user = None
        if run.steps > earlier.steps:
            sources = run.leaves(graphs.Graph([carrier]).variables)
            optimizers = {holder for leaf in sources for holder in leaf.optimizers}
            if not any(leaf.last_step > earlier.clock for leaf in sources):
                user = graph.marks[carrier].consumer if carrier in graph.marks else None
            elif any(h not in optimizers for leaf in run.leaves(graph.variables) for h in leaf.optimizers):
                user = graph.stamps.get(graph.consumers[carrier])
        elif not self._is_only_route(current, carrier):  # a second forward pass learns from the first
            user = graph.stamps.get(graph.consumers[carrier])
        if user is None or not user.stack:
            return earlier.site, "shared"
        return _use_of(user, name), "undetached"


def _follows(stamp: Stamp, backward: Visit, again: CallSite | None) -> bool:
    """It ran after that backward and in the same iteration, as in `x = cat([x[1:], prediction])`."""
    site, call = stamp.site, backward.site
    if (
        site is None
        or call is None
        or call is not again
        or syntax.scope(site.node) is not syntax.scope(call.node)
    ):
        return False
    return stamp.clock > backward.clock and site.position.line > syntax.end(call.statement)[0]


def _distribution_of(density: CallSite, method: str) -> ast.Assign | None:
    """A distribution keeps what it derives from its parameters. Where was one made that outlives the loop?"""
    made = valueflow.last_assignment(syntax.receiver([*density.calls(method), density.node][0]))
    loop = syntax.enclosing(density.node, ast.For, ast.While)
    return made if made and loop and loop not in list(syntax.lineage(made)) else None


def _how_carried(current: Pass, carrier: Node, earlier: Visit) -> str:
    stamp = current.graph.stamps[carrier]
    mark = current.graph.marks.get(carrier)
    if any(site.last_run < earlier.clock for site in stamp.stack):
        return "computed-once"
    is_total = mark is not None and (mark.consumer is None or mark.consumer.operation in optable.SCALING)
    if stamp.operation in optable.ADDING and is_total:
        return "running-loss"
    return "persistent-write" if stamp.in_place else "carried"


def _use_of(user: Stamp, name: str) -> ast.AST:
    """The mention of the shared value in the call that brought it into a loss."""
    calls = [site.node for site in user.stack if site.function not in _LAYER_FUNCTIONS] or [
        user.stack[0].node
    ]
    for call in calls:
        for node in syntax.within(call, ast.expr):
            if name and syntax.name_of(node) == name:
                return node
    arguments = getattr(calls[0], "args", [])
    return arguments[0] if len(arguments) == 1 else calls[0]
