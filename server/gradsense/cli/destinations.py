"""Refuses an output file that would destroy an input, before any work is done."""

import argparse
import contextlib
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator

from gradsense.source.settings import ConfigError

_OUTPUTS = {"output_file": "--output-file", "report": "--report"}
_NAMED_INPUTS = ("stdin_filename", "target", "models", "config", "baseline", "python")
# What gradsense may read without being told to: code, configuration and the project's manifests.
_SOURCE_NAME = re.compile(
    r"(\.(py[wi]?|ipynb|toml|ya?ml|cfg|gitignore)|^requirements.*\.txt)$", re.IGNORECASE
)


def refuse_harmful(args: argparse.Namespace, found: Iterable[str] = ()) -> None:
    """`found` are more inputs. Raises ConfigError."""
    outputs = {option: path for name, option in _OUTPUTS.items() if (path := getattr(args, name, None))}
    if len({os.path.normcase(os.path.realpath(path)) for path in outputs.values()}) < len(outputs):
        raise ConfigError(f"{' and '.join(outputs)} name the same file")
    for option, path in outputs.items():
        if objection := _objection(path, [*_named_inputs(args), *found]):
            raise ConfigError(f"{option} {path}: {objection}")


def _objection(path: str, inputs: list[str]) -> str | None:
    real = os.path.realpath(path)
    if not os.path.exists(path):
        folder = os.path.dirname(path) or "."
        return None if os.path.isdir(folder) else f"there is no folder {folder}"
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        return "that is a folder; name a file"
    if not stat.S_ISREG(status.st_mode):  # a terminal, a pipe or the null device
        return None
    if any(os.path.samestat(status, other) for other in _statuses(inputs)):
        return "that would overwrite an input; name another file"
    if any(_SOURCE_NAME.search(os.path.basename(name)) for name in (path, real)):
        return "that would overwrite code or configuration; name another file"
    if _is_baseline(path):
        return "that would overwrite a baseline; name another file"
    if status.st_nlink > 1:
        return "that file has another name, which may be an input's; remove it, or name another file"
    return None


def _named_inputs(args: argparse.Namespace) -> Iterator[str]:
    yield from getattr(args, "paths", ())
    yield from ((getattr(args, name, None) or "").partition("::")[0] for name in _NAMED_INPUTS)
    for argument in args.program_args:
        yield from (argument, argument.partition("=")[2])


def _statuses(inputs: list[str]) -> Iterator[os.stat_result]:
    for path in inputs:
        with contextlib.suppress(OSError, ValueError):
            yield os.stat(path)
    if sys.stdin:
        yield os.fstat(sys.stdin.fileno())


def _is_baseline(path: str) -> bool:
    """By its content, since any configuration file in the project may name one."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return bool(re.match(rb'\W*\{\s*"findings"\s*:', file.read(100)))
    return False
