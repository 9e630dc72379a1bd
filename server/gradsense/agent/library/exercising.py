"""Trains one class as a user would: as it comes, with each boolean option, and on zeros."""

from __future__ import annotations

import inspect
import textwrap
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .. import failures
from ..counting import SETTLED, listing
from ..models import imports, search
from ..models.choices import ModelChoice, NoChoice
from ..protocol import ClassOutcome, ModuleClass
from . import variants
from .trials import ModelTrial

_LONGEST_REASON = 400
_LEAST_SECONDS = 2.0
_STEPS_TO_SEE_GROWTH = 8  # of graphs that pile up
_SHARE = 1 / 15  # of the time limit: for the search, and again for the options


def reason_for(error: BaseException) -> str:
    text = error.reason if isinstance(error, NoChoice) else str(failures.describe(error)["error"])
    return textwrap.shorten(text, _LONGEST_REASON, placeholder=" ...")


class Exercise:
    def __init__(
        self,
        module: ModuleType,
        wanted: ModuleClass,
        send: Callable[[dict[str, Any]], None],
        steps: int | None,
        seconds: float,
    ) -> None:
        self._module, self._wanted, self._send = module, wanted, send
        self._steps, self._seconds = steps or SETTLED, max(seconds * _SHARE, _LEAST_SECONDS)

    def run(self) -> tuple[ClassOutcome, str]:
        """How it went, and why; for a class that ran, what was left out."""
        wanted = self._wanted
        kind = getattr(self._module, wanted.name, None)
        if isinstance(kind, type) and type(kind).__module__ == imports.__name__:  # its base is a stand-in
            return "not-imported", getattr(kind, "reason", "")
        if not (isinstance(kind, type) and issubclass(kind, torch.nn.Module)):
            return "skipped", "once its file is imported, this name is no module class"
        if inspect.isabstract(kind) or not (wanted.init or _can_be_called(kind)):
            return "skipped", "it is abstract, or has no `forward`"
        torch.set_grad_enabled(True)  # an import, or the class before, may have switched it off
        try:
            choice = search.find(
                self._module, wanted.name, init=wanted.init, input=wanted.input, seconds=self._seconds
            )
        except failures.Refusal as error:
            return "not-built", reason_for(error)
        choice = choice._replace(place=(self._module.__file__ or wanted.path, wanted.line, wanted.name))
        signature = _signature(getattr(kind, choice.method))
        began = time.process_time()  # so that a busy machine tries the same options
        if error_text := self._train(choice, signature, ""):
            if choice.is_constant:
                return "skipped", "it has no weights, and its result has no gradient"
            return "failed", error_text
        left_out, last_start = [], began + self._seconds
        for option, variant in variants.with_each_option(choice, signature):
            if time.process_time() > last_start or not self._train_option(variant, choice, signature, option):
                left_out.append(option)
        return "ran", f"not with {listing(left_out)}" if left_out else ""

    def _train_option(
        self, variant: ModelChoice, plain: ModelChoice, signature: inspect.Signature, option: str
    ) -> bool:
        """Whether it could be trained. An option of the constructor may call for another input."""
        if not self._train(variant, signature, option):
            return True
        if variant.init == plain.init or self._wanted.input:
            return False
        try:
            name, seconds = self._wanted.name, self._seconds / 4
            other = search.find(self._module, name, init=variant.init, method=variant.method, seconds=seconds)
        except failures.Refusal:
            return False
        return not self._train(other._replace(place=plain.place), signature, option)

    def _train(self, choice: ModelChoice, signature: inspect.Signature, option: str) -> str:
        """Returns the error, if there was one that is no finding."""
        tried = variants.with_gradients(choice, signature)
        trial = ModelTrial(tried, self._steps)
        if trial.error and not trial.is_explained and tried.input != choice.input:
            tried, trial = choice, ModelTrial(choice, self._steps)
        if trial.error and not trial.is_explained:
            return f"{tried.describe()} raised {reason_for(trial.error)}"
        if not trial.error and self._steps < _STEPS_TO_SEE_GROWTH and trial.keeps_a_graph:
            longer = ModelTrial(tried, _STEPS_TO_SEE_GROWTH)
            trial = trial if longer.error and not longer.is_explained else longer
        self._report(tried, trial, option, at_zero=False)
        if trial.has_pole and not trial.error:
            zeros = variants.with_gradients(variants.with_zeros(choice, signature), signature)
            if zeros.input != tried.input and not (trial := ModelTrial(zeros, 1)).error:
                self._report(zeros, trial, option, at_zero=True)
        return ""

    def _report(self, choice: ModelChoice, trial: ModelTrial, option: str, at_zero: bool) -> None:
        how = {"init": choice.init, "input": choice.input, "method": choice.method, "device": choice.device}
        setting = {
            **how,
            "option": option,
            "steps": trial.steps,
            "at_zero": at_zero,
            "is_finite": trial.is_finite,
        }
        self._send({"setting": setting, "facts": trial.facts, "record": trial.record})


def _can_be_called(kind: type[torch.nn.Module]) -> bool:
    return kind.forward is not torch.nn.Module.forward or hasattr(kind, "training_step")


def _signature(method: Callable[..., object]) -> inspect.Signature:
    """Without `self`."""
    parameters = list(inspect.signature(method).parameters.values())
    return inspect.Signature([one for one in parameters if one.name != "self"])
