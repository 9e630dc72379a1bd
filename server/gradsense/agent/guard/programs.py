"""What becomes of the programs that a probed program starts.

Python brings its own guard, and file commands and git have stand-ins. Any other program is left to the
kernel. Where that cannot guard it, it fails as if it were not installed.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import string
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..protocol import Scratch
from . import git, pythons, shell, stand_ins
from .disk import failure, is_stream
from .overlay import Overlay

_SHELLS = ("sh", "bash", "dash", "zsh")
_MISSING = "refused-by-gradsense"
# They pass in a line with a query or with Python, as in `cd src && git log | head -1`. None writes a file.
_HELPERS = {"cd", "echo", "printf", "true", "false", ":", "exit", "export", "pwd", "test", "["}
_HELPERS |= {"cat", "head", "tail", "grep", "cut", "tr", "wc", "findstr"}
# Their arguments are text, or names in a repository, even where a file is called so too.
_NOT_READING = ("git", "echo", "printf")
# They ask about the system, or compile into a folder that is ours.
_TRUSTED_CALLERS = ("platform", "uuid", "ctypes.util", "torch.utils.cpp_extension", "triton")
_LONGEST_SHOWN = 200

Replacements = Mapping[int, Sequence[str]]  # for some of the words of a command


class Surroundings(NamedTuple):
    folder: str
    environment: Mapping[str, str]
    has_guard: bool = True  # Python will get the variables that bring it in


class Programs:
    def __init__(self, overlay: Overlay, scratch: Scratch, has_kernel_guard: bool, allow_all: bool) -> None:
        self._overlay = overlay
        self._scratch = scratch
        self._has_kernel_guard = has_kernel_guard
        self._refuses = not (has_kernel_guard or allow_all)

    def environment(self, program: str, context: Surroundings) -> dict[str, str]:
        environment = pythons.with_guard(context.environment, self._scratch)
        if self._refuses:
            environment["GRADSENSE_REFUSES"] = "1"  # for a Python that is too old to read the request
        if self._has_kernel_guard and not (pythons.is_interpreter(program) or _is_trusted()):
            path = [stand_ins.folder(self._scratch), *os.get_exec_path(environment)]
            environment["PATH"] = os.pathsep.join(dict.fromkeys(path))
        return environment

    def adapt(self, words: Sequence[str], context: Surroundings) -> list[str]:
        """Raises what a missing program would."""
        replacements = self._replacements(words, context)
        if replacements is None:
            raise failure(errno.ENOENT, words[0])
        return [new for index, word in enumerate(words) for new in replacements.get(index, [word])]

    def adapt_line(self, line: str, context: Surroundings, in_shell: bool = True) -> str:
        commands = shell.parse(line)
        if _is_trusted() or (commands is None and not self._refuses):
            return line
        if commands is None:
            self._note_refusal(line)
            edits = {shell.Word(line, 0): _MISSING}
        else:
            edits = dict(self._edits(commands, context))
        if not in_shell and _MISSING in edits.values():
            raise failure(errno.ENOENT, line)
        return shell.replaced(line, edits)

    def _edits(
        self, commands: Sequence[shell.Command], context: Surroundings
    ) -> Iterator[tuple[shell.Word, str]]:
        helpers_pass = self._refuses and any(c.words[0].text not in _HELPERS for c in commands if c.words)
        for command in commands:
            words = [_expanded(word, context) for word in command.words]
            if any(word.raw.startswith("PYTHONPATH") for word in command.settings + command.words):
                context = context._replace(has_guard=False)
            for arrow, file in command.files:
                yield file, self._redirect(arrow, file, context)
            if not words:
                continue
            replacements = {} if helpers_pass and words[0] in _HELPERS else self._replacements(words, context)
            if replacements is None:
                yield command.words[0], _MISSING
                continue
            for index, new in replacements.items():
                word = command.words[index]  # what stays of it is left for the shell to expand
                yield word, " ".join(word.raw if n == words[index] else shell.joined([n]) for n in new)
            if words[0] == "cd" and words[1:]:
                if place := self._place(words[-1], context) or self._future_place(words[-1], context):
                    yield command.words[-1], shell.joined([place])
                context = context._replace(folder=os.path.join(context.folder, words[-1]))

    def _replacements(self, words: Sequence[str], context: Surroundings) -> Replacements | None:
        """None if the program is refused."""
        name = stand_ins.name_of(words[0])
        if pythons.is_interpreter(words[0]):
            return pythons.through_boot(words, self._scratch, always=not context.has_guard)
        if _is_trusted():
            return {}
        if name in _SHELLS and words[1:2] == ["-c"] and words[2:]:
            return {2: [self.adapt_line(words[2], context)]}
        program = _find(words[0], context)
        if self._has_kernel_guard:
            has_stand_in = name in stand_ins.NAMES and bool(program)
        else:  # a program cannot write without its folder, and `mkdir` changes nothing that exists
            has_stand_in = name == "mkdir" and self._refuses
        if name == "git" and program and git.is_query(words[1:]):
            has_stand_in = not self._has_kernel_guard or bool(self._place(".", context))
        if has_stand_in:
            return {0: stand_ins.command(self._scratch, words[0])}
        if self._refuses and not (program and pythons.is_script(self._overlay.place_of(program))):
            if program or name in _HELPERS or os.name == "nt":  # to allow a missing one would not help
                self._note_refusal(shell.joined(words))
            return None
        return {} if name in _NOT_READING else dict(self._with_files_located(words, context))

    def _with_files_located(
        self, words: Sequence[str], context: Surroundings
    ) -> Iterator[tuple[int, list[str]]]:
        """So that another program can read, or run, a file that this one has written."""
        for index, word in enumerate(words):
            place = self._place(word, context) if index or os.path.dirname(word) else None
            if place and os.path.isfile(place):
                yield index, [place]

    def _place(self, name: str, context: Surroundings) -> str | None:
        """Unless another program finds it by its name."""
        with contextlib.suppress(OSError, ValueError):
            path = self._overlay.resolve(os.path.join(context.folder, name))
            if not all(map(self._overlay.is_real, (path, self._overlay.resolve(context.folder)))):
                return self._overlay.for_reading(path)
        return None

    def _future_place(self, name: str, context: Surroundings) -> str | None:
        """Of what is still missing, for the case that our `mkdir` makes its folder earlier in the line."""
        path = os.path.join(context.folder, name)
        if (
            os.path.lexists(path)
            or set(name) & set("$*?")
            or name == "-"
            or not (self._has_kernel_guard or self._refuses)
        ):
            return None
        return self._overlay.for_later(self._overlay.resolve(path))

    def _redirect(self, arrow: str, file: shell.Word, context: Surroundings) -> str:
        """The file of `> log.txt`, in the overlay."""
        name = _expanded(file, context)
        if name.lower() == os.devnull or name.startswith(("/dev/std", "/dev/fd/")):
            return file.raw
        with contextlib.suppress(OSError):
            path = self._overlay.resolve(os.path.join(context.folder, name), to_change=True)
            if is_stream(path):
                return file.raw
            if "$" not in name:
                is_read = arrow == "<"
                place = self._overlay.for_reading(path) if is_read else self._overlay.for_writing(path)
                return shell.joined([place])
        if later := self._future_place(name, context):
            return shell.joined([later])
        return os.path.join(os.devnull, _MISSING) if self._refuses else file.raw

    def _note_refusal(self, command: str) -> None:
        self._scratch.send("blocked", program=command[:_LONGEST_SHOWN])


def _find(program: str, context: Surroundings) -> str | None:
    if os.path.dirname(program):
        return shutil.which(os.path.join(context.folder, program))
    return shutil.which(program, path=os.pathsep.join(os.get_exec_path(context.environment)))


def _expanded(word: shell.Word, context: Surroundings) -> str:
    if word.raw.startswith("'"):
        return word.text
    return os.path.expanduser(string.Template(word.text).safe_substitute(context.environment))


def _is_trusted() -> bool:
    """Going by the nearest caller that is not just starting a process."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = frame.f_globals.get("__name__", "")
        if name not in ("subprocess", "os") and not name.startswith(__name__.partition(".")[0] + "."):
            return any(name == module or name.startswith(f"{module}.") for module in _TRUSTED_CALLERS)
    return False
