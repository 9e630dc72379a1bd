"""Getting the guard into a Python child, even one that ignores the environment."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence
from io import FileIO

from ..protocol import BOOT, SCRATCH_VARIABLE, STARTUP_FOLDER, Scratch

_NAME = re.compile(r"(python|pypy)[\d.]*[tw]?(\.exe)?", re.IGNORECASE)
_SHEBANG = re.compile(rb"#!\s*\S*(/env\s+|/)python[\d.]*\s*\n")
_OPTION = re.compile(r"-([^cmXW-]*)([cmXW]?)(.*)", re.DOTALL)
_ISOLATING = set("IES")


def is_interpreter(program: str) -> bool:
    return program == sys.executable or bool(_NAME.fullmatch(os.path.basename(program)))


def is_script(path: str) -> bool:
    """Such as `torchrun` and `accelerate`."""
    try:
        with FileIO(path) as file:
            return bool(_SHEBANG.match(file.read(256)))
    except OSError:
        return False


def has_guard(environment: Mapping[str, str]) -> bool:
    return SCRATCH_VARIABLE in environment and environment.get("PYTHONPATH", "").startswith(STARTUP_FOLDER)


def with_guard(environment: Mapping[str, str], scratch: Scratch) -> dict[str, str]:
    others = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path != STARTUP_FOLDER]
    return {
        "TMPDIR": os.environ.get("TMPDIR", scratch.temporary),
        **environment,
        SCRATCH_VARIABLE: scratch.root,
        "PYTHONPATH": os.pathsep.join([STARTUP_FOLDER, *(others if any(others) else [])]),
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def through_boot(words: Sequence[str], scratch: Scratch, always: bool) -> dict[int, list[str]]:
    """What to put in place of a word of the command, if the interpreter would not bring in the guard."""
    boot = ["-B", BOOT, "--join", scratch.root]
    index, letters, new = 1, "", None
    while new is None and index < len(words):
        word = words[index]
        option = _OPTION.fullmatch(word) if word not in ("-", "--") else None
        flags, kind, value = option.groups() if option else ("", "", "")
        letters += flags
        if not option:
            new = [*boot, word]
        elif kind in ("c", "m"):  # as in -Ic or -mpip
            new = [*([f"-{flags}"] if flags else []), *boot, f"-{kind}", *filter(None, [value])]
        else:
            index += 2 if kind and not value else 1
    if not (always or _ISOLATING & set(letters)):
        return {}
    return {index: new} if new else {len(words) - 1: [words[-1], *boot]}
