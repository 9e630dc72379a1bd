"""The current text of each file: an editor's unsaved one, or else the disk's."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Iterable
from hashlib import sha1

from gradsense.source import files
from gradsense.source.text import Source

_BYTES_KEPT = 150_000_000
_OVERHEAD = 70_000  # of each file, in bytes


class SourceStore:
    def __init__(self) -> None:
        self.overlays: dict[str, Source] = {}
        self._recent: OrderedDict[str, tuple[object, Source]] = OrderedDict()
        self._digests: dict[str, tuple[object, bytes]] = {}
        self._lock = threading.Lock()  # the stores of other threads share what was read

    def source(self, path: str) -> Source:
        """Raises FileError."""
        if path in self.overlays:
            return self.overlays[path]
        with self._lock:
            return self._saved(path)

    def _saved(self, path: str) -> Source:
        stamp = files.stamp(path)
        if path in self._recent and self._recent[path][0] == stamp:
            self._recent.move_to_end(path)
            return self._recent[path][1]
        source = files.read(path)
        self._recent.pop(path, None)
        self._recent[path] = stamp, source
        self._digests[path] = stamp, _digest(source)
        size = sum(_size(kept) for _, kept in self._recent.values())
        while size > _BYTES_KEPT and len(self._recent) > 1:
            size -= _size(self._recent.popitem(last=False)[1][1])
        return source

    def digest(self, path: str) -> bytes:
        """Identifies the current text; empty if the file cannot be read."""
        known = self._digests.get(path)
        if known and path not in self.overlays and known[0] == files.stamp(path):
            return known[1]
        try:
            return self.digest_of(self.source(path))
        except files.FileError:
            return b""

    def digest_of(self, source: Source) -> bytes:
        recent = self._recent.get(source.path)
        return self._digests[source.path][1] if recent and recent[1] is source else _digest(source)

    def with_overlays(self, sources: Iterable[Source]) -> "SourceStore":
        """Another store, which shares what this one has read."""
        other = copy.copy(self)
        other.overlays = self.overlays | {source.path: source for source in sources}
        return other


def _size(source: Source) -> int:
    """Roughly, in bytes. The files that a search reads are mostly never parsed, and push out few trees."""
    return len(source.text) * (35 if source.is_parsed else 4) + _OVERHEAD


def _digest(source: Source) -> bytes:
    layout = [cell[:2] for cell in source.cells or ()]
    return sha1(f"{layout}{source.text}".encode(errors="surrogatepass"), usedforsecurity=False).digest()
