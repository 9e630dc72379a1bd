"""What an error says about the guesses that led to it."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import math
import re
import traceback
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

import torch

from . import project, usage
from .inputs import for_layer
from .values import Route
from .watching import Watcher, is_model_code

# Messages that name a size that was found and one that was wanted.
_MISMATCHES = (
    r"multiplied \(\d+x(\d+) and (\d+)x",
    r"to have (\d+) channels, but got (\d+)",
    r"tensor a \((\d+)\) must match the size of tensor b \((\d+)\)",
    r"should contain (\d+) elements not (\d+)",
    r"size of the tensor \((\d+)\) must match the existing size \((\d+)\)",
    r"[Ee]xpected (?:size |input batch_size \()?(\d+)\b\D*(?:got|target)\D*(\d+)",
    r"has size (\d+) .* previously seen size (\d+)",
    r"(\d+) != (\d+)",
    r"normalized_shape=\[(\d+)\].* (\d+)\]",
)


class Clues:
    def __init__(self, error: BaseException, watcher: Watcher) -> None:
        self.message = f"{type(error).__name__}: {error}".strip().partition("\n\n")[0][:400]
        self.suspects: dict[Route, float] = {}  # how far each guess is from the failure
        self.names: dict[str, float] = {}  # the same for the names in the statements that failed
        self.strings: list[str] = []  # those that the failing code knows
        self.numbers = [int(number) for number in re.findall(r"(?<![\w.])\d{1,9}\b", self.message)][:10]
        self.pairs = _mismatches(self.message)
        self.owner = watcher.holders.get(id(getattr(error, "owner", None)), (None,))[0]
        self.spread: Route | None = None  # of the fields that the failing call takes as `**keywords`
        self.key = getattr(
            error, "key", error.args[0] if isinstance(error, KeyError) and error.args else None
        )
        frames = [each for each in traceback.walk_tb(error.__traceback__) if _is_readable(each[0])]
        self.place = (frames[-1][0].f_code.co_filename, frames[-1][1]) if frames else ("", 0)
        self.statement = [*_enclosing(project.tree_of(self.place[0]), self.place[1])][-1:]
        selves = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        layers = [each for each in selves if isinstance(each, torch.nn.Module)]
        is_plain = layers and type(layers[-1]).__module__.startswith("torch.nn")
        fitting = for_layer(layers[-1]) if is_plain else []
        self.fitting = [draw for draw in fitting if all(type(size) is int for size in draw.shape)]
        self.numbers += [size for tensor in watcher.operands[:2] for size in _shape(tensor)]
        self._suspect(watcher.sources(watcher.operands), 0)
        for depth, (frame, line) in enumerate(reversed(frames)):
            self._read(frame, line, watcher, min(depth, 2) * 0.5)
        keywords = inspect.getargs(frames[-1][0].f_code).varkw if frames else None
        self.reads_keywords = self.names.get(keywords or "?") == 0
        self.numbers = list(dict.fromkeys(number for number in self.numbers if number > 0))[:12]

    def _suspect(self, routes: Any, distance: float) -> None:
        for route in routes:
            self.suspects[route] = min(self.suspects.get(route, distance), distance)

    def _read(self, frame: FrameType, line: int, watcher: Watcher, distance: float) -> None:
        for node, remove in _expressions_at(frame.f_code.co_filename, line):
            far, name = distance + remove, usage.key_of(node)
            self.names[name] = min(self.names.get(name, far), far)
            if isinstance(node, ast.Compare):
                sides = [_peek(side, frame) for side in (node.left, node.comparators[0])]
                self.pairs = self.pairs or (
                    _unequal(*sides) if far == 0 and isinstance(node.ops[0], (ast.Eq, ast.NotEq)) else []
                )
                continue
            value = _peek(node, frame)
            self._suspect(
                watcher.sources(value) if isinstance(value, (torch.Tensor, list)) else (), far + 0.5
            )
            if id(value) in watcher.holders and name not in ("", "self"):
                self._suspect([watcher.holders[id(value)][0]], far + 0.5)
                if far == 0 and isinstance(value, dict):
                    self.spread = watcher.holders[id(value)][0]
            if far <= 0.5:
                items = list(value)[:8] if isinstance(value, (list, tuple, dict, set)) else [value]
                self.numbers += [item for item in items if type(item) is int]
                self.strings += sorted(item for item in items if isinstance(item, str) and len(item) < 30)


def _is_readable(frame: FrameType) -> bool:
    return is_model_code(frame.f_code.co_filename)


def _shape(tensor: torch.Tensor) -> tuple[int, ...]:
    with contextlib.suppress(RuntimeError):
        return tuple(tensor.shape)
    return ()


def _mismatches(message: str) -> list[tuple[int, int]]:
    pairs = [(int(found[1]), int(found[2])) for each in _MISMATCHES if (found := re.search(each, message))]
    if found := re.search(r"shape '\[(.*)\]' is invalid for input of size (\d+)", message):
        pairs.append((abs(math.prod(map(int, found[1].split(",")))), int(found[2])))
    shapes = [re.findall(r"\d+", each) for each in re.findall(r"[\[(](\d+(?:, \d+)+)[\])]", message)]
    if not pairs and len(shapes) > 1 and len(shapes[-1]) == len(shapes[-2]):
        pairs = [(int(a), int(b)) for a, b in zip(shapes[-2], shapes[-1])]
    return [(a, b) for a, b in pairs if a != b and a and b][:2]


def _unequal(found: Any, wanted: Any) -> list[tuple[int, int]]:
    """The sizes that differ between the two sides of a failed check."""
    sides = [side if isinstance(side, (tuple, list)) else [side] for side in (found, wanted)]
    return [(a, b) for a, b in zip(*sides) if type(a) is type(b) is int and a != b and min(a, b) > 0][:2]


def _peek(node: ast.AST, frame: FrameType) -> Any:
    """The value of an expression that calls nothing but `len`, `size` and `dim`."""
    if isinstance(node, ast.Constant):
        return node.value
    with contextlib.suppress(Exception):
        return eval(_compiled(node), frame.f_globals, frame.f_locals)
    return None


@functools.cache
def _compiled(node: ast.AST) -> Any:
    effects = (part for part in ast.walk(node) if isinstance(part, (ast.Call, ast.NamedExpr, ast.Pow)))
    is_plain = all(usage.key_of(getattr(part, "func", part)) in ("len", "size", "dim") for part in effects)
    return compile(ast.unparse(node) if is_plain else "None", "<clue>", "eval")


@functools.cache
def _expressions_at(path: str, line: int) -> Sequence[tuple[ast.AST, float]]:
    """Those of the statement at a line, of the tests around it, and of what was assigned to its names."""
    around = list(_enclosing(project.tree_of(path), line))
    if not around:
        return []
    statement = around[-1]
    heads = [getattr(statement, field) for field in ("test", "iter") if hasattr(statement, field)]
    found = [(node, 0.0) for head in heads or [statement] for node in ast.walk(head)]
    remove = 0.0 if isinstance(statement, ast.Raise) else 1.5
    tests = [outer.test for outer in around[:-1] if isinstance(outer, ast.If)]
    found += [(node, remove) for test in tests for node in ast.walk(test)]
    scope = next((each for each in around if isinstance(each, (ast.ClassDef, ast.FunctionDef))), statement)
    assignments = [node for node in ast.walk(scope) if isinstance(node, ast.Assign)]
    for remove in (1.0, 1.5):
        names = {usage.key_of(node) for node, _ in found} - {"", "self"}
        earlier = [each for each in assignments if usage.key_of(each.targets[0]) in names]
        found += [(node, remove) for each in earlier for node in ast.walk(each.value)]
    kinds = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp, ast.Compare)
    return [(node, remove) for node, remove in found if isinstance(node, kinds)][:200]


def _enclosing(node: ast.AST, line: int) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt) and child.lineno <= line <= (child.end_lineno or 0):
            yield child
            yield from _enclosing(child, line)
