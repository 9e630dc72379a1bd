"""Calls: choosing the callee, and making instances."""

import ast

from gradsense.flow import order
from gradsense.flow.choices import constant, distribute, resolve, settle, unsettle
from gradsense.flow.language import containers, externals, settings, strings
from gradsense.flow.language.attributes import get_attribute
from gradsense.flow.language.definitions import decorator_names, find_member, lineage
from gradsense.flow.language.expressions import spread
from gradsense.flow.language.functions import call_function
from gradsense.flow.library import (
    custom,
    distributions,
    layers,
    methods,
    modes,
    modules,
    optimizers,
    tensors,
    unreadable,
)
from gradsense.flow.paths import UNNAMED
from gradsense.flow.reach import reach
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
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
    ModeSwitch,
    Native,
    Role,
    Seq,
    Super,
    Value,
)

SETTING_METHODS = strings.METHODS | {"add_argument", "get", "pop"}


def _arguments(run: Run, node: ast.Call) -> Call:
    args, exact = spread(run, node.args)
    call = Call(args, {}, node, not exact)
    for keyword in node.keywords:
        value = run.evaluate(keyword.value)
        if keyword.arg is not None:
            call.keywords[keyword.arg] = value
            continue
        mapping = settle(run, value)
        if isinstance(section := settings.assumed(run, mapping), dict):
            mapping = Map(dict(settings.entries(run, mapping, section).items()), run.guard)
        entries = mapping.entries if type(mapping) is Map else {mapping: mapping}
        call.open |= type(mapping) is not Map or not mapping.exact
        for key, entry in entries.items():
            call.keywords[key if isinstance(key, str) else f"*{len(call.keywords)}"] = entry
    return call


def evaluate_call(run: Run, node: ast.Call) -> Value:
    callee = node.func
    if type(callee) is ast.Attribute:
        receiver = run.evaluate(callee.value)
        call = _arguments(run, node)
        if callee.attr in order.METHODS:
            order.note_method(run, receiver, callee.attr, call)
        return call_method(run, receiver, callee.attr, call)
    return call_value(run, run.evaluate(callee), _arguments(run, node))


def call_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    if type(receiver) is Choice:
        settled = settle(run, receiver) if all(type(a) in (Data, Const) for a in receiver.arms()) else None
        if settled is None or name.endswith("_") or name in ("backward", "step", "zero_grad"):
            unsettle(receiver)
            return distribute(run, receiver, lambda arm: call_method(run, arm, name, call))
        receiver = settled
    if type(receiver) is Data:
        setting = _setting_method(run, receiver, name, call) if name in SETTING_METHODS else None
        return setting or methods.call(run, receiver, name, call)
    if type(receiver) is Seq:
        return containers.sequence_method(run, receiver, name, call)
    if type(receiver) is Map:
        return containers.mapping_method(run, receiver, name, call)
    if type(receiver) is Const:
        if receiver is NONE:
            return unreadable.call(run, call)
        return strings.method(run, receiver, name, call) or run.plain()
    if name == "step" and type(receiver) is Instance and not call.everything:
        optimizers.begin_own_step(run, receiver, call)
    node = call.node.func if type(call.node) is ast.Call else call.node
    return call_value(run, get_attribute(run, receiver, name, node), call)


def _setting_method(run: Run, data: Data, name: str, call: Call) -> Value | None:
    """Runs a method by which a setting is declared, read or made into a name. None for any other."""
    if data.kind not in ("unknown", "plain") or data.node.parents or data.presumed or data.node.cuts:
        return None
    if name == "add_argument":
        settings.offer(run, call)
        return run.plain()
    if name in strings.METHODS:
        return strings.method(run, data, name, call) if data.setting or data.formula else None
    key = constant(run, call.get(0))
    if not isinstance(key, str) or name in (data.attributes or ()) or reach(run, call.args[1:]).nodes:
        return None
    return tensors.entry(run, data, key)


def call_value(run: Run, callee: Value, call: Call) -> Value:
    if type(callee) is External:
        return externals.call(run, callee.dotted, call)
    if type(callee) is Method:
        if isinstance(callee.method, str):
            return _call_builtin_method(run, callee.receiver, callee.method, call)
        return call_value(run, callee.method, call.after(callee.receiver))
    if type(callee) is Instance:
        return _call_instance(run, callee, call)
    if type(callee) is Function:
        return call_function(run, callee, call)
    if type(callee) is Class:
        return instantiate(run, callee, call)
    if type(callee) is Native:
        return callee.handler(run, call)
    if type(callee) is Choice:
        return distribute(run, callee, lambda arm: call_value(run, arm, call))
    if type(callee) is ModeSwitch and call.args:
        return modes.decorate(callee, resolve(call.args[0], run.guard))
    return unreadable.call(run, call, callee if type(callee) is Data else None)


def _call_builtin_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    if type(receiver) is Super:
        receiver = receiver.receiver
    if type(receiver) is Instance:
        if type(receiver.content) is Seq and name in ("append", "extend", "insert", "add_module", "pop"):
            layers.adopt(receiver, call.args)
            containers.sequence_method(run, receiver.content, name, call)
            if run.notes and name == "add_module" and len(call.args) == 2:
                key = constant(run, call.args[0])
                receiver.attributes[key if isinstance(key, str) else UNNAMED] = call.args[1]
            return receiver
        if type(receiver.content) is Map and name in ("keys", "values", "items", "update", "get", "pop"):
            return containers.mapping_method(run, receiver.content, name, call)
        return externals.call_inherited(run, receiver, name, call)
    if type(receiver) is Class and name == "apply" and custom.is_function(run, receiver):
        return custom.apply(run, receiver, call)
    if type(receiver) is ModeSwitch:
        return modes.method(run, receiver, name)
    if type(receiver) in (Data, Seq, Map):
        return call_method(run, receiver, name, call)
    return unreadable.call(run, call)


def _call_instance(run: Run, instance: Instance, call: Call) -> Value:
    if instance.cls:
        member = find_member(run, instance.cls, "__call__")
        if member is not None:
            return call_value(run, member, call.after(instance))
        if custom.is_function(run, instance.cls):
            return custom.called_directly(run, instance.cls, call)
    return (
        modules.call_module(run, instance, call)
        if instance.role == "module"
        else unreadable.call(run, call, instance)
    )


def _fields(run: Run, cls: Class) -> list[str]:
    names = [
        statement.target.id
        for current in reversed(lineage(run, cls))
        for statement in current.node.body
        if type(statement) is ast.AnnAssign and type(statement.target) is ast.Name
    ]
    return list(dict.fromkeys(names))


def _field_values(run: Run, cls: Class, call: Call) -> dict[str, Value]:
    values = {}
    for position, name in enumerate(_fields(run, cls)):
        default = None if call.open else find_member(run, cls, name)
        if type(default) is Native:  # dataclasses.field
            default = default.handler(run, call)
        values[name] = call.get(position, name) or default or run.unknown()
    return values


def instantiate(run: Run, cls: Class, call: Call) -> Value:
    lineage(run, cls)
    if "typing.NamedTuple" in cls.foreign:
        values = _field_values(run, cls, call)
        record = run.sequence(list(values.values()), "tuple")
        record.fields = tuple(values)
        return record
    role: Role = "module" if modules.is_module_class(run, cls) else "object"
    role = "distribution" if run.notes and distributions.base_of(cls) else role
    instance = Instance(cls, "optimizer" if optimizers.is_optimizer_class(cls) else role, run.here(call.node))
    instance.incomplete = any(not base.startswith("torch.") for base in cls.foreign)
    if role == "module" and run.frame.function and not (run.log.opens_parts or run.frame.in_forward):
        # Its class is read on its own, so reading it again inside each user would only cost time.
        # One that a forward pass makes is opened, as it is a fault only if it draws new weights.
        return modules.unopened(run, instance, call)
    initialiser = find_member(run, cls, "__init__")
    if initialiser is not None:
        call_value(run, initialiser, call.after(instance))
        instance.lent = run.log.managed_elsewhere
        if instance.role == "optimizer" and instance not in run.log.optimizers:
            instance.incomplete = True  # we never saw what it was given
    elif "dataclass" in decorator_names(cls):
        instance.attributes.update(_field_values(run, cls, call))
        if finisher := find_member(run, cls, "__post_init__"):
            call_value(run, finisher, call.having(instance))
    else:
        externals.call_inherited(run, instance, "__init__", call)
    return instance
