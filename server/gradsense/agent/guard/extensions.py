"""Builds torch's C++ extensions in gradsense's cache, since a compiler cannot be redirected."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import subprocess
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..hooks import intercept
from ..protocol import Scratch, mirrored
from .disk import failure
from .overlay import Overlay

_TORCH = "torch.utils.cpp_extension"
_PLAN = "build.ninja"
_SOURCE = re.compile(r"^(build .+?(?<!\$): \w*compile )(.+)$", re.MULTILINE)
_TARGET = re.compile(r"^default (.+)$", re.MULTILINE)
_FLAGS = re.compile(r"^(cuda_|sycl_)?cflags =", re.MULTILINE)
_HEADERS = (".h", ".hh", ".hpp", ".cuh", ".inc", ".inl")


class Extensions:
    def __init__(self, overlay: Overlay, scratch: Scratch, workshops: str) -> None:
        self._overlay = overlay
        self._scratch = scratch
        self._workshops = workshops if os.path.isdir(workshops) else scratch.temporary

    def install(self) -> None:
        self._overlay.writable.append(self._workshops)
        intercept("torch.utils.file_baton", "FileBaton.__init__", self._make_baton)
        intercept(_TORCH, "_run_ninja_build", self._build)
        # It only saves time, by writing into torch's own folder.
        intercept(_TORCH, "_check_and_build_extension_h_precompiler_headers", lambda *args, **kwargs: None)

    def _make_baton(self, original: Callable[..., None], baton: Any, *args: Any, **kwargs: Any) -> None:
        """Others wait for ever for a lock that a killed build has left, even in a writable folder."""
        original(baton, *args, **kwargs)
        baton.lock_file_path = os.path.join(self._scratch.temporary, f"{_name(baton.lock_file_path)}.lock")

    def _build(self, original: Callable[..., None], build_directory: str, *args: Any, **kwargs: Any) -> None:
        folder = self._overlay.resolve(os.fspath(build_directory))
        if self._overlay.is_writable(folder):
            original(build_directory, *args, **kwargs)
            return
        plan = Path(folder, _PLAN).read_text()
        workshop = os.path.join(self._workshops, _name(f"{folder} {sys.executable}"))
        if not (target := _TARGET.search(plan)):  # setuptools asks for objects, at places of its own
            self._scratch.send("blocked", path=folder)
            raise failure(errno.EACCES, folder)
        if self._is_built(folder, plan):
            return
        os.makedirs(workshop, exist_ok=True)
        with _locked(workshop):
            _write_if_changed(os.path.join(workshop, _PLAN), self._with_real_sources(plan, workshop).encode())
            original(workshop, *args, **kwargs)
            with contextlib.suppress(FileNotFoundError):  # an earlier version may be loaded from it
                os.remove(os.path.join(folder, target[1]))
            shutil.copy2(os.path.join(workshop, target[1]), folder)

    def _is_built(self, folder: str, plan: str) -> bool:
        """Whether the user's own build is up to date."""
        files = [os.path.join(folder, _PLAN), *(_unescaped(source) for _, source in _SOURCE.findall(plan))]
        if not all(self._overlay.is_real(self._overlay.resolve(file)) for file in files):
            return False
        return b"no work to do" in subprocess.run(["ninja", "-n"], cwd=folder, capture_output=True).stdout

    def _with_real_sources(self, plan: str, workshop: str) -> str:
        """Copies the sources that exist only for the program, with the headers that it wrote beside them."""
        homes = set()

        def relocate(match: re.Match[str]) -> str:
            source = self._overlay.resolve(_unescaped(match[2]))
            home = os.path.dirname(source)
            headers = [os.path.join(home, name) for name in os.listdir(home) if name.endswith(_HEADERS)]
            is_lasting = not source.startswith(self._scratch.temporary)
            if is_lasting and all(map(self._overlay.is_real, [source, *headers])):
                return match[0]
            homes.add(home)
            copies = mirrored(workshop, home) if is_lasting else workshop
            for file in (source, *headers):
                _write_if_changed(os.path.join(copies, os.path.basename(file)), Path(file).read_bytes())
            return match[1] + re.sub(r"[$: ]", r"$\g<0>", os.path.join(copies, os.path.basename(source)))

        plan = _SOURCE.sub(relocate, plan)
        lasting = sorted(home for home in homes if not home.startswith(self._scratch.temporary))
        includes = "".join(f' -I"{home}"'.replace("$", "$$") for home in lasting)
        return _FLAGS.sub(lambda match: match[0] + includes, plan)


def _name(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _unescaped(path: str) -> str:
    return re.sub(r"\$(.)", r"\1", path)


def _write_if_changed(path: str, content: bytes) -> None:
    """ninja compiles again whatever has a new time."""
    file = Path(path)
    if not file.exists() or file.read_bytes() != content:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Against another probe. The system lets go when the process ends, however it does."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            with contextlib.suppress(OSError):  # some network file systems have no locks
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
