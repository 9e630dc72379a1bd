"""One agent process, with its scratch folder and everything that it starts."""

import codecs
import contextlib
import io
import json
import os
import signal
import subprocess
import sys
import threading
import tokenize
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from gradsense.agent.protocol import BOOT, CacheFolder, Request, mirrored
from gradsense.probe import environment
from gradsense.probe.interpreter import ProbeError
from gradsense.probe.scratch import ScratchFolder

MOST_OUTPUT = 200_000  # characters passed on
_TAIL = 20_000
_SECONDS_TO_END = 8


class AgentProcess:
    """A child interpreter that runs the agent. It runs nothing of the user's until `begin`."""

    def __init__(
        self,
        python: str,
        folder: str,
        cache: str,
        *,
        warm: bool,
        hashes_alike: bool = False,
        variables: environment.Variables = (),
    ) -> None:
        """With `hashes_alike`, a set of strings has the same order in every such process."""
        self.scratch = scratch = ScratchFolder()
        self.output_tail = ""
        self.output_size = 0
        self._on_output: Callable[[str], None] = lambda text: None
        self._output_lock = threading.Lock()
        self._read_up_to: dict[str, int] = {}
        try:
            self._process = subprocess.Popen(
                [python, BOOT, scratch.root, *(["--warm"] if warm else [])],
                cwd=folder,
                env=({"PYTHONHASHSEED": "0"} if hashes_alike else {})
                | environment.variables(
                    environment.users_variables(python, variables), scratch, CacheFolder(cache)
                ),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        except OSError as error:
            scratch.remove()
            raise ProbeError(f"Cannot start {python}: {error.strerror}.") from error
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def begin(
        self, request: Request, texts: Mapping[str, str | bytes | None], on_output: Callable[[str], None]
    ) -> None:
        with self._output_lock:
            self._on_output = on_output
            if self.output_tail:  # Python may print while it starts
                self._pass_on(self.output_tail)
        unsaved = {os.path.realpath(path): text for path, text in texts.items()}
        for path, text in unsaved.items():
            shadow = Path(mirrored(self.scratch.files, path))
            shadow.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                shadow = Path(self.scratch.marker(path))
                shadow.parent.mkdir(parents=True, exist_ok=True)
            shadow.write_bytes(_as_saved(text) if isinstance(text, str) else text or b"")
        line = json.dumps(request._replace(unsaved=list(unsaved))._asdict()) + "\n"
        assert self._process.stdin
        with contextlib.suppress(OSError):  # it has died already, and its status will say so
            self._process.stdin.write(line.encode())

    def messages(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """What has been said since the last call, and by which process."""
        for sender in os.listdir(self.scratch.messages):
            with open(os.path.join(self.scratch.messages, sender), "rb") as file:
                file.seek(self._read_up_to.setdefault(sender, 0))
                # In one piece: line by line, the rest of one that was half written would pass for a whole.
                *lines, _ = file.read().split(b"\n")
            self._read_up_to[sender] += sum(len(line) + 1 for line in lines)
            yield from ((sender, json.loads(line)) for line in lines)

    def ask_to_stop(self) -> None:
        Path(self.scratch.stop).touch()

    def kill(self) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        if sys.platform == "win32":  # first, while the tree still has its root
            taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")  # not the project's
            subprocess.run([taskkill, "/F", "/T", "/PID", str(self._process.pid)], capture_output=True)
        self._process.stdin.close()  # on which the agent's keeper ends every process
        if sys.platform != "win32":
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_END)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._reader.join(2)

    def close(self) -> None:
        self.kill()
        self.scratch.remove()

    def _read_output(self) -> None:
        assert self._process.stdout
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with self._process.stdout as pipe:
            while chunk := pipe.read(65536):
                text = decoder.decode(chunk).replace(os.linesep, "\n")  # or printing would double them
                with self._output_lock:
                    room = MOST_OUTPUT - self.output_size
                    self.output_size += len(text)
                    self.output_tail = (self.output_tail + text)[-_TAIL:]
                    if room > 0:
                        self._pass_on(text[:room])

    def _pass_on(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # a full pipe would hang the program
            self._on_output(text)


def _as_saved(text: str) -> bytes:
    """The text in the encoding that its first lines name, which is how Python will read it."""
    data = text.encode(errors="replace")
    with contextlib.suppress(SyntaxError):
        return text.encode(tokenize.detect_encoding(io.BytesIO(data).readline)[0], errors="replace")
    return data
