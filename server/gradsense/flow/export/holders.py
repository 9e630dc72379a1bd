"""Which variable, attribute or container a reused tensor came through."""

import ast

from gradsense.findings import Span
from gradsense.flow.export.references import expression_for
from gradsense.flow.graph import Node, depends_on
from gradsense.flow.log import LoggedBackward, LoggedStore
from gradsense.flow.places import Site
from gradsense.flow.reach import tensors_in
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Instance, Map, Seq

PREFERRED_STORES = ("write", "attribute", "variable", "container")


def _same_assignment(first: Site, second: Site) -> bool:
    """Whether both are one run of one statement, as for the members of a tuple, which are stored singly."""
    return first.statement is second.statement and first.loops == second.loops


def _is_local(store: LoggedStore) -> bool:
    """Whether it is a variable, or an item of a container that the function itself has made."""
    frame, target = store.site.frame, store.target
    if type(target) is not ast.Subscript or type(target.value) is not ast.Name or not frame.function:
        return store.how == "variable"
    name = target.value.id
    is_given = any(type(node) is ast.arg and node.arg == name for node in ast.walk(frame.function.node.args))
    return not is_given and isinstance(frame.variables.get(name), Seq | Map)


def holding_store(
    run: Run, carrier: Node, consumer: Site, first: LoggedBackward, later: LoggedBackward
) -> LoggedStore | None:
    """The variable, attribute or container from which the old tensor was taken."""
    frames = {site.frame for start in (consumer, later.site) for site in start.callers()}
    current: dict[object, LoggedStore] = {}
    for store in run.log.stores:
        if store.site.time > consumer.time:
            break
        known = current.get(store.holder)
        if store.node.may_be(carrier):
            current[store.holder] = store
        elif known and store.how != "container" and not _same_assignment(store.site, known.site):
            del current[store.holder]
    stores = [
        store
        for store in current.values()
        if not _is_local(store) or store.site.frame in frames or store.site.frame.function is None
    ]

    def order(store: LoggedStore) -> tuple[bool, int, int, int]:
        here = store.site.loops
        is_new_name = here == consumer.loops[: len(here)] and first.site.time < store.site.time
        return is_new_name, PREFERRED_STORES.index(store.how), store.site.frame.depth, -store.site.time

    return min(stores, key=order, default=None)


def before_handing_on(run: Run, store: LoggedStore, carrier: Node) -> LoggedStore:
    """The earlier store that computed the value, if this one only passes it on, as `self.data = data`."""
    for earlier in reversed(run.log.stores):
        statement = store.site.statement
        if not isinstance(statement, ast.Assign) or type(statement.value) is not ast.Name:
            break
        if earlier.site.time < store.site.time and earlier.node.may_be(carrier):
            store = earlier
    return store


def holder_expression(store: LoggedStore, at: Site) -> str:
    """An expression for the store that is valid at `at`; "" if there is none."""
    assert type(store.holder) is tuple
    owner, key = store.holder
    if type(owner) is Instance:
        path = expression_for(at.frame, owner)
        return path and f"{path}.{key}"
    return key if store.how == "variable" and owner is at.frame else ""


def use_in(backward: LoggedBackward, carrier: Node, names: list[str]) -> tuple[Span, str] | None:
    """Where the code around a backward hands the shared tensor to that loss."""
    consumer = backward.came_from.get(carrier)
    while consumer and consumer.site is None and consumer is not backward.root:
        consumer = backward.came_from[consumer]
    if (
        consumer is None
        or consumer.site is None
        or consumer is carrier
        or not depends_on(backward.root, carrier)
    ):
        return None
    for site in (consumer.site.seen_from(backward.site), consumer.site):
        variables = site.frame.variables.items()
        local = [name for name, value in variables if any(d.node.may_be(carrier) for d in tensors_in(value))]
        for node in ast.walk(site.node):
            if isinstance(node, ast.Name | ast.Attribute) and spelling(node) in (*names, *local):
                return site.frame.source.span(node), spelling(node)
    return None
