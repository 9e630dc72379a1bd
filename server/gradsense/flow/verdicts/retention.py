"""Graphs that pile up from one iteration to the next, with no backward to use them."""

import ast
from itertools import pairwise
from typing import Literal

from gradsense.facts.graph import EvaluationWithGraph, GraphRetained
from gradsense.flow.graph import OPAQUE, Node, ancestors, depends_on, union
from gradsense.flow.log import LoggedStore
from gradsense.flow.places import Site, compatible, repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Data, Seq
from gradsense.flow.verdicts.usage import Usage


def judge(run: Run, usage: Usage) -> None:
    series: dict[object, list[LoggedStore]] = {}
    in_loops = [store for store in run.log.stores if store.site.loops]
    for store in in_loops:
        series.setdefault((store.holder, store.site.statement), []).append(store)
        if store.how != "container":  # the first pass may start the chain on another line
            series.setdefault(store.holder, []).append(store)
    # A statement that builds a loss in training builds the same in evaluation, where it is no leak.
    builds_loss = {store.site.statement for store in in_loops if _is_summed_into_loss(store)}
    piling = False
    for stores in series.values():
        for earlier, later in pairwise(stores):
            is_loss = later.site.statement in builds_loss
            if later.node.live & run.log.explained if later.how == "container" else is_loss:
                continue
            if (fact := _judge_pair(run, usage, earlier, later)) and not (is_loss and fact.evaluation):
                run.facts.append(fact)
                piling |= fact.evaluation
                break
    _gradients_with_graphs(run)
    if not piling and run.log.kind == "program" and run.log.complete:
        for site, node in run.log.evaluations:
            if site.loops and not node.passes and not node.live & (run.log.escaped | run.log.asked):
                run.facts.append(EvaluationWithGraph(site.span))


def _gradients_with_graphs(run: Run) -> None:
    """A leaf holds its `.grad`, whose graph holds the leaf: each pass drops a cycle that is never freed."""
    log = run.log
    released = log.surrendered | union(e.leaves for e in log.events if e.kind in ("clear", "assign"))
    for backward in log.backwards if log.kind == "program" and log.complete else ():
        site = backward.site
        if backward.creates and backward.accumulates and backward.root.holds and site.loops:
            for leaf in run.leaves_in(backward.reached & ~released & ~OPAQUE):
                if leaf.site.loops[:1] == site.loops[:1]:
                    run.facts.append(GraphRetained(site.statement_span, "state", f"{leaf.name}.grad"))
                    break


def _is_summed_into_loss(store: LoggedStore) -> bool:
    if store.how != "container":
        return bool(store.node.passes)
    # An item that is appended before its backward is only logged if the backward starts from elsewhere.
    return any(b.site.time > store.site.time and b.site.loops != store.site.loops for b in store.node.passes)


def _judge_pair(run: Run, usage: Usage, earlier: LoggedStore, later: LoggedStore) -> GraphRetained | None:
    depth = repeating_loop(earlier.site.loops, later.site.loops)
    if depth is None or earlier.node is later.node or _writes_plain_data(later.node):
        return None
    how: Literal["sum", "container", "state"]
    if earlier.how == "container":
        assert type(earlier.holder) is tuple
        sequence = earlier.holder[0]
        if (type(sequence) is Seq and sequence.bounded) or run.log.kind == "forward":
            return None
        how = "container"
    elif earlier.node in ancestors(
        later.node,
        lambda child, parent: parent.live and _time(child) > _time(earlier.node) and child.op != "unknown",
    ):
        how = "sum" if _is_sum(later.node, earlier.node) else "state"
    else:
        return None
    history = list(
        ancestors(
            earlier.node, lambda child, parent: parent.live and not child.passes and child.op != "unknown"
        )
    )
    if run.log.kind == "forward":
        is_fault = how == "state" and _is_running_statistic(run, usage, later)
        return _fact(later, how, evaluation=False) if is_fault else None
    if any(_is_trained_on(node, earlier.site, later.site, depth) for node in history):
        return _fact(later, how, evaluation=False) if any(node.sure for node in history) else None
    if (
        how == "state"
        and later.node.sure
        and usage.changed_between(later.node.live, earlier.site, later.site)
    ):
        return (
            None
            if earlier.node.passes or any(node.is_model for node in history)
            else _fact(later, how, evaluation=False)
        )  # an average of weights
    if earlier.node.live != later.node.live or (how == "state" and earlier.node.op != later.node.op):
        return None  # a loop over a few models or layers, not over data
    gathers = how != "state" or later.node.op == "cat" or any(node.evaluating for node in history)
    is_fault = gathers and _is_evaluation(run, earlier, history, depth)
    return _fact(later, how, evaluation=True) if is_fault else None


def _writes_plain_data(node: Node) -> bool:
    """Into a tensor that has its graph from another line."""
    written = [data.node for data in node.operands[1:] if type(data) is Data] if node.op == "copy" else []
    return bool(written) and not any(source.sure or source.live > OPAQUE for source in written)


def _is_trained_on(node: Node, stored: Site, again: Site, depth: int) -> bool:
    """By a backward of that very iteration, so that the next one brings another graph."""
    return any(
        backward.accumulates
        and backward.site.loops[: depth + 1] == stored.loops[: depth + 1]
        and compatible(backward.site.guard, (*stored.guard, *again.guard))
        for backward in node.passes
        if node.holds or node is backward.root
    )


def _time(node: Node) -> float:
    return node.site.time if node.site else float("inf")


def _is_sum(node: Node, total: Node) -> bool:
    return node.op in ("add", "sub") and any(
        parent is total or (total in parent.parents and parent.condition) for parent in node.parents
    )


def _is_running_statistic(run: Run, usage: Usage, store: LoggedStore) -> bool:
    """A module's buffer takes in what it saw, and its output does not use the result."""
    is_buffer = store.data.is_buffer
    has_weights = any(leaf.kind == "parameter" and leaf.bit & usage.reached for leaf in usage.leaves)
    return is_buffer and (store.node.sure or (has_weights and bool(store.node.live & usage.inputs)))


def _is_evaluation(run: Run, store: LoggedStore, history: list[Node], depth: int) -> bool:
    """Nothing is ever differentiated through it, in a program that we have read to its end."""
    log = run.log
    if log.kind != "program" or not log.complete or not store.node.sure or store.site.frame.in_forward:
        return False
    if store.node.live & (log.escaped | log.explained) & ~OPAQUE or any(node.passes for node in history):
        return False
    made_in_loop = [
        n for n in history if n.site and n.site.loops[: depth + 1] == store.site.loops[: depth + 1]
    ]
    if _is_rollout(run, store, depth):
        return False
    trained = any(backward.reached & store.node.live for backward in log.backwards)
    return any(node.evaluating or (trained and node.is_layer) for node in made_in_loop)


def _is_rollout(run: Run, store: LoggedStore, depth: int) -> bool:
    """The loop gathers what the next update trains on, and what it kept is let go after that."""
    this_pass = store.site.loops[: depth + 1]
    last = max(other.site.time for other in run.log.stores if other.holder == store.holder)
    outlasts_update = any(store.site.time < backward.site.time < last for backward in run.log.backwards)
    is_kept_for_good = store.how == "container" and outlasts_update
    return not is_kept_for_good and any(
        cut.site.loops[: depth + 1] == this_pass or depends_on(cut.source, store.node)
        for backward in run.log.backwards
        if backward.site.time > store.site.time
        for cut in run.cuts_in(backward.root.cuts)
    )


def _value_expression(store: LoggedStore) -> ast.expr | None:
    statement = store.site.statement
    if isinstance(statement, ast.AugAssign):
        return statement.value
    value = statement.value if isinstance(statement, ast.Expr | ast.Assign) else None
    if store.how in ("container", "write") and type(value) is ast.Call and type(statement) is ast.Expr:
        carrying = [argument for argument in value.args if not isinstance(argument, ast.Constant)]
        return carrying[0] if carrying else None
    if type(value) is ast.BinOp:
        name = spelling(store.target)
        sides = [
            s
            for s in (value.left, value.right)
            if not any(spelling(n) == name for n in ast.walk(s) if isinstance(n, ast.expr))
        ]
        return sides[0] if len(sides) == 1 else value
    return value


def _at_caller(site: Site, store: LoggedStore) -> tuple[Site, ast.expr] | None:
    """A meter that adds up what it is handed is not the culprit: the call that hands it a graph is."""
    caller, function = site.frame.caller, site.frame.function
    if caller is None or function is None or site.frame.in_forward or type(caller.node) is not ast.Call:
        return None
    if len(caller.loops) != len(site.loops) or not function.owner:
        return None
    own = list(
        ancestors(
            store.node, lambda child, parent: parent.live and child.site and child.site.frame is site.frame
        )
    )
    arguments = function.node.args.args[1:]
    for parameter, argument in zip(arguments, caller.node.args, strict=False):
        given = site.frame.variables.get(parameter.arg)
        if type(given) is Data and given.node in own and given.memory is not store.data.memory:
            return caller, argument
    return None


def _fact(store: LoggedStore, how: Literal["sum", "container", "state"], evaluation: bool) -> GraphRetained:
    site, value = _at_caller(store.site, store) or (store.site, _value_expression(store))
    span = site.frame.source.span(value) if value else None
    scalar = store.data.scalar and not store.in_tuple
    return GraphRetained(site.statement_span, how, spelling(store.target), span, evaluation, scalar)
