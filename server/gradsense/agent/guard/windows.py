"""Paths and calls that pass the overlay by on Windows."""

from __future__ import annotations

import ntpath
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from ..hooks import intercept

_EXTENDED = re.compile(r"^\\\\\?\\(UNC\\|(?=.:))")


def plain(path: str) -> str:
    """Without the prefix that lifts the limit on a path's length."""
    return _EXTENDED.sub(lambda match: "\\\\" if match[1] else "", path) if os.sep != "/" else path


def absolute(path: str, current_folder: Callable[[], str]) -> str:
    """A path may have a root and no drive, or a drive and no root."""
    return ntpath.abspath(ntpath.join(current_folder(), plain(path)))


def install(resolve: Callable[[str], str], is_real: Callable[[str], bool]) -> None:
    def abspath(original: Callable[[Any], Any], path: Any) -> Any:
        folder = os.getcwd()  # the system knows the current folder by its place in the scratch folder
        return original(ntpath.join(os.fsencode(folder) if isinstance(path, bytes) else folder, path))

    def realpath(original: Callable[..., Any], path: Any, **options: Any) -> Any:
        seen = resolve(os.fsdecode(path) or ".")
        found = original(seen, **options) if is_real(seen) else seen
        return os.fsencode(found) if isinstance(path, bytes) else found

    intercept("ntpath", "abspath", abspath)
    intercept("ntpath", "realpath", realpath)
    vars(sys.modules["_winapi"]).pop("CopyFile2", None)  # shutil then copies through `open`
