"""Logical lines and comments, found in text that need not parse.

`tokenize` stops at the first bad token, and is ten times slower.
"""

import re
from typing import NamedTuple

_STRING = r"""\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\" | '''(?:[^'\\]++|\\.|'(?!''))*+'''
            | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' """
_TOKEN = re.compile(
    rf"""(?P<comment>\#[^\n]*)
      | (?P<string>{_STRING} | \\\n)
      | (?P<open>[(\[{{])
      | (?P<close>[)\]}}])
      | (?P<keyword>\n[ \t]*+(?:def|class|return|import|while|try|except|with|elif|raise|del)\b)""",
    re.VERBOSE | re.DOTALL,
)

# Code with its short strings, and then what may be prose.
_UP_TO_PROSE = re.compile(
    rf"""((?:[^\#"']++ | (?!\"\"\"|''')(?:{_STRING}|["']))*+) (\#[^\n]*|{_STRING}|)""", re.VERBOSE | re.DOTALL
)


class LogicalLine(NamedTuple):
    first: int
    last: int
    indent: int


class Comment(NamedTuple):
    line: int
    column: int
    text: str


class Scan(NamedTuple):
    logical_lines: list[LogicalLine]
    comments: list[Comment]


def scan(text: str) -> Scan:
    """A bracket that is never closed joins no lines, so it cannot swallow the rest of the file."""
    reach: dict[int, int] = {}  # line -> the last line that a bracket or string joins to it
    comments = []
    opened: list[int] = []
    line, position = 1, 0
    for token in _TOKEN.finditer(text):
        line += text.count("\n", position, token.start())
        position = token.start()
        kind = token.lastgroup
        if kind == "open":
            opened.append(line)
        elif kind == "close":
            if opened:
                reach[opened.pop()] = line
        elif kind == "string":
            reach[line] = line + token[0].count("\n")
        elif kind == "comment":
            comments.append(Comment(line, position - text.rfind("\n", 0, position), token[0]))
        else:
            opened.clear()
    return Scan(_logical_lines(text.split("\n"), reach), comments)


def without_prose(text: str) -> str:
    """The text without comments and plain triple-quoted strings. Lines keep their numbers."""

    def kept(found: re.Match[str]) -> str:
        code, token = found.groups()
        is_prose = token[:1] == "#" or (token.startswith(('"""', "'''")) and "f" not in code[-2:].lower())
        return code + "\n" * token.count("\n") if is_prose else found[0]

    return _UP_TO_PROSE.sub(kept, text)


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t\f"))]


def _logical_lines(lines: list[str], reach: dict[int, int]) -> list[LogicalLine]:
    found: list[LogicalLine] = []
    joined_until = 0
    for number, line in enumerate(lines, 1):
        code = line.lstrip(" \t\f")
        if found and (number <= joined_until or code.startswith((")", "]", "}"))):
            found[-1] = LogicalLine(found[-1].first, number, found[-1].indent)
        elif code and code[0] != "#":
            width = len(line[: -len(code)].rpartition("\f")[2].expandtabs())
            found.append(LogicalLine(number, number, width))
        joined_until = max(joined_until, reach.get(number, 0))
    return found
