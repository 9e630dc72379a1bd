"""Leaves whose only gradient comes from a penalty on themselves, which hides that a cut starves them."""

from __future__ import annotations

from ..core import graphs, optable
from ..core.graphs import Graph, Node
from ..core.leaves import LeafRecord
from ..core.passes import Pass
from ..core.recording import Recording, Schedule


class Penalties:
    def __init__(self, run: Recording) -> None:
        self._run = run
        self._schedule = Schedule(first=64)
        self._suspects: set[LeafRecord] = set()
        self._latest: list[LeafRecord] = []

    def starting(self, current: Pass) -> None:
        if current.leaves == self._latest and not self._suspects:
            return
        self._latest = current.leaves
        new = [leaf for leaf in current.leaves if not leaf.reached and leaf.optimizers]
        if not new and (self._suspects.isdisjoint(current.leaves) or not self._schedule.due(current.site)):
            return
        informed = set(self._run.leaves(Graph(_meeting_data(current.graph)).variables))
        for leaf in (*new, *self._suspects.intersection(current.leaves)):
            leaf.penalised = bool(informed) and leaf not in informed
        self._suspects = {leaf for leaf in (*new, *self._suspects) if leaf.penalised}


def _meeting_data(graph: Graph) -> list[Node]:
    """The nodes that take in data, and those that do more than add to what came of data."""
    users = graph.users()
    meeting = [node for node, stamp in graph.stamps.items() if stamp.has_data]
    reached, seen = list(meeting), set(meeting)
    for node in reached:
        reached += (fresh := [user for user in users.get(node, ()) if user not in seen])
        seen.update(fresh)
    return [node for node in reached if graph.stamps[node].has_data or not _is_sum(graph, node)]


def _is_sum(graph: Graph, node: Node) -> bool:
    operation = graph.stamps[node].operation
    return operation in optable.LINEAR and (operation in optable.ADDING or len(graphs.children(node)) == 1)
