"""The layers of the guard, put together."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from ..protocol import USER_TEMPORARY_VARIABLE, CacheFolder, Request, Scratch
from . import audit, databases, imports, landlock, native, stand_ins
from .downloads import Downloads
from .extensions import Extensions
from .launches import Launches
from .overlay import Overlay
from .programs import Programs
from .redirect import Redirection

_SHARED_MEMORY = "/dev/shm"  # for the native code of workers; Python's own writes there are redirected


class Guard:
    """Redirects writes from the moment that it is made."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._overlay = overlay = _redirect(scratch)
        native.install(overlay)
        databases.install(overlay)

    def confine(self, request: Request) -> None:
        """Needed once: child processes inherit it."""
        self._scratch.send("guard", kernel=uses_landlock(request))
        if uses_landlock(request):
            stand_ins.fill_folder(self._scratch)
            store = CacheFolder(request.store)
            landlock.allow_only(
                [self._scratch.root, _SHARED_MEMORY, store.extensions, store.drivers, *request.writable]
            )

    def apply(self, request: Request) -> None:
        overlay, scratch, has_kernel_guard = self._overlay, self._scratch, uses_landlock(request)
        _configure(overlay, request)
        imports.install(overlay)
        Downloads(overlay, scratch).install()
        Extensions(overlay, scratch, CacheFolder(request.store).extensions).install()
        Launches(overlay, Programs(overlay, scratch, has_kernel_guard, request.allow_subprocesses)).install()
        if not has_kernel_guard:
            audit.install(overlay, scratch, request.allow_subprocesses)

    def tell_reads(self, on_read: Callable[[str], None]) -> None:
        self._overlay.on_read = on_read

    def is_redirected(self, path: str) -> bool:
        """Whether native code would not find there what the program does."""
        return self._overlay.place_of(path) != path and os.path.isfile(path)


def run_stand_in(root: str, words: Sequence[str]) -> int:
    """The whole work of a process that stands in for a command."""
    scratch = Scratch(root)
    request, overlay = scratch.read_request(), _redirect(scratch)
    _configure(overlay, request)
    return stand_ins.run(overlay, scratch, words, uses_landlock(request))


def _redirect(scratch: Scratch) -> Overlay:
    overlay = Overlay(scratch)
    # A cluster's jobs stage their data there. On macOS it is set for everyone, and holds nothing of theirs.
    if sys.platform == "linux" and (temporary := os.environ.get(USER_TEMPORARY_VARIABLE)):
        overlay.user_temporary = os.path.realpath(temporary)
    Redirection(overlay).install()
    return overlay


def _configure(overlay: Overlay, request: Request) -> None:
    overlay.writable += request.writable
    overlay.downloads = CacheFolder(request.store).downloads


def uses_landlock(request: Request) -> bool:
    return request.landlock and landlock.version() > 0
