"""Programs whose command line shows that they only download. Any option that is not known here may upload."""

from __future__ import annotations

import os
import re
from pathlib import Path

# For each program, its options that stand alone and those that take a value.
_OPTIONS = {
    "curl": (
        "[sSLfOJkIiv#4g]|location|silent|show-error|fail|remote-name|remote-header-name|insecure|head"
        "|progress-bar|no-progress-meter|create-dirs|compressed",
        "[oCHAumbcrwx]|output|output-dir|continue-at|header|user-agent|user|max-time|connect-timeout|retry"
        "|retry-delay|cookie|cookie-jar|range|write-out|proxy|noproxy|cacert",
    ),
    "wget": (
        "[qcNrvS4]|quiet|continue|no-clobber|no-verbose|timestamping|no-check-certificate|show-progress"
        "|content-disposition|recursive|no-parent|spider",
        "[OPtTUnoAR]|output-document|directory-prefix|tries|timeout|user-agent|header|user|password|progress"
        "|load-cookies|save-cookies",
    ),
}
_GIT_READS = {"clone", "fetch", "pull", "ls-remote"}
_GIT_HELPER = re.compile(r"git|git-remote-\w+|git-lfs|ssh")


def is_downloading(process: int) -> bool:
    program, *arguments = _command(process)
    while not is_download(program, arguments):
        if not _GIT_HELPER.fullmatch(program):  # git connects from its helpers
            return False
        process = int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])
        program, *arguments = _command(process)
    return True


def is_download(program: str, arguments: list[str]) -> bool:
    if program == "git":
        return _git_command(arguments) in _GIT_READS
    return program in _OPTIONS and _has_only_options(arguments, *_OPTIONS[program])


def _has_only_options(arguments: list[str], alone: str, with_value: str) -> bool:
    """A value is attached to its option, or is the next argument."""
    letters, valued = alone.partition("|")[0], with_value.partition("|")[0]
    complete = rf"[^-].*|-{letters}*({valued}.+)?|--({alone})|--({with_value})=.*|"
    remaining = iter(arguments)
    for argument in remaining:
        if re.fullmatch(rf"-{letters}*{valued}|--({with_value})", argument):
            next(remaining, None)
        elif not re.fullmatch(complete, argument):
            return False
    return True


def _git_command(arguments: list[str]) -> str:
    words = (word for before, word in zip(["", *arguments], arguments) if before not in ("-C", "-c"))
    return next((word for word in words if not word.startswith("-")), "")


def _command(process: int) -> list[str]:
    program, *arguments = os.fsdecode(Path(f"/proc/{process}/cmdline").read_bytes()).split("\0")
    return [os.path.basename(program), *arguments[:-1]]
