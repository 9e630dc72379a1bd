"""Points Python's own file functions at the overlay."""

from __future__ import annotations

import _io
import abc
import contextlib
import functools
import genericpath
import io
import os
import shutil
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..hooks import StandIn
from . import holders, windows
from .listing import Listing
from .overlay import Overlay

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND

_READERS = ("stat", "lstat", "readlink", "access", "chdir", "statvfs", "getxattr", "listxattr")
_WRITERS = ("chmod", "lchmod", "chown", "lchown", "chflags", "utime", "truncate", "setxattr", "removexattr")
_DESCRIPTOR_WRITERS = {"fchmod": "chmod", "fchown": "chown"}
_CREATORS = ("mkdir", "mkfifo", "mknod")
_NOT_FOLLOWING = ("lstat", "readlink", "lchmod", "lchown", *_CREATORS)

Function = Callable[..., Any]


class _Redirected(StandIn):
    """Its errors name the path that the program gave."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(*args, **kwargs)
        except OSError as error:
            if error.filename is not None and args and not isinstance(args[0], int):
                error.filename = os.fspath(args[0])
            raise


class _LikeFileIO(abc.ABCMeta):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _io.FileIO) if cls is FileIO else super().__instancecheck__(instance)

    def __subclasscheck__(cls, other: type) -> bool:
        return issubclass(other, _io.FileIO) if cls is FileIO else super().__subclasscheck__(other)


class FileIO(_io.FileIO, metaclass=_LikeFileIO):
    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
        super().__init__(file, mode, closefd, opener or _open)


class Redirection:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay
        self._opened: dict[int, str] = {}  # for calls that take a descriptor
        self._stat = os.stat

    def install(self) -> None:
        overlay = self._overlay
        replacements: dict[str, Function] = {
            **dict.fromkeys(_READERS, functools.partial(self._on_path, overlay.for_reading)),
            **dict.fromkeys(_WRITERS, functools.partial(self._on_path, overlay.for_writing)),
            **dict.fromkeys(_CREATORS, functools.partial(self._on_path, overlay.for_creating)),
            **dict.fromkeys(("remove", "unlink", "rmdir"), self._remove),
            **dict.fromkeys(("rename", "replace"), self._move),
            **dict.fromkeys(_DESCRIPTOR_WRITERS, self._change_through_descriptor),
            "open": self._open_descriptor,
            "link": self._link,
            "symlink": self._symlink,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "getcwd": lambda real: overlay.current_folder(),
        }
        redirected = [
            *(_redirect(os, name, function) for name, function in replacements.items() if hasattr(os, name)),
            _redirect(io, "open", self.open_file),
        ]
        holders.update({id(vars(function)["__wrapped__"]): function for function in redirected})
        vars(io)["FileIO"] = FileIO
        _avoid_shortcuts()
        if os.name == "nt":
            windows.install(overlay.resolve, overlay.is_real)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=overlay.forget_links)  # /proc/self has moved

    def open_file(self, real: Function, file: Any, *args: Any, **kwargs: Any) -> Any:
        """An opener leaves the file object its own name."""
        if len(args) < 7 and kwargs.get("opener") is None:
            kwargs["opener"] = _open
        return real(file, *args, **kwargs)

    def _resolve(
        self, path: Any, dir_fd: int | None = None, follow: bool = True, to_change: bool = True
    ) -> str:
        text = os.fsdecode(path)
        if dir_fd is not None:
            text = os.path.join(self._path_of(dir_fd), text)
        return self._overlay.resolve(text, follow, to_change=to_change)

    def _path_of(self, descriptor: int) -> str:
        """Since we noted its path, the number may have been reused, or the file renamed."""
        status = os.fstat(descriptor)
        for look in (os.stat, self._stat):  # the real file may have got a copy meanwhile
            with contextlib.suppress(KeyError, OSError):
                if os.path.samestat(status, look(self._opened[descriptor])):
                    return self._opened[descriptor]
        return f"/dev/fd/{descriptor}"

    def _change_through_descriptor(self, real: Function, fd: int, *args: Any, **kwargs: Any) -> Any:
        """A file that is only open for reading may be the real one, and its mode and times can be set."""
        if _is_open_for_writing(fd):
            return real(fd, *args, **kwargs)
        path = self._resolve(self._path_of(fd))
        if self._overlay.is_shadow(path):
            return real(fd, *args, **kwargs)
        return getattr(os, _DESCRIPTOR_WRITERS.get(real.__name__, real.__name__))(path, *args, **kwargs)

    def _on_path(
        self, locate: Callable[[str], str], real: Function, path: Any, *args: Any, **kwargs: Any
    ) -> Any:
        to_change = real.__name__ not in _READERS
        if isinstance(path, int) and to_change and real.__name__ != "truncate":
            return self._change_through_descriptor(real, path, *args, **kwargs)
        if isinstance(path, int):
            return real(path, *args, **kwargs)
        follow = kwargs.get("follow_symlinks", real.__name__ not in _NOT_FOLLOWING)
        place = locate(self._resolve(path, kwargs.pop("dir_fd", None), follow, to_change))
        return real(os.fsencode(place) if isinstance(path, bytes) else place, *args, **kwargs)

    def _open_descriptor(
        self, real: Function, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
    ) -> int:
        follow = not flags & getattr(os, "O_NOFOLLOW", 0)
        seen = self._resolve(path, dir_fd, follow, to_change=bool(flags & WRITING))
        if flags & os.O_CREAT and flags & os.O_EXCL:
            place = self._overlay.for_creating(seen)
        elif flags & WRITING:
            place = self._overlay.for_opening(seen, keep_content=not flags & os.O_TRUNC)
        else:
            place = self._overlay.for_reading(seen)
        descriptor: int = real(place, flags, mode)
        self._opened[descriptor] = seen
        if not flags & WRITING:
            self._overlay.on_read(seen)
        return descriptor

    def _remove(self, real: Function, path: Any, *, dir_fd: int | None = None) -> None:
        self._overlay.remove(self._resolve(path, dir_fd, follow=False), is_folder=real.__name__ == "rmdir")

    def _both(self, src: Any, dst: Any, options: dict[str, Any]) -> tuple[str, str]:
        return (
            self._resolve(src, options.get("src_dir_fd"), follow=False),
            self._resolve(dst, options.get("dst_dir_fd"), follow=False),
        )

    def _move(self, real: Function, src: Any, dst: Any, **options: Any) -> None:
        source, target = self._both(src, dst, options)
        if os.name == "nt" and real.__name__ == "rename":
            windows.insist_on_new_name(source, target)
        self._overlay.move(source, target)

    def _link(self, real: Function, src: Any, dst: Any, **options: Any) -> None:
        self._overlay.link(*self._both(src, dst, options))

    def _symlink(
        self, real: Function, src: Any, dst: Any, *args: Any, dir_fd: int | None = None, **kwargs: Any
    ) -> None:
        real(src, self._overlay.for_creating(self._resolve(dst, dir_fd, follow=False)), *args, **kwargs)

    def _listdir(self, real: Function, path: Any = ".") -> Any:
        if isinstance(path, int):
            path = self._path_of(path)
        names = self._overlay.names_in(self._resolve("." if path is None else path, to_change=False))
        return [os.fsencode(name) for name in names] if isinstance(path, bytes) else names

    def _scandir(self, real: Function, path: Any = ".") -> Any:
        if isinstance(path, int):
            folder = self._resolve(self._path_of(path), to_change=False)
            if self._overlay.is_untouched(folder):
                return real(path)
            return Listing(folder, os.listdir(folder), is_relative=True)
        path = "." if path is None else os.fspath(path)
        folder = self._resolve(path, to_change=False)
        with contextlib.suppress(OSError):
            if self._overlay.is_untouched(folder) and os.path.samestat(self._stat(path), self._stat(folder)):
                return real(path)
        return Listing(path, os.listdir(path))


def is_opened_by_us(frame: FrameType) -> bool:
    """`open` announces a path before it asks its opener, which is where we redirect it."""
    return frame.f_code in (Redirection.open_file.__code__, FileIO.__init__.__code__)


def _open(path: Any, flags: int) -> int:
    return os.open(path, flags, 0o666)


def _is_open_for_writing(descriptor: int) -> bool:
    if sys.platform == "win32":  # there a change through any other descriptor is refused
        return True
    import fcntl

    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR))


def _redirect(module: Any, name: str, replacement: Function) -> _Redirected:
    real = getattr(module, name)
    setattr(module, name, redirected := _Redirected(module.__name__, name, real, replacement))
    for supporting in (os.supports_follow_symlinks, os.supports_effective_ids):
        if real in supporting:
            supporting.add(redirected)
    return redirected


def _avoid_shortcuts() -> None:
    """The standard library has faster ways that pass the functions above by."""
    vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil)["_rmtree_unsafe"])
    for name in ("exists", "lexists", "isdir", "isfile", "islink"):
        if hasattr(genericpath, name):
            setattr(os.path, name, getattr(genericpath, name))
