"""Processes of ours that take the place of git and of the file commands."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from io import FileIO
from os import chmod, mkdir  # bound now, these stay the real functions

from ..protocol import BOOT, Scratch
from . import file_commands, file_tools, git, shell
from .overlay import Overlay

NAMES = (*file_commands.NAMES, *file_tools.NAMES)
_NOT_FOUND = 127


def command(scratch: Scratch, program: str) -> list[str]:
    return [sys.executable, "-BIS", BOOT, "--command", scratch.root, program]


def folder(scratch: Scratch) -> str:
    """First on the PATH of other programs, so that shell scripts, `find` and `xargs` use them too."""
    return os.path.join(scratch.root, "commands")


def fill_folder(scratch: Scratch) -> None:
    mkdir(folder(scratch))
    for name in filter(shutil.which, NAMES):
        with FileIO(path := os.path.join(folder(scratch), name), "w") as script:
            script.write(os.fsencode(f'#!/bin/sh\nexec {shell.joined(command(scratch, name))} "$@"\n'))
        chmod(path, 0o700)


def name_of(program: str) -> str:
    return os.path.basename(program).removesuffix(".exe")


def run(overlay: Overlay, scratch: Scratch, words: Sequence[str], has_kernel_guard: bool) -> int:
    name, args = name_of(words[0]), words[1:]
    path = os.pathsep.join(entry for entry in os.get_exec_path() if entry != folder(scratch))
    real = shutil.which(words[0].removeprefix(folder(scratch) + os.sep), path=path)
    if name == "git":
        while not overlay.is_real(os.getcwd()):  # such as a run's new folder, which is in no repository here
            os.chdir(os.path.dirname(os.getcwd()))
        # Asked again, since a shell has only now filled in its variables.
        return git.run_query(real, args, scratch) if real and git.is_query(args) else _NOT_FOUND
    if name in file_commands.NAMES:
        status = file_commands.run(overlay, name, args, may_decline=has_kernel_guard)
        if status is not None:
            return status
    if not real:
        return _NOT_FOUND
    try:
        real = os.path.abspath(real)
        args = file_tools.prepare(overlay, name, args) if name in file_tools.NAMES else args
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execv(real, [name, *args])
    except OSError as error:
        print(f"{name}: {error}", file=sys.stderr)
        return 1
