"""A way to build a model and to call it, written as Python expressions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..failures import Refusal
from .placeholders import Fields

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class NoChoice(Refusal):
    """No construction or no input works. `reason` is one line; the message also says what to do."""

    def __init__(
        self,
        reason: str,
        advice: str = "",
        best: tuple[str, str] = ("", ""),
        at: tuple[str, int] | None = None,
    ) -> None:
        super().__init__(f"{reason}. {advice}".strip())
        self.reason = reason
        self.best = best  # the construction and the input that came furthest
        self.at = at  # where they failed


class ModelChoice(NamedTuple):
    init: str
    input: str
    names: dict[str, Any]  # what the expressions may use
    place: tuple[str, int, str]  # the file, line and name of the class
    device: str = "cpu"  # `meta` for a model that is too large for memory
    method: str = "forward"
    built: torch.nn.Module | None = None  # stands for `init`, if the caller brought the model
    notes: Sequence[str] = ()  # what else the report should say about the guesses
    is_constant: bool = False  # it has no weights, and no result of its has a graph: nothing can be trained
    data: frozenset[Any] = frozenset()  # the positions and names of arguments such as labels and masks

    def build(self, filled: list[str] | None = None) -> torch.nn.Module:
        """A fresh instance in training mode, or the one that the caller brought.

        Weights that the constructor leaves for a script to initialise are drawn, and named in `filled`.
        """
        with torch.device("meta") if self.device == "meta" else _marking_empty_memory():
            model = eval(self.init, self.names) if self.built is None else self.built
        if not isinstance(model, torch.nn.Module):
            raise Refusal(f"`{self.init}` gives a {type(model).__name__}, not an nn.Module.")
        for name, weight in model.named_parameters() if self.built is None and self.device != "meta" else ():
            with torch._C.DisableTorchFunction(), torch.no_grad():
                if (
                    not isinstance(weight, torch.nn.UninitializedParameter)
                    and weight.dim()
                    and weight.isnan().any()
                ):
                    weight.normal_(std=0.1)
                    (filled if filled is not None else []).append(name)
        model.to(self.device).train()  # an override of either may return nothing
        return model

    def draw(self, requires_grad: bool = False) -> Arguments:
        """Fresh arguments. With `requires_grad`, the floating ones are results of earlier layers."""
        value = eval(self.input, self.names)
        given: dict[Any, Any] = (
            value if isinstance(value, dict) else dict(enumerate(value if type(value) is tuple else [value]))
        )
        ready = {
            key: _prepared(item, self.device, requires_grad and key not in self.data)
            for key, item in given.items()
        }
        return ((), ready) if isinstance(value, dict) else (tuple(ready.values()), {})

    def function(self, model: torch.nn.Module) -> Any:
        """What is called with the arguments."""
        return model if self.method == "forward" else getattr(model, self.method)

    def describe(self) -> str:
        method = "" if self.method == "forward" else f".{self.method}"
        return f"{self.init}{method} on {self.device}, with the input {self.input}"


@contextlib.contextmanager
def _marking_empty_memory() -> Iterator[None]:
    """In deterministic mode, `torch.empty` gives NaN."""
    was, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    torch._C._set_deterministic_algorithms(True, warn_only=True)  # the public function imports the compiler
    try:
        yield
    finally:
        torch._C._set_deterministic_algorithms(was, warn_only=only_warned)


def _prepared(value: Any, device: str, requires_grad: bool) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.to(device)
        # Not a leaf, which a layer could not change in place as it may an activation.
        return value.requires_grad_().clone() if requires_grad and value.is_floating_point() else value
    if type(value) in (tuple, list):
        return type(value)(_prepared(item, device, requires_grad) for item in value)
    if type(value) is Fields:
        value.update({key: _prepared(item, device, requires_grad) for key, item in value.items()})
    elif type(value) is dict:
        return {key: _prepared(item, device, requires_grad) for key, item in value.items()}
    return value
