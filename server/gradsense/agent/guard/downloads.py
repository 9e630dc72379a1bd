"""Tells finished downloads and kernels from a program's other writes, for the next probe to reuse.

Such a file holds the whole body of a response, or a library's function for the purpose wrote it and returned.
"""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from io import FileIO
from os import lstat
from typing import Any

from ..hooks import intercept
from ..protocol import Checksum, Scratch, is_within, stamp
from .overlay import Overlay

Function = Callable[..., Any]

_OK = 200
_READS = ("read", "read1", "readline", "readinto")
# These undo a response's compression, or do not use http.client.
_BODIES = (
    ("requests.models", "Response.iter_content"),
    ("httpx", "Response.iter_bytes"),
    ("httpx2", "Response.iter_bytes"),
)
_HUB = (
    ("huggingface_hub.file_download", "hf_hub_download"),
    ("huggingface_hub._snapshot_download", "snapshot_download"),
)
_UNPACKERS = (
    ("tarfile", "TarFile.extractall"),
    ("tarfile", "TarFile.extract"),
    ("zipfile", "ZipFile.extractall"),
    ("zipfile", "ZipFile.extract"),
    ("shutil", "unpack_archive"),
    ("torchvision.datasets.utils", "extract_archive"),
)


class _ThreadState(threading.local):
    written: list[str] | None = None  # by the library function that is running
    is_reading = False


class Downloads:
    def __init__(self, overlay: Overlay, scratch: Scratch) -> None:
        self._overlay = overlay
        self._scratch = scratch
        self._thread = _ThreadState()
        self._bodies: set[tuple[int, int]] = set()
        self._stamps: set[tuple[int, int, int]] = set()

    def install(self) -> None:
        self._overlay.on_write = self._note_write
        for name in _READS:
            intercept("http.client", f"HTTPResponse.{name}", self._read)
        for functions, wrapper in ((_BODIES, self._iterate), (_HUB, self._fetch), (_UNPACKERS, self._unpack)):
            for module, function in functions:
                intercept(module, function, wrapper)
        intercept(_HUB[0][0], "try_to_load_from_cache", self._look_up)
        intercept("triton.runtime.cache", "FileCacheManager.put", functools.partial(self._produce, True))

    def _note_write(self, place: str) -> None:
        if self._thread.written is not None:
            self._thread.written.append(place)

    def _read(self, original: Function, response: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._thread.is_reading or response.status != _OK or response.isclosed():
            return original(response, *args, **kwargs)
        checksum = vars(response).setdefault("_gradsense_checksum", Checksum())
        self._thread.is_reading = True  # one way of reading may use another
        try:
            result = original(response, *args, **kwargs)
        finally:
            self._thread.is_reading = False
        checksum.add(memoryview(args[0]).cast("B")[:result] if isinstance(result, int) else result)
        if response.length == 0 or (response.length is None and response.isclosed()):
            self._note_body(checksum)
        return result

    def _iterate(self, original: Function, response: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        def follow(chunks: Iterator[Any]) -> Iterator[Any]:
            checksum = Checksum()
            for chunk in chunks:
                checksum.add(chunk.encode(errors="replace") if isinstance(chunk, str) else chunk)
                yield chunk
            is_cut_short = getattr(getattr(response, "raw", None), "length_remaining", 0)
            if response.status_code == _OK and not is_cut_short and checksum.value not in self._bodies:
                self._note_body(checksum)

        return follow(original(response, *args, **kwargs))

    def _note_body(self, checksum: Checksum) -> None:
        if checksum.value[0]:
            self._bodies.add(checksum.value)
            self._scratch.send("finished", body=checksum.value)

    def _fetch(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        is_cached = not kwargs.get("local_dir")
        path = self._produce(is_cached, original, *args, **kwargs)
        return self._for_native_readers(path) if is_cached else path

    def _look_up(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        return self._for_native_readers(original(*args, **kwargs))

    def _for_native_readers(self, path: Any) -> Any:
        """A path in the Hub's cache is the library's own choice, so it can be one that any code can open."""
        return self._overlay.exposed(path) if isinstance(path, str) else path

    def _unpack(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        archive = args[0] if args else kwargs.get("filename") or kwargs.get("from_path")
        if self._thread.written is None and self._was_downloaded(archive):
            return self._produce(False, original, *args, **kwargs)
        return original(*args, **kwargs)

    def _was_downloaded(self, archive: Any) -> bool:
        if not isinstance(archive, (str, os.PathLike)):
            archive = getattr(archive, "filename", None) or getattr(archive, "name", None)
        if not isinstance(archive, (str, os.PathLike)):  # it is in memory, or still arriving
            return bool(self._bodies)
        with contextlib.suppress(OSError):
            place = self._overlay.for_reading(self._overlay.resolve(os.fsdecode(archive)))
            status = lstat(place)
            if is_within(place, self._overlay.downloads) or stamp(status) in self._stamps:
                return True
            if any(size == status.st_size for size, _ in list(self._bodies)):
                with FileIO(place) as file:
                    if Checksum.of(file).value in self._bodies:
                        self._stamps.add(stamp(status))
                        return True
        return False

    def _produce(self, is_managed: bool, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        """`is_managed`: the library that wrote the files also checks for each of them before it uses it."""
        outer, self._thread.written = self._thread.written, []
        try:
            result = original(*args, **kwargs)
        finally:
            written, self._thread.written = self._thread.written, outer
        stamps = set()
        for place in set(written):
            with contextlib.suppress(OSError):
                status = lstat(place)
                if status.st_size or not place.endswith("lock"):
                    stamps.add(stamp(status))
        if stamps:
            self._stamps |= stamps
            self._scratch.send("finished", stamps=list(stamps), managed=is_managed)
        return result
