"""What a class's own code does with each name, as a hint at what the name should hold."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections import defaultdict
from typing import Any

import torch

from . import project

_PLAIN_METHODS = {*dir(torch.Tensor), *dir(list), *dir(str), "astype"}
_ITERATING = {"len", "enumerate", "zip", "reversed", "list", "tuple", "sum", "ModuleList", "prod"}
_SHAPE = r"[\[(]\s*(\w[\w *+/-]*(?:,\s*[\w *+/-]+)+),?[\])]|\b(\w+(?: ?[x×] ?\d+)+|\w+(?: [x×] \w+)+)\b"  # noqa: RUF001


class Habits:
    """Of one name, whether it stands alone or as an attribute or key."""

    def __init__(self) -> None:
        self.kinds: set[str] = set()  # called, fields, sequence, tensor, tested, nullable, number
        self.choices: list[Any] = []  # the constants that it is compared with
        self.axes: list[list[str]] = []  # the names or sizes of its dimensions
        self.members: list[str] = []  # the names that it is unpacked into
        self.layers: list[str] = []  # the attributes of `self` that are called on it
        self.length = 0  # the least that its constant indices need


def definitions(kind: Any) -> list[tuple[ast.AST, str]]:
    """The source of a class and of its bases outside torch, each with its file."""
    found: list[tuple[ast.AST, str]] = []
    for base in getattr(kind, "__mro__", [kind]):
        if base.__module__.partition(".")[0] not in ("torch", "builtins", "lightning", "pytorch_lightning"):
            path = file_of(base)
            named = [n for n in project.tree_of(path).body if getattr(n, "name", "") == base.__name__]
            found += [(node, path) for node in named[-1:]]
    return found


def file_of(kind: Any) -> str:
    return getattr(sys.modules.get(kind.__module__), "__file__", None) or ""


@functools.cache
def habits(kind: Any) -> defaultdict[str, Habits]:
    found: defaultdict[str, Habits] = defaultdict(Habits)
    for definition, path in definitions(kind):
        for node in ast.walk(definition):
            _read(node, found)
        first, last = vars(definition)["lineno"], vars(definition)["end_lineno"]
        for line in project.text_of(path).split("\n")[first:last]:
            _read_comment(line, found)
    return found


def kinds_in(statements: list[ast.stmt], name: str) -> set[str]:
    found: defaultdict[str, Habits] = defaultdict(Habits)
    for statement in statements:
        heads = [getattr(statement, field) for field in ("test", "iter") if hasattr(statement, field)]
        for node in ast.walk(heads[0] if heads else statement):
            _read(node, found)
    return found[name].kinds


def key_of(node: ast.AST) -> str:
    if isinstance(node, ast.Subscript):
        key = getattr(node.slice, "value", None)
        return key if isinstance(key, str) else ""
    return str(getattr(node, "attr", getattr(node, "id", "")))


def constants_in(node: ast.AST) -> list[Any]:
    return [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]


def _read(node: ast.AST, found: defaultdict[str, Habits]) -> None:
    if isinstance(node, ast.Call):
        _read_call(node, found)
    elif isinstance(node, ast.Attribute) and node.attr not in _PLAIN_METHODS:
        found[key_of(node.value)].kinds.add("fields")
    elif isinstance(node, ast.Attribute) and not hasattr(list, node.attr):
        found[key_of(node.value)].kinds.add("tensor")
    elif isinstance(node, ast.Subscript):
        habit, index = found[key_of(node.value)], getattr(node.slice, "value", None)
        is_sliced = isinstance(node.slice, ast.Tuple)
        habit.kinds.add("fields" if isinstance(index, str) else "tensor" if is_sliced else "sequence")
        habit.length = max(habit.length, index + 1 if isinstance(index, int) else 0)
    elif isinstance(node, (ast.For, ast.comprehension)):
        found[key_of(node.iter)].kinds.add("sequence")
    elif isinstance(node, ast.Starred):
        found[key_of(node.value)].kinds.add("sequence")
    elif isinstance(node, ast.keyword) and node.arg is None:
        found[key_of(node.value)].kinds.add("fields")
    elif isinstance(node, (ast.If, ast.IfExp)):
        for test in getattr(node.test, "values", [node.test]):
            found[key_of(getattr(test, "operand", test))].kinds.add("tested")
    elif isinstance(node, ast.BinOp):
        for operand in (node.left, node.right):
            found[key_of(operand)].kinds.add("number")
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Is, ast.IsNot)):
        found[key_of(node.left)].kinds.add("nullable")
    elif isinstance(node, ast.Compare) and isinstance(node.ops[0], (ast.Eq, ast.NotEq, ast.In, ast.NotIn)):
        compared = node.comparators[0]
        if isinstance(compared, (ast.Constant, ast.List, ast.Tuple, ast.Set)):
            found[key_of(node.left)].choices += constants_in(compared)
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], (ast.Tuple, ast.List)):
        names = [key_of(target) for target in node.targets[0].elts]
        if shaped := re.fullmatch(r"(\w+)\.(shape|size\(\))", ast.unparse(node.value)):
            found[shaped[1]].axes.append(names)
        else:
            found[key_of(node.value)].members = names


def _read_call(call: ast.Call, found: defaultdict[str, Habits]) -> None:
    name, owner = key_of(call.func), key_of(getattr(call.func, "value", call))
    if owner in ("", "self", "args", "config", "cfg"):
        found[name].kinds.add("called")
    if name == "permute" and len(call.args) > 1:
        found[owner].axes.append(["_"] * len(call.args))
    for argument in call.args:
        habit = found[key_of(argument)]
        if name in _ITERATING and owner != "torch":
            habit.kinds.add("sequence")
        elif owner == "self":
            habit.layers.append(name)
        elif name == "range" or owner == "nn":
            habit.kinds.add("number")


def _read_comment(line: str, found: defaultdict[str, Habits]) -> None:
    """`x: [B, T, C]`, in a comment, a docstring or an annotation."""
    described = re.match(
        r"""\s*(?:#+|:param|"{3}|-)?\s*(\w+)\s*(?:\([\w.]+\))?\s*(?::|- |is |shape|\[)(.*)""", line
    )
    if described and (shape := re.search(_SHAPE, line[described.end(1) :])):
        axes = shape[1].split(",") if shape[1] else re.split(r" [x×] |(?<=\d)[x×]", shape[2])  # noqa: RUF001
        if "=" not in line[: described.end(1) + shape.start()] and len(axes) < 6:
            found[described[1]].axes.append([axis.strip() for axis in axes])
