"""The ways into the agent: as the probe's own process, and as a process that the program started."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import faulthandler
import importlib
import json
import os
import runpy
import sys
import threading
import warnings
from io import FileIO
from types import ModuleType
from typing import Any

from . import seeding, surroundings, targets
from .guard import pythons
from .guard.guard import Guard
from .protocol import SCRATCH_VARIABLE, Request, Scratch
from .session import AgentSession
from .used_files import UsedFiles

_CHECK_WITHOUT_STARTING_CUDA = "PYTORCH_NVML_BASED_CUDA_CHECK"

_joined: list[object] = []  # also keeps our own main module, whose globals are cleared when it is collected


def serve(warm: bool) -> None:
    """Wait for a request on standard input and run it. A warm process loads torch meanwhile."""
    scratch = Scratch(sys.argv[1])
    lifeline = _take_standard_input()
    guard = Guard(scratch)  # before any library can keep a reference to the real `open`
    if warm:
        _preload()
    line = lifeline.readline()
    if not line:
        os._exit(0)
    if sys.platform == "win32":  # which has no keeper
        threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    request = Request(**json.loads(line))
    with FileIO(scratch.request, "w") as file:
        file.write(line)
    os.environ.update(pythons.with_guard(os.environ, scratch))
    surroundings.prepare_first_process(request, scratch)
    guard.confine(request)
    session = _begin(scratch, request, guard)
    if warm:
        _insist_on_same_environment(scratch)
    if request.kind == "library":
        _run_library(request, scratch, session)
    else:
        _run(request, session)


def join() -> None:
    """Take part in the probe that started this process."""
    if SCRATCH_VARIABLE not in os.environ:  # the program chose this process's variables itself
        return
    request, session, guard = _join(Scratch(os.environ[SCRATCH_VARIABLE]))
    script = sys.argv[0]
    if script not in ("", "-", "-c", "-m") and guard.is_redirected(script):
        # The interpreter itself would read the text on disk.
        _run(request._replace(kind="script", target=os.path.abspath(script), args=sys.argv[1:]), session)
        vars(threading)["_shutdown"]()
        atexit._run_exitfuncs()
        os._exit(0)


def join_isolated(root: str, args: list[str], has_script_folder: bool) -> None:
    """In an interpreter that would not have run our `sitecustomize`: join, then do what `args` ask of it."""
    if not _joined:
        _join(Scratch(root))
    kind, *rest = (args[1:] if args[:1] == ["--"] else args) or ["-"]
    if has_script_folder:
        folders = {"-": "", "-c": "", "-m": os.getcwd()}
        sys.path.insert(0, folders.get(kind, os.path.dirname(os.path.realpath(kind))))
    _joined.append(sys.modules["__main__"])
    sys.modules["__main__"] = main = ModuleType("__main__")
    sys.argv = [kind, *rest[kind in ("-c", "-m") :]]
    if kind == "-m":
        vars(runpy)["_run_module_as_main"](rest[0])
    elif kind in ("-", "-c"):
        exec(
            compile(rest[0] if kind == "-c" else sys.stdin.read(), "<string>", "exec", dont_inherit=True),
            vars(main),
        )
    else:
        runpy.run_path(kind, run_name="__main__")


def _join(scratch: Scratch) -> tuple[Request, AgentSession, Guard]:
    # A probe that stops a program leaves its semaphores to this helper, which need not say so.
    warnings.filterwarnings("ignore", "resource_tracker: There appear to be")
    request, guard = scratch.read_request(), Guard(scratch)
    _joined.append(guard)
    return request, _begin(scratch, request, guard), guard


def _begin(scratch: Scratch, request: Request, guard: Guard) -> AgentSession:
    faulthandler.enable()
    guard.apply(request)
    surroundings.prepare(request, scratch)
    used = UsedFiles(scratch)
    targets.prepare_imports(request, used)
    guard.tell_reads(used.read)
    if request.seed is not None:
        seeding.install(request.seed)
    session = AgentSession(scratch, request)
    session.begin()
    return session


def _run(request: Request, session: AgentSession) -> None:
    try:
        targets.run(request, session)
    except SystemExit as error:
        if error.code:
            session.end(error)
            os._exit(error.code if isinstance(error.code, int) else 1)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        session.end(error)  # the program may have replaced the hook
        os._exit(1)


def _run_library(request: Request, scratch: Scratch, session: AgentSession) -> None:
    from .library import serving  # imports torch, on which the session starts its recorder

    with session.unobserved():
        serving.run(request, scratch)
        os._exit(0)  # whatever threads the library has started


def _take_standard_input() -> Any:
    """Keep the pipe from gradsense to ourselves: the program reads an empty input."""
    lifeline = open(os.dup(0), "rb", buffering=0)  # noqa: SIM115 - open for the life of the process
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return lifeline


def _die_with_parent(lifeline: Any) -> None:
    lifeline.read()
    os._exit(1)


def _preload() -> None:
    # Otherwise a library that asks for GPUs on import would fix which ones the program can see.
    chosen = os.environ.get(_CHECK_WITHOUT_STARTING_CUDA)
    os.environ[_CHECK_WITHOUT_STARTING_CUDA] = chosen or "1"
    with contextlib.suppress(Exception):  # the program will meet the same error, and report it
        importlib.import_module("torch._dynamo")  # the first optimizer would import it
        importlib.import_module(".recording.recorder", __package__)
    if chosen is None:
        del os.environ[_CHECK_WITHOUT_STARTING_CUDA]


def _insist_on_same_environment(scratch: Scratch) -> None:
    """Ask for a cold start if the program sets variables for a torch that is loaded already."""
    environment = dict(os.environ)
    original = builtins.__import__
    waiting = True

    def watched(name: str, *args: Any, **kwargs: Any) -> Any:
        nonlocal waiting
        if waiting and name.partition(".")[0] == "torch":
            waiting = False
            if builtins.__import__ is watched:
                builtins.__import__ = original
            if dict(os.environ) != environment:
                scratch.send("restart")
                threading.Event().wait()
        return original(name, *args, **kwargs)

    builtins.__import__ = watched
