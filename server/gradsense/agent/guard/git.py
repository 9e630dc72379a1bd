"""Which git commands only read, and how to run them so that they really do."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence

from ..protocol import Scratch

_OPTIONS_WITH_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
# These store the times of the files that they have compared in the index.
_REFRESHING = {"status", "diff", "describe"}
_QUERIES = _REFRESHING | {
    *("", "version", "rev-parse", "rev-list", "log", "shortlog", "show", "show-ref", "for-each-ref"),
    *("name-rev", "merge-base", "cat-file", "ls-files", "ls-tree", "diff-index", "diff-files", "diff-tree"),
    *("blame", "grep", "check-ignore", "check-attr", "count-objects", "var"),
}
_SUBQUERIES = {
    "remote": {"", "get-url"},
    "submodule": {"", "status"},
    "stash": {"list", "show"},
    "worktree": {"list"},
    "config": {"get", "list"},
}
# What branch, tag, config and symbolic-ref may be given. With one of the first, a name is a pattern.
_SELECTING = {
    *("-l", "--list", "--contains", "--no-contains", "--merged", "--no-merged", "--points-at"),
    *("--get", "--get-all", "--get-regexp"),
}
_SHOWING = {
    *("-a", "--all", "-r", "--remotes", "-v", "-vv", "--verbose", "--show-current", "--format", "--sort"),
    *("--color", "--no-color", "-q", "--quiet", "--short", "--global", "--local", "--system", "--bool"),
    *("--type", "--default", "-z", "--null", "--show-origin"),
}
_NAMES_TO_READ = {"branch": 0, "tag": 0, "config": 1, "symbolic-ref": 1}


def is_query(args: Sequence[str]) -> bool:
    _, command, rest = _split(args)
    options = {word.partition("=")[0] for word in rest if word.startswith("-")}
    names = [word for word in rest if not word.startswith("-")]
    if command in _QUERIES:
        return options.isdisjoint({"--output", "--help"})
    if (names[0] if names else "") in _SUBQUERIES.get(command, ()):
        return True
    return (
        command in _NAMES_TO_READ
        and options <= _SELECTING | _SHOWING
        and (len(names) <= _NAMES_TO_READ[command] or bool(options & _SELECTING))
    )


def run_query(git: str, args: Sequence[str], scratch: Scratch) -> int:
    options, command, _ = _split(args)
    environment = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
    with tempfile.TemporaryDirectory(dir=scratch.temporary) as folder:
        if command in _REFRESHING:  # the variable does not stop `diff` and `describe`
            asking = [git, *options, "rev-parse", "--absolute-git-dir"]
            repository = os.fsdecode(subprocess.run(asking, capture_output=True).stdout).rstrip("\r\n")
            index = os.environ.get("GIT_INDEX_FILE") or os.path.join(repository, "index")
            with contextlib.suppress(OSError):
                environment["GIT_INDEX_FILE"] = shutil.copy2(index, os.path.join(folder, "index"))
        quiet = ["-c", "core.fsmonitor=", "-c", "core.hooksPath=" + folder] if command in _REFRESHING else []
        return subprocess.call([git, *quiet, *args], env=environment)


def _split(args: Sequence[str]) -> tuple[Sequence[str], str, Sequence[str]]:
    """Into git's own options, the command, and its arguments."""
    index = 0
    while index < len(args) and args[index].startswith("-"):
        index += 2 if args[index] in _OPTIONS_WITH_VALUE else 1
    return args[:index], "".join(args[index : index + 1]), args[index + 1 :]
