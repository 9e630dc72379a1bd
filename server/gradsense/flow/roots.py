"""Where runs start: the file's top level, then each class and function that it left unexplored."""

import ast
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from gradsense.facts.functions import SavedTensorsMisused
from gradsense.facts.graph import DataUse, ForbiddenWrite, GraphReused, SavedOverwritten, SingularGradient
from gradsense.facts.modes import LegacyUse
from gradsense.flow import constructors, harness, hidden_loops, initial_graphs, library_code, module_backward
from gradsense.flow.language.definitions import lineage
from gradsense.flow.library import custom, modules
from gradsense.flow.log import RootKind
from gradsense.flow.places import callee_name
from gradsense.flow.run import Run
from gradsense.flow.values import Class, Const, Function


class Root(NamedTuple):
    kind: RootKind
    subject: Class | Function | None
    start: Callable[[], None]
    only: tuple[type, ...] = ()  # it is read again, for these kinds of fact alone

    @property
    def fuel(self) -> int:
        """Statements that it may execute before calls are no longer followed: time stays linear in text."""
        base, per_line = FUEL[self.kind]
        node = self.subject.node if self.subject else None
        return base + (per_line * ((node.end_lineno or 0) - node.lineno) if node else 0)


FUEL: dict[RootKind, tuple[int, int]] = {
    "program": (12_000, 0),
    "training": (1_200, 12),
    "forward": (150, 3),
    "function": (60, 3),
}

FUEL_PER_LINE_OF_PROGRAM = 6
WRITES = (SavedOverwritten, ForbiddenWrite)

# A function outside a forward pass can only hold a fault if it says one of these.
WORDS = (
    "grad",
    ".data",
    "backward",
    "optim",
    "Variable",
    "volatile",
    "jacobian",
    "hessian",
    "inference_mode",
)
DATA = re.compile(r"\.data\b")
TRAINING = re.compile(
    r"\bbackward\b|\boptim\.\w+\(|autograd\.grad\b|(?<![\w.])grad\(|\b(?:jacobian|hessian)\("
)
OTHER = re.compile(
    r"\.data\b|\.grad\b|requires?d?_grad\w*\s*=[^=]|\bVariable\(|\bvolatile\b|zero_grad\s*$"
    r"|^\s*[\w.]*(?:_grad|inference_mode)\(\)\s*$|_(?:grad|mode)\(\)\s+and\b"
)


class Mentions:
    """The lines of a file that are worth running a function for."""

    def __init__(self, run: Run) -> None:
        text, lines = run.source.bare_text, run.source.bare_lines
        words = [word for word in WORDS if word in text]
        found = {n: line for word in words for n, line in enumerate(lines, 1) if word in line}
        self.data = sorted(n for n, line in found.items() if DATA.search(line))
        self.training = sorted(n for n, line in found.items() if TRAINING.search(line))
        self.other = sorted(n for n, line in found.items() if OTHER.search(line))


def within(lines: list[int], node: ast.stmt | ast.expr) -> list[int]:
    """Those of the sorted lines that a node spans."""
    return lines[bisect_left(lines, node.lineno) : bisect_left(lines, (node.end_lineno or 0) + 1)]


def roots(run: Run, covered: set[int]) -> Iterator[Root]:
    """Yields lazily: what is left to run depends on what has run. `covered` has the `.data` lines seen."""

    def program() -> None:
        run.frame.variables["__name__"] = Const("__main__")
        run.fuel += FUEL_PER_LINE_OF_PROGRAM * len(run.source.lines)
        run.execute(run.source.tree.body)

    yield Root("program", None, program)
    trained = {cls for cls, node in run.log.outputs if node.passes}
    in_program = run.log.entered if run.log.complete else set()
    mentions = Mentions(run)
    if not mentions.training:  # it is searched without gradients, or only evaluated
        trained |= {
            function.owner for function in run.log.looped if function.owner and function.name == "forward"
        }
    for cls in list(run.defined.values()):
        if type(cls) is Class and module_backward.is_suspect(run, cls):
            yield Root("function", cls, partial(module_backward.check, run, cls))
    done: set[ast.AST] = set()
    while waiting := [value for node, value in run.defined.items() if node not in done]:
        done.update(run.defined)
        for value in waiting:
            if type(value) is Class and value not in trained:
                yield from _class_roots(run, value)
        functions = [value for value in waiting if type(value) is Function]
        # Callers usually come after what they call, and know more about its arguments.
        for function in reversed(functions):
            if function.node in run.entered:
                continue
            if function.name == "forward" and _is_method_out_of_class(function):
                yield Root("forward", function, partial(harness.run_bare_forward, run, function))
            elif within(mentions.training, function.node):
                yield Root("training", function, partial(harness.run_function, run, function))
        for function in functions:
            unseen = function.node not in run.entered and within(mentions.other, function.node)
            if unseen or not covered.issuperset(within(mentions.data, function.node)):
                start = partial(harness.run_function, run, function)
                yield Root("function", function, start, (DataUse, LegacyUse) * (function.node in in_program))
    yield from _writers(run)
    yield from _keepers(run)


def _writers(run: Run) -> Iterator[Root]:
    """The modules that the program did not train and the functions that nothing called, if they write."""
    for value in list(run.defined.values()):
        if type(value) is Class and library_code.may_write(value):
            for options in constructors.choices_of_options(
                run, value, partial(library_code.is_promising, run)
            ):
                start = partial(library_code.run_module, run, value, options)
                yield Root("forward", value, start, WRITES)
    for value in list(run.defined.values()):
        if (
            type(value) is Function
            and value.node not in run.entered
            and library_code.is_candidate(run, value)
        ):
            yield Root("forward", value, partial(library_code.try_function, run, value), WRITES)
            if run.log.may_overwrite or library_code.may_mask_a_pole(value):
                start = partial(library_code.run_function, run, value)
                yield Root("forward", value, start, (*WRITES, SingularGradient))


def _keepers(run: Run) -> Iterator[Root]:
    """The modules that the program did not train, if their constructor keeps a graph."""
    for cls in list(run.defined.values()):
        if type(cls) is Class and (methods := initial_graphs.users(cls)):
            for options, method in product(constructors.choices_of_options(run, cls), methods):
                start = partial(initial_graphs.run_twice, run, cls, options, method)
                yield Root("forward", cls, start, (GraphReused,))


def _is_method_out_of_class(function: Function) -> bool:
    arguments = function.node.args.args
    return function.owner is None and bool(arguments) and arguments[0].arg == "self"


def _extends_a_trainer(run: Run, cls: Class) -> bool:
    """Whether the class derives from a Trainer of another package."""
    lineage(run, cls)
    return any("Trainer" in base for base in cls.foreign)


def _class_roots(run: Run, cls: Class) -> Iterator[Root]:
    members, bases = cls.members, cls.node.bases
    if not bases:
        return
    if "training_step" in members:
        yield Root("training", cls, partial(hidden_loops.run_training_step, run, cls))
    elif "compute_loss" in members and _extends_a_trainer(run, cls):
        yield Root("training", cls, partial(hidden_loops.run_compute_loss, run, cls))
    elif "backward" in members and custom.is_function(run, cls):
        if cls not in run.applied:
            yield Root("function", cls, partial(harness.run_custom_function, run, cls))
            if type(forward := members.get("forward")) is Function and forward.node.args.defaults:
                start = partial(harness.run_custom_function, run, cls, with_defaults=True)
                yield Root("function", cls, start, (SavedTensorsMisused,))
    elif ("forward" in members or _makes_layers(cls)) and modules.is_module_class(run, cls):
        yield Root("forward", cls, partial(harness.run_module, run, cls))


def _makes_layers(cls: Class) -> bool:
    is_direct = "__init__" in cls.members and "Module" in map(callee_name, cls.node.bases)
    return is_direct or any(map(harness.mentions_layers, cls.members.values()))
