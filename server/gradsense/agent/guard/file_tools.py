"""Programs that are run as they are, but pointed at the overlay. The kernel stops their other writes."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence

from .overlay import Overlay

# Each changes the files that it is given. Landlock would let all but the last do so to real ones.
_CHANGING = ("chmod", "chown", "chgrp", "touch", "tee")
_FETCHING = ("wget", "curl", "unzip", "gunzip", "tar")
NAMES = (*_CHANGING, *_FETCHING)

_DESCRIPTORS = ("/dev/std", "/dev/fd/")
_TIME_OPTIONS = ("-d", "-t", "-r", "--date", "--reference")
_OUTPUT_OPTION = re.compile(r"-\w*[oO]|--output(-document)?=?")
_EXTRACTING = re.compile(r"-?[a-zA-Z]*x[a-zA-Z]*|--extract")


def prepare(overlay: Overlay, name: str, args: Sequence[str]) -> list[str]:
    """Returns the arguments to run it with, and may change the current folder."""
    if name in _CHANGING:
        return _on_copies(overlay, name in ("touch", "tee"), args)
    if name == "tar" and not any(
        _EXTRACTING.fullmatch(w) for i, w in enumerate(args) if not i or "-" in w[:1]
    ):
        return list(args)
    words = []
    for before, word in zip(["", *args], args):
        option, value = re.split(r"(?<==)", word, maxsplit=1) if re.match(r"--[\w-]+=", word) else ("", word)
        is_output = name == "gunzip" or (name != "unzip" and bool(_OUTPUT_OPTION.fullmatch(option or before)))
        words.append(option + _locate(overlay, value, is_output))
    vars(os.chdir)["__wrapped__"](overlay.for_writing(os.getcwd()))  # for the files that it names itself
    return words


def _locate(overlay: Overlay, word: str, is_output: bool) -> str:
    if not word or word.startswith(("-", *_DESCRIPTORS)) or "://" in word:
        return word
    with contextlib.suppress(OSError):
        path = overlay.resolve(word, to_change=True)
        if os.path.isfile(path) and not is_output:
            return overlay.for_reading(path)
        if os.path.lexists(path) or os.sep in word:
            return overlay.for_opening(path, keep_content=True)
    return word


def _on_copies(overlay: Overlay, creates: bool, args: Sequence[str]) -> list[str]:
    has_setting = creates or any(word.startswith("--reference") for word in args)
    words = list(args)
    for index, (before, word) in enumerate(zip(["", *args], args)):
        if not word or (creates and before in _TIME_OPTIONS):
            continue
        if word.startswith("-"):
            has_setting = has_setting or bool(re.fullmatch(r"-[rwxXst]+", word))
        elif not has_setting:  # the mode or the owner
            has_setting = True
        elif not word.startswith(_DESCRIPTORS) and (creates or os.path.lexists(word)):
            words[index] = overlay.for_writing(overlay.resolve(word, to_change=True))
    return words
