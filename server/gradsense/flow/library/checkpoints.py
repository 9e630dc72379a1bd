"""torch.utils.checkpoint."""

import ast
from functools import reduce

from gradsense.facts.modes import BadCheckpoint
from gradsense.flow.choices import constant, flag, resolve, settle
from gradsense.flow.graph import CONSTANT, ancestors
from gradsense.flow.library import cuts, tensors
from gradsense.flow.log import LoggedBackward, Mode
from gradsense.flow.places import Site
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Data,
    Function,
    Handler,
    Instance,
    Map,
    Method,
    Native,
    Seq,
    Value,
)


def _checkpoint(run: Run, call: Call) -> Value:
    function = resolve(call.get(0, "function") or NONE, run.guard)
    keywords = {k: v for k, v in call.keywords.items() if k not in ("use_reentrant", "preserve_rng_state")}
    inner = Call(call.args[1:], keywords, call.node, call.open)
    site, mode = run.here(call.node), run.mode
    reentrant = flag(run, call.keywords.get("use_reentrant"), None if call.open else True)
    direct = [settle(run, argument) for argument in inner.args]
    if reentrant and mode.enabled and not any(type(d) is Data and d.node.live for d in direct):
        run.mode = Mode(False)
        cut = run.mode.cut = run.new_cut("hidden-input", site, CONSTANT)
        cut.detail = "no-input"
    result = run.call(function, inner)
    run.mode = mode
    if reentrant and mode.enabled:
        _cut_what_is_wrapped(run, settle(run, result), site)
    _watch_late_binding(run, function, result, site)
    if flag(run, call.keywords.get("preserve_rng_state"), default=True) is False:
        _watch_dropout(run, result, site)
    return result


def _cut_what_is_wrapped(run: Run, result: Value, site: Site) -> None:
    """Cuts the tensors that a reentrant checkpoint returns in anything but a tuple."""
    for output in result.items if type(result) is Seq and result.kind == "tuple" else [result]:
        is_record = type(output) is Instance and output.role == "object"
        inside = list(output.attributes.values()) if type(output) is Instance and is_record else [output]
        for data in tensors.inputs_of(run, inside) if is_record or type(output) in (Seq, Map) else ():
            if data.node.sure and data.node.site and data.node.site.time > site.time:
                data.node = cuts.sever(run, "hidden-input", [data], site.node, site)
                if data.node.cut:
                    data.node.cut.detail = "side-output"


def _watch_dropout(run: Run, result: Value, site: Site) -> None:
    for data in tensors.inputs_of(run, [result]):
        inside = ancestors(data.node, lambda _, parent: not parent.site or parent.site.time > site.time)
        if dropout := next((node for node in inside if node.drops), None):
            dropout.hazard = lambda backward: run.facts.append(BadCheckpoint(site.span, "differs"))


def _watch_late_binding(run: Run, function: Value, result: Value, site: Site) -> None:
    """Has the backward report the function's free variables that mean something else by then."""
    if type(function) is not Function or not run.loops:
        return
    own = {node.arg for node in ast.walk(function.node.args) if type(node) is ast.arg}
    body = function.node.body if isinstance(function.node.body, list) else [function.node.body]
    names = [node for part in body for node in ast.walk(part) if type(node) is ast.Name]
    own |= {node.id for node in names if type(node.ctx) is ast.Store}
    variables = function.scope.variables
    seen = {n.id: resolve(variables[n.id], run.guard) for n in names if n.id in variables and n.id not in own}

    def check(backward: LoggedBackward) -> None:
        moved = tuple(n for n, old in seen.items() if not _same(resolve(variables[n], site.guard), old))
        if moved:
            run.facts.append(BadCheckpoint(site.span, "late-binding", moved))

    for data in tensors.inputs_of(run, [result]):
        if data.node.live and data.node.parents:
            data.node.hazard = check


def _same(now: Value, then: Value) -> bool:
    return now is then or type(then) not in (Instance, Data, Method, Function) or type(now) is not type(then)


def _checkpoint_sequential(run: Run, call: Call) -> Value:
    """Checkpoints every segment but the last. Where we cannot count, the first has one layer."""
    listed = run.collect(call.get(0, "functions") or NONE, call.node)
    functions, segments = listed.items, constant(run, call.get(1, "segments"))
    size = len(functions) // segments if listed.exact and type(segments) is int and segments > 0 else 1
    size = size if len(functions) > 1 and segments != 1 else 0

    def through(layers: list[Value], value: Value) -> Value:
        return reduce(lambda value, layer: run.call(layer, call.having(value)), layers, value)

    value = call.get(2, "input") or run.unknown()
    if size:
        first = Native(lambda run, inner: through(functions[:size], inner.args[0]))
        options = {"use_reentrant": call.get(3, "use_reentrant") or NONE}
        value = _checkpoint(run, Call([first, value], options, call.node, call.open))
    return through(functions[size:], value)


HANDLERS: dict[str, Handler] = {
    "torch.utils.checkpoint.checkpoint": _checkpoint,
    "torch.utils.checkpoint.checkpoint_sequential": _checkpoint_sequential,
}
