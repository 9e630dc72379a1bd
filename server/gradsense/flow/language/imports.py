"""Imports. A file of the project is read only when one of its names is used."""

import ast
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gradsense.flow.language.declarations import declarations
from gradsense.flow.log import GRAD_ON
from gradsense.flow.places import Frame
from gradsense.flow.run import Run, Signal
from gradsense.flow.values import Const, External, Map, Namespace, Seq, Value
from gradsense.source.text import Source

NEVER_OURS = frozenset({"torch", "numpy", "math", "copy", "typing", "functools", "itertools", "collections"})
FUEL_PER_NAME = 300
# A file with more is the index of a large library: finding one name there would parse all of it.
MOST_STAR_IMPORTS = 40


def _reference(run: Run, module: str, level: int, member: str = "") -> Value:
    if not level and module.partition(".")[0] in NEVER_OURS:
        return External(f"{module}.{member}" if member else module)
    namespace = Namespace(module, level, run.frame)
    namespace.member = member
    return namespace


def _import(run: Run, node: ast.Import) -> Signal:
    for alias in node.names:
        module = alias.name if alias.asname else alias.name.partition(".")[0]
        run.frame.variables[alias.asname or module] = _reference(run, module, 0)
    return None


def _import_from(run: Run, node: ast.ImportFrom) -> Signal:
    frame, module = run.frame, node.module or ""
    for alias in node.names:
        if alias.name == "*":
            frame.star_imports += (_reference(run, module, node.level),)
        else:
            frame.variables[alias.asname or alias.name] = _reference(run, module, node.level, alias.name)
    return None


def load(run: Run, value: Value) -> Value:
    """What an imported name stands for. A module stays a Namespace."""
    if type(value) is not Namespace or not value.member:
        return value
    if value.resolved is None:
        value.resolved = run.unknown(why="unresolved-name")  # stands while a circular import unwinds
        value.resolved = member(run, value, value.member)
    return value.resolved


def member(run: Run, namespace: Namespace, name: str) -> Value:
    module, level, importer = namespace.module, namespace.level, namespace.importer
    frame = frame_of(run, namespace)
    found = frame and global_value(run, frame, name)
    if found and found is not namespace:
        return load(run, found)
    inner = f"{module}.{name}" if module else name
    if run.project.module(inner, level, importer.source) is not None:
        return Namespace(inner, level, importer)
    return run.unknown(why="unresolved-name") if frame or level else _installed(run, inner, importer)


def _installed(run: Run, dotted: str, importer: Frame) -> Value:
    external = External(dotted)
    if dotted.partition(".")[0] not in sys.stdlib_module_names:
        external.importer = importer  # it may yet be a package of ours that has no __init__.py
    return external


@lru_cache(maxsize=4096)
def _certainly_installed(package: str, name: str) -> External:
    return External(f"{package}.{name}")


def submodule(run: Run, package: External, name: str) -> Value:
    if package.importer is None:
        return _certainly_installed(package.dotted, name)
    dotted, importer = f"{package.dotted}.{name}", package.importer
    if run.project.module(dotted, 0, importer.source) is not None:
        return Namespace(dotted, 0, importer)
    return _installed(run, dotted, importer)


def global_value(run: Run, frame: Frame, name: str) -> Value | None:
    """A name at the top level of a file; not yet loaded, if it is itself imported."""
    if name not in frame.variables and frame.declarations and name in frame.declarations:
        _declare(run, frame, name)
    return frame.variables.get(name) or _starred(run, frame, name)


def is_bound(run: Run, scope: Frame, name: str) -> bool:
    while name not in scope.variables and scope.enclosing:
        scope = scope.enclosing
    return global_value(run, scope, name) is not None


def _declare(run: Run, frame: Frame, name: str) -> None:
    assert frame.declarations is not None
    state = run.frame, run.guard, run.loops, run.mode, run.fuel, frame.statement
    run.frame, run.loops, run.mode, run.fuel = frame, (), GRAD_ON, FUEL_PER_NAME
    for statement, conditional in frame.declarations[name]:
        if statement not in frame.declared:
            frame.declared.add(statement)
            run.guard = (run.fresh_condition(),) if conditional and name in frame.variables else ()
            run.execute([statement])
    run.frame, run.guard, run.loops, run.mode, run.fuel, frame.statement = state
    value = frame.variables.get(name)
    if isinstance(value, Seq | Map) and (isinstance(value, Map) or value.kind != "tuple"):
        value.exact = False  # code that we skipped may have added to it, as to a registry
    if value is not None:
        run.declared(frame, name, value)


def _starred(run: Run, frame: Frame, name: str) -> Value | None:
    if not 0 < len(frame.star_imports) <= MOST_STAR_IMPORTS or (frame, name) in run.unexported:
        return None
    sources, frame.star_imports = frame.star_imports, ()  # emptied meanwhile, against cycles
    found: Value | None = None
    for source in reversed(sources):
        if type(source) is Namespace and (inner := frame_of(run, source)):
            found = global_value(run, inner, name)
        elif type(source) is External and source.dotted == "torch.nn" and name[0].isupper():
            found = External(f"torch.nn.{name}")
        if found:
            break
    frame.star_imports = sources
    if found is None:
        run.unexported.add((frame, name))
    return found


def frame_of(run: Run, namespace: Namespace) -> Frame | None:
    source = run.project.module(namespace.module, namespace.level, namespace.importer.source)
    return frame_for(run, source, namespace.module) if source else None


def frame_for(run: Run, source: Source, module: str = "") -> Frame:
    frame = run.modules.get(source.path)
    if frame is None:
        frame = run.modules[source.path] = Frame(source, None, ())
        frame.variables["__name__"] = Const(module)
        frame.declarations, frame.declared = declarations(source), set()
        if "*" in frame.declarations:
            _declare(run, frame, "*")
    return frame


EXECUTORS: dict[type[ast.stmt], Callable[[Run, Any], Signal]] = {
    ast.Import: _import,
    ast.ImportFrom: _import_from,
}
