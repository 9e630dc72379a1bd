"""`def`, `lambda` and `class`, and looking things up in a class."""

import ast
from collections.abc import Callable
from typing import Any

from gradsense.flow.choices import overlay, settle
from gradsense.flow.language.declarations import imported_name
from gradsense.flow.places import Frame, callee_name
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import Call, Class, External, Function, FunctionNode, Value

# Bases that add no behaviour which matters here.
INERT_BASES = ("builtins.", "abc.", "typing.", "enum.")


def default_nodes(node: FunctionNode) -> dict[str, ast.expr]:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {argument.arg: default for argument, default in pairs if default is not None}


def decorator_names(definition: Function | Class) -> list[str]:
    """The last word of each decorator, as it was before any `import ... as`."""
    node = definition.node
    if isinstance(node, ast.Lambda) or not node.decorator_list:
        return []
    return [
        imported_name(definition.scope.source, callee_name(decorator)) for decorator in node.decorator_list
    ]


def function_value(run: Run, node: FunctionNode) -> Function:
    frame = run.frame
    function = Function(node, frame)
    if frame.function or run.loops:  # elsewhere, evaluating them when called gives the same values
        function.defaults = {name: run.evaluate(default) for name, default in default_nodes(node).items()}
    return function


def _define(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, value: Value) -> None:
    frame = run.frame
    frame.variables[node.name] = overlay(run, frame.variables.get(node.name), run.since(frame.born), value)
    if frame.source is run.source:
        run.defined.setdefault(node, value)
        if node.decorator_list and run.log.kind == "program":
            _register(run, node.decorator_list, value)


def _register(run: Run, decorators: list[ast.expr], value: Value) -> None:
    """Runs the file's own decorators, which may enter the value in a table."""
    # What they return counts only when it is called.
    for decorator in decorators:
        # Where nothing trains, running one would only load more files.
        callee = decorator.func if type(decorator) is ast.Call else decorator
        if (
            type(callee) is ast.Name
            and type(run.frame.variables.get(callee.id)) is Function
            and "backward" in run.source.bare_text
        ):
            run.call(run.evaluate(decorator), Call([value], {}, decorator))


def _function(run: Run, node: ast.FunctionDef | ast.AsyncFunctionDef) -> Signal:
    function = function_value(run, node)
    function.name = node.name
    if node.decorator_list and {"setter", "deleter"}.intersection(map(callee_name, node.decorator_list)):
        run.defined.setdefault(node, function)
    else:
        _define(run, node, function)
    return None


def _class(run: Run, node: ast.ClassDef) -> Signal:
    outer = run.frame
    if outer.enclosing is None and not run.loops and node in run.defined:  # by an earlier reading
        _define(run, node, run.defined[node])
        return None
    body = run.frame = Frame(outer.source, outer, run.guard)
    body.statement = node
    run.execute(node.body)
    run.frame = outer
    cls = Class(node, outer, body.variables)
    for member in cls.members.values():
        if type(member) is Function and member.scope is body:
            member.owner, member.scope = cls, outer
    _define(run, node, cls)
    return None


def evaluate_in(run: Run, scope: Frame, node: ast.expr) -> Value:
    frame, run.frame = run.frame, scope
    value = run.evaluate(node)
    run.frame = frame
    return value


def lineage(run: Run, cls: Class) -> list[Class]:
    """The class and its ancestors."""
    # Bases are resolved on first use, so that a class nobody needs loads no other file.
    if cls.lineage is None:
        cls.lineage = [cls]
        inherited: list[Class] = []
        for node in cls.node.bases:
            base = settle(run, evaluate_in(run, cls.scope, node))
            if type(base) is Class and base is not cls:
                ancestry = lineage(run, base)
                inherited = [other for other in inherited if other not in ancestry] + ancestry
                cls.foreign += base.foreign
            elif type(base) is not External:
                cls.foreign += ("",)
            elif not base.dotted.startswith(INERT_BASES) or base.dotted.endswith(
                ("NamedTuple", "dict", "list")
            ):
                cls.foreign += (base.dotted,)
        cls.lineage += inherited
    return cls.lineage


def find_member(run: Run, cls: Class, name: str, after: Class | None = None) -> Value | None:
    classes = cls.lineage or lineage(run, cls)
    if after is not None:
        classes = classes[classes.index(after) + 1 :] if after in classes else []
    for current in classes:
        if name in current.members:
            return current.members[name]
    return None


EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: _class,
}
