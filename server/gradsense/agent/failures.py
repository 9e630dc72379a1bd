"""Describing the exception that ended a program."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator

from .network.refusals import Refused
from .protocol import AGENT_FOLDER, is_within
from .user_code import is_user_file

_SYMPTOMS = {
    "no-torch": r"^ModuleNotFoundError: No module named 'torch'",
    "no-module": r"^ModuleNotFoundError",
    "input": r"^EOFError: EOF when reading a line",
    "memory": r"^\w*MemoryError|out of memory|can't allocate memory|not enough memory",
    "no-gpu": r"No CUDA GPUs|not compiled with CUDA|no NVIDIA driver|cuda\.is_available\(\) is False"
    r"|no CUDA-capable device|not linked with support for cuda|from the 'CUDA' backend",
    "autograd": r"(?i)^(Runtime|Type|Value|Attribute|Assertion)Error.*"
    r"(grad(ient)?s?\b|grad_fn|backward|\bleaf|in-?place|closure|saved.tensors|inference tensor)",
}


class Refusal(Exception):
    """The probe cannot go on, and the message says why in full."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The exception and those behind it: launchers and trainers wrap what they catch."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def symptom_of(error: BaseException) -> str:
    text = f"{type(error).__name__}: {error}"
    return next((name for name, pattern in _SYMPTOMS.items() if re.search(pattern, text)), "")


def describe(error: BaseException) -> dict[str, object]:
    if isinstance(error, Refusal):
        return {"error": str(error), "symptom": "refusal", "at": None}
    at = _last_user_line(error)
    if isinstance(error, SystemExit) and isinstance(error.__context__, Exception):
        error = error.__context__
        at = _last_user_line(error) or at  # a parser of arguments raises and catches by itself
    # A client's own message would blame the network, and may hold the whole URL.
    if refused := next((cause for cause in causes(error) if isinstance(cause, Refused)), None):
        return {"error": f"The program stopped when {refused.strerror}", "symptom": "refusal", "at": at}
    return {
        "error": f"{type(error).__name__}: {error}",
        "symptom": "exit" if isinstance(error, SystemExit) else symptom_of(error),
        "at": at,
    }


def _last_user_line(error: BaseException) -> tuple[str, int | None] | None:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_user_file(frame.filename)]
    return (frames[-1].filename, frames[-1].lineno) if frames else None


def format_without_agent(error: BaseException) -> str:
    """The traceback that a plain run would have printed."""
    summary = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = summary
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not is_within(frame.filename, AGENT_FOLDER)]
        link = link.__cause__ or link.__context__
    return "".join(summary.format())
