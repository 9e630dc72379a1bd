"""A first guess at a script's arguments or a model's constructor, from the text alone."""

import ast
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradsense.source.text import Source

_EXAMPLES = {"int": "1", "float": "0.1", "click.INT": "1", "click.FLOAT": "0.1"}
_ANY_NUMBER = ("'?'", "'*'", "-1", "argparse.REMAINDER")  # of values, as `nargs` is written
_ALTERNATIVES = re.compile(r"([\w.-]+)\s*\|\s*[\w.-]+")  # as in the help "cifar10 | mnist"


class RequiredOption(NamedTuple):
    flag: str  # empty for a positional argument
    value: str
    help: str


def required_options(sources: Iterable[Source]) -> list[RequiredOption]:
    """Those of argparse and click, in the first of these files that has any."""
    found = ([option for call in _declarations(source) for option in _required(call)] for source in sources)
    return next(filter(None, found), [])


def command_line(options: Iterable[RequiredOption]) -> str:
    return shlex.join(word for flag, value, _ in options for word in (flag, value) if word)


def constructor(source: Source, name: str) -> str:
    """A call with a value for each parameter that has no default."""
    classes = (node for node in source.tree.body if isinstance(node, ast.ClassDef) and node.name == name)
    methods = (member for node in classes for member in node.body if isinstance(member, ast.FunctionDef))
    init = next((method.args for method in methods if method.name == "__init__"), None)
    positional = [*init.posonlyargs, *init.args] if init else []
    required = positional[1 : len(positional) - len(init.defaults)] if init else []
    required += [p for p, d in zip(init.kwonlyargs, init.kw_defaults, strict=True) if not d] if init else []
    return f"{name}({', '.join(f'{p.arg}={_example(p.annotation)}' for p in required)})"


def _example(annotation: ast.expr | None) -> str:
    kind = ast.unparse(annotation) if annotation else "int"
    return {"int": "16", "float": "0.1", "bool": "False"}.get(kind, "...")


def _declarations(source: Source) -> Iterator[ast.Call]:
    if "add_argument" in source.text or "click" in source.text:
        calls = (node for node in ast.walk(source.tree) if isinstance(node, ast.Call) and node.args)
        for call in sorted(calls, key=lambda call: call.lineno):
            if ast.unparse(call.func).endswith((".add_argument", "click.option", "click.argument")):
                yield call


def _required(call: ast.Call) -> Iterator[RequiredOption]:
    names = [name for name in map(_literal, call.args) if isinstance(name, str)]
    keywords = {keyword.arg: keyword.value for keyword in call.keywords}
    given = {name: _literal(value) for name, value in keywords.items()}
    flag = max((name for name in names if name.startswith("-")), key=len, default="")
    written = {name: ast.unparse(value) for name, value in keywords.items()}
    has_fallback = "default" in given and ast.unparse(call.func) == "click.argument"
    is_optional = flag or has_fallback or written.get("nargs") in _ANY_NUMBER
    if not names or not given.get("required", not is_optional):
        return
    help_text, choices = str(given.get("help") or ""), given.get("choices")
    listed = _ALTERNATIVES.search(help_text)
    match keywords.get("type"):
        case ast.Call(func=ast.Attribute(attr="Choice"), args=[listing, *_]):
            choices = _literal(listing)
    guesses = (
        given.get("default"),
        choices[0] if isinstance(choices, list | tuple) and choices else None,
        _EXAMPLES.get(written.get("type", "")),
        listed and listed[1],
        (flag or names[0]).lstrip("-").upper(),
    )
    yield RequiredOption(flag, next(str(guess) for guess in guesses if guess is not None), help_text)


def _literal(node: ast.expr) -> object:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None
