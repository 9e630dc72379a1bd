"""Stand-ins for the callers that a file does not show."""

import ast
import re
from collections.abc import Iterator, Mapping

from gradsense.flow import order, repetition
from gradsense.flow.backward import differentiate
from gradsense.flow.choices import settle
from gradsense.flow.graph import CONSTANT, OPAQUE, UNREADABLE, Node, ancestors, union
from gradsense.flow.language.calls import instantiate
from gradsense.flow.language.definitions import decorator_names, default_nodes, evaluate_in, find_member
from gradsense.flow.library import custom, leaves, tensors
from gradsense.flow.library.tensors import SMALL
from gradsense.flow.log import GRAD_ON, GRAD_UNKNOWN, LoggedBackward
from gradsense.flow.places import Frame, Site
from gradsense.flow.reach import flatten, tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Class,
    Const,
    Data,
    External,
    Function,
    Instance,
    Map,
    Seq,
    Stream,
    Value,
)

NORMS = ("norm", "vector_norm", "sqrt")
FUEL_TO_SKIM = 400
FUEL_TO_REPEAT = 1200


def place_of(node: ast.stmt | ast.expr) -> ast.expr:
    """An expression to stand for a call that is not in the text."""
    return ast.copy_location(ast.Name("call"), node)


def _argument(run: Run, function: Function, parameter: ast.arg, node: Node) -> Data:
    annotation = parameter.annotation
    name = (
        annotation.attr
        if type(annotation) is ast.Attribute
        else annotation.id
        if type(annotation) is ast.Name
        else ""
    )
    if name in ("int", "float", "str", "bool"):
        return run.plain()
    data = Data("tensor" if name.endswith("Tensor") or name == "Parameter" else "unknown", node, run.guard)
    data.name, data.gap = parameter.arg, ("no-caller", function.scope.source, parameter)
    return data


def call_for(
    run: Run, function: Function, skip: int, node: Node = UNREADABLE, known: Mapping[str, Value] = {}
) -> Call:
    """A call with an unknown value for each argument that is not `known`."""

    def argument(parameter: ast.arg) -> Value:
        return known.get(parameter.arg) or _argument(run, function, parameter, node)

    arguments = function.node.args
    positional = [*arguments.posonlyargs, *arguments.args][skip:]
    args = [argument(parameter) for parameter in positional]
    keywords = {parameter.arg: argument(parameter) for parameter in arguments.kwonlyargs}
    defaults = [*reversed(arguments.defaults)][: len(args)]
    given = [*reversed(args)][: len(defaults)]
    for value, default in zip([*given, *keywords.values()], [*defaults, *arguments.kw_defaults], strict=True):
        if type(value) is Data and type(default) is ast.Constant and type(default.value) is float:
            value.small = default.value <= SMALL
    return Call(args, keywords, place_of(function.node), open=bool(arguments.vararg or arguments.kwarg))


def build(run: Run, cls: Class, initialiser: Function, known: Mapping[str, Value]) -> Value:
    call = call_for(run, initialiser, 1, CONSTANT, {**known, **run.log.as_built.get(cls, {})})
    if initialiser.scope.source is not run.frame.source:
        call.node = place_of(cls.node)
    return instantiate(run, cls, call)


def new_instance(run: Run, cls: Class) -> Value:
    initialiser = find_member(run, cls, "__init__")
    mode, fuel = run.mode, run.fuel
    run.mode, run.skimming = GRAD_ON, run.log.kind != "training"
    run.fuel = min(fuel, FUEL_TO_SKIM) if run.skimming else fuel // 2
    if type(initialiser) is Function:
        instance = build(run, cls, initialiser, {} if run.skimming else _default_classes(run, initialiser))
    else:
        instance = instantiate(run, cls, Call([], {}, place_of(cls.node), open=True))
    run.mode, run.fuel, run.skimming = mode, fuel, False
    return instance


def _default_classes(run: Run, initialiser: Function) -> dict[str, Value]:
    """As in `optimizer_class=optim.Adam`."""
    named = {n: d for n, d in default_nodes(initialiser.node).items() if type(d) in (ast.Name, ast.Attribute)}
    values = {name: evaluate_in(run, initialiser.scope, default) for name, default in named.items()}
    return {name: value for name, value in values.items() if type(value) in (Class, External)}


def _receiver(run: Run, cls: Class) -> Value:
    """An instance to call a method on: a new one if the method trains, and otherwise a shared one."""
    if run.log.kind == "training":
        return new_instance(run, cls)
    if cls.specimen is None:
        cls.specimen = new_instance(run, cls)
    return cls.specimen


def forget_state(run: Run, instance: Value, only_flags: bool) -> None:
    """Makes an instance's constants unknown, since other methods may have run since `__init__`."""
    if type(instance) is not Instance:
        return
    for name, value in instance.attributes.items():
        if (
            instance.cls in run.log.as_built
            and len(re.findall(rf"\.{re.escape(name)} *=[^=]", run.source.bare_text)) == 1
        ):
            continue
        if type(value) is Const and (type(value.value) is bool or not only_flags):
            instance.attributes[name] = run.unknown() if value is NONE else run.plain()
        elif not only_flags and (type(value) is Seq or type(value) is Map):
            value.exact = False


def run_function(run: Run, function: Function) -> None:
    run.mode = GRAD_ON if run.log.kind == "training" else GRAD_UNKNOWN
    names = decorator_names(function)
    owner = function.owner
    if owner is not None and function.name == "__init__":
        new_instance(run, owner)
        return
    if owner is None or "staticmethod" in names:
        call = call_for(run, function, 0)
    else:
        receiver = owner if "classmethod" in names else _receiver(run, owner)
        forget_state(run, receiver, only_flags=False)
        call = call_for(run, function, 1).after(receiver)
    result = run.call(function, call)
    if repetition.is_whole_step(run, function):
        _step_again(run, function, call)
    if type(result) is Stream:
        result = run.collect(result, call.node)
    for data in tensors_in(result):
        run.log.escaped |= 0 if data.node.passes else data.node.live
    _assume_penalty_is_trained(run, function, result)


def _step_again(run: Run, function: Function, first: Call) -> None:
    """Calls a training step again on a new batch, only for what it leaves in `.grad`."""
    log, call = run.log, call_for(run, function, 0)
    lasting = {owner for noted in log.calls for owner in order.owners(noted.optimizer or noted.scaler)}
    call.args = [
        old if old in lasting or type(old) is not Data else new
        for old, new in zip(first.args, call.args, strict=False)
    ]
    # Other state may be reset between the calls.
    revisits, overwrites, fuel = len(log.revisits), len(log.overwrites), run.fuel
    run.fuel = max(fuel, FUEL_TO_REPEAT)
    log.repetition = f"when `{function.name}` is called repeatedly, and its caller leaves the gradients alone"
    run.call(function, call)
    del log.revisits[revisits:], log.overwrites[overwrites:]


def exit_site(run: Run, fallback: ast.expr) -> Site:
    return run.finished.returns[-1][0] if run.finished.returns else run.here(fallback)


def _assume_penalty_is_trained(run: Run, function: Function, result: Value) -> None:
    """Assumes a backward from a returned gradient's size that is a penalty, or is added to a loss."""
    value, place = settle(run, result), place_of(function.node)
    if type(value) is not Data:
        return
    if not value.node.live:
        if value.scalar and value.is_tensor and _is_penalty(run, value.node):
            run.log.proviso = f"when the result of `{function.name}` is a term of a loss"
            assume_backward(run, [value], exit_site(run, place))
        return
    is_marked = any(cut.hidden_by for cut in run.cuts_in(value.node.cuts & run.gradient_cuts))
    terms = tensors.inputs_of(run, value.node.operands) if value.node.op == "add" else [value] * is_marked
    if any(term.scalar and term.node.cuts & run.gradient_cuts for term in terms):
        assume_backward(run, [value], exit_site(run, place))


def _is_penalty(run: Run, result: Node) -> bool:
    """Whether it is made of a gradient's norm less a number, as a Lipschitz penalty is and no monitor."""
    behind = ancestors(result, lambda _, parent: parent.cuts & run.gradient_cuts and not parent.cut)
    return any(node.op == "sub" and all(one.op in NORMS for one in node.parents) for node in behind)


def assume_backward(run: Run, outputs: list[Data], site: Site) -> None:
    nodes = [tensors.node_of(run, data) for data in outputs]
    root = Node("outputs", nodes, union(n.live for n in nodes), union(n.cuts for n in nodes), False)
    site = Site(site.frame, site.node, run.guard, run.loops, run.fresh_condition())
    backward = LoggedBackward(site, root, retains=False, creates=False)
    backward.assumed, backward.scalar = True, len(outputs) == 1 and outputs[0].scalar
    differentiate(run, backward, None)


def run_module(run: Run, cls: Class) -> None:
    module, forward = new_instance(run, cls), cls.members.get("forward")
    cls.computed = tuple(_computed_from_parameters(run, module))
    is_own = forward is not None
    if not is_own and any(mentions_layers(m) for name, m in cls.members.items() if name != "__init__"):
        forward = find_member(run, cls, "forward")  # it may call the methods that this class overrides
    run.log.proviso = f"when `{cls.name}` is used in training"
    if type(forward) is Function and type(module) is Instance:
        forget_state(run, module, only_flags=True)
        run.log.may_overwrite = False  # those of its constructor do no harm
        caller, run.frame = run.frame, run.frame if is_own else forward.scope
        _train_repeatedly(run, module, forward)
        run.frame = caller
        if is_own:
            cls.may_overwrite |= run.log.may_overwrite
            cls.parts = run.log.unopened


def mentions_layers(member: Value) -> bool:
    if type(member) is not Function:
        return False
    return any(
        "nn." in line for line in member.scope.source.bare_lines[member.node.lineno : member.node.end_lineno]
    )


def _computed_from_parameters(run: Run, module: Value) -> Iterator[str]:
    for store in run.log.stores:
        match store.holder:
            case (owner, str(name)) if owner is module and store.node.holds and store.node.live > OPAQUE:
                yield name


def run_bare_forward(run: Run, forward: Function) -> None:
    """Trains a `forward` that is pasted without its class."""
    module = Instance(None, "module", run.here(forward.node))
    module.incomplete = True
    _train_repeatedly(run, module, forward)


def train_once(run: Run, function: Function, receiver: Value | None) -> None:
    """Calls it with a first argument that may come from trainable layers, and differentiates its result."""
    call = call_for(run, function, 1 if receiver else 0)
    first = next((given for given in call.args if type(given) is Data and given.kind != "plain"), None)
    if first:
        source = leaves.new_parameter(run, call.node, "input", trainable=None)
        source.name, first.node = first.name, source.node
        first.is_input = True
        first.kind = "likely" if first.kind == "unknown" else first.kind
    outputs = _results(run.call(function, call.after(receiver) if receiver else call), receiver)
    if first and first.writes and function.owner:
        function.owner.writes_input = True
    frame, live = run.finished, [data for data in outputs if data.node.live]
    assume_backward(run, live or [data for data in outputs if data.is_tensor], exit_site(run, call.node))
    if run.log.overwrites:
        _spare_opt_in_writes(run, function, frame)


def _results(returned: Value, receiver: Value | None) -> list[Data]:
    """The tensors that are returned, also as the fields of a record or the parameters of a distribution."""
    records = [
        part.attributes or {}
        for part in flatten(returned)
        if type(part) is Data or (type(part) is Instance and part.role != "module" and part is not receiver)
    ]
    fields = [data for record in records for value in record.values() for data in tensors_in(value)]
    return tensors_in(returned) + [data for data in fields if data.node.parents]


def _spare_opt_in_writes(run: Run, function: Function, frame: Frame) -> None:
    """A flag of the call that is off by default may be there to save memory without gradients."""
    defaults = default_nodes(function.node)
    off = [name for name, node in defaults.items() if type(node) is ast.Constant and node.value is False]
    flags = {value.truth for name in off if type(value := frame.variables.get(name)) is Data}
    flags |= {
        both for key, both in run.conditions.items() if type(key) is tuple and _is_conjunction(key, flags)
    }
    run.log.overwrites = [met for met in run.log.overwrites if flags.isdisjoint(met.write.site.guard)]


def _is_conjunction(question: tuple[object, ...], flags: set[int]) -> bool:
    return question[0] == "all" and not flags.isdisjoint(question[1:])


def _train_repeatedly(run: Run, module: Instance, forward: Function) -> None:
    built = len(run.log.stores)
    run.log.proviso = f"when `{(module.cls or forward).name}` is used in training"
    for _ in run.two_passes():
        leaves_before = len(run.leaves)
        train_once(run, forward, module)
        persists = any(
            s.how in ("attribute", "write") and _outlives(s.holder, s.data) for s in run.log.stores[built:]
        )
        if not (built or persists or len(run.leaves) > leaves_before + 1):
            break


def _outlives(holder: object, data: Data) -> bool:
    return (
        data.leaf is not None
        or data.is_buffer
        or (type(holder) is tuple and type(holder[0]) is Instance)
        or (data.made is not None and not data.made.loops)
    )


def run_custom_function(run: Run, cls: Class, with_defaults: bool = False) -> None:
    forward = find_member(run, cls, "forward")
    if type(forward) is not Function:
        return
    if with_defaults:
        run.log.proviso, run.log.certain_facts = f"when `{cls.name}` is applied with its defaults", 0
    defaults = default_nodes(forward.node) if with_defaults else {}
    known = {name: evaluate_in(run, forward.scope, node) for name, node in defaults.items()}
    call = call_for(run, forward, 0 if find_member(run, cls, "setup_context") else 1, known=known)
    # Arguments with defaults may or may not be passed.
    optional = 0 if with_defaults else len(forward.node.args.defaults)
    if optional:  # unless the file passes them
        optional = min(optional, max(len(call.args) - _most_arguments(cls), 0))
    call.args, call.open = call.args[: len(call.args) - optional], call.open or optional > 0
    custom.apply(run, cls, call)


def _most_arguments(function: Class) -> int:
    """How many arguments the longest call of its `apply` in its own file passes."""
    source, most = function.scope.source, 0
    for node in ast.walk(source.tree) if f"{function.name}.apply(" in source.bare_text else ():
        match node:
            case ast.Call(ast.Attribute(ast.Name(function.name), "apply"), given):
                most = max(most, sum(type(argument) is not ast.Starred for argument in given))
    return most
