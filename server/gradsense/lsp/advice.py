"""A probe's sentences, for someone who has an editor and no command line."""

import re
import shlex
from collections.abc import Callable

_TABLE = "under [tool.gradsense.probe] in pyproject.toml"
_ENTER = 'Choose "Enter Arguments"'


def _trial(command: re.Match[str]) -> str:
    _, _, init, _, input_, *_ = shlex.split(command[1])
    return f"tried as `{init}` on `{input_}`"


# Each matches our own words only, so the options that a user's program names stay as they are.
_REWORDINGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    # The cause comes first, since an editor shows only the start of a long message.
    r"^The program failed, and not because of autograd: ": "",
    r"^The program raised an error whose cause gradsense could not trace: ": "",
    r"^The program cannot start with (.+?): (ModuleNotFoundError.*)\. Install it there": (
        r"\2, with \1. Install it there"
    ),
    r"^The program exited with an error: (?=\d+\b)": "The program exited with status ",
    r"^The program exited with an error: ": "",
    r"name the project's interpreter with --python": "choose another interpreter (gradsense.python)",
    r"--device cpu hides the GPUs": "the setting `device` hides the GPUs",
    r"Pass it as an argument instead": f"{_ENTER} to pass it instead",
    r"(?<=alone, )run `gradsense probe .*`\.": 'choose "Probe model" above its class.',
    r"repeat with: gradsense probe (.*)": _trial,
    r"to choose for yourself, give --\w+( and --input)?": 'choose "Enter Arguments" to give your own',
    r'Say how, with --init ".*?"\.': f"{_ENTER} to say how.",
    r"Give --input a tensor.*? otherwise\.": f"{_ENTER} to give the constructor and the input.",
    r" ?These can be saved as .*?\"\]\.": "",
    r"in \[tool\.gradsense\.probe\], or pass --writable": _TABLE,
    r"pass --(allow-\w+)(, or set .*? in \[tool\.gradsense\.probe\])?": rf"set `\1 = true` {_TABLE}",
    r"pass --steps (\d+), and a --timeout that allows it": (
        rf"set `steps = \1`, and a `timeout` that allows it, {_TABLE}"
    ),
    r"\b([Rr]aise) --(timeout|steps)": rf"\1 `\2` {_TABLE}",
    r"; --timeout gives it longer": "",
}


def for_editor(sentence: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        sentence = re.sub(pattern, replacement, sentence)
    return sentence
