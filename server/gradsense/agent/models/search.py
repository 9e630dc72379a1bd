"""Finding a construction and an input that work. Call it with the recorder off."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import sys
import time
import warnings
from types import ModuleType
from typing import Any

import torch

from ..counting import listing
from . import memory, placeholders, usage
from .arguments import Constructions
from .choices import ModelChoice, NoChoice
from .exploration import Exploration, Guess, start
from .values import name_of, walk

SECONDS = 30.0
_SAVING = 'These can be saved as `init` and `input` under [tool.gradsense.probe.targets."FILE.py::{}"].'
_OTHER_METHODS = ("training_step", "loss", "compute_loss", "cal_loss", "calculate_loss", "log_prob")
_META = (
    "The model is too large for this machine's memory, so it ran on the meta device: the report shows "
    "which parameters a gradient reaches, and nothing of its values."
)


def find(
    module: ModuleType,
    name: str,
    *,
    device: str = "cpu",
    method: str = "",
    init: str = "",
    input: str = "",
    seconds: float = SECONDS,
) -> ModelChoice:
    """How to build and call the class `name` of `module`, or `NoChoice`.

    `init` and `input` are the user's own expressions.
    """
    names = {**placeholders.NAMES, **vars(module)}
    # A wrong index would leave a GPU unusable for the rest of the process.
    blank = ModelChoice(init, input, names, _place(names[name]), device if init and input else "cpu")
    constructions = Constructions(names, module.__file__ or "", "cpu")
    seeds = [start(init)] if init else [start(*seed) for seed in constructions.seeds(name)]
    methods = [method] if method else _methods(names[name], bool(input))
    for index, each in enumerate(methods):
        try:
            tried = blank._replace(method=each)
            return _explore(tried, constructions, seeds, seconds / len(methods), device)
        except NoChoice as failure:
            if blank.device != device and "cuda" in failure.reason:  # the code chooses the GPU itself
                tried, constructions = tried._replace(device=device), Constructions(names, "", device)
                return _explore(tried, constructions, seeds, seconds, device)
            if index == len(methods) - 1:
                raise
    raise AssertionError("there is always a method")


def find_input(model: torch.nn.Module, *, device: str = "cpu", seconds: float = SECONDS) -> ModelChoice:
    """How to call a model that is built already, or `NoChoice`."""
    kind = type(model)
    names = {**placeholders.NAMES, **getattr(sys.modules.get(kind.__module__), "__dict__", {})}
    method = _methods(kind, has_input=True)[0]
    blank = ModelChoice(kind.__name__, "", names, _place(kind), device, method, model)
    constructions = Constructions(names, usage.file_of(kind), device)
    return _explore(blank, constructions, [start(blank.init)], seconds, device)


def _methods(kind: Any, has_input: bool) -> list[str]:
    """Those to try in turn. A training step says more than `forward`, but needs more."""
    if not isinstance(kind, type):
        return ["forward"]
    own = {getattr(node, "name", "") for tree, _ in usage.definitions(kind) for node in vars(tree)["body"]}

    if "forward" in own or not own.intersection(_OTHER_METHODS):
        return ["training_step", "forward"] if "training_step" in own and not has_input else ["forward"]
    return [name for name in _OTHER_METHODS if name in own][:1]


def _explore(
    blank: ModelChoice, constructions: Constructions, seeds: list[Guess], seconds: float, device: str
) -> ModelChoice:
    is_given = blank.init and blank.input  # then there is nothing to give up for
    exploration = Exploration(blank, constructions, time.monotonic() + (1e9 if is_given else seconds))
    with contextlib.ExitStack() as stack:
        stack.enter_context(memory.allocations_within(3 * memory.room()))
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        found = exploration.run(seeds)
    if found is None:
        raise _failure(exploration, blank)
    guess, attempt = found
    devices = [route for route, value in walk(guess.tree) if value == "cpu" and "device" in name_of(route)]
    device, notes = ("meta", [_META]) if attempt.is_meta else (device, [])
    if filled := attempt.filled:
        notes.append(f"The constructor leaves {listing(filled)} uninitialised, so random values were put in.")
    choice = exploration.choice(guess.changed(dict.fromkeys(devices, device)))
    notes += [
        text
        for name, text in placeholders.MEANINGS.items()
        if f"{name}(" in choice.init + choice.input and not is_given
    ]
    return choice._replace(device=device, notes=notes, is_constant=attempt.is_constant)


def _failure(exploration: Exploration, blank: ModelChoice) -> NoChoice:
    assert exploration.furthest is not None
    (choice, attempt), name = exploration.furthest, blank.place[2]
    assert attempt.clues is not None
    path, line = attempt.clues.place
    problem = " ".join(attempt.clues.message.split()).rstrip(".:")
    problem += f" ({os.path.basename(path)}:{line})" if path else ""
    at, saving = (path, line) if path else None, _SAVING.format(name)
    if attempt.progress[0] == 0:
        advice = f'The best try was `{choice.init}`. Say how, with --init "{name}(...)". {saving}'
        return NoChoice(f"Cannot construct {name}: {problem}", advice, (choice.init, blank.input), at)
    advice = (
        f"The best try was `{choice.init}` on `{choice.input}`. Give --input a tensor, or a tuple or dict of "
        f"arguments, and --init if the model should be made otherwise. {saving}"
    )
    return NoChoice(f"Cannot find an input for {name}: {problem}", advice, (choice.init, choice.input), at)


def _place(definition: Any) -> tuple[str, int, str]:
    with contextlib.suppress(OSError, TypeError):
        lines, first = inspect.getsourcelines(definition)
        below = next(n for n, line in enumerate(lines) if line.lstrip().startswith(("class ", "def ")))
        return inspect.getfile(definition), first + below, definition.__name__
    return getattr(sys.modules.get(definition.__module__), "__file__", "<model>"), 1, definition.__name__
