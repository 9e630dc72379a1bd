"""Turns a list that a constructor would copy into one that `torch.stack` joins."""

import ast
from collections.abc import Container

from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.patch import Patch
from gradsense.rules.editing.syntax import (
    callee,
    calls,
    is_container,
    last_name,
    need,
    number,
    path,
    position,
)


def stacked(patch: Patch, data: ast.expr, tensors: Container[str]) -> str:
    """The text of a `torch.stack` of the list. `tensors` are names that are known to hold a tensor."""
    code = patch.code
    made = sources(code, data)
    display = made[0] if len(made) == 1 and is_container(made[0]) else code.origin(data)
    elements = sorted(_elements(display), key=position)
    numbers = [
        item for item in elements if number(code.origin(item)) is not None and path(item) not in tensors
    ]
    others = [item for item in elements if item not in numbers]
    for call in calls([*others, *map(code.origin, others)], "item"):
        if patch.text(call).endswith("item()") and not patch.is_replaced(call):
            patch.drop_suffix(call)  # `stack` takes no numbers
    for item in numbers:
        like = min(map(patch.text, need(others)), key=len)
        patch.put(item, f"{patch.spell('torch.full_like', item)}({like}, {patch.text(item)})")
    stack = patch.spell("torch.stack", data)
    for row in reversed(_rows(display)):
        patch.surround(row, stack)
    text = patch.text(data)
    return f"{stack}([{text[1:-1]}])" if isinstance(data, ast.GeneratorExp) else f"{stack}({text})"


def reshaping(code: Code, constructor: ast.Call) -> str:
    """The suffix that gives a stack the shape that the constructor gave."""
    # A constructor reads each element as a number, whatever its shape, and `stack` does not.
    user = code.parent(constructor)
    if (last_name(user) or callee(user)) in ("sum", "mean"):
        return ""
    origin = code.origin(constructor.args[0])
    rows = getattr(origin, "elts", [])
    if rows and all(isinstance(row, ast.List | ast.Tuple) for row in rows):
        return f".reshape({len(rows)}, -1)" if not getattr(rows[0].elts[0], "elts", None) else ""
    return "" if isinstance(getattr(origin, "elt", None), ast.List | ast.ListComp) else ".flatten()"


def _parts(display: ast.expr) -> list[ast.expr]:
    if isinstance(display, ast.List | ast.Tuple):
        return display.elts
    return [display.elt] if isinstance(display, ast.ListComp) else []


def _rows(display: ast.expr) -> list[ast.expr]:
    """The lists inside a nested list, outermost first."""
    return [row for part in _parts(display) if _parts(part) for row in (part, *_rows(part))]


def _elements(display: ast.expr) -> list[ast.expr]:
    return [item for part in _parts(display) for item in (_elements(part) if _parts(part) else [part])]
