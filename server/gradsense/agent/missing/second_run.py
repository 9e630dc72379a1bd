"""Runs a script once more, going on after each statement that fails, until it has built its model.

Most scripts read their data first. This gets the model that the script would have built, with its own
options. What a failed statement would have given is an `Unknown`.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import io
import logging
import signal
import sys
import threading
import time
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any, NoReturn

import torch
from torch import nn

from ..hooks import intercept
from ..recording.core.patches import Patches
from ..recording.core.sites import outwards
from ..user_code import is_user_file
from . import built, lacks

GUESSED_SIZE = 16
_SECONDS = 25.0
_MOST_FAILURES = 1000
_NAME = "__gradsense_second_run__"
# With unknown arguments, none of these can be trusted.
_REFUSED = frozenset(
    """os.kill os.killpg os.system os.fork os.forkpty os.exec os.spawn os.posix_spawn
    subprocess.Popen""".split()  # noqa: SIM905
)


class Enough(BaseException):
    """Ends the second run, past the script's own handlers."""


class Unknown(int):
    """A number, as a model mostly needs only sizes from its data: `len(vocabulary)`, `data.shape[1]`."""

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, /, *_: object, **__: object) -> Unknown:
        if not getattr(builtins, _NAME).errors:  # or a layer that is missing would look like a cut
            raise RuntimeError("this needs the missing data")
        return self

    def __getitem__(self, key: object) -> Unknown:
        return self

    def __len__(self) -> int:
        return int(self)

    def __iter__(self) -> NoReturn:
        raise TypeError("this needs the missing data")


class Tolerant(ast.NodeTransformer):
    """Puts each statement in a `try`, whose handler gives its targets an `Unknown`."""

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, (ast.Module, ast.stmt)) or _has_own_errors(node):
            return node
        if not isinstance(node, ast.Try):  # whose own handlers come first
            self.generic_visit(node)
        if not isinstance(node, _TOLERATED) or isinstance(getattr(node, "value", None), ast.Constant):
            return node
        guarded = ast.parse(f"try: pass\nexcept {_NAME}.errors:\n {_instead(node)}").body[0]
        for part in ast.walk(guarded):
            ast.copy_location(part, node)
        vars(guarded)["body"] = [node]
        return guarded


_TOLERATED = (
    ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Raise, ast.Assert, ast.Delete,
    ast.If, ast.For, ast.While, ast.With, ast.Try,
)  # fmt: skip


class SecondRun:
    def __init__(self) -> None:
        self.errors: tuple[type[BaseException], ...] = ()  # those that are passed over
        self.modules: dict[int, nn.Module] = {}
        self.unfinished: list[nn.Module] = []  # a statement of their constructors failed
        self._failures = 0
        self._has_optimizer = False
        self._deadline = time.monotonic() + _SECONDS

    def run(self, main: ModuleType) -> None:
        """The process is not fit to go on with the program afterwards."""
        setattr(builtins, _NAME, self)
        for name, module in list(sys.modules.items()):
            if _is_users(module):
                del sys.modules[name]
        sys.modules["__main__"] = fresh = ModuleType("__main__")
        vars(fresh).update({name: vars(main).get(name) for name in ("__file__", "__package__", "__spec__")})
        _do_without_weights()
        sys.addaudithook(self._audit)
        with contextlib.suppress(BaseException), self._tolerating():
            exec(_compile(main.__file__ or ""), vars(fresh))

    def failed(self) -> Unknown:
        error, self._failures = sys.exc_info()[1], self._failures + 1
        if error and not lacks.lack_behind(error):
            self.unfinished += built.under_construction(outwards(sys._getframe()))
        if self._has_optimizer or self._failures > _MOST_FAILURES or time.monotonic() > self._deadline:
            raise Enough
        return Unknown(GUESSED_SIZE)

    @contextlib.contextmanager
    def _tolerating(self) -> Iterator[None]:
        patches, hooks = Patches(), nn.modules.module
        with contextlib.ExitStack() as stack:
            stack.callback(patches.undo)
            patches.wrap(SourceFileLoader, "get_code", lambda get: functools.partialmethod(_get_code, get))
            patches.wrap(torch.optim.Optimizer, "add_param_group", self._noting_optimizer)
            patches.wrap(torch.autograd, "backward", lambda _: lambda *args, **kwargs: _stop())
            patches.wrap(torch.multiprocessing, "spawn", lambda _: lambda fn, args=(), *_, **__: fn(0, *args))
            stack.enter_context(hooks.register_module_parameter_registration_hook(self._keep))
            stack.enter_context(hooks.register_module_module_registration_hook(self._keep))
            stack.enter_context(contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())))
            stack.enter_context(contextlib.redirect_stderr(sys.stdout))
            logging.disable()
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGALRM, _stop)
                signal.setitimer(signal.ITIMER_REAL, _SECONDS, 1)
                stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
            self.errors = (Exception, SystemExit)
            stack.callback(setattr, self, "errors", ())
            yield

    def _keep(self, module: nn.Module, name: str, member: object) -> None:
        self.modules[id(module)] = module

    def _noting_optimizer(self, original: Any) -> Any:
        def add_param_group(*args: Any, **kwargs: Any) -> None:
            original(*args, **kwargs)
            self._has_optimizer = True

        return add_param_group

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        # To `open`, a number is a descriptor.
        if self.errors and (event in _REFUSED or (event == "open" and isinstance(args[0], Unknown))):
            raise PermissionError(f"gradsense refused {event} while it looked for the model")


def _is_users(module: object) -> bool:
    names = lacks.vars_of(module)
    if isinstance(path := names.get("__file__"), str):
        return path.endswith(".py") and is_user_file(path)
    # A package without `__init__.py` has only folders, and holds the modules that were imported from it.
    folders = getattr(names.get("__path__"), "_path", ())
    return isinstance(folders, list) and any(map(is_user_file, folders))


def _stop(*_: object) -> NoReturn:
    raise Enough


def _has_own_errors(node: ast.AST) -> bool:
    """Python expects errors of a method such as `__getattr__`."""
    return (
        isinstance(node, ast.FunctionDef)
        and node.name.startswith("__")
        and node.name.endswith(("attr__", "attribute__", "item__", "next__"))
    )


def _instead(statement: ast.AST) -> str:
    """The handler for a statement."""
    if isinstance(statement, ast.Return):
        return f"return {_NAME}.failed()"
    # Nothing has stood in for what the body of a `with` or `try` would have assigned.
    inner = [statement, *(statement.body if isinstance(statement, (ast.With, ast.Try)) else ())]
    targets = [t for each in inner for t in getattr(each, "targets", ()) if isinstance(each, ast.Assign)]
    targets += [statement.target] if isinstance(statement, ast.AnnAssign) else []
    parts = [part for target in targets for part in getattr(target, "elts", [target])]
    names = [name for name in map(ast.unparse, parts) if name.replace(".", "").isidentifier()]
    if not names:
        return f"{_NAME}.failed()"
    # A module refuses a number in the place of a layer.
    return f"try: {' = '.join(names)} = {_NAME}.failed()\n except Exception: pass"


def _get_code(loader: SourceFileLoader, original: Any, name: str) -> Any:
    return _compile(loader.path) if is_user_file(loader.path) else original(loader, name)


def _compile(path: str) -> CodeType:
    with open(path, "rb") as file:
        text = file.read()
    try:
        return compile(Tolerant().visit(ast.parse(text, path)), path, "exec", dont_inherit=True)
    except (SyntaxError, RecursionError):  # Python limits the nesting of blocks
        return compile(text, path, "exec", dont_inherit=True)


def _do_without_weights() -> None:
    """A model has the same graph with the weights that it starts with."""

    def load_if_possible(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        with contextlib.suppress(Exception):
            return original(*args, **kwargs)
        return nn.modules.module._IncompatibleKeys([], [])

    intercept("torch.nn", "Module.load_state_dict", load_if_possible)
    intercept("timm.models._builder", "load_pretrained", lambda *_, **__: None)
    download = torch.hub.load_state_dict_from_url
    for module in list(sys.modules.values()):  # libraries have imported it by name
        names = vars(module) if isinstance(module, ModuleType) else {}
        names.update({name: lambda *_, **__: {} for name, value in list(names.items()) if value is download})
