"""Library code has no loss in sight. This reads where the gradient of each function's result would go."""

import ast
from typing import NamedTuple

from gradsense.flow import harness
from gradsense.flow.analysis import Project, is_about_autograd
from gradsense.flow.graph import CONSTANT
from gradsense.flow.language.definitions import decorator_names, default_nodes
from gradsense.flow.library import leaves
from gradsense.flow.mapping.export import MapExport, is_telling
from gradsense.flow.mapping.reading import Definition, MapInterpreter
from gradsense.flow.mapping.terms import Summand
from gradsense.flow.reach import tensors_in
from gradsense.flow.stack import with_deep_stack
from gradsense.flow.values import Call, Class, Const, Data, Function, Instance, Value
from gradsense.source.text import Source
from gradsense.trace import Trace

FUEL = 5_000  # statements for each function
_UNREAD = {"property", "classmethod", "setter", "overload"}


class FunctionResult(NamedTuple):
    function: Definition
    trace: Trace
    called: set[Definition]


@with_deep_stack
def results_of(source: Source, project: Project) -> list[FunctionResult]:
    """Those of the functions and methods at the top level, if anything is known of their gradients."""
    if not is_about_autograd(source):
        return []
    run = MapInterpreter(source, project)
    run.begin("program", FUEL)
    run.frame.variables["__name__"] = Const("")
    run.execute(source.tree.body)
    classes = [value for value in run.frame.variables.values() if type(value) is Class]
    defined = [*run.frame.variables.values(), *(m for cls in classes for m in cls.members.values())]
    found = []
    for function in dict.fromkeys(value for value in defined if type(value) is Function):
        is_special = function.name.startswith("__") and function.name != "__call__"
        if (
            function.scope.source is source
            and not is_special
            and _UNREAD.isdisjoint(decorator_names(function))
        ):
            run.begin("training", FUEL)
            run.callees, run.visited, own = [], set(), (source.path, function.node.lineno)
            if is_telling(trace := _trace(run, function)):
                found.append(FunctionResult(own, trace, run.visited - {own}))
    return found


def _trace(run: MapInterpreter, function: Function) -> Trace:
    """Each tensor that it returns, or stores on its object, is taken for a loss."""
    owner = None if "staticmethod" in decorator_names(function) else function.owner
    call = _call_with_leaves(run, function, 1 if owner else 0)
    attributes: dict[str, Value] = {}
    if owner:
        instance = harness.new_instance(run, owner)
        harness.forget_state(run, instance, only_flags=True)
        attributes = instance.attributes if type(instance) is Instance else {}
        call = call.after(instance)
    title = f"{function.owner.name}.{function.name}" if function.owner else function.name
    before = dict(attributes)
    values = {f"{title}()": run.call(function, call)}
    values |= {f"self.{name}": value for name, value in attributes.items() if value is not before.get(name)}
    outputs = [
        (name, data)
        for name, value in values.items()
        for data in tensors_in(value)
        if (data.node.live or data.node.cuts) and not data.leaf
    ]
    if not outputs or run.log.backwards:  # one that calls backward is on the map
        return Trace()
    site = run.here(function.node)
    harness.assume_backward(run, [data for _, data in outputs], site)
    terms = [
        Summand(name, (), data.node.site or site, frozenset({data.node}), False) for name, data in outputs
    ]
    return MapExport(run, f"the arguments of `{title}` require grad; no caller is in sight", terms).trace()


def _call_with_leaves(run: MapInterpreter, function: Function, skip: int) -> Call:
    """Each argument requires grad, unless its annotation or default shows that it is no tensor."""
    call = harness.call_for(run, function, skip, CONSTANT)
    parameters = ast.walk(function.node.args)
    annotations = {node.arg: node.annotation for node in parameters if type(node) is ast.arg}
    defaults = default_nodes(function.node)
    for given in (*call.args, *call.keywords.values()):
        if type(given) is not Data or given.kind == "plain":
            continue
        annotation, default = annotations.get(given.name), defaults.get(given.name)
        is_setting = default is not None and ast.unparse(default) != "None"
        if "Tensor" in ast.unparse(annotation) if annotation else not is_setting:
            leaf = leaves.new_parameter(run, call.node, "input")
            leaf.name, given.node = given.name, leaf.node
            given.kind = "likely" if given.kind == "unknown" else given.kind
    return call
