"""Parses an edited text by reusing the top-level statements that the edit left where they were."""

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gradsense.source.parsing import Parsed, parse
from gradsense.source.text import Source


def common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items are equal at the start, and how many of the rest at the end."""
    head = _common_start(old, new)
    return head, _common_start(old[head:][::-1], new[head:][::-1])


def first_line(statement: ast.stmt) -> int:
    """With its decorators."""
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def reparsed(old: Source, new: Source) -> Source:
    """A parsed copy of `new`. Where a statement is broken, a parse of the whole may recover otherwise."""
    head, tail = common_ends(old.lines, new.lines)
    body, code, end_of_text = old.tree.body, old.parsed.code.split("\n"), len(old.lines) + 1
    starts = {
        first_line(statement): index
        for index, statement in enumerate(body)
        if index and _starts_its_line(statement, body[index - 1], old.lines)
    } | {1: 0, end_of_text: len(body)}
    lines = sorted(starts)
    # The first line that differs may now belong to the statement above.
    start = lines[max(bisect_right(lines, head) - 1, 0)]
    end = lines[bisect_left(lines, max(end_of_text - tail, start + 1))]
    growth = len(new.lines) - len(old.lines)
    above = tuple(broken for broken in old.parsed.broken if broken.last_line < start)
    parts = [Parsed(ast.Module(body[: starts[start]], []), "\n".join(code[: start - 1]), above)] * (start > 1)
    parts += _parsed(new.lines, start, end + growth)
    if growth:  # parsing is faster than renumbering
        parts += _parsed(new.lines, end + growth, end_of_text + growth)
    elif end < end_of_text:
        below = tuple(broken for broken in old.parsed.broken if broken.first_line >= end)
        parts.append(Parsed(ast.Module(body[starts[end] :], []), "\n".join(code[end - 1 :]), below))
    copy = Source(new.path, new.text)
    copy.parsed = Parsed(
        ast.Module([statement for part in parts for statement in part.tree.body], []),
        "\n".join(part.code for part in parts),
        tuple(broken for part in parts for broken in part.broken),
    )
    return copy


def _starts_its_line(statement: ast.stmt, previous: ast.stmt, lines: Sequence[str]) -> bool:
    line = first_line(statement)
    if line < statement.lineno and not lines[line - 1].startswith("@"):
        return False
    is_indented = statement.col_offset or lines[line - 1][:1].isspace()
    return not is_indented and (previous.end_lineno or line) < line and not lines[line - 2].endswith("\\")


def _parsed(lines: Sequence[str], start: int, stop: int) -> list[Parsed]:
    if start >= stop:
        return []
    parsed = parse("\n" * (start - 1) + "\n".join(lines[start - 1 : stop - 1]))
    return [parsed._replace(code=parsed.code[start - 1 :])]


def _common_start(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
