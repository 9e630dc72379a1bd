"""Stand-ins for the commands with which scripts prepare their folders. Unlike those, they see the overlay."""

from __future__ import annotations

import errno
import getopt
import glob
import os
import shutil
import sys
from collections.abc import Callable, Sequence

from .disk import failure
from .overlay import Overlay

_LONG_OPTIONS = {"parents": "p", "recursive": "r", "force": "f", "verbose": "v", "archive": "a"}


def _mkdir(options: str, path: str, _: str) -> None:
    if "p" in options or os.name == "nt":
        os.makedirs(path, exist_ok=True)
    else:
        os.mkdir(path)


def _rm(options: str, path: str, _: str) -> None:
    if "r" in options and os.path.basename(path.rstrip("/")) in ("", ".", ".."):
        raise failure(errno.EINVAL, path)
    if "r" in options and os.path.isdir(path) and not os.path.islink(path.rstrip("/")):
        shutil.rmtree(path)
    elif os.path.lexists(path) or "f" not in options:
        os.remove(path)


def _cp(options: str, source: str, target: str) -> None:
    copy = shutil.copy2 if {"a", "p"} & set(options) else shutil.copy
    if {"a", "r"} & set(options) and os.path.isdir(source):
        inside = os.path.abspath(target)  # as in `cp -r . runs/code`

        def ignore(folder: str, names: list[str]) -> list[str]:
            return [name for name in names if os.path.abspath(os.path.join(folder, name)) == inside]

        shutil.copytree(source, target, True, ignore, copy, dirs_exist_ok=True)
    else:
        copy(source, target)


def _ln(options: str, source: str, target: str) -> None:
    if "f" in options and os.path.lexists(target):
        os.remove(target)
    (os.symlink if "s" in options else os.link)(source, target)


# With the options that each knows.
_COMMANDS: dict[str, tuple[str, Callable[[str, str, str], None]]] = {
    "mkdir": ("pv", _mkdir),
    "rmdir": ("v", lambda options, path, _: os.rmdir(path)),
    "rm": ("rRfv", _rm),
    "cp": ("rRfapv", _cp),
    "mv": ("fv", lambda options, source, target: os.replace(source, target)),
    "ln": ("sfnv", _ln),
}
_WITH_TARGET = ("cp", "mv", "ln")
NAMES = tuple(_COMMANDS)


def run(overlay: Overlay, name: str, args: Sequence[str], may_decline: bool) -> int | None:
    """None if the real program is to be run, as for an option that is not known here."""
    known, action = _COMMANDS[name]
    try:
        pairs, names = getopt.gnu_getopt(list(args), known, list(_LONG_OPTIONS))
    except getopt.GetoptError:
        pairs, names = [], []
    paths = [path for pattern in names for path in _expanded(pattern)]
    is_plain = len(paths) > (name in _WITH_TARGET)
    is_direct = all(overlay.is_writable(overlay.resolve(path or ".", follow=False)) for path in paths)
    if may_decline and (not is_plain or (is_direct and name != "mv")):  # a move may be to where nothing lasts
        return None
    options = "".join(_LONG_OPTIONS.get(option[2:], option[1].lower()) for option, _ in pairs)
    target = paths.pop() if is_plain and name in _WITH_TARGET else ""
    into_folder = os.path.isdir(target) and not ("n" in options and os.path.islink(target))
    status = int(not is_plain)
    for path in paths:
        try:
            inside = os.path.join(target, os.path.basename(path.rstrip("/")))
            action(options, path, inside if into_folder else target)
        except OSError as error:
            print(f"{name}: {path}: {error.strerror or error}", file=sys.stderr)
            status = 1
    return status


def _expanded(pattern: str) -> list[str]:
    """The shell leaves a pattern as it is if only files of the overlay match it."""
    return [pattern] if os.path.lexists(pattern) else sorted(glob.glob(pattern)) or [pattern]
