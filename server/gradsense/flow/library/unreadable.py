"""Calls into code that we cannot read. Whatever they could have done, they may have done."""

import ast
from collections.abc import Sequence

from gradsense.flow import order
from gradsense.flow.choices import settle
from gradsense.flow.gaps import LoggedGap, Reason
from gradsense.flow.graph import CONSTANT, OPAQUE, UNREADABLE, Node, blend, union
from gradsense.flow.library import tensors
from gradsense.flow.library.loggers_and_schedulers import is_logger_or_scheduler
from gradsense.flow.log import GRAD_UNKNOWN
from gradsense.flow.places import callee_name
from gradsense.flow.reach import Reach, parameters, reach
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Data, Instance, Kind, ModeSwitch, Seq, Value

# They fetch code or objects by a name that is data.
LOOKUPS = (
    "importlib.",
    "hydra.",
    "pickle.",
    "torch.load",
    "builtins.eval",
    "builtins.globals",
    "builtins.__import",
)


def harmless(run: Run, call: Call, kind: Kind, origin: str = "") -> Data:
    """The result of a call that returns something made from its arguments, and does nothing to them."""
    if origin == "builtins.print":
        return run.plain()
    found = reach(run, call.everything)
    if origin.startswith(("random.shuffle", "heapq.")):
        _disturb(found)
    if origin.startswith("torch.") and not is_discarded(run, call):
        run.log.managed_elsewhere |= found.parameters  # it may be a wrapper, whose parameters are these
    result = Data(kind, tensors.unreadable_result(run, found.nodes, 0, call.node), run.guard)
    result.origin, result.gap = origin, _gap(run, call, None, origin) if origin else None
    return result


def neutral_call(run: Run, call: Call, origin: str = "") -> Data:
    """A call of a scheduler or a logger. Its result depends only on the tensors that it is given."""
    nodes = [data.node for data in reach(run, call.everything).tensors if not data.leaf]
    result = run.unknown(tensors.unreadable_result(run, nodes, 0, call.node), "installed-code")
    result.origin, result.is_neutral = origin, not any(node.live > OPAQUE or node.cuts for node in nodes)
    return result


def _disturb(found: Reach) -> None:
    for container in found.containers:
        if type(container) is not Seq or container.kind != "tuple":
            container.exact = False


def lose_sight_of(run: Run, values: Sequence[Value], why: Reason = "unknown-value") -> None:
    found = reach(run, values)
    run.lose_track(run.gap(why), found.parameters)
    run.log.managed_elsewhere |= found.parameters
    run.log.escaped |= found.parameters | union(node.live for node in found.nodes)


def spread_argument(run: Run, call: Call) -> Data:
    """An argument that may have come through an unreadable * or **."""
    given = call.everything
    if given and type(given[0]) is Instance:
        given = given[1:]  # `model(**batch)` does not hand the model its own weights
    return run.unknown(blend(reach(run, given).nodes, OPAQUE))


def extends_logger_or_scheduler(instance: Instance) -> bool:
    bases = instance.cls.foreign if instance.cls else ()
    return bool(bases) and all(map(is_logger_or_scheduler, bases))


def unseen_attribute(run: Run, owner: Instance, name: str) -> Data:
    node = blend(owner.given, OPAQUE)
    data = Data("likely" if name in ("weight", "bias") else "unknown", node, owner.born)
    data.of_instance, data.gap = owner, run.gap("unseen-attribute")
    data.is_neutral = name != "optimizer" and extends_logger_or_scheduler(owner)
    return data


def own_parameters(callee: Data | Instance) -> list[Node]:
    """The weights that calling an object, or one of its attributes, may use."""
    owners: list[Data | Instance] = [callee]
    while type(owners[-1]) is Data and (above := owners[-1].parent or owners[-1].of_instance):
        owners.append(above)
    top = owners[-1]
    # An unseen attribute of a class that we can read in full is no method of it.
    if type(top) is Instance and top is not callee and not top.incomplete:
        owners.pop()
    return [leaf.data.node for leaf in parameters(owners[-1])]


def is_discarded(run: Run, call: Call) -> bool:
    statement = run.frame.statement
    return type(statement) is ast.Expr and statement.value is call.node


def call(
    run: Run, call: Call, callee: Data | Instance | None = None, origin: str = "", follow: bool = True
) -> Data:
    if type(callee) is Data and callee.is_neutral:
        return neutral_call(run, call)
    if type(callee) is Data and callee.hides:
        run.reveal(callee)
    arguments = call.everything
    found = reach(run, arguments)
    if run.notes and type(callee) is Data and found.tensors:
        run.notes.called(callee, call.node)
    weights = own_parameters(callee) if callee else []
    nodes = found.nodes + weights + ([callee.node] if type(callee) is Data else [])
    if run.notes and type(callee) is Instance and callee.role == "object":
        callee.given += tuple(found.nodes)
    if follow and found.functions and run.fuel > 0:
        nodes += _call_back(run, found.functions, call)
    name = _foreign_name(call, callee, origin)
    gap = _gap(run, call, callee, origin) if follow else run.log.ran_out or run.gap("budget", call.node)
    run.lose_track(gap, _hand_to_unread_code(run, call, found, weights, callee, name))
    if is_discarded(run, call) or type(run.frame.statement) is ast.With:  # it is called for its effect
        run.log.reseeded = run.fresh_condition()
    if any(type(argument) is ModeSwitch for argument in arguments):
        run.mode = GRAD_UNKNOWN
    as_model = (
        type(callee) is Data
        and bool(found.tensors)
        and (bool(callee.presumed) or any(d.is_tensor for d in found.tensors))
    )
    result = Data("likely" if as_model else "unknown", CONSTANT, run.guard)
    if as_model and run.mode.inference:
        result.inference = run.mode
    nodes = [node for node in nodes if node.parents or node.live > OPAQUE or (run.notes and node.cuts)]
    if not nodes and type(callee) is Data and any(data.kind != "plain" for data in found.tensors):
        nodes = [UNREADABLE]  # it was computed from something, so it may be a model's output
    result.node = tensors.unreadable_result(run, nodes, OPAQUE, call.node)
    if type(callee) is Data and callee.undefined and _derives_from_parameter(run, found):
        result.node.op, result.node.sure, result.node.holds = "layer", True, True
    own = callee.presumed if type(callee) is Data and result.node.op == "unknown" else None
    if own and any(node.live & ~own.bit > OPAQUE for node in found.nodes):
        result.node.saved = (own.data,)  # to pass a gradient on to its input, a layer needs its weights
    is_method = type(callee) is Data and bool(callee.node.parents)  # of something that was computed
    is_fed = not run.frame.is_initialiser and any(data.kind != "plain" for data in found.tensors)
    if callee and follow and is_fed and not is_method and result.node.op == "unknown" and result.node.site:
        as_layer(run, result.node, callee, call)
    result.origin, result.gap = origin, gap
    if nodes and result.node is not CONSTANT:
        result.node.gap = gap
    if name[:1].isupper():
        result.made = result.node.site
    if type(callee) is Data:
        callee.called = True
    if run.callees is not None and type(callee) is Data and found.tensors:
        run.callees.append((callee, run.here(call.node)))
    return result


def as_layer(run: Run, node: Node, callee: Data | Instance, call: Call) -> None:
    """Takes an object that we cannot read for a layer. Most layers save their input."""
    node.called, node.from_model = callee, True
    for data in tensors.inputs_of(run, call.everything):
        data.note_use()
    given = settle(run, call.args[0]) if call.args and run.log.seeks_writes else None
    # An argument, or the result of unreadable code, may also be a number, a list or a dict.
    if type(given) is Data and given.is_tensor:
        is_computed = given.kind == "tensor" or given.node.op not in ("leaf", "unknown")
        if is_computed or _is_residual(run.frame.statement, call.node):
            node.saved += (given,)


def _is_residual(statement: ast.stmt, call: ast.expr) -> bool:
    match statement, call:
        case ast.AugAssign(ast.Name(target)), ast.Call(args=[ast.Name(given), *_]):
            return target == given
    return False


def _gap(run: Run, call: Call, callee: Data | Instance | None, origin: str) -> LoggedGap:
    """What comes of an unknown object is unknown for the same reason."""
    if type(callee) is Data and callee.gap:
        owner = callee.of_instance
        is_inherited = owner is not None and owner.incomplete and callee.gap[0] == "unseen-attribute"
        return run.gap("installed-code", call.node) if is_inherited else callee.gap
    if origin.startswith(LOOKUPS):
        return run.gap("computed-name", call.node)
    return run.gap("installed-code" if origin or type(callee) is Instance else "unknown-value", call.node)


def _foreign_name(call: Call, callee: Data | Instance | None, origin: str) -> str:
    """The name that unreadable code gave the callee; none if all we have is a variable that holds it."""
    if origin:
        return origin.rpartition(".")[2]
    is_variable = type(call.node) is ast.Call and type(call.node.func) is ast.Name
    return "" if is_variable and callee and callee.name else callee_name(call.node)


def _derives_from_parameter(run: Run, found: Reach) -> bool:
    """Whether a constructor gives a parameter to an unread helper, which then computes with it."""
    is_building = run.frame.is_initialiser and bool(run.mode.enabled)
    return is_building and any(data.leaf and data.node.sure for data in found.tensors)


def _call_back(run: Run, functions: list[Value], call: Call) -> list[Node]:
    outer = run.guard
    run.guard = (*outer, run.fresh_condition())
    results = [run.call(function, Call([], {}, call.node, open=True)) for function in functions]
    run.guard = outer
    return reach(run, results).nodes


def _hand_to_unread_code(
    run: Run, call: Call, found: Reach, weights: list[Node], callee: Data | Instance | None, name: str
) -> int:
    """Returns the leaves that the callee may have differentiated, stepped or frozen."""
    _disturb(found)
    discarded = is_discarded(run, call)
    order.note_unread(run, call, found, callee, discarded)
    exposed = found.parameters
    if name.endswith("_") or (not discarded and not name[:1].isupper()):
        # A function that is handed a weight fills it or computes with it.
        exposed &= ~union(given.leaf.bit for given in call.everything if type(given) is Data and given.leaf)
    if discarded and callee is not None:
        exposed |= union(node.live for node in weights)
        exposed |= callee.node.live if isinstance(callee, Data) else callee.held
    run.log.managed_elsewhere |= exposed & ~OPAQUE
    for data in found.tensors:
        # A value that goes on to a loss keeps its graph in the result; a loss may be differentiated here.
        if (discarded or data.scalar) and not data.node.passes and not data.leaf:
            exposed |= data.node.live
    run.log.escaped |= exposed
    run.event("unknown", call.node, exposed & ~OPAQUE)
    return exposed & ~OPAQUE
