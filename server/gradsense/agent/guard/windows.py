"""Paths and calls that pass the overlay by on Windows."""

from __future__ import annotations

import errno
import ntpath
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from ..hooks import intercept
from .disk import failure

_EXTENDED = re.compile(r"^[\\/]{2}[?.][\\/](UNC[\\/]|(?=.:[\\/]))", re.IGNORECASE)


def plain(path: str) -> str:
    """Without the prefix that lifts the limit on a path's length, or reaches a file through its device."""
    return _EXTENDED.sub(lambda match: "\\\\" if match[1] else "", path) if os.sep != "/" else path


def absolute(path: str, current_folder: Callable[[], str]) -> str:
    """A path may have a root and no drive, or a drive and no root."""
    return ntpath.abspath(ntpath.join(current_folder(), plain(path)))


def insist_on_new_name(source: str, target: str) -> None:
    """`os.rename` replaces nothing here."""
    if (
        os.path.lexists(target)
        and os.path.lexists(source)
        and ntpath.normcase(source) != ntpath.normcase(target)
    ):
        raise failure(errno.EEXIST, target)


def install(resolve: Callable[[str], str], is_real: Callable[[str], bool]) -> None:
    def abspath(original: Callable[[Any], Any], path: Any) -> Any:
        folder = os.getcwd()  # the system knows the current folder by its place in the scratch folder
        return original(ntpath.join(os.fsencode(folder) if isinstance(path, bytes) else folder, path))

    def realpath(original: Callable[..., Any], path: Any, strict: object = False) -> Any:
        """The system is asked only about the part that is really there."""
        rest: list[str] = []
        real = resolve(os.fsdecode(path) or ".")
        if strict is True:
            os.stat(real)
        while not (is_real(real) and os.path.lexists(real)) and ntpath.basename(real):
            real, name = ntpath.split(real)
            rest.append(name)
        found = ntpath.join(original(real), *reversed(rest))
        return os.fsencode(found) if isinstance(path, bytes) else found

    intercept("ntpath", "abspath", abspath)
    intercept("ntpath", "realpath", realpath)
    vars(sys.modules["_winapi"]).pop("CopyFile2", None)  # shutil then copies through `open`
