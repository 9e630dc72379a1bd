"""Reading and writing attributes."""

import ast

from gradsense.flow.choices import any_of, distribute, for_each_arm, overlay, resolve, settle
from gradsense.flow.graph import OPAQUE
from gradsense.flow.language import imports
from gradsense.flow.language.definitions import decorator_names, find_member
from gradsense.flow.library import attachments, fields, modules, unreadable
from gradsense.flow.run import Run
from gradsense.flow.stores import remember
from gradsense.flow.values import (
    NONE,
    Binding,
    Call,
    Choice,
    Class,
    Const,
    Data,
    External,
    Function,
    Instance,
    Map,
    Method,
    Namespace,
    Seq,
    Super,
    Value,
)

BINDINGS: dict[str, Binding] = {
    "staticmethod": "static",
    "classmethod": "class",
    "property": "property",
    "cached_property": "property",
}


def evaluate_attribute(run: Run, node: ast.Attribute) -> Value:
    value = get_attribute(run, run.evaluate(node.value), node.attr, node)
    if run.observe:
        run.observe(node, value)
    return value


def get_attribute(run: Run, owner: Value, name: str, node: ast.expr) -> Value:
    if name == "__name__" and type(owner) in (Class, External, Function):
        return Const(owner.dotted.rpartition(".")[2] if type(owner) is External else owner.name)
    if type(owner) is External:
        return imports.submodule(run, owner, name)
    if type(owner) is Instance:
        return _of_instance(run, owner, name, node)
    if type(owner) is Data:
        return fields.read(run, owner, name, node)
    if type(owner) is Choice:
        if all(type(arm) in (Data, Const) for arm in owner.arms()) and name != "grad":
            return get_attribute(run, settle(run, owner), name, node)
        return distribute(run, owner, lambda arm: get_attribute(run, arm, name, node))
    if type(owner) is Namespace:
        if name == "__dict__" and imports.frame_of(run, owner):
            return run.call(External("builtins.vars"), Call([owner], {}, node))
        return imports.member(run, owner, name)
    if type(owner) is Class:
        member = find_member(run, owner, name)
        return Method(owner, name) if member is None else bound(run, member, owner, node)
    if type(owner) is Super:
        receiver = owner.receiver
        cls = receiver.cls if type(receiver) is Instance else receiver if type(receiver) is Class else None
        member = cls and find_member(run, cls, name, owner.after)
        return Method(owner, name) if member is None else bound(run, member, receiver, node)
    if type(owner) is Seq and name in owner.fields[: len(owner.items)]:
        return owner.items[owner.fields.index(name)]
    if type(owner) is Map and name in owner.entries and not hasattr(dict, name):
        return owner.entries[name]
    return part_of_constant(run, owner) if type(owner) is Const else Method(owner, name)


def part_of_constant(run: Run, owner: Value) -> Value:
    """An attribute or item of a constant. That of None is unknown: unseen code must have replaced it."""
    return run.plain() if type(owner) is Const and owner is not NONE else run.unknown()


def bound(run: Run, member: Value, receiver: Value, node: ast.expr) -> Value:
    """A member of a class, as seen through the class or an instance."""
    if type(member) is not Function:
        return imports.load(run, resolve(member, run.guard))
    if member.binding is None:
        names = decorator_names(member)
        member.binding = next((BINDINGS[name] for name in names if name in BINDINGS), "instance")
    if member.binding == "class":
        return Method(receiver.cls or receiver if type(receiver) is Instance else receiver, member)
    if member.binding == "static" or type(receiver) is Class:
        return member
    if member.binding == "property":
        return run.call(member, Call([receiver], {}, node))
    return Method(receiver, member)


def _of_instance(run: Run, owner: Instance, name: str, node: ast.expr) -> Value:
    value = owner.attributes.get(name)
    if value is not None:
        return resolve(value, run.guard) if type(value) is Choice else value
    if owner.cls:
        member = find_member(run, owner.cls, name)
        if member is not None:
            return bound(run, member, owner, node)
    if name == "__class__" and (owner.cls or owner.builtin.isidentifier()):
        return owner.cls or External(f"torch.nn.{owner.builtin}")
    value = modules.builtin_attribute(run, owner, name, node)
    if value is not None:
        return value
    if owner.dynamic:
        return any_of(run, owner.dynamic)
    made = owner.attributes[name] = unreadable.unseen_attribute(run, owner, name)
    return made


def set_attribute(run: Run, owner: Value, name: str, value: Value, target: ast.expr) -> None:
    if type(owner) is Data and owner.hides:
        run.reveal(owner)
    if type(owner) is Choice:
        for_each_arm(run, owner, lambda arm: set_attribute(run, arm, name, value, target))
    elif type(owner) is Instance or type(owner) is Data:
        if fields.assign(run, owner, name, value, target):
            return
        if owner.attributes is None:
            owner.attributes = {}
        old = owner.attributes.get(name)
        if type(owner) is Instance and not (
            type(old) is Data and type(value) is Data and old.node.live <= OPAQUE
        ):
            run.log.reassigned.append(owner.site.time)
        remember(run, "attribute", target, (owner, name), value)
        value = attachments.attach(run, owner, name, value, target)
        owner.attributes[name] = overlay(run, owner.attributes.get(name), run.since(owner.born), value)
    elif type(owner) is Class:
        if type(value) is Function and value.owner is None:  # a method that is added later, as in notebooks
            value.owner, value.name = owner, name
        owner.members[name] = overlay(run, owner.members.get(name), run.guard, value)
    elif type(owner) is Map:
        owner.entries[name] = value
    else:
        unreadable.lose_sight_of(run, [value])
