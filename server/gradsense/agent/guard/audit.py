"""Where there is no Landlock: refuses the writes and programs that redirection cannot follow.

An audit hook slows every frame lookup of the recorder, so it is not installed beside Landlock.
"""

from __future__ import annotations

import errno
import os
import sys
from typing import Any

from ..protocol import Scratch, is_within
from .disk import failure, is_stream
from .overlay import Overlay
from .redirect import WRITING, is_opened_by_us

# The positions of the paths that each event changes.
_CHANGES = {
    "open": (0,),
    "os.remove": (0,),
    "os.rmdir": (0,),
    "os.mkdir": (0,),
    "os.truncate": (0,),
    "os.chmod": (0,),
    "os.chown": (0,),
    "os.utime": (0,),
    "os.rename": (0, 1),
    "os.link": (1,),
    "os.symlink": (1,),
}
# Ways that only Windows has, with the position of the program.
_LAUNCHES = {"os.spawn": 1, "os.startfile": 0}


def install(overlay: Overlay, scratch: Scratch, allow_subprocesses: bool) -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event in _CHANGES:
            if event == "open" and (not args[2] & WRITING or is_opened_by_us(sys._getframe(1))):
                return
            for position in _CHANGES[event]:
                _check_path(overlay, scratch, args[position], is_opening=event == "open")
        elif event in _LAUNCHES and not allow_subprocesses:
            scratch.send("blocked", program=(program := os.fsdecode(args[_LAUNCHES[event]])))
            raise failure(errno.ENOENT, program)

    sys.addaudithook(hook)


def _check_path(overlay: Overlay, scratch: Scratch, path: Any, is_opening: bool) -> None:
    if isinstance(path, int):
        return
    absolute = os.path.abspath(os.fsdecode(path))
    if is_opening and (is_stream(absolute) or absolute == os.path.abspath(os.devnull)):
        return
    if not overlay.is_writable(absolute) and not is_within(absolute, scratch.root):
        scratch.send("blocked", path=absolute)
        raise PermissionError(errno.EACCES, "gradsense blocked a write", path)
