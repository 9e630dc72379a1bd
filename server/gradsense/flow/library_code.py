"""Layers, methods and tensor functions that write in place, read as training would use them.

Whether such a write does harm depends on what the operations before it saved. So these readings open the
parts of a module and give its options real values, which would cost too much for every class.
"""

import ast
import re
from collections.abc import Iterator

from gradsense.facts.graph import ForbiddenWrite
from gradsense.flow import harness, uses
from gradsense.flow.graph import CONSTANT
from gradsense.flow.language.definitions import decorator_names, default_nodes, evaluate_in, find_member
from gradsense.flow.library import custom, modules
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Const, Function, Instance, Value

# The arguments of a constructor that differ from its defaults, as text. `...` is a value that is unknown.
Options = dict[str, str]

MOST_OPTIONS = 2
ANY, COUNT, LISTING = "...", "2", "[..., ..., ...]"
TENSORS = re.compile(r"\btorch\.|\bF\.|Tensor\b|\b(?:keep)?dim=")
# Not a counter's step, or the entry of a dict under a text.
WRITE = re.compile(r"[-+*/]= ?(?! ?\d+\s*$)|[^\"' ]\] = |\.[a-z]\w*[a-z]_\(", re.MULTILINE)


def is_candidate(run: Run, function: Function) -> bool:
    """A function or a method that has an in-place write in its text, and tensors."""
    node, owner = function.node, function.owner
    if function.scope.function or not node.args.args or function.name == "__init__":
        return False
    text = _text(function)
    if not WRITE.search(text) or uses.is_without_grad(function) or (owner and custom.is_function(run, owner)):
        return False
    return bool(TENSORS.search(text) or (owner and modules.is_module_class(run, owner)))


def may_write(cls: Class) -> bool:
    """Whether the first reading of a module saw a write, or may have missed one in a part or a later pass."""
    if cls.parts is None:  # it had none, as the program trains it
        return False
    if cls.writes_in_place or any(part.writes_input for part in cls.parts):
        return True
    forward, initialiser = cls.members.get("forward"), cls.members.get("__init__")
    if type(forward) is not Function or type(initialiser) is not Function:
        return False
    return bool(WRITE.search(_text(forward))) and any(_sizes(initialiser))


def _text(function: Function) -> str:
    return "\n".join(function.scope.source.bare_lines[function.node.lineno - 1 : function.node.end_lineno])


def choices_of_options(run: Run, cls: Class) -> Iterator[Options]:
    """The defaults, and each other option; both also with the switches that it tests the other way."""
    initialiser = find_member(run, cls, "__init__")
    if type(initialiser) is not Function:
        yield {}
        return
    sizes = dict(_sizes(initialiser))
    yield {}
    tested = {
        node.attr
        for method in cls.members.values()
        if type(method) is Function and method is not initialiser
        for branch in method.nodes_near("if ")
        if type(branch) is ast.If
        for node in ast.walk(branch.test)
        if type(node) is ast.Attribute
    }
    others = list(_other_values(initialiser))
    unset = {name: ANY for name, value in _literal_defaults(initialiser).items() if _is_unset(value)}
    switches = sizes | {name: value for name, value in (*others, *unset.items()) if name in tested}
    if switches:
        yield switches
    if not run.log.writes_in_place:  # in the reading that has just ended
        return
    for name, value in [(name, value) for name, value in others if name not in tested][:MOST_OPTIONS]:
        yield {**switches, name: value}


def _is_unset(default: object) -> bool:
    return default is None or (type(default) in (int, float) and default == 0)


def _sizes(initialiser: Function) -> Iterator[tuple[str, str]]:
    """A value for each required argument that says how many parts there are."""
    # Of a list of unknown length, we can only guess which item an index means.
    required = {given.arg for given in initialiser.node.args.args} - default_nodes(initialiser.node).keys()
    for node in initialiser.nodes_near("for "):
        match node:
            case ast.Call(ast.Name("range"), [*_, ast.Name(name) | ast.BinOp(ast.Name(name))]):
                yield from [(name, COUNT)] * (name in required)
            case (
                ast.Call(ast.Name("len" | "enumerate"), [ast.Name(name)])
                | ast.For(iter=ast.Name(name))
                | ast.comprehension(iter=ast.Name(name))
            ):
                yield from [(name, LISTING)] * (name in required)


def _other_values(initialiser: Function) -> Iterator[tuple[str, str]]:
    """The texts that an argument is compared with, and then the opposite of each flag."""
    defaults = _literal_defaults(initialiser)
    for node in ast.walk(initialiser.node) if str in map(type, defaults.values()) else ():
        match node:
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str(text))]):
                if defaults.get(name, text) != text:
                    yield name, repr(text)
    yield from ((name, repr(not value)) for name, value in defaults.items() if type(value) is bool)


def _literal_defaults(function: Function) -> dict[str, object]:
    nodes = default_nodes(function.node)
    return {name: node.value for name, node in nodes.items() if type(node) is ast.Constant}


def _built(run: Run, cls: Class, options: Options) -> Value:
    """An instance with its parts opened."""
    initialiser = find_member(run, cls, "__init__")
    if type(initialiser) is not Function:
        return harness.new_instance(run, cls)
    run.log.opens_parts = True
    defaults = {name: node for name, node in default_nodes(initialiser.node).items() if name not in options}
    given = {name: evaluate_in(run, initialiser.scope, node) for name, node in defaults.items()}
    for name, text in options.items():
        if text == LISTING:
            given[name] = run.sequence([run.unknown(CONSTANT) for _ in range(3)])
        elif text != ANY:
            given[name] = Const(ast.literal_eval(text))
    return harness.build(run, cls, initialiser, given)


def _train(run: Run, function: Function, receiver: Value | None, called: str) -> None:
    log = run.log
    run.facts.clear()
    log.writes_in_place = False  # those of a constructor do no harm
    log.seeks_writes = log.opens_parts = True
    log.proviso, log.certain_facts = f"when `{called}` is used in training", 0
    harness.train_once(run, function, receiver)


def run_module(run: Run, cls: Class, options: Options) -> None:
    forward, module = cls.members.get("forward"), _built(run, cls, options)
    if type(module) is Instance and type(forward) is Function:
        listed = ", ".join(map("=".join, options.items()))
        _train(run, forward, module, f"{cls.name}({listed})" if options else cls.name)
        if "True" in options.values():  # it may be meant to save memory where there are no gradients
            run.log.overwrites = [met for met in run.log.overwrites if met.write.how != "layer"]


def run_tensor_function(run: Run, function: Function) -> None:
    owner, binding = function.owner, decorator_names(function)
    receiver: Value | None = None
    if owner and "staticmethod" not in binding:
        receiver = owner if "classmethod" in binding else _built(run, owner, {})
        harness.forget_state(run, receiver, only_flags=False)
    _train(run, function, receiver, function.name)
    run.facts[:] = [fact for fact in run.facts if type(fact) is ForbiddenWrite and fact.into == "multi-view"]
    is_at_fault = run.facts or any(met.certain for met in run.log.overwrites)
    if is_at_fault and not uses.may_reach_a_loss(run, function):
        run.facts.clear()
        run.log.overwrites.clear()
