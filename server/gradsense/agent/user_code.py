"""Which files are the user's own, as opposed to libraries."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType

from .protocol import is_within

_OURS = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
_STANDARD_LIBRARY = os.path.realpath(sysconfig.get_path("stdlib"))
_PACKAGE_FOLDERS = {"site-packages", "dist-packages", "transformers_modules"}

targets: set[str] = set()  # what the user asked to probe is theirs, wherever it lies


@functools.cache
def is_user_file(filename: str) -> bool:
    if filename.startswith("<"):
        return filename.startswith(("<ipython-input", "<python-input", "<stdin"))
    path = os.path.realpath(filename)
    if any(is_within(path, target) for target in targets):
        return True
    if is_within(path, _OURS) or is_within(path, _STANDARD_LIBRARY):
        return False
    return _PACKAGE_FOLDERS.isdisjoint(path.split(os.sep)) and not _is_torch(path)


def _is_torch(path: str) -> bool:
    """torch may be built from source, or lie on PYTHONPATH."""
    head, found, _ = path.partition(f"{os.sep}torch{os.sep}")
    return bool(found) and os.path.exists(os.path.join(head, "torch", "_tensor.py"))


def user_line(frame: FrameType | None) -> tuple[str, int] | None:
    while frame and not is_user_file(frame.f_code.co_filename):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def user_place() -> str:
    """The user's line that is running, in brackets for a note."""
    at = user_line(sys._getframe())
    return f" ({os.path.basename(at[0])}, line {at[1]})" if at else ""
