"""Names values after the user's variables, and logs where graphs are kept."""

import ast

from gradsense.flow.choices import for_each_arm
from gradsense.flow.log import LoggedStore
from gradsense.flow.reach import tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import Choice, Data, Instance, Map, Seq, Value
from gradsense.trace.stores import StoreKind

NAMEABLE = (Data, Instance, Seq, Map)


def spelling(target: ast.expr) -> str:
    """A name or a chain of attributes as written; anything else by its root."""
    if type(target) is ast.Name:
        return target.id
    if type(target) is ast.Attribute:
        owner = spelling(target.value)
        return f"{owner}.{target.attr}" if owner else target.attr
    return spelling(target.value) if type(target) is ast.Subscript else ""


def remember(run: Run, how: StoreKind, target: ast.expr, holder: object, value: Value) -> None:
    kind = type(value)
    if run.stored is not None and how != "write":
        run.stored.append(value)
    if run.notes and how != "write":
        run.notes.stored(target, holder, value)
    if not value.name and how != "container" and kind in NAMEABLE:
        value.name = spelling(target)
    if type(value) is Data:
        _log(run, how, target, holder, value, False)
    elif type(value) is Choice:
        if any(data.node.live and data.node.parents for data in tensors_in(value)):
            for_each_arm(run, value, lambda arm: remember(run, how, target, holder, arm))
    elif kind is Seq or kind is Map:
        for data in tensors_in(value):
            _log(run, how, target, holder, data, kind is Seq)
    elif type(value) is Instance and value.role == "distribution" and run.frame.is_initialiser:
        remember(run, how, target, holder, run.sequence(list(value.attributes.values())))


def _log(run: Run, how: StoreKind, target: ast.expr, holder: object, data: Data, in_tuple: bool) -> None:
    node = data.node.under(run.guard) if data.node.condition else data.node
    if node.live and node.parents and not run.muted:
        run.activity += node.sure
        run.log.stores.append(LoggedStore(run.here(target), how, target, holder, node, data, in_tuple))
