"""What stands in for a configuration, a batch or a module that a class is given."""

from __future__ import annotations

from typing import Any

import torch

from .outputs import tensors_in


class MissingField(AttributeError, KeyError):
    """Tells the search what the code reads, and lets `getattr` and `get` fall back on their defaults."""

    def __init__(self, owner: object, key: object) -> None:
        super().__init__(f"no field {key!r}")
        self.owner, self.key = owner, key


class Fields(dict[Any, Any]):
    """A dict whose items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value

    def __missing__(self, key: object) -> Any:
        raise MissingField(self, key)

    def __bool__(self) -> bool:
        return True


class AnyModule(torch.nn.Module):
    """Takes any arguments, and returns a tensor like the first that depends on them all."""

    def __init__(self, returns: int = 0, pooled: bool = False, **fields: Any) -> None:
        super().__init__()
        vars(self).update(fields, _returns=returns, _pooled=pooled)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            raise MissingField(self, name) from None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        first, *others = (tensor for tensor in tensors_in((args, kwargs)) if tensor.is_floating_point())
        result = first + sum((other * torch.randn_like(other)).mean() for other in others)
        result = result.flatten(2).mean(2) if self._pooled else result
        return tuple(result.clone() for _ in range(self._returns)) if self._returns else result


NAMES = {"torch": torch, "nn": torch.nn, "Fields": Fields, "AnyModule": AnyModule}
MEANINGS = {
    "Fields": "`Fields` stands for a configuration or a batch, with the fields that the code reads.",
    "AnyModule": "`AnyModule` stands for a module that the class is given; it has no weights.",
}
