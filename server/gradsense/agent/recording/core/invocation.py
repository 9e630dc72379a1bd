"""What happens inside one call of a Function's `forward` or `backward`."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from . import graphs, syntax
from .calls import OperationCall
from .leaves import LeafRecord
from .notes import Note
from .recording import Recording
from .sites import CallSite


class Invocation:
    """A `forward` or `backward` that is running. Grad mode is off in it by design, so it cuts nothing."""

    def __init__(self, run: Recording, arguments: list[Tensor]) -> None:
        self._run, self.since = run, run.tick()
        self._given = set(map(id, arguments))
        self.hidden: dict[int, Tensor] = {}  # trainable tensors that did not come as arguments
        self.hidden_at: CallSite | None = None
        self.parameters: list[LeafRecord] = []  # made in it
        self.differentiated: list[LeafRecord] = []
        self.without_grad: CallSite | None = None  # its first operation on something that requires grad
        self.unseen: tuple[CallSite, str] | None = None  # where it last took memory out of autograd's sight
        self.derived: set[Note] = set()  # results that would have had a graph anywhere else
        self.written: dict[int, CallSite] = {}  # where it changed each argument in place
        self.random_states: list[object] | None = None  # at its start
        self.quantises = False
        self.line = 0

    def saw(self, call: OperationCall, outputs: list[Tensor]) -> None:
        notes = self._run.notes
        is_derived = call.live or any(notes.get(tensor) in self.derived for tensor in call.inputs)
        if is_derived and call.op.role == "compute":
            self.derived.update(notes.of(output) for output in outputs if output.is_floating_point())
        self.line = call.stack[0].position.line if call.stack else 0
        if call.live and call.op.role == "compute" and not (self.without_grad or torch.is_grad_enabled()):
            own = (site for site in call.stack if syntax.is_in_function_class(site.node))
            self.without_grad = next(own, call.site)
        for output in outputs if call.op.writes and call.site else ():
            if id(whole := output if output._base is None else output._base) in self._given:
                self.written.setdefault(id(whole), call.stack[0])
        self.quantises = self.quantises or call.op.name in ("round", "sign")
        if call.site and call.op.role in ("numpy", "get data"):
            self.unseen = call.site, call.op.name if call.op.name == "data" else "numpy"
        for tensor in call.live:
            leaf = self._run.registry.known(tensor)
            born = leaf.born if leaf else graphs.stamp_of(graphs.node_of(tensor)).clock
            if id(tensor) not in self._given and (
                0 < born < self.since or (not born and type(tensor) is nn.Parameter)
            ):
                self.hidden[id(tensor)] = tensor
                self.hidden_at = self.hidden_at or call.site
