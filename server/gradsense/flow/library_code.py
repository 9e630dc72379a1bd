"""Layers and tensor functions that write in place, read as training would use them.

Whether such a write does harm depends on what the operations before it saved. So these readings open the
parts of a module and give its options real values, which would cost too much for every class.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from gradsense.flow import harness
from gradsense.flow.language.definitions import default_nodes, evaluate_in, find_member
from gradsense.flow.places import callee_name
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Const, Function, Instance, Value

Options = dict[str, bool | str]  # the arguments of a constructor that differ from its defaults

MOST_OPTIONS = 2
TRAINED_METHODS = ("forward", "training_step", "compute_loss")
TENSORS = re.compile(r"\btorch\.|\bF\.|Tensor\b")
# Not a counter's step, or the entry of a dict under a text.
WRITE = re.compile(r"[-+*/]= ?(?! ?\d+\s*$)|[^\"' ]\] = |\.[a-z]\w*[a-z]_\(", re.MULTILINE)


def is_candidate(function: Function) -> bool:
    """A function at the top level of a file whose text has an argument, tensors and an in-place write."""
    node = function.node
    if function.owner or function.scope.function or not node.args.args:
        return False
    lines = function.scope.source.bare_lines[node.lineno - 1 : node.end_lineno]
    text = "\n".join(lines)
    return bool(TENSORS.search(text) and WRITE.search(text))


def choices_of_options(run: Run, cls: Class) -> Iterator[Options]:
    """The defaults, and each other option; both also with the switches of `forward` the other way."""
    initialiser, forward = find_member(run, cls, "__init__"), cls.members["forward"]
    if type(initialiser) is not Function or type(forward) is not Function:
        return  # it has neither parts nor options
    yield {}
    tested = {
        node.attr
        for branch in ast.walk(forward.node)
        if type(branch) is ast.If
        for node in ast.walk(branch.test)
        if type(node) is ast.Attribute
    }
    others = list(_other_values(initialiser))
    switches: Options = {name: value for name, value in others if name in tested}
    if switches:
        yield switches
    if not run.log.writes_in_place:  # in the reading that has just ended
        return
    for name, value in [(name, value) for name, value in others if name not in tested][:MOST_OPTIONS]:
        yield {**switches, name: value}


def _other_values(initialiser: Function) -> Iterator[tuple[str, bool | str]]:
    """The texts that an argument is compared with, and then the opposite of each flag."""
    defaults = _literal_defaults(initialiser)
    for node in ast.walk(initialiser.node) if str in map(type, defaults.values()) else ():
        match node:
            case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(str(text))]):
                if defaults.get(name, text) != text:
                    yield name, text
    yield from ((name, not value) for name, value in defaults.items() if type(value) is bool)


def run_module(run: Run, cls: Class, options: Options) -> None:
    initialiser, forward = find_member(run, cls, "__init__"), cls.members["forward"]
    assert type(initialiser) is Function and type(forward) is Function
    run.log.opens_parts = True
    given: dict[str, Value] = {
        name: Const(options[name]) if name in options else evaluate_in(run, initialiser.scope, node)
        for name, node in default_nodes(initialiser.node).items()
    }
    module = harness.build(run, cls, initialiser, given)
    if type(module) is Instance:
        run.log.writes_in_place = False  # those of its constructor do no harm
        listed = ", ".join(f"{name}={value!r}" for name, value in options.items())
        run.log.proviso = f"when `{cls.name}{f'({listed})' if options else ''}` is used in training"
        # An option that is off by default may be meant for inputs that need no gradient.
        harness.train_once(run, forward, module, has_trainable_input=not options)
        if options:  # and so may one that asks for `inplace=True`
            run.log.overwrites = [met for met in run.log.overwrites if met.write.how != "layer"]


def run_tensor_function(run: Run, function: Function) -> None:
    run.log.proviso = f"when `{function.name}` is used in training"
    harness.train_once(run, function, None)
    if run.log.overwrites and not _may_reach_a_loss(run, function):
        run.log.overwrites.clear()


def _may_reach_a_loss(run: Run, function: Function) -> bool:
    """A forward pass calls it; or nothing does, and it is declared to take and return tensors."""
    pattern = rf"(?<!def )\b{re.escape(function.name)}\b"
    sources = {run.source.path: run.source} | {s.path: s for s in run.project.search(pattern, run.source)}
    uses = [use for source in sources.values() for use in _uses(source.tree, function.name, None)]
    if uses:
        return any(uses)
    node = function.node
    declared = [getattr(node, "returns", None), *(argument.annotation for argument in node.args.args[:1])]
    return all(annotation and "Tensor" in ast.unparse(annotation) for annotation in declared)


def _uses(node: ast.AST, name: str, in_training: bool | None) -> Iterator[bool]:
    """For each mention of a name, whether it is in a forward pass with gradients."""
    match node:
        case ast.Name(mentioned) | ast.Attribute(_, mentioned) if mentioned == name:
            yield bool(in_training)
        case ast.FunctionDef(defined, decorator_list=switches):
            is_trained = defined in TRAINED_METHODS if in_training is None else in_training
            in_training = is_trained and not _switches_grad_off(switches)
        case ast.With(items) if _switches_grad_off(item.context_expr for item in items):
            in_training = False
    for child in ast.iter_child_nodes(node):
        yield from _uses(child, name, in_training)


def _switches_grad_off(switches: Iterable[ast.expr]) -> bool:
    return any(callee_name(switch) in ("no_grad", "inference_mode") for switch in switches)


def _literal_defaults(function: Function) -> dict[str, object]:
    nodes = default_nodes(function.node)
    return {name: node.value for name, node in nodes.items() if type(node) is ast.Constant}
