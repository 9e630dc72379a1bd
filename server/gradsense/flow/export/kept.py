"""The stores of a root in which graphs pile up from one iteration to the next."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from gradsense.facts.basis import DERIVED
from gradsense.flow.export.numbering import RootNumbering
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, Node, ancestors, depends_on, union
from gradsense.flow.library.tensors import computed_at
from gradsense.flow.log import LoggedStore
from gradsense.flow.places import Guard, Site, compatible, repeating_loop
from gradsense.flow.reach import tensors_in
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Data, Instance, Seq
from gradsense.trace import SETTLED
from gradsense.trace.kept import KeptGraphs
from gradsense.trace.stores import Store


def export(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[KeptGraphs]:
    in_loops = [store for store in run.log.stores if store.site.loops and not _may_fill_in_once(store)]
    series: dict[object, list[LoggedStore]] = {}
    for store in in_loops:
        series.setdefault((store.holder, store.site.statement), []).append(store)
        if store.how != "container":  # the first pass may start the chain on another line
            series.setdefault(store.holder, []).append(store)
    # A statement that builds a loss in training builds the same in evaluation, where it is no leak.
    builds_loss = {store.site.statement for store in in_loops if _is_summed_into_loss(store)}
    for earlier, later in (pair for stores in series.values() for pair in pairwise(stores)):
        is_loss = later.site.statement in builds_loss
        depth = repeating_loop(earlier.site.loops, later.site.loops)
        if depth is None or (is_loss and later.how != "container") or not _piles_up(run, earlier, later):
            continue
        if depth < len(later.site.loops) - 1 and _may_start_anew(in_loops, later, earlier):
            continue
        kept = _what_becomes_of(run, usage, in_loops, earlier, later, depth)
        if kept and not (is_loss and kept.model_mode):
            yield kept._replace(parameters=numbering.of(later.node.live & usage.involved))
    yield from _gradients_with_graphs(run)


def _may_fill_in_once(store: LoggedStore) -> bool:
    """Whether a forward pass sets an element under a test, as for a constant that is still unset."""
    site = store.site
    is_setting = store.how == "write" and type(site.statement) is ast.Assign
    return is_setting and site.frame.in_forward and site.guard != site.frame.born


def _gradients_with_graphs(run: Run) -> Iterator[KeptGraphs]:
    """The leaves made in a loop whose `.grad` has a graph and is never cleared."""
    # A leaf holds its `.grad`, whose graph holds the leaf: each pass drops a cycle that is never freed.
    log = run.log
    for backward in log.backwards if log.kind == "program" and log.complete else ():
        site = backward.site
        if backward.creates and backward.accumulates and backward.root.holds and site.loops:
            released = log.managed_elsewhere | union(
                e.leaves for e in log.events if e.kind in ("clear", "assign")
            )
            for leaf in run.leaves_in(backward.reached & ~released & ~OPAQUE):
                if leaf.site.loops[:1] == site.loops[:1]:
                    store = Store(site.statement_span, "attribute", f"{leaf.name}.grad")
                    yield _kept(store)._replace(is_differentiated=True, keeps_activations=True)
                    break


def _is_summed_into_loss(store: LoggedStore) -> bool:
    if store.how != "container":
        return bool(store.node.passes)
    # An item that is appended before its backward is only logged if the backward starts from elsewhere.
    return any(b.site.time > store.site.time and b.site.loops != store.site.loops for b in store.node.passes)


def _piles_up(run: Run, earlier: LoggedStore, later: LoggedStore) -> bool:
    if earlier.node is later.node or _writes_plain_data(later.node):
        return False
    if earlier.how != "container":
        return _still_holds(later, earlier)
    assert type(earlier.holder) is tuple
    sequence = earlier.holder[0]
    return not (type(sequence) is Seq and sequence.bounded) and run.log.kind != "forward"


def _still_holds(later: LoggedStore, earlier: LoggedStore) -> bool:
    if later.how == "container":
        return later.holder == earlier.holder
    since = _time(earlier.node)
    return earlier.node in ancestors(
        later.node, lambda child, parent: parent.live and _time(child) > since and child.op != "unknown"
    )


def _may_start_anew(stores: list[LoggedStore], later: LoggedStore, earlier: LoggedStore) -> bool:
    """Whether the other arm of its branch drops the old value, as under `if i == 0` in an inner loop."""
    site = later.site
    return bool(site.guard) and any(
        not compatible(other.site.guard, site.guard) and not _still_holds(other, earlier)
        for other in stores
        if other.holder == later.holder and other.site.loops == site.loops
    )


def _what_becomes_of(
    run: Run, usage: Usage, stores: list[LoggedStore], earlier: LoggedStore, later: LoggedStore, depth: int
) -> KeptGraphs | None:
    """The item for two stores in a row. None unless we can tell whether a backward uses their graphs."""
    log, is_sum = run.log, later.how != "container" and _is_sum(later.node, earlier.node)
    is_state = later.how != "container" and not is_sum
    if log.kind == "forward":  # we take it to be called in each training step
        is_kept = is_state and _is_running_statistic(run, usage, later)
        return _kept(_store(later, is_sum))._replace(steps=SETTLED) if is_kept else None
    history = list(
        ancestors(
            earlier.node, lambda child, parent: parent.live and not child.passes and child.op != "unknown"
        )
    )
    if any(_is_trained_on(node, earlier.site, later.site, depth) for node in history):
        if not any(node.sure for node in history):
            return None
        again = _in_next_outer_pass(stores, later, depth)
        goes_on = bool(again and _still_holds(again, later) and not _may_start_anew(stores, again, later))
        is_reset = _is_reset_on_a_branch(earlier, later)
        return _kept(_store(later, is_sum))._replace(
            is_differentiated=True,
            keeps_activations=_keeps_activations(earlier, depth),
            is_restarted=is_reset or bool(again and not goes_on),
            outlasts_loop=goes_on and not is_reset,
        )
    steps = SETTLED if usage.changed_between(later.node.live, earlier.site, later.site) else 0
    if is_state and steps and later.node.sure:
        is_of_weights = not earlier.node.passes and not any(node.is_model for node in history)
        return _kept(_store(later, is_sum))._replace(steps=steps) if is_of_weights else None
    if earlier.node.live != later.node.live or (is_state and earlier.node.op != later.node.op):
        return None  # a loop over a few models or layers, not over data
    is_unused = _is_never_differentiated(run, earlier, history) or (
        steps and _is_stale(run, earlier, history)
    )
    if not is_unused or _is_piece_of_an_input(run, later):
        return None
    this_pass = earlier.site.loops[: depth + 1]
    made = [node for node in history if node.site and node.site.loops[: depth + 1] == this_pass]
    is_evaluating, has_layers = any(node.evaluating for node in made), any(node.is_layer for node in made)
    return _kept(_store(later, is_sum))._replace(
        steps=steps,
        model_mode="eval" if is_evaluating else "training" if has_layers else "",
        is_rollout=_is_rollout(run, earlier, depth),
    )


def _in_next_outer_pass(stores: list[LoggedStore], store: LoggedStore, depth: int) -> LoggedStore | None:
    """The same statement, once a loop around the one at `depth` has gone round."""
    for other in stores:
        if other.site.statement is store.site.statement and other.site.time > store.site.time:
            outer = repeating_loop(store.site.loops, other.site.loops)
            if outer is not None and outer < depth:
                return other
    return None


def _is_reset_on_a_branch(earlier: LoggedStore, later: LoggedStore) -> bool:
    """Whether a branch between the two resets the store, as after printing an average every so often."""
    own = {abs(literal) for literal in earlier.site.guard}
    return any(
        earlier.node in join.parents and not all(arm.live for arm in join.parents)
        for join in later.node.parents
        if join.condition and abs(join.condition) not in own
    )


def _keeps_activations(store: LoggedStore, depth: int) -> bool:
    guard, this_pass = store.site.guard, store.site.loops[: depth + 1]
    return any(
        any(not data.scalar and not data.leaf for data in node.saved) and not _is_freed(node, guard)
        for node in ancestors(store.node, lambda child, parent: parent.live and not _is_freed(child, guard))
        if node.site and node.site.loops[: depth + 1] == this_pass
    )


def _is_freed(node: Node, guard: Guard) -> bool:
    """Whether a backward frees the node whenever `guard` holds, or one does on each arm of a branch."""
    known = {*guard, *(node.site.guard if node.site else ())}
    conditions = [frozenset(b.site.guard) - known for b in node.passes if not b.retains]
    return any(
        not one or any(not compatible((*one,), (*other,)) for other in conditions) for one in conditions
    )


def _writes_plain_data(node: Node) -> bool:
    """Whether it copies data without a graph into a tensor that has its graph from another line."""
    written = [data.node for data in node.operands[1:] if type(data) is Data] if node.op == "copy" else []
    return bool(written) and not any(source.sure or source.live > OPAQUE for source in written)


def _is_trained_on(node: Node, stored: Site, again: Site, depth: int) -> bool:
    """Whether a backward of the same iteration goes through it, so that the next brings another graph."""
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
    """Whether it stores a value with a graph in a module's buffer, or an attribute that is never reset."""
    lasts = store.data.is_buffer or (store.node.sure and not store.node.passes and _is_never_reset(store))
    has_weights = any(leaf.kind == "parameter" and leaf.bit & usage.reached for leaf in usage.leaves)
    return lasts and (store.node.sure or (has_weights and bool(store.node.live & usage.inputs)))


def _is_never_reset(store: LoggedStore) -> bool:
    """Whether its class sets this attribute only here, and where it gives it a first value."""
    target, frame = store.target, store.site.frame
    owner = frame.function.owner if frame.function else None
    if type(target) is not ast.Attribute or owner is None or store.site.guard != frame.born:
        return False
    mentions = (
        node for node in ast.walk(owner.node) if type(node) is ast.Attribute and node.attr == target.attr
    )
    return sum(type(node.ctx) is not ast.Load for node in mentions) == 2


def _is_never_differentiated(run: Run, store: LoggedStore, history: list[Node]) -> bool:
    """Whether no backward goes through the value, in a program that was read to its end."""
    log = run.log
    if log.kind != "program" or not log.complete or not store.node.sure or store.site.frame.in_forward:
        return False
    return not store.node.live & log.escaped & ~OPAQUE and not any(node.passes for node in history)


def _is_stale(run: Run, store: LoggedStore, history: list[Node]) -> bool:
    """Whether it has a graph that no backward has used. After a step, not even an unseen one could."""
    site = computed_at(store.node)
    if site is None or store.site.frame.in_forward or any(node.passes for node in history):
        return False
    # What the same line computes for training has a graph, whatever the code is that it calls.
    passed = (node for backward in run.log.backwards for node in backward.came_from)
    return store.node.sure or any(node.site and node.site.node is site.node for node in passed)


def _is_piece_of_an_input(run: Run, store: LoggedStore) -> bool:
    """A module's method gathers it for a later layer, as a forward pass would."""
    frame = store.site.frame
    if type(frame.receiver) is not Instance or frame.receiver.role != "module":
        return False
    results = [data.node for _, value in frame.returns for data in tensors_in(value)]
    results += [other.node for other in run.log.stores if other.site.frame is frame]
    later = (
        n for result in results for n in ancestors(result, lambda child, _: _time(child) > store.site.time)
    )
    return any(
        n.is_layer and n is not store.node and store.node in ancestors(n, lambda *_: True) for n in later
    )


def _is_rollout(run: Run, store: LoggedStore, depth: int) -> bool:
    """Whether the loop gathers what the next update trains on, and lets go of it after that."""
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
    """The call and the argument that feed a meter, if the store is in one."""
    # A meter that adds up what it is handed is not the culprit: the call that hands it a graph is.
    caller, function = site.frame.caller, site.frame.function
    if caller is None or function is None or site.frame.in_forward or type(caller.node) is not ast.Call:
        return None
    if len(caller.loops) != len(site.loops) or not function.owner:
        return None

    def is_own(child: Node, parent: Node) -> bool:
        callers = child.site.callers() if child.site and parent.live and not child.is_model else ()
        return any(call.frame is site.frame for call in callers)

    own = list(ancestors(store.node, is_own))
    arguments = function.node.args.args[1:]
    for parameter, argument in zip(arguments, caller.node.args, strict=False):
        given = site.frame.variables.get(parameter.arg)
        if type(given) is Data and given.node in own and given.memory is not store.data.memory:
            return caller, argument
    return None


def _store(store: LoggedStore, is_sum: bool) -> Store:
    site, value = _at_caller(store.site, store) or (store.site, _value_expression(store))
    return Store(
        site.statement_span,
        "container" if store.node.op == "cat" else store.how,
        spelling(store.target),
        store.in_tuple,
        is_sum,
        value=site.frame.source.span(value) if value else None,
        is_number=store.data.scalar and not store.in_tuple,
    )


def _kept(store: Store) -> KeptGraphs:
    return KeptGraphs(store, iterations=SETTLED, basis=DERIVED)
