"""Passes each way in which Python starts a program through `Programs`."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ..hooks import intercept
from . import pythons, shell
from .overlay import Overlay
from .programs import Programs, Surroundings

Function = Callable[..., Any]


class _ThreadState(threading.local):
    is_launching = False  # one way may use another


class Launches:
    def __init__(self, overlay: Overlay, programs: Programs) -> None:
        self._overlay = overlay
        self._programs = programs
        self._thread = _ThreadState()
        self._put: dict[str, str | None] = {}  # variables that `os.environ` may not know of

    def install(self) -> None:
        intercept("subprocess", "Popen._execute_child", self._popen)
        intercept("os", "system", self._system)
        for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
            intercept("os", name, self._exec)
        for name in ("putenv", "unsetenv"):
            intercept("os", name, self._set_variable)
        intercept("multiprocessing.util", "spawnv_passfds", self._spawn_worker)

    def _popen(self, original: Function, process: Any, args: Any, executable: Any, *rest: Any) -> None:
        before, (cwd, env, info, flags, in_shell), after = rest[:3], rest[3:8], rest[8:]
        context = self._context(cwd, env)
        is_text = isinstance(args, (str, bytes, os.PathLike))
        words = [os.fsdecode(word) for word in ([args] if is_text else args)]
        if os.name == "nt" and (in_shell or isinstance(args, str)):
            args = self._programs.adapt_line(words[0] if is_text else shell.joined(words), context, in_shell)
        elif in_shell:
            args = [self._programs.adapt_line(words[0], context), *words[1:]]
        else:
            words[0] = os.fsdecode(executable or words[0])
            if (adapted := self._programs.adapt(words, context)) != words:
                args, executable = adapted, None
        cwd = cwd and self._overlay.place_of(os.fsdecode(cwd))
        env = self._programs.environment("" if in_shell else words[0], context)
        with self._launching():
            original(process, args, executable, *before, cwd, env, info, flags, in_shell, *after)

    def _system(self, original: Function, command: Any) -> int:
        if not command:  # which turns on colours in a Windows console
            return int(original(command))
        code = subprocess.call(os.fsdecode(command), shell=True, close_fds=False)
        return code if os.name == "nt" else -code if code < 0 else code << 8

    def _exec(self, original: Function, path: Any, argv: Any, *args: Any, **kwargs: Any) -> Any:
        if self._thread.is_launching or isinstance(path, int):
            return original(path, argv, *args, **kwargs)
        context = self._context(None, args[0] if args else kwargs.pop("env", None))
        words = [os.fsdecode(word) for word in (path, *argv[1:])]
        if os.path.dirname(words[0]):
            os.stat(path)  # `execvp` tries each folder of PATH in turn
        if (adapted := self._programs.adapt(words, context)) != words:
            path, argv = adapted[0], adapted
        start: Function = os.execve if original.__name__ == "execv" else original
        with self._launching():
            return start(path, argv, self._programs.environment(words[0], context), **kwargs)

    def _spawn_worker(self, original: Function, path: Any, args: Any, descriptors: Any) -> Any:
        """A worker gets the options of the interpreter that starts it, and its variables as they are now."""
        context, words = self._context(None, None), [os.fsdecode(word) for word in args]
        has_guard = pythons.has_guard(context.environment)
        return original(path, self._programs.adapt(words, context._replace(has_guard=has_guard)), descriptors)

    @contextlib.contextmanager
    def _launching(self) -> Iterator[None]:
        was_launching, self._thread.is_launching = self._thread.is_launching, True
        try:
            yield
        finally:
            self._thread.is_launching = was_launching

    def _set_variable(self, original: Function, name: Any, *value: Any) -> None:
        original(name, *value)
        self._put[os.fsdecode(name)] = os.fsdecode(*value) if value else None

    def _context(self, folder: Any, environment: Any) -> Surroundings:
        variables = {**os.environ, **self._put} if environment is None else environment
        decoded = {
            os.fsdecode(name): os.fsdecode(text) for name, text in variables.items() if text is not None
        }
        return Surroundings(os.fsdecode(folder or "."), decoded)
