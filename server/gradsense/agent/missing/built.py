"""Which of the modules in a process are the program's models."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from types import FrameType

from torch import nn

from ..models import usage
from ..user_code import is_user_file

_WRAPPERS = ("DataParallel", "DistributedDataParallel", "OptimizedModule")
_MOST_MODELS = 4


def alive() -> list[nn.Module]:
    return [each for each in gc.get_objects() if issubclass(type(each), nn.Module)]


def under_construction(frames: Iterable[FrameType]) -> list[nn.Module]:
    owners = (frame.f_locals.get("self") for frame in frames if frame.f_code.co_name == "__init__")
    return [owner for owner in owners if isinstance(owner, nn.Module) and not _is_wrapper(owner)]


def models_among(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """Those that are part of no other and have weights to train, the largest first and one of each kind."""
    modules = [module for module in modules if "_modules" in vars(module) and not _is_wrapper(module)]
    inner = {id(child) for module in modules for child in module.children()}
    roots = [module for module in modules if id(module) not in inner and _size(module)]
    # A library's single layer is a spare part, unless it is all there is.
    roots = [root for root in roots if file_of(type(root)) or any(True for _ in root.children())] or roots
    chosen: dict[object, nn.Module] = {}
    taken: set[int] = set()
    kinds: set[type] = set()  # a layer that a model has copied is no model
    for root in sorted(roots, key=lambda root: (not file_of(type(root)), -_size(root))):
        weights = set(map(id, root.parameters()))
        if taken.isdisjoint(weights) and (type(root) is nn.Sequential or type(root) not in kinds):
            chosen.setdefault((type(root), _size(root)), root)
        kinds.update(type(part) for part in root.modules() if part is not root)
        taken |= weights
    return list(chosen.values())[:_MOST_MODELS]


def parts_of(model: nn.Module) -> list[nn.Module]:
    """Its outermost submodules of the user's own classes that have weights to train, one of each kind."""
    parts = [
        part for child in model.children() for part in ([child] if file_of(type(child)) else parts_of(child))
    ]
    return list({(type(part), _size(part)): part for part in reversed(parts) if _size(part)}.values())[::-1]


def model_classes() -> list[type]:
    """The user's module classes that no other one mentions. Those that mention more others come first."""
    kinds: list[type] = [nn.Module]
    for kind in kinds:
        kinds += kind.__subclasses__()
    own = {(file_of(kind), kind.__qualname__): kind for kind in kinds if file_of(kind).endswith(".py")}
    names = {name for _, name in own}
    mentions = {kind: _mentioned(kind) & names - {kind.__name__} for kind in own.values()}
    inner = set().union(*mentions.values())
    outer = [kind for kind in mentions if kind.__name__ not in inner and "." not in kind.__qualname__]
    return sorted(outer, key=lambda kind: -len(mentions[kind]))[:_MOST_MODELS]


def file_of(kind: type) -> str:
    """Empty for a library's class."""
    path = usage.file_of(kind)
    return path if path and is_user_file(path) else ""


def _mentioned(kind: type) -> set[str]:
    codes = [code for member in vars(kind).values() if (code := getattr(member, "__code__", None))]
    for code in codes:
        codes += [inner for inner in code.co_consts if hasattr(inner, "co_names")]
    return {name for code in codes for name in code.co_names} | {base.__name__ for base in kind.__bases__}


def _is_wrapper(module: nn.Module) -> bool:
    return any(kind.__name__ in _WRAPPERS for kind in type(module).__mro__)


def _size(module: nn.Module) -> int:
    trainable = (each for each in module.parameters() if each.requires_grad)
    return sum(1 if isinstance(each, nn.UninitializedParameter) else each.numel() for each in trainable)
