"""Reading the plain command lines that programs give to a shell, so that parts of them can be replaced."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

_WORD = (
    r"""(?:"[^"]*"|[^\s"&|<>()^])+"""
    if os.name == "nt"
    else r"""(?:'[^']*'|"(?:\\.|(?!\$\()[^"\\`])*"|\\.|[^\s'"\\;&|<>()`])+"""
)
_TOKEN = re.compile(
    rf"[^\S\n]*(?:(?P<copy>\d?>&[\d-])|(?P<arrow>&>>?|\d?>>?|<)[^\S\n]*(?P<file>{_WORD})"
    rf"|(?P<end>&&|\|\||[;&|\n]|\Z)|(?P<word>{_WORD}))",
    re.DOTALL,
)
_ASSIGNMENT = re.compile(r"\w+=")
_KEYWORDS = {"if", "for", "while", "until", "case", "function", "{", "!"}


class Word(NamedTuple):
    raw: str
    start: int

    @property
    def text(self) -> str:
        """As the program will get it, unless it has a variable or a pattern."""
        return self.raw.replace('"', "") if os.name == "nt" else "".join(shlex.split(self.raw))


class Command(NamedTuple):
    settings: list[Word]  # of variables
    words: list[Word]
    files: list[tuple[str, Word]]  # each with its arrow


def parse(line: str) -> list[Command] | None:
    """None for what is more than a list of pipelines, such as a loop or a substitution."""
    commands = [Command([], [], [])]
    position = 0
    while position < len(line):
        token = _TOKEN.match(line, position)
        if token is None:
            return None
        position, command = token.end(), commands[-1]
        if token["arrow"]:
            command.files.append((token["arrow"], Word(token["file"], token.start("file"))))
        elif token["end"]:
            commands.append(Command([], [], []))
        elif word := token["word"]:
            if word.startswith("#") or (not command.words and word in _KEYWORDS):
                return None
            is_setting = not command.words and _ASSIGNMENT.match(word)
            (command.settings if is_setting else command.words).append(Word(word, token.start("word")))
    return commands


def joined(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def replaced(line: str, replacements: dict[Word, str]) -> str:
    for word in sorted(replacements, key=lambda word: -word.start):
        line = line[: word.start] + replacements[word] + line[word.start + len(word.raw) :]
    return line
