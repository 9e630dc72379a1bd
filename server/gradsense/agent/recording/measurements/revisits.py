"""A backward that runs into an older graph: finds the tensor that led there, and what held it."""

from __future__ import annotations

import ast
import sys
from itertools import islice

from torch import Tensor
from torch.nn.utils import parametrize

from ...counting import SETTLED
from ..core import graphs, optable, syntax, valueflow, variables
from ..core.graphs import Graph, Node, Stamp, Visit
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import FactMessage, Incident, Message, Place
from ..core.sites import CallSite
from ..core.tracebacks import FREED
from ..hooks.modes import Modes

_COPYING = optable.words("cat stack add sub clone tocopy mean sum neg")  # save nothing, so never raise
_LAYER_FUNCTIONS = ("forward", "__call__")
_MOST_ENTRIES = 4  # into one old graph


class Revisits:
    def __init__(self, run: Recording, modes: Modes) -> None:
        self._run, self._modes = run, modes
        self._streaks: dict[CallSite | None, list[int]] = {}

    def freed(self, current: Pass) -> Incident | None:
        """The revisits behind the error "backward through the graph a second time"."""
        graph, hooks = current.graph, self._run.saved_tensor_hooks
        spent = [node for node, mark in graph.marks.items() if not mark.visit.retained]
        emptied = (node for node in spent if any(FREED in error for _, error in graphs.saved(node, hooks)))
        entries: dict[Node, Node] = {}
        for node in list(islice(emptied, 16 * _MOST_ENTRIES)) or spent[:1]:
            entries.setdefault(_entry(current, node), node)
        items = [self._revisit(current, n, error="freed") for n in islice(entries.values(), _MOST_ENTRIES)]
        return Incident(items[0]["store"]["site"], revisits=items) if items else None

    def modified(self, current: Pass, node: Node) -> list[Json]:
        """The revisits that brought `node`, whose saved tensor was changed, from an earlier iteration."""
        graph, run = current.graph, self._run
        if self._is_from_earlier_iteration(current, node):
            return [self._revisit(current, node, error="modified")]
        # No backward has seen it, but it may have been written into a tensor that outlived its iteration.
        since = run.previous_at.get(current.site, 0)
        for entry in graph.above(node):
            stamp = graph.stamps[entry]
            if stamp.in_place and stamp.site and 0 < stamp.clock < since:
                item = {"first": {}, "later": current.visit.as_json(), "store": _write(stamp.site)}
                leaves = self._leaves(current, entry, graph.stamps[node].clock)
                return [{**item, **leaves, "is_next_iteration": True, "error": "modified"}]
        return []

    def silent(self, current: Pass) -> Message | None:
        """Looks, before a backward, for old nodes that will not raise though their weights have moved on."""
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
        if len(sizes) >= SETTLED:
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
        if len(sizes) < SETTLED or not stale:
            return None
        has_copies = any(graphs.kind(node) in _COPYING for node in stale)
        item = self._revisit(current, stale[0], calls=len(sizes), old_nodes=sizes, has_copies=has_copies)
        return Incident(item["store"]["site"], revisits=[item])

    def _has_moved_on(self, current: Pass, node: Node) -> bool:
        made = graphs.stamp_of(node).clock or current.graph.marks[node].visit.clock
        return any(leaf.last_step > made for leaf in self._run.leaves(Graph([node]).variables))

    def _is_from_earlier_iteration(self, current: Pass, node: Node) -> bool:
        mark = current.graph.marks.get(node)
        if mark is None:
            return False
        stamp = current.graph.stamps[node]
        is_older = 0 < stamp.clock < self._run.previous_at.get(current.site, 0)
        return is_older or mark.visit.site is current.site or _loop_went_round(mark.visit.site, current.site)

    def _revisit(self, current: Pass, node: Node, **seen: object) -> Json:
        """A `Revisit` by which the backward has come to this node of an earlier one."""
        graph = current.graph
        earlier, entry = graph.marks[node].visit, _entry(current, node)
        stamp, mark = graph.stamps[entry], graph.marks.get(entry)
        is_next_iteration = bool(stamp.stack) and self._is_from_earlier_iteration(current, node)
        precedes_loop = is_next_iteration and any(site.last_run < earlier.clock for site in stamp.stack)
        site: Place
        site, name = valueflow.storing_statement(stamp.stack) if stamp.stack else (earlier.site, "")
        store: Json = {"site": site, "name": name}
        holder = ""
        if precedes_loop and getattr(parametrize, "_cache_enabled", False):
            store["site"] = next(
                iter(valueflow.mentions_anywhere(self._run.locator.user_files, ".cached")), site
            )
        elif is_next_iteration and stamp.entry and (made := _distribution_of(stamp.stack[0], stamp.entry)):
            store, precedes_loop = {"site": made, "name": syntax.name_of(made.targets[0])}, True
        elif is_next_iteration and not precedes_loop:
            is_total = mark and (mark.consumer is None or mark.consumer.operation in optable.SCALING)
            if stamp.operation in optable.ADDING and is_total:
                store["is_sum"] = True
            elif stamp.in_place:
                store = _write(stamp.stack[0])
            elif isinstance(site, ast.Expr):
                store["how"] = "container"
            else:
                holder, store["is_tuple"] = self._holder(current, site, name)
        return {
            "first": _call(earlier, mark.consumer if mark else None, name),
            "later": _call(current.visit, graph.stamps.get(graph.consumers[entry]), name),
            "store": store,
            **self._leaves(current, entry, earlier.clock),
            "is_next_iteration": is_next_iteration,
            "precedes_loop": precedes_loop,
            "holder": holder,
            "discarded_detach": stamp.discarded_detach,
            **seen,
        }

    def _leaves(self, current: Pass, entry: Node, since: int) -> dict[str, set[LeafRecord]]:
        run, graph = self._run, current.graph
        fresh = (node for node in graph.stamps if node not in graph.marks and node is not entry)
        ends = (getattr(child, "variable", None) for node in fresh for child in graphs.children(node))
        by_hand = {leaf for leaf in run.leaves(graph.variables) if leaf.written_after}
        behind = set(run.leaves(Graph([entry]).variables))
        reached = run.leaves(end for end in ends if isinstance(end, Tensor))
        return {
            "parameters": behind,
            "elsewhere": {leaf for leaf in reached if leaf.optimizers or leaf in behind},
            "updated_between": by_hand | {leaf for leaf in run.registry.leaves if leaf.last_step > since},
        }

    def _holder(self, current: Pass, store: Place, name: str) -> tuple[str, bool]:
        """An expression for the carried value at the backward call, and whether it is a tuple."""
        if not isinstance(store, ast.AST) or current.site is None:
            return "", False
        locator, suffix = self._run.locator, "." + name.partition(".")[2]
        is_local = syntax.scope(store) is syntax.scope(current.site.node)
        frames = list(locator.user_frames(sys._getframe()))
        found = [
            (expression, not variables.is_a(value, Tensor))
            for expression, value in variables.held(frames[:1], locator)
            if (expression == name if is_local else expression.endswith(suffix))
        ]
        if len(found) == 1:
            return found[0]
        outside = (value for expression, value in variables.held(frames[1:], locator) if expression == name)
        return name if is_local else "", variables.is_a(next(outside, None), (tuple, list))


def _entry(current: Pass, node: Node) -> Node:
    """The last old node on the way from this marked one up to the loss."""
    graph = current.graph
    earlier = graph.marks[node].visit
    older = (n for n in graph.above(node) if graph.stamps[n].clock < earlier.clock)
    old = [node, *(n for n in older if n in graph.marks or graph.stamps[n].clock)]
    old += [n for n in graph.above(old[-1]) if _follows(graph.stamps[n], earlier, current.site)]
    return old[-1]


def _call(visit: Visit, user: Stamp | None, name: str) -> Json:
    """A `BackwardCall`. `user` is the operation by which its loss takes in the tensor called `name`."""
    return {**visit.as_json(), "use": _use_of(user, name) if user and user.stack else None, "use_name": name}


def _write(site: CallSite) -> Json:
    return {"site": site, "how": "write", "name": syntax.name_of(syntax.receiver(site.node))}


def _loop_went_round(earlier: CallSite | None, later: CallSite | None) -> bool:
    """Whether, within one loop, the later call stands above the earlier or on the other arm of its `if`."""
    if earlier is None or later is None or syntax.scope(earlier.node) is not syntax.scope(later.node):
        return False
    before, after = list(syntax.lineage(earlier.node)), list(syntax.lineage(later.node))
    common = [node for node in before if node in after]
    if not any(isinstance(node, (ast.For, ast.While)) for node in common):
        return False
    otherwise = set(common[0].orelse if isinstance(common[0], ast.If) else ())
    is_other_arm = otherwise.isdisjoint(before) != otherwise.isdisjoint(after)
    return is_other_arm or syntax.start(later.node) < syntax.start(earlier.node)


def _follows(stamp: Stamp, backward: Visit, again: CallSite | None) -> bool:
    """Whether it ran after that backward and in the same iteration, as in `x = cat([x[1:], prediction])`."""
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
    """The assignment that made a distribution outside the loop in which it is used."""
    # A distribution keeps what it derives from its parameters.
    made = valueflow.last_assignment(syntax.receiver([*density.calls(method), density.node][0]))
    loop = syntax.enclosing(density.node, ast.For, ast.While)
    return made if made and loop and loop not in list(syntax.lineage(made)) else None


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
