"""Follows the single numbers that get a name, and the results that no statement reads, until a backward."""

from __future__ import annotations

import ast

from torch import Tensor

from ..core import graphs, syntax, valueflow
from ..core.cuts import Cuts
from ..core.graphs import Graph, Stamp
from ..core.leaves import LeafRecord
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sites import CallSite, Stack
from .loss_graphs import OperationRecord, top_of

_KEPT = 64  # operations at each place
_COPIES = 4  # of the graph of a single number


class ResultRecord:
    """All that one statement has computed."""

    steps = 0
    after_backward = -1  # how many had run when it was last computed
    after_step = 0  # likewise, when its graph was last copied
    is_differentiated = False
    is_behind_cut = False
    backward: CallSite | None = None  # the next after that copy, in the same step
    root: Stamp | None = None  # of that backward

    def __init__(self, depth: int, is_unread: bool) -> None:
        self.depth, self.is_unread = depth, is_unread
        self.stamps: list[Stamp] = []  # the first few, and the latest
        self.operations: list[OperationRecord] = []

    @property
    def is_unused(self) -> bool:
        is_used = self.is_differentiated or any(stamp.differentiated for stamp in self.stamps)
        return bool(self.operations) and not is_used and not self.is_behind_cut


class UnusedResults:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self.by_site: dict[CallSite, ResultRecord] = {}
        self._by_stack: dict[Stack, ResultRecord | None] = {}
        self._awaiting: set[ResultRecord] = set()  # the next backward

    def computed(self, stamp: Stamp, output: Tensor) -> None:
        """Notes a result, at a place whose results no backward has gone through so far."""
        if stamp.stack not in self._by_stack:
            self._by_stack[stamp.stack] = self._record_for(stamp.stack)
        run, record = self._run, self._by_stack[stamp.stack]
        if record is None or record.is_differentiated or not (record.is_unread or output.numel() == 1):
            return
        if record.stamps and record.stamps[-1].differentiated:
            record.is_differentiated, record.stamps, record.operations = True, [], []
            return
        record.steps += record.after_backward != run.backwards
        record.after_backward = run.backwards
        record.stamps[_KEPT:] = [stamp]
        # A call of a layer may take many operations, of which the last has all the others behind it.
        if len(record.stamps) <= (_KEPT if record.is_unread else _COPIES) and record.steps <= _COPIES:
            node = graphs.node_of(output)
            record.operations = top_of(run, Graph([node]), node) if node else record.operations
            record.after_step, record.backward, record.root = run.steps, None, None
            self._awaiting.add(record)

    def _record_for(self, stack: Stack) -> ResultRecord | None:
        """The record of the statement that ends up with the value, outside any function that returns it."""
        for index, site in enumerate(stack):
            statement = site.statement
            if getattr(statement, "value", None) is not site.node:
                return None
            places = syntax.targets(statement) if isinstance(statement, ast.Assign) else []
            reads = valueflow.reads_of(places[0]) if len(places) == 1 else []
            if any(isinstance(one, ast.Return) for one in (statement, *map(syntax.parent, reads))):
                continue
            if len(places) != 1 and not (isinstance(statement, ast.Expr) and site.function == "forward"):
                return None
            is_unread = not reads and all(isinstance(place, ast.Name) for place in places)
            return self.by_site.setdefault(site, ResultRecord(len(stack) - index, is_unread))
        return None

    def starting(self, current: Pass) -> None:
        while self._awaiting:
            record = self._awaiting.pop()
            if record.after_step == self._run.steps:
                record.backward, record.root = current.site, next(iter(current.graph.stamps.values()), None)
                leaves: set[LeafRecord] = {leaf for one in record.operations for leaf in one.leaves}
                cuts = self._cuts.among(current.taint | current.terms)
                record.is_behind_cut = not record.is_unread and any(leaves <= cut.leaves for cut in cuts)
