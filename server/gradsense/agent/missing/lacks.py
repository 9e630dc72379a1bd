"""Telling that an exception comes from a missing file or a failed download, and naming that file."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import socket
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..failures import causes
from ..hooks import intercept
from ..protocol import AGENT_FOLDER
from ..recording.core import syntax
from ..user_code import is_user_file

_NOT_FOUND = re.compile(
    r"(?i)no such file|not found|n[o']t (exist|find)|no \w+ found|found (no|0) |(unable|failed) to open"
    r"|not a valid (dir|path|file)|error downloading"
)
_EMPTY = re.compile(r"(?i)num_samples=0|empty|at least one|no objects to|out of (range|bounds)|by zero|^$")
_NO_SAMPLES = "num_samples=0"
_PATH = re.compile(r"[\w.~*:-]*[/\\][\w.~*/\\-]+|[\w-]+\.[a-z]\w{0,4}\b(?![.(])")
_URL = re.compile(r"https?://[^\s'\"?#)]+")
_DOWNLOAD_ERRORS = ("URLError", "HTTPError", "gaierror", "ConnectError", "OfflineModeIsEnabled")
_CHECKS = ("exists", "isfile", "isdir", "is_file", "is_dir")
_GPU_CHECKS = ("cuda.is_available", "cuda.device_count")
_MAKE_PATHS = ("join", "Path", "str", "format", "expanduser", "abspath")  # and can be called again
_SUFFIXES = (".csv", ".txt", ".json", ".npy", ".npz", ".pkl", ".h5", ".pt", ".pth", ".ckpt", ".bin")
_LOADS_CODE = ("subprocess.py", "cpp_extension.py")

_empty_searches: list[str] = []


def install() -> None:
    """A search that finds nothing raises nothing, and the program dies later."""
    intercept("glob", "glob", _glob)
    intercept("os", "walk", _walk)
    for name in ("glob", "rglob"):
        intercept("pathlib", f"Path.{name}", _walk)


def lack_behind(error: BaseException) -> str:
    """A phrase for what the program lacked. Empty if it died of something else."""
    chain = list(causes(error))
    if isinstance(error, (ImportError, SyntaxError, NameError)):
        return ""
    for explain in (_failed_download, _missing_file, _failed_check):
        for cause in reversed(chain):
            with contextlib.suppress(Exception):  # it looks at the program's own objects
                if lack := explain(cause):
                    return lack
    return _empty_search(error)


def frames_of(error: BaseException) -> list[FrameType]:
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)]


def _glob(original: Callable[..., Any], pathname: Any, *args: Any, **kwargs: Any) -> Any:
    found = original(pathname, *args, **kwargs)
    if not found:
        _note_empty(pathname)
    return found


def _walk(original: Callable[..., Any], top: Any, *args: Any, **kwargs: Any) -> Any:
    if not os.path.exists(top):
        _note_empty(top)
    return original(top, *args, **kwargs)


def _note_empty(path: Any) -> None:
    if is_user_file(sys._getframe(3).f_code.co_filename):
        _empty_searches[:] = [os.fsdecode(path)]


def _failed_download(error: BaseException) -> str:
    kinds = [kind.__name__ for kind in type(error).__mro__]
    is_unreachable = isinstance(error, socket.gaierror) or "MaxRetryError" in kinds
    if not (is_unreachable or set(kinds).intersection(_DOWNLOAD_ERRORS)):
        return ""
    values = (frame.f_locals.get(name) for frame in frames_of(error) for name in ("url", "fullurl"))
    urls = (url for value in (*values, str(error)) if isinstance(value, str) for url in _URL.findall(value))
    url = re.sub(r"//[^/]*@", "//", next(urls, ""))  # without a password, as without its query
    return f"a download from {url}" if url else ""


def _missing_file(error: BaseException) -> str:
    frames, is_typed = frames_of(error), isinstance(error, (FileNotFoundError, NotADirectoryError))
    if frames and frames[-1].f_code.co_filename.endswith(_LOADS_CODE):
        return ""
    if is_typed and (filename := getattr(error, "filename", None)):
        path = os.fsdecode(filename)
        return f"a folder to write `{path}` in" if any(map(_opens_to_write, frames)) else f"`{path}`"
    # A DataLoader puts its worker's traceback before the message.
    lines = str(error).strip().splitlines() or [""]
    message = lines[-1 if is_typed else 0]
    if not (is_typed or _NOT_FOUND.search(message)) or isinstance(error, (KeyError, AttributeError)):
        return ""
    paths = [path.rstrip(".") for path in _PATH.findall(_URL.sub("", message))]
    if not isinstance(error, OSError):  # then `encoder.fc` is likelier to be a layer
        paths = [path for path in paths if re.search(r"[/\\]", path) or path.endswith(_SUFFIXES)]
    if frames and isinstance(
        root := vars_of(frames[-1].f_locals.get("self")).get("root"), (str, os.PathLike)
    ):
        paths.append(os.fsdecode(root))  # that of torchvision's data sets
    paths.sort(key=lambda path: os.sep not in path)
    return f"`{paths[0]}`" if paths else "a file" * is_typed


def _opens_to_write(frame: FrameType) -> bool:
    """The file guard's own frames show how a file was to be opened."""
    is_ours = frame.f_code.co_filename.startswith(AGENT_FOLDER)
    return is_ours and isinstance(flags := frame.f_locals.get("flags"), int) and bool(flags & os.O_CREAT)


def vars_of(value: object) -> dict[str, Any]:
    return getattr(value, "__dict__", {})


def _failed_check(error: BaseException) -> str:
    """What an `assert`, or an `if` that raises or exits, has looked for in vain."""
    places = traceback.walk_tb(error.__traceback__)
    for frame, line in [place for place in places if is_user_file(place[0].f_code.co_filename)][-1:]:
        tree = syntax.tree_of(frame.f_code.co_filename)
        tests = (vars(node)["test"] for node in ast.walk(tree) if _ends_the_program(node, line))
        for call in (node for test in tests for node in ast.walk(test) if isinstance(node, ast.Call)):
            called, names = ast.unparse(call.func), {**frame.f_globals, **frame.f_locals}
            if called.endswith(_GPU_CHECKS) and not sys.modules["torch"].cuda.is_available():
                return "a GPU, which it insists on"
            if called.endswith(_CHECKS):
                operand = call.args[0] if call.args else vars(call.func)["value"]
                calls = (node.func for node in ast.walk(operand) if isinstance(node, ast.Call))
                if all(ast.unparse(function).endswith(_MAKE_PATHS) for function in calls):
                    path = eval(ast.unparse(operand), names)
                    if not os.path.exists(path):
                        return f"`{os.fsdecode(path)}`"
    return ""


def _ends_the_program(node: ast.AST, line: int) -> bool:
    if isinstance(node, ast.If):
        last = (branch[-1] for branch in (node.body, node.orelse) if branch)
        return any(_holds(each, line) and re.match(r"raise|\S*exit\(", ast.unparse(each)) for each in last)
    return isinstance(node, ast.Assert) and _holds(node, line)


def _holds(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or 0)


def _empty_search(error: BaseException) -> str:
    if _empty_searches and _EMPTY.search(str(error)):
        return f"files in `{_empty_searches[0]}`"
    return "data, since its data set is empty" * (_NO_SAMPLES in str(error))
