"""Reads a notebook cell as IPython does."""

import ast
import re

from gradsense.source.parsing import Broken, Parsed, parse

_CELL_MAGIC = re.compile(r"((?:[ \t]*+(?:#.*)?\n)*+)[ \t]*%%(\w*).*")
_RUN_THEIR_BODY = {"time", "timeit", "capture", "prun", "debug", "memit", "wandb", "gradsense"}
_INDENTED_START = re.compile(r"(?:[ \t]*+(?:#.*)?\n)*+[ \t]")


def parse_cell(text: str, first_line: int) -> Parsed:
    """The tree and faults are numbered from `first_line`; the code is the cell's alone."""
    if magic := _CELL_MAGIC.match(text):
        is_python = magic[2] in _RUN_THEIR_BODY
        text = magic[1] + text[magic.end() :] if is_python else "\n" * text.count("\n")
    # IPython accepts a cell that is indented as a whole.
    indented = bool(_INDENTED_START.match(text))
    opening = "if 1:\n" if indented else ""
    padding = max(first_line - 1 - indented, 0)
    parsed = parse("\n" * padding + opening + text, magics=True)
    tree, broken = parsed.tree, parsed.broken
    if indented:
        if tree.body and isinstance(tree.body[0], ast.If):
            tree.body[:1] = tree.body[0].body
        if first_line == 1:
            ast.increment_lineno(tree, -1)
            broken = tuple(_moved_up(statement) for statement in broken)
    return Parsed(tree, parsed.code.split("\n", padding + indented)[-1], broken)


def _moved_up(broken: Broken) -> Broken:
    first_line, last_line, line = (max(number - 1, 1) for number in broken[:3])
    return Broken(first_line, last_line, line, broken.column, broken.message)
