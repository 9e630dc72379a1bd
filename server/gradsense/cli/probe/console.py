"""What standard error shows while a probe runs: the program's output, findings, and a status line."""

import os
import sys
import threading

from gradsense.display.escaping import printable
from gradsense.findings import Finding


class Console:
    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._status = ""
        self._at_line_start = True
        self._announced: set[object] = set()

    def output(self, text: str) -> None:
        with self._lock:
            self._erase_status()
            sys.stderr.write(text)
            sys.stderr.flush()
            self._at_line_start = text.endswith("\n")

    def progress(self, text: str) -> None:
        with self._lock:
            # A program that is in mid-line is drawing its own progress bar.
            if self._is_live and self._at_line_start:
                self._erase_status()
                width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
                self._status = f"probing: {printable(text)}"[: width - 1]
                print(self._status, end="", file=sys.stderr, flush=True)

    def findings(self, findings: list[Finding]) -> None:
        for finding in findings:
            key = (finding.rule, finding.span)
            if self._is_live and key not in self._announced:
                self._announced.add(key)
                with self._lock:
                    self.clear()
                    name = os.path.basename(finding.span.path)
                    self.output(printable(f"found in {name}: {finding.message}") + "\n")

    def clear(self) -> None:
        with self._lock:
            self._erase_status()
            if not self._at_line_start:
                self.output("\n")

    def _erase_status(self) -> None:
        if self._status:
            print("\r" + " " * len(self._status) + "\r", end="", file=sys.stderr, flush=True)
            self._status = ""
