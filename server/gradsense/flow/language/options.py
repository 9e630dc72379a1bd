"""Tells the branches and tables that choose a model from all others, and takes one of their arms.

Other options, such as one that freezes a part, are meant to differ in their gradients: both arms are run.
"""

import ast
import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from gradsense.flow.choices import Truth
from gradsense.flow.language import imports, settings
from gradsense.flow.language.definitions import evaluate_in, find_member, lineage
from gradsense.flow.language.settings import Assumptions
from gradsense.flow.library.modules import is_module_class
from gradsense.flow.library.operations import MODULE_MOVES
from gradsense.flow.places import Frame, callee_name
from gradsense.flow.reach import flatten
from gradsense.flow.run import Run
from gradsense.flow.stores import spelling
from gradsense.flow.values import Class, Const, Function, Instance, Namespace, Value

T = TypeVar("T")
LONG_FUNCTION = 25  # lines
MOST_FACTORIES = 3  # one within another
TRAINS = re.compile(r"\.backward\(|\boptim\.[A-Z]\w*\(")


def decide_branch(run: Run, node: ast.If | ast.IfExp, literal: int) -> Truth:
    """Whether this reading takes a branch that chooses a model; the literal again for any other."""
    if not run.reads_options or run.frame.in_forward:
        return literal
    if node not in run.forks:
        run.forks[node] = _count_arms(run, node)
    if not (arms := run.forks[node]):
        return literal
    # A module lists the parts of all its arms, so only the main parts of a model need a reading each.
    if (depth := _constructors(run)) > 1 or (depth and not _subject(node.test)):
        return literal
    holds = run.pick(node, arms) == 0
    decided = literal if holds else -literal
    run.log.decided.add(decided)
    if decided in run.equalities:
        settings.assume(run, *run.equalities[decided])
    return holds


def _subject(test: ast.expr) -> str:
    """What it compares with a text, as written."""
    test = test.values[0] if type(test) is ast.BoolOp else test
    if type(test) is not ast.Compare:
        return ""
    has_text = any(type(part) is ast.Constant and isinstance(part.value, str) for part in ast.walk(test))
    return ast.unparse(test.left) if has_text else ""


def _constructors(run: Run) -> int:
    """How many modules are being built, one within another."""
    frames = (site.frame for site in run.here(run.frame.statement).callers())
    return len(
        {f.receiver for f in frames if f.is_initialiser and getattr(f.receiver, "role", "") == "module"}
    )


def _count_arms(run: Run, node: ast.If | ast.IfExp) -> int:
    """How many readings a test needs: 0 if it chooses no model, 1 if its other outcome leaves none."""
    if isinstance(node, ast.IfExp):
        arms = (node.body, node.orelse)
        is_choice = not any(type(arm) is ast.Constant for arm in arms)
        return 2 if is_choice and any(_gives_model(run, run.frame, arm) for arm in arms) else 0
    yes, no = list(_bindings(node.body)), list(_bindings(node.orelse))
    if not yes:
        return 0
    subject = _subject(node.test)

    def is_alternative(value: ast.expr | ast.ImportFrom) -> bool:
        return _gives_model(run, run.frame, value) or (bool(subject) and _is_algorithm(run, value))

    shared = {name for name, _ in yes} & {name for name, _ in no}
    if any(name in shared and is_alternative(value) for name, value in yes + no):
        return 2
    lines, first = run.frame.source.bare_lines, node.lineno - 1
    is_last = lines[first].lstrip().startswith("elif")
    is_followed = not node.orelse and type(node.body[-1]) is ast.Return
    if subject and not node.orelse:  # one of several `if` statements in a row
        start = f"{lines[first][: node.col_offset]}if {subject} "
        is_followed |= any(line.startswith(start) for line in lines[first + 1 : (node.end_lineno or 0) + 3])
    if (is_last or is_followed) and any(is_alternative(value) for _, value in yes):
        return 2 if is_followed and not is_last else 1
    return 0


def _is_algorithm(run: Run, node: ast.expr | ast.ImportFrom) -> bool:
    """Whether it calls a long function that trains, or a model's long method: another way to train."""
    callee = node.func if type(node) is ast.Call else None
    receiver, function = run.frame.receiver, callee and _named(run, run.frame, callee)
    if type(callee) is ast.Attribute and type(receiver) is Instance and receiver.cls:
        is_own = _named(run, run.frame, callee.value) is receiver
        function = find_member(run, receiver.cls, callee.attr) if is_own else function
    if type(function) is not Function:
        return False
    return (
        (function.node.end_lineno or 0) - function.node.lineno >= LONG_FUNCTION
        and (_trains(function) or getattr(receiver, "role", "") == "module")
        and not run.frame.is_initialiser
    )


def _bindings(body: list[ast.stmt]) -> Iterator[tuple[str, ast.expr | ast.ImportFrom]]:
    """The names that a block gives something other than a constant. What it returns has the name ""."""
    pending = body[::-1]
    while pending:
        statement = pending.pop()
        if isinstance(statement, ast.If):
            pending += reversed(statement.body + statement.orelse)
        elif isinstance(statement, ast.For | ast.With):
            pending += reversed(statement.body)
        elif isinstance(statement, ast.ImportFrom):
            yield from ((alias.asname or alias.name, statement) for alias in statement.names)
        elif isinstance(statement, ast.Assign | ast.AnnAssign | ast.Return):
            value = statement.value
            if value is not None and type(value) is not ast.Constant:
                yield _bound_name(statement), value


def _bound_name(statement: ast.Assign | ast.AnnAssign | ast.Return) -> str:
    """Its first target as written. Those without a spelling, such as tuples, all have the name ","."""
    if isinstance(statement, ast.Return):
        return ""
    target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
    return spelling(target) or ","


def _gives_model(run: Run, scope: Frame, node: ast.expr | ast.ImportFrom, depth: int = 0) -> bool:
    if isinstance(node, ast.ImportFrom):
        return _has_model(run, Namespace(node.module or "", node.level, scope))
    while type(node) is ast.Call:
        node = node.func
        if type(node) is ast.Attribute and node.attr in MODULE_MOVES:
            node = node.value
    value = _named(run, scope, node)
    return value is not None and type(value) is not Namespace and makes_model(run, value, depth)


def _named(run: Run, scope: Frame, node: ast.expr) -> Value | None:
    """What a name or a member of a project's module stands for. Nothing of the program is run for it."""
    if type(node) is ast.Name and imports.is_bound(run, scope, node.id):
        return evaluate_in(run, scope, node)
    if type(node) is ast.Attribute and type(owner := _named(run, scope, node.value)) is Namespace:
        return imports.member(run, owner, node.attr)
    return None


def _has_model(run: Run, namespace: Namespace) -> bool:
    source = run.project.module(namespace.module, namespace.level, namespace.importer.source)
    return source is not None and source.has_in_code("def forward")


def makes_model(run: Run, value: Value, depth: int = 0) -> bool:
    """Whether it is a module class, a class that trains, a factory of those, or a file that has one."""
    if type(value) is Namespace:
        return _has_model(run, value)
    if type(value) is Class:
        return is_module_class(run, value) or any(map(_trains, lineage(run, value)))
    if type(value) is not Function or depth >= MOST_FACTORIES:
        return False
    if value.is_factory is None:
        body = value.node.body
        bound = list(_bindings(body)) if isinstance(body, list) else [("", body)]
        returned = {"", *(spelling(given) for name, given in bound if not name and type(given) is ast.Name)}
        value.is_factory = False  # stands while one that calls itself is looked at
        value.is_factory = any(
            name in returned and type(given) is ast.Call and _gives_model(run, value.scope, given, depth + 1)
            for name, given in bound
        )
    return value.is_factory


def _trains(definition: Class | Function) -> bool:
    node = definition.node
    return any(map(TRAINS.search, definition.scope.source.bare_lines[node.lineno - 1 : node.end_lineno]))


def is_option(run: Run, value: Value) -> bool:
    """Whether it is worth a reading of its own."""
    return makes_model(run, value) or (type(value) is Function and _trains(value))


def take(
    run: Run, found: list[tuple[T, Assumptions]], code: Callable[[T], Value | None], node: ast.expr
) -> T | None:
    """Picks one of the things that a name may fetch: each model in turn, or else the first."""
    # Data sets and loggers are fetched by name too. Of those, one is as good as another.
    models = [pair for pair in found if (value := code(pair[0])) and is_option(run, value)]
    return run.take(_distinct(models, lambda pair: code(pair[0])) or found[:1], node)


def _distinct(found: list[T], code: Callable[[T], Value | None]) -> list[T]:
    """The items, with one for all the factories that differ only in numbers, as `resnet18` and `resnet34`."""
    by_shape: dict[object, T] = {}
    for item in found:
        shape: object = (value := code(item)) or id(item)
        if type(value) is Namespace:
            shape = value.module, value.level
        if type(value) is Function and value.is_factory:
            parts = (part for part in ast.walk(value.node) if isinstance(part, ast.expr))
            shape = value.scope, tuple(map(_word, parts))
        by_shape.setdefault(shape, item)
    return list(by_shape.values())


def _word(node: ast.expr) -> object:
    if type(node) is ast.Constant:
        return node.value if isinstance(node.value, bool) else None
    return callee_name(node)


def from_table(run: Run, entries: dict[object, Value], key: Value, node: ast.expr) -> Value | None:
    """One entry of a table of models, under a key that is not known; None for any other table."""
    if not run.reads_options or run.frame.in_forward:
        return None
    names = [name for name in entries if not isinstance(name, Value)]
    if len(names) < len(entries) or not any(is_option(run, v) for n in names for v in flatten(entries[n])):
        return None
    offered = [text for text, _ in settings.spellings(run, key, in_files=False)]
    names.sort(key=lambda name: name not in offered)
    names = _distinct(names, entries.get)
    name = names[run.pick(node, len(names))]
    settings.assume(run, key, Const(name))
    return entries[name]
