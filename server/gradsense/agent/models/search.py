"""Finding a construction and an input that work. Call it with the recorder off."""

from __future__ import annotations

import contextlib
import inspect
import re
import sys
import time
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from ..failures import Refusal, symptom_of
from . import arguments, inputs
from .choices import Choice, NoChoice

SECONDS = 30.0
_SAVING = "These can be saved under [tool.gradsense.probe.targets]."


def find(
    module: ModuleType,
    name: str,
    *,
    device: str = "cpu",
    fixed: Mapping[str, Any] | None = None,
    method: str = "",
    init: str = "",
    input: str = "",
    seconds: float = SECONDS,
) -> Choice:
    """How to build and call the class `name` of `module`, or `NoChoice`.

    `fixed` has keyword arguments of the constructor that must be as given; `init` and `input` are
    the user's own expressions.
    """
    names = {"torch": torch, "nn": torch.nn, **vars(module)}
    path, deadline = module.__file__ or "", time.monotonic() + seconds
    blank = Choice(init, input, names, _place(names[name]), device, method or "forward")
    constructions = [(init, [int(number) for number in re.findall(r"\b\d+\b", init)])] if init else []
    for keywords in () if init else arguments.candidates(names[name], path, device, names):
        listed = ", ".join(f"{key}={value!r}" for key, value in {**keywords, **(fixed or {})}.items())
        constructions.append((f"{name}({listed})", [v for v in keywords.values() if type(v) is int]))
    failures: list[NoChoice] = []
    for init, widths in constructions:
        choice = blank._replace(init=init)
        try:
            model = choice.build()
        except Refusal:
            raise
        except Exception as error:
            advice = f'Say how, with --init "{name}(...)". {_SAVING}'
            failures.append(NoChoice(f"Cannot construct {name}: `{init}` raised {error!r}", advice))
            continue
        try:
            return _with_input(choice, model, widths, deadline)
        except NoChoice as failure:
            failures.insert(0, failure)
    raise failures[0]


def find_input(
    model: torch.nn.Module, *, device: str = "cpu", method: str = "", seconds: float = SECONDS
) -> Choice:
    """How to call a model that is built already, or `NoChoice`."""
    kind = type(model)
    names = {"torch": torch, "nn": torch.nn, **getattr(sys.modules.get(kind.__module__), "__dict__", {})}
    choice = Choice(kind.__name__, "", names, _place(kind), device, method or "forward", model)
    return _with_input(choice, choice.build(), [], time.monotonic() + seconds)


def _with_input(choice: Choice, model: torch.nn.Module, widths: Sequence[int], deadline: float) -> Choice:
    problem = ""
    for input_ in [choice.input] if choice.input else inputs.candidates(model, widths):
        tried = choice._replace(input=input_)
        try:
            args, kwargs = tried.draw()
            tried.function(model)(*args, **kwargs)
        except Exception as error:
            if symptom_of(error) != "autograd":  # which would be the model's own fault
                problem = problem or f"`{choice.init}` on `{input_}` raised {error!r}"
                if time.monotonic() > deadline:
                    break
                continue
        return tried
    advice = 'Give --input an expression like "torch.randn(4, 8)", and --init if the model should be made'
    raise NoChoice(f"Cannot find an input for {choice.place[2]}: {problem}", f"{advice} otherwise. {_SAVING}")


def _place(definition: Any) -> tuple[str, int, str]:
    with contextlib.suppress(OSError, TypeError):
        lines, first = inspect.getsourcelines(definition)
        below = next(n for n, line in enumerate(lines) if line.lstrip().startswith(("class ", "def ")))
        return inspect.getfile(definition), first + below, definition.__name__
    return getattr(sys.modules.get(definition.__module__), "__file__", "<model>"), 1, definition.__name__
