"""Texts. One that is made from settings keeps its formula, in case it is later used as a name."""

import ast
import operator
from collections.abc import Callable

from gradsense.flow.choices import constant, resolve
from gradsense.flow.language import lookups
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Const, Data, Value

# And the number of texts that each takes.
RECASTING = {"lower": 0, "upper": 0, "strip": 0, "capitalize": 0, "title": 0, "replace": 2}
TESTING = frozenset({"find", "startswith", "endswith"})
SPLITTING = frozenset({"split", "rsplit", "partition", "rpartition"})
METHODS = frozenset({*RECASTING, *TESTING, *SPLITTING})
LONGEST = 200  # more than any name has


def composed(run: Run, compose: Callable[..., str], parts: list[Value]) -> Value:
    parts = [resolve(part, run.guard) for part in parts]
    texts = [part.value for part in parts if type(part) is Const and isinstance(part.value, str)]
    if len(texts) == len(parts):
        return Const(text) if len(text := compose(*texts)) <= LONGEST else run.plain()
    data = run.plain()
    data.formula = compose, parts
    return data


def _joined(*texts: str) -> str:
    return "".join(texts)


def formatted(run: Run, node: ast.JoinedStr) -> Value:
    parts: list[Value] = []
    is_plain = True
    for part in node.values:
        if type(part) is ast.FormattedValue:
            is_plain &= part.format_spec is None and part.conversion < 0
        parts.append(run.evaluate(part.value if type(part) is ast.FormattedValue else part))
    return composed(run, _joined, parts) if is_plain else run.plain()


def combine(run: Run, op: str, left: Value, right: Value) -> Value | None:
    """`+` and `%`; None unless one side is known to be a text."""
    if op == "add" and (_is_text(left) or _is_text(right)):
        return composed(run, operator.add, [left, right])
    if op == "remainder" and isinstance(template := constant(run, left), str) and template.count("%") == 1:
        return _filled(run, template, "%s", [right])
    return None


def _is_text(value: Value) -> bool:
    return (
        isinstance(value.value, str) if type(value) is Const else type(value) is Data and bool(value.formula)
    )


def _filled(run: Run, template: str, hole: str, values: list[Value]) -> Value:
    first, *rest = template.split(hole)
    if not rest or len(rest) != len(values):
        return run.plain()
    parts = [part for value, text in zip(values, rest, strict=True) for part in (value, Const(text))]
    return composed(run, _joined, [Const(first), *parts])


def method(run: Run, receiver: Const | Data, name: str, call: Call) -> Value | None:
    """The result of a method of texts. None if it is no such method, or nothing can be said of it."""
    text, arguments = constant(run, receiver), [constant(run, argument) for argument in call.everything]
    if name == "format" and isinstance(text, str) and not call.keywords:
        return _filled(run, text, "{}", call.args)
    words = [argument for argument in arguments if isinstance(argument, str)]
    if RECASTING.get(name) == len(words) == len(arguments):
        return composed(run, operator.methodcaller(name, *words), [receiver])
    if name in SPLITTING and arguments in (["."], [".", 1]) and (len(arguments) == 1 or "split" in name):
        text = text or lookups.dotted_name(run, receiver, call.node)
        pieces = getattr(text, name)(".", *[1] * (len(arguments) - 1)) if isinstance(text, str) else None
        return pieces and run.sequence([Const(piece) for piece in pieces])
    if name in TESTING and isinstance(text, str) and len(words) == len(arguments) == 1:
        return Const(getattr(text, name)(*words))
    return None
