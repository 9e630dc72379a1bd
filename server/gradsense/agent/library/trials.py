"""One short training of a model, under a recorder of its own."""

from __future__ import annotations

import re
from typing import Any

import torch

from ..failures import causes
from ..models import training
from ..models.choices import ModelChoice
from ..models.outputs import tensors_in
from ..recording.core.graphs import Graph
from ..recording.core.listener import Json
from ..recording.recorder import Recorder
from ..user_code import is_user_file
from . import unused

_MOST_POLES = 24
_POLE = re.compile(
    r"(Sqrt|Rsqrt|Pow|Log\d*|Log1P|Div|Reciprocal|\w*Std\w*|Norm|LinalgVectorNorm|Atan2|Angle|Acos|Asin|Hypot"
    r"|Cdist|Xlogy|LinalgSvd|LinalgEigh?)Backward"
)


class ModelTrial:
    """Also the recorder's listener."""

    def __init__(self, choice: ModelChoice, steps: int) -> None:
        self.steps = steps
        self.facts: list[Json] = []
        self.error: Exception | None = None
        self.is_explained = False  # the error is one of autograd's, and the recorder knows its cause
        self.is_finite = True  # otherwise the made-up input lies outside the model's domain
        self.has_pole = False
        self._model: torch.nn.Module | None = None
        self._recorder = recorder = Recorder(is_user_file, self)
        recorder.install()
        try:
            training.train(self._watched(choice), steps)
        except Exception as error:
            self.error, self.is_explained = error, any(map(recorder.explain, causes(error)))
        finally:
            self.record = recorder.finish(self.error is None)
            recorder.uninstall()
        if self._model is not None and self.error is None:
            self.facts += [fact.as_json() for fact in unused.facts(self._model)]

    @property
    def keeps_a_graph(self) -> bool:
        """Whether an attribute or a buffer of the model holds a computed tensor."""
        layers = self._model.modules() if self._model is not None else ()
        return any(one.grad_fn is not None for layer in layers for one in tensors_in(vars(layer), 2))

    def fact(self, fact: Json) -> None:
        self.facts.append(fact)

    def backward(self, site: object) -> None:
        pass

    def step(self, site: object) -> None:
        pass

    def _watched(self, choice: ModelChoice) -> ModelChoice:
        trial = self

        class WatchedChoice(ModelChoice):
            def function(self, model: torch.nn.Module) -> Any:
                function = choice.function(model)
                return lambda *args, **kwargs: trial._inspect(model, function(*args, **kwargs))

        return WatchedChoice(*choice)

    def _inspect(self, model: torch.nn.Module, output: object) -> object:
        with torch._C.DisableTorchFunction():
            tensors = [one for one in tensors_in(output) if one.requires_grad]
            dense = (one for one in tensors if one.layout == torch.strided and not one.is_meta)
            self.is_finite &= all(bool(tensor.isfinite().all()) for tensor in dense)
            if self._model is None:
                self._model, self.has_pole = model, _has_pole([tensor.grad_fn for tensor in tensors])
        return output


def _has_pole(nodes: list[Any]) -> bool:
    """Not in a deep model: each of its norms multiplies the gradient at zero, until it overflows."""
    seen = Graph(nodes).consumers
    poles = sum(bool(_POLE.match(node.name())) for node in seen)
    return poles > 0 and poles + 2 * sum("NormBackward" in node.name() for node in seen) <= _MOST_POLES
