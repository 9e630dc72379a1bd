"""The backwards of a root that certainly run into the graph of an earlier one."""

import ast
import re
from collections.abc import Iterator

from gradsense.findings import Span
from gradsense.flow.export.holders import before_handing_on, holder_expression, holding_store, use_in
from gradsense.flow.export.numbering import RootNumbering, backward_call
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, Node, ancestors, certainly_reached, union
from gradsense.flow.log import LoggedBackward, LoggedStore
from gradsense.flow.places import Site, compatible, nested, repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.trace import SETTLED
from gradsense.trace.revisits import BackwardCall, Revisit
from gradsense.trace.stores import Store


def export(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[Revisit]:
    for first, later in run.log.revisits:
        updated = usage.changed_between(first.reached | later.reached, first.site, later.site)
        # A retained graph in which nothing has changed is as good as new.
        if (first.retains and not updated) or _may_retain(first) or not _certainly_meets(later, first):
            continue
        meeting = _Meeting(run, numbering, first, later, updated)
        both_happen = meeting.is_next_iteration or nested(first.site.guard, later.site.guard)
        if both_happen and not run.is_guessing(first.site.guard + later.site.guard):
            for tensor, consumer in meeting.frontier():
                if tensor.sure or tensor.live > OPAQUE:
                    yield meeting.revisit(tensor, consumer)


def _may_retain(backward: LoggedBackward) -> bool:
    """Whether `retain_graph` is undecided: it is computed, or is passed on the other arm of a branch."""
    site = backward.site
    if backward.retains is not False or not site.guard:
        return backward.retains is None
    return any(
        other.retains is not False and other.site.loops == site.loops
        for node in backward.came_from
        for other in node.passes
        if not compatible(other.site.guard, site.guard)
    )


def _certainly_meets(later: LoggedBackward, first: LoggedBackward) -> bool:
    """Whether `later` reaches a node of `first`, however the undecided branches go, if both happen."""

    def goal_of(node: Node) -> int:
        return -1 if first in node.passes and node.holds and node.sure and not node.condition else 0

    guard = (*later.site.guard, *first.site.guard)
    return bool(certainly_reached(later.root, guard, goal_of, through_unknown=False))


class _Meeting:
    """Two backwards with nodes in common. `updated` has the leaves that change between them."""

    def __init__(
        self, run: Run, numbering: RootNumbering, first: LoggedBackward, later: LoggedBackward, updated: int
    ) -> None:
        self._run, self._numbering = run, numbering
        self._first, self._later, self._updated = first, later, updated
        self._depth = repeating_loop(first.site.loops, later.site.loops)
        self.is_next_iteration = self._depth is not None or first.site.node is later.site.node

    def frontier(self) -> Iterator[tuple[Node, Node]]:
        """The old tensors by which the later one comes into the first one's graph, and what consumed each."""
        first, later = self._first, self._later
        for node, consumer in later.came_from.items():
            while consumer.site is None and later.came_from[consumer] is not consumer:
                consumer = later.came_from[consumer]
            is_entry = node is later.root or not self._is_old(consumer.site)
            if is_entry and node.holds and self._is_old(node.site):
                behind = ancestors(node, lambda _, parent: parent.holds)
                if any(first in old.passes and old.holds for old in behind):
                    yield node, consumer

    def _is_old(self, site: Site | None) -> bool:
        depth, loops = self._depth, self._later.site.loops
        if site is None:
            return False
        if site.time <= self._first.site.time:
            return True
        if depth is None:
            return False
        if len(site.loops) > depth and site.loops[depth][0] != loops[depth][0]:
            return site.loops[:depth] != loops[:depth]  # a generator made it for the later pass
        return site.loops[: depth + 1] != loops[: depth + 1]

    def revisit(self, tensor: Node, consumer: Node) -> Revisit:
        assert tensor.site is not None
        run, first, later, numbered = self._run, self._first, self._later, self._numbering.of
        loop = None if self._depth is None else first.site.loops[self._depth][0]
        precedes_loop = loop is not None and all(entry[0] != loop for entry in tensor.site.loops)
        used_at = later.site if consumer is tensor else consumer.site or later.site
        store = holding_store(run, tensor, used_at, first, later)
        if store and precedes_loop:
            origin = before_handing_on(run, store, tensor)
            kept = _store(origin, origin.site.statement_span, not _is_set_only_at_construction(store))
        elif store and store.how == "write":
            kept = _store(store, tensor.site.span, not _is_written_like_a_weight(store, tensor))
        elif store:
            adds = tensor.op in ("add", "sub") and consumer.op in ("add", "sub")
            is_sum = adds and (store.data.scalar or tensor is first.root)
            kept = _store(store, store.site.statement_span, True)._replace(is_sum=is_sum)
        else:
            kept = Store(tensor.site.statement_span, may_be_reset=True)
        names = [spelling(other.target) for other in run.log.stores if other.node.may_be(tensor)]
        if names and not self.is_next_iteration:
            kept = kept._replace(name=names[-1])
        fresh = ancestors(later.root, lambda _, n: n.live and n is not tensor and first not in n.passes)
        stepped = self._stepped_after()
        trained = tensor.live | stepped
        return Revisit(
            _call(first, tensor, names),
            _call(later, tensor, names),
            kept,
            numbered(tensor.live),
            elsewhere=numbered(union(node.live for node in fresh if node.op == "leaf") & trained),
            updated_between=numbered(self._updated),
            updated_after=numbered(stepped),
            is_next_iteration=self.is_next_iteration,
            precedes_loop=precedes_loop,
            error="" if first.retains else "freed",
            calls=SETTLED if self.is_next_iteration else 1,
            discarded_detach=next((at.span for n, at in run.log.idle_detaches if n.may_be(tensor)), None),
            holder=holder_expression(store, first.site) if store and store.how in _NAMED else "",
        )

    def _stepped_after(self) -> int:
        site = self._later.site
        steps = (e for e in self._run.log.events if e.kind == "step" and e.site.time > site.time)
        return self._later.reached & union(step.leaves for step in steps if step.site.loops == site.loops)


_NAMED = ("variable", "attribute")


def _call(backward: LoggedBackward, tensor: Node, names: list[str]) -> BackwardCall:
    use, name = use_in(backward, tensor, names) or (None, "")
    return backward_call(backward)._replace(use=use, use_name=name)


def _store(store: LoggedStore, site: Span, may_be_reset: bool) -> Store:
    return Store(site, store.how, spelling(store.target), store.in_tuple, may_be_reset=may_be_reset)


def _is_written_like_a_weight(store: LoggedStore, tensor: Node) -> bool:
    """Whether the write is into a parameter, or by a method into a whole tensor."""
    # A slice of a buffer is a state, which gets reset.
    is_method = tensor.op != "index" and isinstance(tensor.site and tensor.site.node, ast.Call)
    return store.data.leaf is not None or is_method


def _is_set_only_at_construction(store: LoggedStore) -> bool:
    frame, attribute = store.site.frame, spelling(store.target).rpartition(".")[2]
    assignments = rf"\.{re.escape(attribute)}\s*=[^=]"
    own = type(store.site.statement) is not ast.Expr  # which `register_buffer` is
    return frame.is_initialiser and len(re.findall(assignments, frame.source.bare_text)) <= own
