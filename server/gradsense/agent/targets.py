"""Running a script, module, notebook or model as its own interpreter would."""

from __future__ import annotations

import ast
import builtins
import importlib.util
import inspect
import os
import runpy
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from . import user_code
from .failures import Refusal
from .hooks import intercept
from .models import loading, options
from .protocol import Request
from .session import AgentSession
from .used_files import UsedFiles

_replaced: list[ModuleType] = []  # a module's globals are cleared when it is collected


def prepare_imports(request: Request, used: UsedFiles) -> None:
    """Import unsaved texts in place of the files, and of their cached bytecode. Note what is imported."""
    if request.kind != "module":
        user_code.targets.add(os.path.realpath(request.target))

    def get_code(original: Callable[..., CodeType], loader: SourceFileLoader, name: str) -> CodeType:
        if os.path.realpath(loader.path) in request.unsaved:
            used.imported(loader.path)
            return _compile(loader.path)
        return original(loader, name)

    def get_data(original: Callable[..., bytes], loader: SourceFileLoader, path: str) -> bytes:
        if path.endswith((".py", ".pyc")):
            used.imported(path)
        return original(loader, path)

    intercept("importlib.machinery", "SourceFileLoader.get_data", get_data)
    if request.unsaved:
        intercept("importlib.machinery", "SourceFileLoader.get_code", get_code)


def run(request: Request, session: AgentSession) -> None:
    _replaced.append(sys.modules["__main__"])
    sys.modules["__main__"] = main = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    sys.argv = [request.target, *request.args]
    is_file = request.kind != "module"
    sys.path.insert(0, os.path.dirname(os.path.realpath(request.target)) if is_file else os.getcwd())
    if request.kind == "module":
        _run_module(request.target)
    elif request.kind == "notebook":
        _run_notebook(request, main)
    elif request.kind == "model":
        options.require_none()
        loaded = loading.load(request)  # before our own import of torch: it may set variables for that
        from .models import driver

        driver.run(request, loaded, session.unobserved(), session.note, session.guessed)
    else:
        main.__file__ = request.target
        exec(_compile(request.target), vars(main))


def _run_module(name: str) -> None:
    if importlib.util.find_spec(name.partition(".")[0]) is None and not name.startswith("torch."):
        raise Refusal(f"{sys.executable} has no module named {name}.")
    runpy._run_module_as_main(name)  # type: ignore[attr-defined]  # what `python -m` calls


def _run_notebook(request: Request, main: ModuleType) -> None:
    vars(main).update(display=lambda *values, **options: print(*values), _unparsed_=_raise_syntax_error)
    with open(request.target, "rb") as file:
        lines = importlib.util.decode_source(file.read()).split("\n")
    for first, following in zip(request.cells, [*request.cells[1:], len(lines) + 1]):
        code = _compile_cell("\n".join(lines[first - 1 : following - 1]), first, request.target)
        result = eval(code, vars(main))
        if code.co_flags & inspect.CO_COROUTINE:
            import asyncio

            asyncio.run(result)


def _compile_cell(text: str, first_line: int, path: str) -> CodeType:
    try:
        tree = ast.parse(text, path)
    except IndentationError:  # IPython accepts a cell that is indented as a whole
        tree, first_line = ast.parse(f"if 1:\n{text}", path), first_line - 1
    ast.increment_lineno(tree, first_line - 1)
    code: CodeType = compile(tree, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _raise_syntax_error(*names: object) -> None:
    """Stands where a statement of a notebook did not parse."""
    raise SyntaxError("this statement does not parse")


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        return compile(file.read(), path, "exec", dont_inherit=True)
