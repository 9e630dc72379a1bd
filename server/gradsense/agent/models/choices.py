"""A way to build a model and to call it, written as Python expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from ..failures import Refusal

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class NoChoice(Refusal):
    """No construction or no input works. `reason` is one line; the message also says what to do."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(f"{reason}. {advice}".strip())
        self.reason = reason


class Choice(NamedTuple):
    init: str
    input: str
    names: dict[str, Any]  # what the expressions may use
    place: tuple[str, int, str]  # the file, line and name of the class
    device: str = "cpu"  # `meta` for a model that is too large for memory
    method: str = "forward"
    built: torch.nn.Module | None = None  # stands for `init`, if the caller brought the model
    notes: Sequence[str] = ()  # what else the report should say about the guesses

    def build(self) -> torch.nn.Module:
        """A fresh instance in training mode, or the one that the caller brought."""
        model = eval(self.init, self.names) if self.built is None else self.built
        if not isinstance(model, torch.nn.Module):
            raise Refusal(f"`{self.init}` gives a {type(model).__name__}, not an nn.Module.")
        return model.to(self.device).train()

    def draw(self, requires_grad: bool = False) -> Arguments:
        """Fresh arguments. With `requires_grad`, the floating ones are results of earlier layers."""
        value = _prepared(eval(self.input, self.names), self.device, requires_grad)
        if isinstance(value, dict):
            return (), value
        return value if isinstance(value, tuple) else (value,), {}

    def function(self, model: torch.nn.Module) -> Any:
        """What is called with the arguments."""
        return model if self.method == "forward" else getattr(model, self.method)

    def describe(self) -> str:
        method = "" if self.method == "forward" else f".{self.method}"
        return f"{self.init}{method} on {self.device}, with the input {self.input}"


def _prepared(value: Any, device: str, requires_grad: bool) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.to(device)
        # Not a leaf, which a layer could not change in place as it may an activation.
        return value.requires_grad_().clone() if requires_grad and value.is_floating_point() else value
    if type(value) in (tuple, list):
        return type(value)(_prepared(item, device, requires_grad) for item in value)
    if isinstance(value, dict):
        return {key: _prepared(item, device, requires_grad) for key, item in value.items()}
    return value
