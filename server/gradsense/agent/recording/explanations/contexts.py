"""Tensors that a Function keeps as attributes of `ctx`, where autograd neither checks nor frees them."""

from __future__ import annotations

import ast
import weakref
from typing import Any

from torch import Tensor

from ..core import graphs, syntax, tensors
from ..core.custom_functions import CustomFunction
from ..core.recording import Recording
from ..core.sender import FactMessage
from ..hooks.writes import Writes

_VERSIONS = "gradsense.versions"
_ENOUGH, _TRACKED = 4, 64  # outputs


class Contexts:
    def __init__(self, run: Recording, writes: Writes) -> None:
        self._run, self._writes = run, writes
        self._outputs: dict[tuple[CustomFunction, str], list[tuple[int, weakref.ref[Any]]]] = {}

    def filled(self, custom: CustomFunction, ctx: Any, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        kept = {name: value for name, value in vars(ctx).items() if isinstance(value, Tensor)}
        custom.tensors_on_ctx.update(kept)
        shared = set(map(id, inputs + outputs))
        ctx.metadata[_VERSIONS] = {n: tensors.version(t) for n, t in kept.items() if id(t) in shared}
        for name in (name for name, tensor in kept.items() if any(tensor is output for output in outputs)):
            self._output_kept(custom, ctx, name)

    def _output_kept(self, custom: CustomFunction, ctx: Any, name: str) -> None:
        """Reports outputs on `ctx` that pile up."""
        # The output holds its node and the node its output, so neither is freed.
        earlier = self._outputs.get((custom, name), [])[-_TRACKED:]
        alive = [(step, node) for step, node in earlier if hasattr(node(), name)]
        self._outputs[custom, name] = [*alive, (self._run.steps, weakref.ref(ctx))]
        stores = custom.attributes(name, ast.Store) if len({step for step, _ in alive}) > _ENOUGH else []
        if stores:
            store = syntax.statement(stores[0])
            fields = {"how": "state", "name": ast.unparse(stores[0]), "value": getattr(store, "value", None)}
            measured = f"the outputs of {len(alive)} earlier calls were still alive"
            self._run.sender.send(FactMessage("GraphRetained", store, measured, **fields))

    def read(self, custom: CustomFunction, ctx: Any) -> None:
        """Reports, before `backward`, the tensors on `ctx` that were changed in place since `forward`."""
        stamp = graphs.stamp_of(ctx)
        for name, version in ctx.metadata.get(_VERSIONS, {}).items():
            tensor = getattr(ctx, name, None)
            if not isinstance(tensor, Tensor) or not tensor.requires_grad:
                continue  # a buffer that is shared on purpose
            write = self._writes.first_since(stamp.clock, tensors.memory(tensor), version)
            if write and custom.attributes(name, ast.Load) and not syntax.is_in_function_class(write.node):
                measured = f"`ctx.{name}` had changed when the backward read it, and nothing raised"
                fields = {"how": write.how, "name": write.name, "saved_at": stamp.site, "silent": True}
                fact = FactMessage(
                    "SavedOverwritten", write.node, measured, saved_by=stamp.operation, **fields
                )
                self._run.sender.send(fact)
