"""The hash by which GitHub's code scanning knows a line again in a later commit.

It is the one that `upload-sarif` would work out, which warns of any other.
"""

import struct
from collections import Counter

_WINDOW = 100  # in UTF-16 units, from the line's start, without spaces and tabs
_BASE = 37
_END = "\uffff"


class LineHashes:
    def __init__(self, text: str) -> None:
        padded = text.replace(" ", "").replace("\t", "") + _END + "\0" * _WINDOW
        seen: Counter[str] = Counter()
        self._windows: list[tuple[str, int]] = []
        start = 0
        for line in padded.split("\n"):
            window = padded[start : start + _WINDOW]
            seen[window] += 1
            self._windows.append((window, seen[window]))
            start += len(line) + 1

    def at(self, line: int) -> str:
        window, occurrence = self._windows[min(line, len(self._windows)) - 1]
        value = 0
        for unit in struct.unpack_from(f"<{_WINDOW}H", window.encode("utf-16-le", "surrogatepass")):
            value = (value * _BASE + unit) % 2**64
        return f"{value:x}:{occurrence}"
