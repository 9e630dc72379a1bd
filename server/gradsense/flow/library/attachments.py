"""What is set on a module or fetched from it, also under names that we cannot read."""

import ast

from gradsense.facts.parameters import ConvertedParameter
from gradsense.flow.choices import any_of, flag, overlay
from gradsense.flow.graph import OPAQUE
from gradsense.flow.library import layers, tensors, unreadable, weights
from gradsense.flow.log import Attachment
from gradsense.flow.reach import reach
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import (
    Data,
    External,
    Instance,
    Map,
    Seq,
    Value,
)


def any_attribute(run: Run, owner: Value) -> Value:
    """`getattr` with a name that we cannot read."""
    if type(owner) is External and owner.dotted in ("torch.nn", "torch.optim", "torch.optim.lr_scheduler"):
        return External(f"{owner.dotted}.Unnamed")
    if type(owner) is Instance and owner.dynamic:
        return any_of(run, owner.dynamic)
    found = reach(run, [owner])
    run.log.escaped |= found.parameters
    run.log.managed_elsewhere |= found.parameters
    data = run.unknown(
        tensors.unreadable_result(run, found.nodes, OPAQUE, run.frame.statement), "computed-name"
    )
    run.lose_track(data.gap, found.parameters)
    data.of_instance = owner if type(owner) is Instance else None
    return data


def set_unnamed(run: Run, owner: Value, value: Value, where: ast.expr) -> None:
    """`setattr` with a name that we cannot read."""
    if type(owner) is Instance:
        owner.dynamic += (value,)
        if owner.content is not None:
            unreadable.lose_sight_of(run, [owner], "computed-name")
        layers.adopt(owner, [value])
    else:
        unreadable.lose_sight_of(run, [value], "computed-name")
    within = owner.of_instance if type(owner) is Data else owner
    if type(value) is Data and type(within) is Instance:
        weights.install_somewhere(run, within, value, where)


def attach(run: Run, owner: Instance | Data, name: str, value: Value, target: ast.expr) -> Value:
    """The value to store: a converted Parameter is reported once, then treated as it was meant."""
    if type(owner) is Instance and owner.role != "module":
        if owner.role == "context":
            owner.assigned_at[name] = run.here(target)
        return value
    if type(owner) is Instance:
        layers.adopt(owner, [value])
        _join_sequence(run, owner, name, value)
        if name == "inplace" and owner.builtin and not owner.cls:
            owner.writes_input = run.here(target) if flag(run, value) and not run.since(owner.born) else None
        value = _check_converted(run, value, target)
        _note_successor(run, owner.attributes.get(name), value, target)
        if type(value) is Data and value.leaf:
            value.leaf.module = value.leaf.module or owner
        if type(value) is Data and type(old := owner.attributes.get(name)) is Data and old.is_buffer:
            value.is_buffer = True
    elif type(value) is Data and value.node.parents:
        run.log.escaped |= value.node.live
    if type(value) in (Instance, Seq, Map) or (type(value) is Data and (value.leaf or value.made)):
        run.log.attachments.append(Attachment(owner, name, value, run.here(target)))
    return value


def _join_sequence(run: Run, module: Instance, name: str, value: Value) -> None:
    """Puts a layer that is set on a Sequential in the place of the one so named, or else last."""
    sequence = module.content
    if type(sequence) is not Seq or not name or type(value) is not Instance or value.role != "module":
        return
    items, old = sequence.items, module.attributes.get(name)
    position = items.index(old) if old in items else int(name) if name.isdigit() else len(items)
    if position < len(items):
        items[position] = overlay(run, items[position], run.since(sequence.born), value)
    elif module.builtin == "Sequential":
        run.add_item(sequence, value)


def _note_successor(run: Run, old: Value | None, new: Value, target: ast.expr) -> None:
    """Notes a trainable weight that takes the place of one which the same function has frozen."""
    frozen = old.leaf.frozen_at if type(old) is Data and old.leaf and not old.node.live else None
    if not frozen or frozen.frame is not run.frame or (frozen.loops, frozen.guard) != (run.loops, run.guard):
        return
    if type(old) is Data and old.leaf and type(new) is Data and new.leaf and new.node.sure:
        run.log.successors[old.leaf] = new.leaf, run.here(target)


def _check_converted(run: Run, value: Value, target: ast.expr) -> Value:
    if type(value) is not Data or value.leaf or not value.node.sure:
        return value
    sources = list(run.leaves_in(value.node.live))
    leaf = sources[0]
    is_local = bool(value.conversion) and leaf.site.frame is run.frame and leaf.module is None
    is_new = is_local or leaf.site.statement is run.frame.statement
    if len(sources) > 1 or leaf.kind != "parameter" or leaf.layer or not is_new:
        return value
    conversion = value.conversion
    while conversion and conversion.copies is False and conversion.source.conversion:
        conversion = conversion.source.conversion
    site = conversion.site if conversion else value.node.site
    if site and not (conversion and conversion.copies is False and conversion.source.leaf):
        always = conversion is None or conversion.copies is True or conversion.source.leaf is None
        run.facts.append(ConvertedParameter(site.span, spelling(target), always))
    leaf.data.name = spelling(target)
    return leaf.data
