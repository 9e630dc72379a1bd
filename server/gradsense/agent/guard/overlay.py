"""A copy-on-write view of the file system.

Three layers, topmost first: what this run wrote, the real files, and what earlier runs have kept.
All state is on disk, so every process of a probe has the same view.
"""

from __future__ import annotations

import contextlib
import errno
import os
import re
import stat
import zlib
from collections.abc import Callable
from io import FileIO

# Bound now, these stay the real functions when `os` is redirected.
from os import getcwd, link, listdir, lstat, mkdir, readlink, rmdir, unlink

from ..protocol import Scratch, is_within, mirrored, unmirrored
from . import windows
from .disk import (
    copy,
    copy_up,
    failure,
    is_same_file,
    is_stream,
    is_whole,
    make_folders,
    mode_of,
    move_file,
    try_to_replace,
)

_MOST_LINKS = 40


class Overlay:
    """Apart from `resolve`, methods take a resolved path: absolute, as the program sees it."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._folders: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self.writable = [scratch.temporary]
        self.downloads = ""
        self.user_temporary = ""  # what lies there shows through the program's temporary folder
        self.on_write: Callable[[str], None] = lambda path: None
        self.on_read: Callable[[str], None] = lambda path: None

    def current_folder(self) -> str:
        """A folder that exists only in another layer goes by the name that the program knows."""
        actual = getcwd()
        for root in (self._scratch.files, self.downloads):
            if root and is_within(actual, root) and self.for_reading(unmirrored(root, actual)) == actual:
                return unmirrored(root, actual)
        return actual

    def resolve(self, path: str, follow: bool = True, *, to_change: bool = False) -> str:
        if to_change:  # another process may have put a link where we remember a folder
            self.forget_links()
        if not path:
            raise failure(errno.ENOENT, path)
        if os.sep == "/":
            absolute = path if path[0] == "/" else os.path.join(self.current_folder(), path)
        else:
            absolute = windows.absolute(path, self.current_folder)
        # A path into the scratch folder stays one, or a walk of that folder would come out at the real root.
        return self._resolve(absolute, follow, _MOST_LINKS)

    def is_writable(self, path: str) -> bool:
        return any(is_within(path, folder) and not mode_of(self._seal(folder)) for folder in self.writable)

    def is_shadow(self, path: str) -> bool:
        """Whether it is a place in the topmost layer, and not a name that the program chose."""
        return is_within(path, self._scratch.files)

    def without_shadows(self, message: str) -> str:
        """A message of native code, with each path as the program knows it."""
        root = self._scratch.files
        return re.sub(
            re.escape(root + os.sep) + r"[^\s'\"]*", lambda path: unmirrored(root, path[0]), message
        )

    def place_of(self, path: str) -> str:
        """Where native code finds what the program calls `path`, which need not be resolved."""
        seen = self.resolve(path)
        place = self.for_reading(seen)
        return path if place == seen and is_same_file(path, place) else place

    def is_real(self, path: str) -> bool:
        return self.for_reading(path) == path

    def exposed(self, path: str) -> str:
        """Its place, if it lies whole in one of our layers. For Python, that becomes another name for it."""
        seen = self.resolve(path, follow=False)
        places = [layer for layer in self._layers(seen) if mode_of(layer)]
        if len(places) != 1 or places == [seen] or not is_whole(places[0]):
            return path
        self._aliases[os.path.dirname(places[0])] = os.path.dirname(seen)
        self._folders.clear()
        return places[0]

    def shadow_of(self, path: str) -> str | None:
        return shadow if mode_of(shadow := self._shadow(path)) else None

    def for_reading(self, path: str) -> str:
        if self.is_writable(path):
            return path
        shadow = self._shadow(path)
        mode = mode_of(shadow)
        if (mode and not stat.S_ISDIR(mode)) or self._is_deleted(path):
            return shadow
        if mode_of(path):
            return path
        if mode:
            return shadow
        if self.downloads and mode_of(kept := mirrored(self.downloads, path)):
            return kept
        return path

    def for_writing(self, path: str, keep_content: bool = True) -> str:
        place = self.for_later(path)
        if place != path and not mode_of(place):
            current = self.for_reading(path)
            self._make_parent(path)
            if mode_of(current):
                copy_up(current, place, keep_content)
        self.on_write(place)
        return place

    def for_later(self, path: str) -> str:
        """Where it will be, once its folders have been made."""
        return path if self.is_writable(path) else self._shadow(path)

    def for_opening(self, path: str, keep_content: bool) -> str:
        """Opening one to write is all that may really be done to a device or a pipe."""
        current = self.for_reading(path)
        return current if is_stream(current) else self.for_writing(path, keep_content)

    def for_creating(self, path: str) -> str:
        self._folders.clear()
        place = self.for_reading(path)
        if self.downloads and place == mirrored(self.downloads, path) and mode_of(place):
            self._make_parent(path)
            return self._shadow(path)  # in a real run it would not be there yet
        if mode_of(place):
            raise failure(errno.EEXIST, path)
        return self.for_writing(path)

    def signs_of_change(self, folder: str) -> list[str]:
        """While none of these exists, the real folder is all there is to it."""
        return [*self._layers(folder)[1:], self._scratch.marker(folder)]

    def is_untouched(self, folder: str) -> bool:
        """Whether the real folder lists what the program should see."""
        return self.is_writable(folder) or not any(map(mode_of, self.signs_of_change(folder)))

    def names_in(self, folder: str) -> list[str]:
        names = listdir(first := self.for_reading(folder))
        if self.is_untouched(folder):
            return names
        for layer in self._layers(folder)[1:]:
            with contextlib.suppress(OSError):  # a disk that ignores case may have it under another spelling
                names += [name for name in listdir(layer) if not mode_of(os.path.join(first, name))]
        return [
            name for name in dict.fromkeys(names) if mode_of(self.for_reading(os.path.join(folder, name)))
        ]

    def remove(self, path: str, is_folder: bool) -> None:
        self._folders.clear()
        delete = rmdir if is_folder else unlink
        if self.is_writable(path):
            delete(path)
            return
        if stat.S_ISDIR(lstat(self.for_reading(path)).st_mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if is_folder and self.names_in(path):
            raise failure(errno.ENOTEMPTY, path)
        if mode_of(self._shadow(path)):
            delete(self._shadow(path))
        self._hide(path)

    def move(self, source: str, target: str) -> None:
        self._folders.clear()
        mode = lstat(self.for_reading(source)).st_mode
        if source == target:
            return
        if self._is_lasting(source) and not self._is_lasting(target):
            self._seal_around(source)
        if self.is_writable(source) and self.is_writable(target) and try_to_replace(source, target):
            self.on_write(target)
        elif stat.S_ISDIR(mode):
            self._move_folder(source, target)
        else:
            move_file(self.for_writing(source), self.for_writing(target, keep_content=False))
            self._hide(source)

    def link(self, source: str, target: str) -> None:
        # Some systems follow a symbolic link here, and would give the real file a second, writable name.
        old, new = self.for_writing(self.resolve(source)), self.for_creating(target)
        try:
            link(old, new)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            copy(old, new, keep_content=True)

    def _move_folder(self, source: str, target: str) -> None:
        if is_within(target, source):
            raise failure(errno.EINVAL, source)
        if mode_of(self.for_reading(target)):
            self.remove(target, is_folder=True)
        mkdir(self.for_creating(target))
        for name in self.names_in(source):
            self.move(os.path.join(source, name), os.path.join(target, name))
        self.remove(source, is_folder=True)

    def _is_lasting(self, path: str) -> bool:
        return self.is_writable(path) and not is_within(path, self._scratch.temporary)

    def _seal_around(self, path: str) -> None:
        """Stop real writes there: the program thinks that the file is safe in a place that will not last."""
        for folder in self.writable:
            if is_within(path, folder):
                FileIO(self._seal(folder), "w").close()

    def _seal(self, folder: str) -> str:
        return os.path.join(self._scratch.root, f"sealed-{zlib.crc32(os.fsencode(folder))}")

    def _resolve(self, path: str, follow: bool, links_left: int) -> str:
        """Like realpath, but links that the program made or removed count."""
        parent, name = os.path.split(path)
        if parent == path:
            return os.path.normpath(path)
        folder = self._folders.get(parent)
        if folder is None:
            folder = self._folders[parent] = self._resolve(parent, True, links_left)
        path = os.path.normpath(os.path.join(folder, name))
        path = self._aliases.get(path, path)
        if self.user_temporary and folder == self._scratch.temporary and not mode_of(path):
            staged = os.path.join(self.user_temporary, name)
            path = staged if mode_of(staged) else path
        if not follow or not stat.S_ISLNK(mode_of(place := self.for_reading(path))):
            return path
        if not links_left:
            raise failure(errno.ELOOP, path)
        named = readlink(place)
        if is_within(path, "/proc") and not mode_of(os.path.join(folder, named)):
            return path  # an open pipe or a deleted file, which only the kernel can follow
        return self._resolve(windows.plain(os.path.join(folder, named)), True, links_left - 1)

    def forget_links(self) -> None:
        self._folders.clear()

    def _shadow(self, path: str) -> str:
        return mirrored(self._scratch.files, path)

    def _layers(self, path: str) -> list[str]:
        return [path, self._shadow(path), *([mirrored(self.downloads, path)] if self.downloads else [])]

    def _is_deleted(self, path: str) -> bool:
        return stat.S_ISREG(mode_of(self._scratch.marker(path)))

    def _hide(self, path: str) -> None:
        if not self.is_writable(path) and any(mode_of(layer) for layer in self._layers(path)):
            self._make_parent(path)  # so that the folder no longer counts as untouched
            make_folders(os.path.dirname(self._scratch.marker(path)))
            FileIO(self._scratch.marker(path), "w").close()

    def _make_parent(self, path: str) -> None:
        parent = os.path.dirname(path)
        mode = mode_of(self.for_reading(parent))
        if not stat.S_ISDIR(mode):
            raise failure(errno.ENOTDIR if mode else errno.ENOENT, path)
        make_folders(self._shadow(parent))
