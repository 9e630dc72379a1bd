"""Stands in for an experiment tracker that is not installed, since a probe would switch it off anyway."""

from __future__ import annotations

import argparse
import ast
import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import Any

from ..protocol import AGENT_FOLDER
from ..recording.core import syntax
from ..recording.core.sites import outwards
from ..user_code import is_user_file

_TRACKERS = frozenset(
    """wandb tensorboard tensorboardX tensorboard_logger mlflow comet_ml neptune neptune_scale clearml aim
    swanlab trackio visdom dvclive""".split()  # noqa: SIM905
)
_TORCHS_WRITER = "torch.utils.tensorboard"  # which is there, and cannot be imported without tensorboard


class Inert(str):
    """Whatever a tracker has or returns. It is text, since programs name folders after their run."""

    __slots__ = ("__dict__",)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return _inert()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        is_decorating = len(args) == 1 and not kwargs and type(args[0]) is type(_inert)
        return args[0] if is_decorating else _inert()

    def __getitem__(self, key: Any) -> Any:
        return _inert() if isinstance(key, str) else super().__getitem__(key)

    def __setitem__(self, key: object, value: object) -> None:
        pass

    def __enter__(self) -> Inert:
        return self

    def __exit__(self, *_: object) -> None:
        pass


class InertClass(type):
    """For names such as `SummaryWriter`, which a program may subclass or annotate with."""

    def __getattr__(cls, name: str) -> Any:
        return getattr(_inert(), name)


class InertObject(metaclass=InertClass):
    def __init__(self, *_: object, **__: object) -> None:
        pass

    __getattr__, __enter__, __exit__ = Inert.__getattr__, Inert.__enter__, Inert.__exit__
    __setitem__ = Inert.__setitem__


class RunConfig(dict):  # type: ignore[type-arg]
    """`wandb.config`, from which programs read back their settings."""

    __setattr__ = dict.__setitem__

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def update(self, values: Any = None, allow_val_change: object = None) -> None:  # type: ignore[override]
        if isinstance(values, (Mapping, argparse.Namespace)) or hasattr(values, "__dict__"):
            super().update(values if isinstance(values, Mapping) else vars(values))


class AbsentTracker(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name[:1].isupper():
            return vars(self).setdefault(name, InertClass(name, (InertObject,), {}))
        return getattr(_inert(), name)


class AbsentTrackerFinder:
    """Comes before the other finders, and asks them first."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self._note = note
        self._is_asking = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package = "tensorboard" if name == _TORCHS_WRITER else name
        if not isinstance(sys.modules.get(name.rpartition(".")[0]), AbsentTracker):
            if package not in _TRACKERS or self._is_asking or self._is_installed(package):
                return None
            if not _insists(sys._getframe(1)):
                return None
            self._note(f"{package} is not installed, so a stand-in took its calls and logged nothing.")
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def _is_installed(self, package: str) -> bool:
        if package in sys.modules:
            return not isinstance(sys.modules[package], (AbsentTracker, type(None)))
        self._is_asking = True
        try:
            return importlib.util.find_spec(package) is not None
        finally:
            self._is_asking = False

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return AbsentTracker(spec.name)

    def exec_module(self, module: Any) -> None:
        run = _inert()
        vars(run)["config"] = module.config = RunConfig()

        def init(*_: object, config: object = None, **__: object) -> Inert:
            module.config.update(config)
            return run

        module.init, module.run, module.__version__, module.__all__ = init, run, "0", []


def _inert() -> Inert:
    return Inert("probe")


def _insists(frame: FrameType | None) -> bool:
    """Whether the user's code is importing, and has no way of its own to do without."""
    frames = [each for each in outwards(frame) if not _is_importing(each)]
    if not frames or not is_user_file(frames[0].f_code.co_filename):
        return False  # a library's own check, or `importlib.util.find_spec`
    # Further out, `except Exception` is not about this import.
    return not any(_falls_back(each, is_near=each is frames[0]) for each in frames)


def _is_importing(frame: FrameType) -> bool:
    is_machinery = frame.f_globals.get("__name__") in ("importlib", "importlib._bootstrap")
    return is_machinery or frame.f_code.co_filename.startswith(AGENT_FOLDER)


def _falls_back(frame: FrameType, is_near: bool) -> bool:
    if not is_user_file(frame.f_code.co_filename):
        return False
    caught = ("ImportError", "ModuleNotFoundError", *(("Exception",) if is_near else ()))
    for node in ast.walk(syntax.tree_of(frame.f_code.co_filename)):
        if not isinstance(node, (ast.Try, ast.With)):
            continue
        if not node.body[0].lineno <= frame.f_lineno <= (node.body[-1].end_lineno or 0):
            continue
        if isinstance(node, ast.With):
            texts = [text for text in map(ast.unparse, node.items) if "suppress(" in text]
        else:
            handlers = (handler for handler in node.handlers if not _gives_up(handler.body[-1]))
            texts = [ast.unparse(handler.type) if handler.type else "Exception" for handler in handlers]
        if any(name in text for text in texts for name in caught):
            return True
    return False


def _gives_up(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Raise) or ast.unparse(statement).startswith(("sys.exit(", "exit("))
