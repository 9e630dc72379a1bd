"""Whether the project uses a function with gradients, judging by where its name is mentioned."""

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradsense.flow.language.definitions import decorator_names
from gradsense.flow.places import callee_name
from gradsense.flow.run import Run
from gradsense.flow.values import Function
from gradsense.source.text import Source

TRAINED_METHODS = ("forward", "training_step", "compute_loss")
GRAD_OFF = ("no_grad", "inference_mode")
LIBRARY = r"(?:from|import) (?:setuptools|distutils|pytest|unittest)\b"
MOST_NAMES = 4  # further off, a mention is likely to mean another function of that name


class Mention(NamedTuple):
    source: Source
    function: ast.FunctionDef | None  # the outermost around it
    without_grad: bool
    line: int = 0


def may_reach_a_loss(run: Run, function: Function) -> bool:
    """A forward pass or a training step leads to it; or it is offered to others, and never only evaluated."""
    if function.name in TRAINED_METHODS:
        return True
    names = [] if function.name == "__call__" else [function.name]
    mentions: list[Mention] = []
    for name in names:  # it grows by the callers
        for mention in _mentions(run, name):
            mentions.append(mention)
            if (caller := mention.function) and not mention.without_grad:
                if _trains(caller, mention):
                    return True
                if caller.name not in names and len(names) < MOST_NAMES and not caller.name.startswith("__"):
                    names.append(caller.name)
    if any(mention.without_grad for mention in mentions):
        return False
    offered = [function.owner.name] if function.owner else names
    if names and _is_declared_for_tensors(function) and (not mentions or _is_exported_whole(run)):
        return True
    return _is_a_library(run) and any(_is_public(run, name) for name in offered)


def _is_declared_for_tensors(function: Function) -> bool:
    node = function.node
    taken = [argument.annotation for argument in node.args.args]
    is_tensor = [bool(a and "Tensor" in ast.unparse(a)) for a in (getattr(node, "returns", None), *taken)]
    return is_tensor[0] and any(is_tensor[1:])


def _is_a_library(run: Run) -> bool:
    """One that is packaged or tested has users that we cannot see. The callers of others are all in sight."""
    return any(re.search(LIBRARY, source.bare_text) for source in run.project.search(LIBRARY, run.source))


def _is_public(run: Run, name: str) -> bool:
    """Whether a package lists it for its users."""
    word = rf"\b{re.escape(name)}\b"
    if re.search(rf"^__all__\b[^\])]*{word}", run.source.bare_text, re.MULTILINE):
        return True
    packages = (source for source in run.project.search(word, run.source) if source is not run.source)
    return any(s.path.endswith("__init__.py") and re.search(word, s.bare_text) for s in packages)


def _is_exported_whole(run: Run) -> bool:
    """Whether a package imports all of this file for its users."""
    module = re.escape(re.split(r"[/\\]", run.source.path)[-1].removesuffix(".py"))
    sources = run.project.search(rf"\b{module} import \*", run.source)
    return any(source.path.endswith("__init__.py") for source in sources)


def is_only_evaluated(function: Function) -> bool:
    """Whether a decorator switches gradients off for it, or for each method of its class that calls it."""
    members = function.owner.members.values() if function.owner else ()
    callers = [m for m in members if type(m) is Function and f".{function.name}(" in m.text]
    return _has_grad_off(function) or (bool(callers) and all(map(_has_grad_off, callers)))


def _has_grad_off(function: Function) -> bool:
    return any(name in GRAD_OFF for name in decorator_names(function))


def _trains(function: ast.FunctionDef, mention: Mention) -> bool:
    following = mention.source.bare_lines[mention.line - 1 : function.end_lineno]
    return function.name in TRAINED_METHODS or any(".backward(" in line for line in following)


def _mentions(run: Run, name: str) -> Iterator[Mention]:
    pattern = rf"(?<!def )\b{re.escape(name)}\b"
    sources = {run.source.path: run.source} | {s.path: s for s in run.project.search(pattern, run.source)}
    for source in sources.values():
        yield from _within(source.tree, name, Mention(source, None, False))


def _within(node: ast.AST, name: str, place: Mention) -> Iterator[Mention]:
    lines = place.source.lines
    if isinstance(node, ast.stmt) and name not in "".join(lines[node.lineno - 1 : node.end_lineno]):
        return
    match node:
        case ast.Name(mentioned) | ast.Attribute(_, mentioned) if mentioned == name:
            yield place._replace(line=node.lineno)
        case ast.FunctionDef(decorator_list=switches):
            place = Mention(place.source, place.function or node, place.without_grad or _any_off(switches))
        case ast.With(items) if _any_off(item.context_expr for item in items):
            place = place._replace(without_grad=True)
    for child in ast.iter_child_nodes(node):
        yield from _within(child, name, place)


def _any_off(switches: Iterable[ast.expr]) -> bool:
    return any(callee_name(switch) in GRAD_OFF for switch in switches)
