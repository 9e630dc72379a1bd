"""Builds a class that nothing in sight builds, with its parts opened and real values for its options."""

import ast
import re
from collections.abc import Callable, Iterator

from gradsense.flow import harness
from gradsense.flow.graph import CONSTANT
from gradsense.flow.language.definitions import default_nodes, evaluate_in, find_member
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Const, Function, Value

# The arguments of a constructor that differ from its defaults, as text. `...` is a value that is unknown.
Options = dict[str, str]

MOST_OPTIONS = 2
TEST, ATTRIBUTE = re.compile(r"\n\s*(?:el)?if\b([^:]*):"), re.compile(r"\.(\w+)")
ANY, COUNT, LISTING = "...", "2", "[..., ..., ...]"


def choices_of_options(
    run: Run, cls: Class, is_promising: Callable[[], bool] = lambda: True
) -> Iterator[Options]:
    """The defaults, and each other option; both also with the switches that it tests the other way."""
    initialiser = find_member(run, cls, "__init__")
    if type(initialiser) is not Function:
        yield {}
        return
    yield {}
    methods = (m for m in cls.members.values() if type(m) is Function and m is not initialiser)
    tests = (test for method in methods for test in TEST.findall(method.text))
    tested = {name for test in tests for name in ATTRIBUTE.findall(test)}
    others = list(_other_values(initialiser))
    unset = {name: ANY for name, value in _literal_defaults(initialiser).items() if _is_unset(value)}
    switches = dict(sizes(initialiser))
    switches |= {name: value for name, value in (*others, *unset.items()) if name in tested}
    if switches:
        yield switches
    if not is_promising():  # judging by the reading that has just ended
        return
    for name, value in [(name, value) for name, value in others if name not in tested][:MOST_OPTIONS]:
        yield {**switches, name: value}


def _is_unset(default: object) -> bool:
    return default is None or (type(default) in (int, float) and default == 0)


def sizes(initialiser: Function) -> Iterator[tuple[str, str]]:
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


def build(run: Run, cls: Class, options: Options) -> Value:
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


def spelled(cls: Class, options: Options) -> str:
    listed = ", ".join(map("=".join, options.items()))
    return f"{cls.name}({listed})" if options else cls.name
