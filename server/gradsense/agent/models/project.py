"""What the files around a class say about its arguments. Nothing in them is run."""

from __future__ import annotations

import ast
import contextlib
import functools
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

_SETTINGS = (".yaml", ".yml", ".json", ".toml")
_MOST_FILES, _MOST_READ, _MOST_CALLERS, _LARGEST_FILE = 5000, 400, 6, 300_000
_VALUE = r"""(\[(?:[^][]|\[[^][]*\])*\]|\([^()]*\)|"[^"\n]*"|'[^'\n]*'|[-+\w.]+(?=\s*(?:[,)}#]|$)))"""
_WORDS = {"true": True, "false": False, "null": None}
_NEARBY = 12  # lines
UNKNOWN = object()


@functools.cache
def root_of(path: str) -> str:
    """The repository or the installed package that holds a file; else the working or its own folder."""
    folder = start = os.path.dirname(os.path.abspath(path))
    while (parent := os.path.dirname(folder)) != folder and folder != os.path.expanduser("~"):
        if os.path.exists(os.path.join(folder, ".git")) or parent.endswith("-packages"):
            return folder
        folder = parent
    return os.getcwd() if start.startswith(os.path.join(os.getcwd(), "")) else start


@functools.cache
def files_near(path: str) -> list[str]:
    """The source and configuration files of the project, the nearest first."""

    def distance(file: str) -> tuple[bool, int, str]:
        return file != path, -len(os.path.commonpath([file, path])), file

    return sorted({path, *_files_under(root_of(path))}, key=distance)


@functools.cache
def _files_under(root: str) -> list[str]:
    found: list[str] = []
    for folder, folders, names in itertools.islice(os.walk(root), _MOST_FILES):
        folders[:] = sorted(name for name in folders if not re.match(r"\.|node_modules|.*-packages", name))
        found += [os.path.join(folder, name) for name in names if name.endswith((".py", *_SETTINGS))]
    return found[:_MOST_FILES]


@functools.cache
def text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(_LARGEST_FILE)
    return ""


@functools.cache
def tree_of(path: str) -> ast.Module:
    with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with open(path, "rb") as file:
            return ast.parse(file.read())
    return ast.Module([], [])


@functools.cache
def settings(path: str, name: str) -> list[Any]:
    """The values that the project gives to `name`: in configuration files and options first."""
    word = re.escape(name).replace("_", "[-_]")
    option = re.compile(rf"""-{word}["'](?:(?!add_argument).){{0,200}}?default\s*=\s*{_VALUE}""", re.M | re.S)
    binding = re.compile(rf"""{word}(?<![-\w]{word})["']?\]? *(?:: *[\w\[\], ]+ = |[:=]) *{_VALUE}""", re.M)
    votes: Counter[str] = Counter()
    for rank, file in enumerate(files_near(path)[:_MOST_READ]):
        text, is_code = text_of(file), file.endswith(".py")
        if name not in text and name.replace("_", "-") not in text:
            continue
        for pattern, weight in ((option, 1000), (binding, 10 if is_code else 1000)):
            for found in pattern.findall(text)[:3]:
                if (value := _literal(found, is_code)) is not UNKNOWN:
                    votes[repr(value)] += weight * _MOST_READ // (rank + 20)
    return [ast.literal_eval(text) for text, _ in votes.most_common(4)]


def _literal(text: str, is_code: bool) -> Any:
    with contextlib.suppress(SyntaxError, ValueError, TypeError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = ast.literal_eval(text)
        return value if ast.literal_eval(repr(value)) == value and value is not ... else UNKNOWN
    return UNKNOWN if is_code or not text[0].isalpha() else _WORDS.get(text, text)


@functools.cache
def calls(path: str, name: str) -> list[tuple[ast.Call, str]]:
    """The calls of `name`, each with its file. A file with a class of that name means its own."""
    near = (file for file in files_near(path) if file.endswith(".py") and f"{name}(" in text_of(file))
    callers = (file for file in near if file == path or f"class {name}(" not in text_of(file))
    return [
        (call, file)
        for file in itertools.islice(callers, _MOST_CALLERS)
        for call in _calls_in(file).get(name, ())
    ]


@functools.cache
def _calls_in(path: str) -> dict[str, list[ast.Call]]:
    found: dict[str, list[ast.Call]] = {}
    for node in ast.walk(tree_of(path)):
        if isinstance(node, ast.Call):
            found.setdefault(getattr(node.func, "attr", getattr(node.func, "id", "")), []).append(node)
    return found


def example_shapes(path: str, name: str) -> list[tuple[int, ...]]:
    """Of the made-up tensors near a call of `name`, as in a test or a demonstration."""
    shapes = []
    for call, file in calls(path, name)[:3]:
        made = (
            each for maker in ("randn", "rand", "ones", "zeros") for each in _calls_in(file).get(maker, ())
        )
        for each in sorted(
            (each for each in made if abs(each.lineno - call.lineno) <= _NEARBY), key=lambda n: n.lineno
        ):
            sizes = [constant(size, file) for size in each.args]
            shape = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], (list, tuple)) else sizes
            if len(shape) > 1 and all(type(size) is int and size > 0 for size in shape):
                shapes.append(tuple(shape))
    return shapes


def constant(expression: ast.expr, path: str) -> Any:
    """The value of an expression in a file, if it follows from constants and options; else UNKNOWN."""
    return _evaluated(expression, _constants(path))


def _evaluated(expression: ast.expr, constants: dict[str, Any]) -> Any:
    unsafe = (ast.Call, ast.Lambda, ast.Pow, ast.GeneratorExp)
    if not any(isinstance(node, unsafe) for node in ast.walk(expression)):
        with contextlib.suppress(Exception):
            value = eval(compile(ast.Expression(expression), "", "eval"), {"__builtins__": {}}, constants)
            return _literal(repr(value), is_code=True)
    return UNKNOWN


@functools.cache
def _constants(path: str) -> dict[str, Any]:
    defaults = {
        str(flag.value).lstrip("-").replace("-", "_"): _evaluated(word.value, {})
        for call in _calls_in(path).get("add_argument", ())
        for flag in call.args
        for word in call.keywords
        if isinstance(flag, ast.Constant) and word.arg == "default"
    }
    constants: dict[str, Any] = dict.fromkeys(("args", "opt", "opts"), SimpleNamespace(**defaults))
    for target, expression in _assignments(tree_of(path)):
        if isinstance(target, ast.Name) and (value := _evaluated(expression, constants)) is not UNKNOWN:
            constants[target.id] = value
    return constants


def _assignments(tree: ast.Module) -> Iterator[tuple[ast.expr, ast.expr]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Tuple):
            yield from zip(target.elts, getattr(node.value, "elts", []))
        elif isinstance(node, ast.Assign):
            yield node.targets[0], node.value
