"""Operations behind which a module, or all that a term gives it, is only round-off or has died."""

from __future__ import annotations

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import torch

from ...counting import SETTLED, counted, listing
from ..core import graphs, optable, tensors
from ..core.graphs import Graph, Node, Stamp
from ..core.health import FAINT, VANISHED
from ..core.leaves import LeafRecord
from ..core.optable import words
from ..core.passes import Pass
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..hooks.graph_nodes import SQUASHING, NodeHooks, Result
from ..measurements.terms import terms_of

_FLAT = words("relu threshold clamp clampmin clampmax hardtanh hardsigmoid hardswish gelu silu elu softplus")
_COASTING = 10  # steps for which momentum carries weights on, and may yet revive them
_RATIO = 1e-4  # what the epsilon in `w / (w.sum() + eps)` may let through


class DeadRoute:
    exams = 0  # it was dead in so many, and alive in none since

    def __init__(self, stamp: Stamp, why: str, backward: CallSite | None, step: int) -> None:
        self.stamp, self.why, self.backward, self.first_step = stamp, why, backward, step
        self.last_step = step
        self.is_constant = False  # the operation is so for any values, and not only for these
        self.lost: dict[str, set[LeafRecord]] = {}  # by term: the leaves that it reaches in no other way


class DeadRoutes:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._routes: dict[CallSite, DeadRoute] = {}
        self._falls = Schedule(first=4)
        self._examined: set[CallSite | None] = set()  # the backward calls since a gradient last fell silent

    def wants(self, current: Pass, is_due: bool) -> bool:
        """Whether every node of this backward should be measured."""
        if current.nested or not current.accumulates:
            return False
        if self._run.has_fallen_silent:
            self._run.has_fallen_silent = False
            if self._falls.due():
                self._examined.clear()
        is_suspect = is_due and any(route.backward is current.site for route in self._routes.values())
        return is_suspect or ((is_due or bool(self._run.steps)) and current.site not in self._examined)

    def examine(self, current: Pass, watch: NodeHooks) -> None:
        run, graph = self._run, current.graph
        self._examined.add(current.site)
        dead = dict(_dead_nodes(graph, watch))
        earlier = {site: route for site, route in self._routes.items() if route.backward is current.site}
        self._routes = {site: route for site, route in self._routes.items() if site not in earlier}
        if not dead or current.site is None:
            return
        by_site: dict[CallSite, list[Node]] = defaultdict(list)
        for node, (stamp, _, _) in dead.items():
            if stamp.site is not None:
                by_site[stamp.site].append(node)
        lost: dict[CallSite, dict[str, set[LeafRecord]]] = defaultdict(dict)
        terms = current.named_terms or terms_of(current, [""] * len(current.outputs))
        for (name, _), summands in terms.items():
            open_nodes, met = _walk((summand.node for summand in summands), dead)
            alive = set(run.leaves(node.variable for node in open_nodes if hasattr(node, "variable")))
            for site, nodes in by_site.items():
                behind = set(run.leaves(Graph(met.intersection(nodes)).variables)) - alive
                if behind:
                    lost[site][name] = behind
        for site, by_term in lost.items():
            stamp, why, is_constant = dead[by_site[site][0]]
            route = self._routes[site] = earlier.get(site) or DeadRoute(stamp, why, current.site, run.steps)
            route.is_constant, route.last_step = is_constant, run.steps
            route.lost = by_term if current.named_terms or not route.lost else route.lost
            route.exams += 1
            run.want_terms()  # for the next examination

    def source_of(self, leaf: LeafRecord) -> Stamp | None:
        lost = (route for route in self._routes.values() if any(leaf in own for own in route.lost.values()))
        return next((route.stamp for route in lost), None)

    def facts(self, _: bool) -> Iterator[FactMessage | None]:
        for route in list(self._routes.values()):
            yield self._starving(route) or self._dead_term(route)

    def _starving(self, route: DeadRoute) -> FactMessage | None:
        """The fact for a dead route that is the only way to the modules behind it."""
        behind = {leaf for leaves in route.lost.values() for leaf in leaves if not leaf.is_explained}
        faint = self._whole_modules(leaf for leaf in behind if leaf.health.is_always_faint)
        if faint and route.why != "flat" and faint[0].health.steps >= SETTLED:
            measured = f"their gradient was negligible in {counted(faint[0].health.steps, 'step')}"
            return self._fact(route, faint, measured, blames=True)
        stopped = self._whole_modules(
            leaf for leaf in behind if leaf.health.has_stopped and leaf.health.silent > _COASTING
        )
        # With no gradient anywhere, a flat operation is most likely a margin that has been met.
        if stopped and route.why != "round-off" and (route.why == "saturated" or stopped[0].health.is_alone):
            health = stopped[0].health
            measured = f"they had a gradient at first, and none in the last {counted(health.silent, 'step')}"
            return self._fact(route, stopped, measured, blames=True, since=health.silent_since)
        return None

    def _dead_term(self, route: DeadRoute) -> FactMessage | None:
        """The fact for a dead route of one term, whose modules other terms still train."""
        # A term that is at its minimum also gives nothing, and is left alone.
        is_saturated = route.why == "saturated" and not route.first_step and route.last_step >= 2
        if route.exams < 2 or not (route.is_constant or is_saturated):
            return None
        for name, leaves in route.lost.items():
            trained = (
                leaf for leaf in leaves if not leaf.is_explained and (leaf.optimizers or leaf.is_parameter)
            )
            if modules := self._whole_modules(trained):
                for leaf in modules:
                    leaf.dead_terms += (name,)
                names = listing(self._run.registry.names(modules))
                calls = counted(route.exams, "backward call")
                measured = f"this term gave {names} next to nothing in each of {calls} examined"
                return self._fact(route, modules, measured, blames=False, term=name)
        return None

    def _whole_modules(self, leaves: Iterable[LeafRecord]) -> list[LeafRecord]:
        """The leaves, without those of a layer that trains in part, as one whose bias a norm cancels."""
        chosen = set(leaves)
        others = (leaf for leaf in self._run.registry.leaves if leaf.reached and leaf not in chosen)
        partial = {leaf.layer for leaf in others if leaf.layer and not leaf.layer.has_layers}
        return sorted((leaf for leaf in chosen if leaf.layer not in partial), key=lambda leaf: leaf.born)

    def _fact(
        self, route: DeadRoute, leaves: list[LeafRecord], measured: str, blames: bool, **fields: object
    ) -> FactMessage:
        stamp, why = route.stamp, route.why
        for leaf in leaves if blames else ():
            leaf.cut, leaf.is_explained, leaf.is_round_off = stamp.site, True, why == "round-off"
        sizes = filter(math.isfinite, filter(None, tensors.numbers(stamp.input_range)))
        fact = FactMessage(
            "ZeroGradient",
            stamp.site,
            measured,
            operation=optable.plain_name(stamp.operation),
            saturated=why == "saturated",
            largest_input=max(map(abs, sizes), default=0.0),
            starved=self._run.registry.names(leaves),
            why="round-off" if why == "round-off" else "flat",
            faint=True,
            **fields,
        )
        fact.explains = leaves if blames else ()
        return fact


def _dead_nodes(graph: Graph, watch: NodeHooks) -> Iterator[tuple[Node, tuple[Stamp, str, bool]]]:
    """The nodes that pass on nothing of what should have come, each with the operation to blame and why."""
    givers: dict[Node, list[tuple[Node, float]]] = defaultdict(list)
    for at_node in watch.gradients_by_node:
        node, stamp, kind = at_node.node, graph.stamps[at_node.node], graphs.kind(at_node.node)
        received, passed = (math.hypot(*filter(None, sizes)) for sizes in (at_node.received, at_node.passed))
        given = givers.pop(node, [])
        if len(given) > 1 and any(size is not None for size in at_node.received):
            latest = max((giver for giver, _ in given), key=lambda giver: graph.stamps[giver].clock)
            largest = max(size for _, size in given)
            is_constant = graphs.kind(latest) == "div" and _are_alike(
                map(watch.results.get, (node, *dict(given)))
            )
            limit = max(_RATIO, 2 * torch.finfo(watch.results[latest].dtype).eps) if is_constant else FAINT
            if received < limit * largest:
                yield node, (graph.stamps[latest], "round-off", is_constant)
                continue
        if received > VANISHED and passed < FAINT * received and at_node.passed[:1] != [None]:
            if kind == "softmax" and _is_over_one(node, watch.results.get(node)):
                yield node, (stamp, "round-off", True)
            elif kind in SQUASHING:
                yield node, (stamp, "saturated", False)
            elif kind in _FLAT and not _is_hinge(graph, node):
                yield node, (stamp, "flat", False)
        for (child, _), size in zip(node.next_functions, at_node.passed):
            if size and size > VANISHED:
                givers[child].append((node, size))


def _are_alike(results: Iterable[Result | None]) -> bool:
    """Whether all have one size, so that nothing was reduced, as where `w.sum(-1)` adds up one element."""
    sizes = {result and result.shape.numel() for result in results}
    return len(sizes) == 1 and None not in sizes


def _is_over_one(softmax: Node, result: Result | None) -> bool:
    dimension = ctypes.c_int64(softmax._saved_dim).value  # torch shows a negative one as unsigned
    return result is not None and (not result.shape or result.shape[dimension] == 1)


def _is_hinge(graph: Graph, node: Node) -> bool:
    return optable.PENALISING.issuperset(
        graph.stamps[user].operation for user in graph.above(graph.consumers[node])
    )


def _walk(roots: Iterable[Node], dead: dict[Node, tuple[Stamp, str, bool]]) -> tuple[list[Node], set[Node]]:
    """The nodes that the roots reach by way of no dead one, and the dead ones that they meet."""
    queue, met = list(dict.fromkeys(filter(None, roots))), set()
    seen = set(queue)
    for node in queue:
        if node in dead:
            met.add(node)
        else:
            queue += (fresh := [child for child in graphs.children(node) if child not in seen])
            seen.update(fresh)
    return queue, met
