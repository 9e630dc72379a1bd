"""Running the user's functions: decorators, arguments, generators and results."""

import ast
from collections.abc import Callable
from weakref import WeakKeyDictionary

from gradsense.flow import order
from gradsense.flow.choices import any_of, overlay, resolve
from gradsense.flow.language import replay
from gradsense.flow.language.definitions import decorator_names, default_nodes, evaluate_in
from gradsense.flow.library import custom, modes, unreadable
from gradsense.flow.log import Mode
from gradsense.flow.places import Frame, Site
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, External, Function, FunctionNode, Map, ModeSwitch, Stream, Value

MOST_DEPTH = 24
MOST_RECURSION = 3
SHORT_FUNCTION, MODEST_FUNCTION = 10, 30  # lines
UNCHANGING_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "abstractmethod", "contextmanager", "wraps", "override"}
)

_generators: WeakKeyDictionary[FunctionNode, bool] = WeakKeyDictionary()


def _is_generator(function: Function) -> bool:
    node = function.node
    known = _generators.get(node)
    if known is None:
        lines = function.scope.source.lines[node.lineno - 1 : node.end_lineno]
        known = _generators[node] = "yield" in "".join(lines) and _yields(node)
    return known


def _yields(node: ast.AST) -> bool:
    return any(
        isinstance(child, ast.Yield | ast.YieldFrom)
        or (not isinstance(child, FunctionNode) and _yields(child))
        for child in ast.iter_child_nodes(node)
    )


def _decorated(run: Run, function: Function) -> Value:
    """The function with its decorators applied. One that we cannot read is taken to change nothing."""
    node = function.node
    assert not isinstance(node, ast.Lambda)
    bare = Function(node, function.scope)
    bare.name, bare.owner, bare.defaults, bare.decorated = (
        function.name,
        function.owner,
        function.defaults,
        bare,
    )
    result: Value = bare
    function.decorated = bare
    for expression, name in reversed(list(zip(node.decorator_list, decorator_names(function), strict=True))):
        if name in UNCHANGING_DECORATORS or run.fuel <= 0:
            continue
        decorator = evaluate_in(run, function.scope, expression)
        if "dispatch" in name and type(decorator) is not Function:
            return run.unknown(why="computed-name")  # another package may run another function in its place
        call = Call([result], {}, expression)
        frame, run.frame = run.frame, function.scope
        if type(decorator) is External and decorator.dotted.startswith("torch."):
            decorator = modes.bare_decorator(run, decorator.dotted, expression) or decorator
        if type(decorator) is ModeSwitch:
            result = modes.decorate(decorator, result)
        elif type(decorator) is Function and type(wrapped := run.call(decorator, call)) is Function:
            result = wrapped
        run.frame = frame
    return result


def _is_worth_following(run: Run, function: Function) -> bool:
    """False for a long function of another file, away from training: that file's analysis covers it."""
    if run.log.opens_parts or function.scope.source is run.source:
        return True
    body = function.node.body
    if not isinstance(body, list):
        return True
    first = body[type(body[0]) is ast.Expr and len(body) > 1]  # after the docstring
    limit = SHORT_FUNCTION if run.skimming and function.name != "__init__" else MODEST_FUNCTION
    return (function.node.end_lineno or 0) - first.lineno <= limit


def call_function(run: Run, function: Function, call: Call) -> Value:
    node = function.node
    if function.decorated is None:
        function.decorated = _decorated(run, function) if decorator_names(function) else function
    if function.owner and function.name == "forward":
        custom.check_direct_forward(run, function.owner, call)
    if function.decorated is not function:
        return run.call(function.decorated, call)
    if not _is_worth_following(run, function):
        order.note_skipped(run, function, call)
        return unreadable.call(run, call, follow=False)
    depth = run.entered.get(node, 0)
    if run.fuel <= 0 or run.frame.depth >= MOST_DEPTH or depth >= MOST_RECURSION:
        if depth < MOST_RECURSION:
            run.run_out()
        order.note_skipped(run, function, call)
        return unreadable.call(run, call, follow=False)
    site = run.here(call.node)
    if _is_generator(function):
        return Stream(lambda consume: _generate(run, function, call, site, consume))
    if earlier := replay.recall(run, function, call):
        return earlier
    began = replay.before(run)
    result = _result(run, _run(run, function, call, site, None), site)
    if function.name != "__init__":
        replay.note(run, function, call, result, began)
    return result


def _result(run: Run, frame: Frame, site: Site) -> Value:
    if len(frame.returns) == 1:
        return frame.returns[0][1]
    result = NONE if not frame.returns else frame.returns[-1][1]
    for exit_site, value in reversed(frame.returns[:-1]):
        guard = tuple(literal for literal in exit_site.guard if literal not in site.guard)
        result = overlay(run, result, guard or (run.fresh_condition(),), value)
    return resolve(result, run.guard)


def _run(
    run: Run, function: Function, call: Call, site: Site, on_yield: Callable[[Value, ast.expr], None] | None
) -> Frame:
    node, caller, guard, mode = function.node, run.frame, run.guard, run.mode
    frame = Frame(function.scope.source, function.scope, guard)
    frame.function, frame.caller, frame.depth = function, site, caller.depth + 1
    frame.in_forward = caller.in_forward or function.name == "forward"
    frame.on_yield = on_yield
    frame.receiver = call.args[0] if call.args else None
    frame.statement = function.first_statement
    _bind(run, function, call, frame.variables)
    if function.context and function.context.mode:
        run.mode = modes.within(mode, function.context.mode, "decorator")
    run.entered[node] = run.entered.get(node, 0) + 1
    run.log.entered.add(node)
    if run.loops:
        run.log.looped.add(function)
    run.frame = frame
    if isinstance(node.body, list):
        signal = run.execute(node.body)
        if signal == "raise" and not frame.returns:
            frame.returns.append((site, run.unknown()))
        elif signal is None and frame.returns:
            frame.returns.append((site, NONE))
    else:
        value = run.evaluate(node.body)
        frame.returns.append((run.here(node.body), value))
    run.frame, run.guard, run.finished = caller, guard, frame
    run.entered[node] -= 1
    if function.context:
        run.mode = mode
    return frame


def _generate(run: Run, function: Function, call: Call, site: Site, consume: Callable[[Value], None]) -> None:
    """Runs the consumer at each `yield`, so that both sides happen in their real order."""
    if run.entered.get(function.node, 0) >= MOST_RECURSION or run.frame.depth >= MOST_DEPTH:
        consume(unreadable.call(run, call, follow=False))
        return
    consumer, consumer_mode = run.frame, run.mode
    is_manager = "contextmanager" in decorator_names(function)

    def on_yield(value: Value, node: ast.expr) -> None:
        frame, guard, mode = run.frame, run.guard, run.mode
        if function.context:
            run.mode = consumer_mode
        elif mode is not consumer_mode and mode.enabled is False and not is_manager:
            run.mode = Mode(False, run.here(node), "yield", mode.inference)
        run.frame = consumer
        run.note_stored(value)
        consume(value)
        run.frame, run.guard, run.mode = frame, guard, mode

    _run(run, function, call, site, on_yield)


def _bind(run: Run, function: Function, call: Call, variables: dict[str, Value]) -> None:
    arguments = function.node.args
    positional = arguments.posonlyargs + arguments.args if arguments.posonlyargs else arguments.args
    for parameter, value in zip(positional, call.args, strict=False):
        variables[parameter.arg] = value
    rest = dict(call.keywords)
    missing = positional[len(call.args) :] + arguments.kwonlyargs
    defaults: dict[str, ast.expr] | None = None
    for parameter in missing:
        name = parameter.arg
        if name in rest:
            variables[name] = rest.pop(name)
        elif call.open:
            variables[name] = unreadable.spread_argument(run, call)
        elif function.defaults is not None:
            variables[name] = function.defaults.get(name) or run.unknown()
        else:
            defaults = default_nodes(function.node) if defaults is None else defaults
            variables[name] = (
                evaluate_in(run, function.scope, defaults[name]) if name in defaults else run.unknown()
            )
    if arguments.vararg:
        variables[arguments.vararg.arg] = run.sequence(call.args[len(positional) :], "tuple", not call.open)
    elif call.open and len(call.args) > len(positional) > 0:
        variables[positional[-1].arg] = any_of(run, call.args[len(positional) - 1 :])
    if arguments.kwarg:
        entries: dict[object, Value] = {run.plain() if k[0] == "*" else k: v for k, v in rest.items()}
        variables[arguments.kwarg.arg] = Map(entries, run.guard, not call.open)
