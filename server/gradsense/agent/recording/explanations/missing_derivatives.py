"""Why a derivative is None or all zeros: the output does not depend on the tensor that was asked about."""

from __future__ import annotations

import ast
import importlib
from collections.abc import Iterator
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from ..core import graphs, syntax, tensors, valueflow
from ..core.cuts import Cuts
from ..core.graphs import Graph
from ..core.leaves import LeafRecord
from ..core.passes import Pass
from ..core.recording import Recording
from ..core.sender import Disconnection, FactMessage, Message
from ..core.sites import CallSite, Stack


class MissingDerivatives:
    def __init__(self, run: Recording, cuts: Cuts) -> None:
        self._run, self._cuts = run, cuts
        self._jacobians: dict[Stack, Message | None] = {}
        self._rebound: dict[ast.AST, tuple[FactMessage, LeafRecord]] = {}
        self._reads: set[CallSite] = set()
        self._last_taint = self._last_start = 0
        self.none_cause: tuple[CallSite, Message] | None = None  # the latest `.grad` that was None

    def install(self) -> None:
        transforms = importlib.import_module("torch._functorch.eager_transforms")
        for owner in (torch.autograd.functional, transforms):
            self._run.around(owner, "_autograd_grad", self._jacobian)

    def starting(self, current: Pass) -> None:
        self._last_taint, self._last_start = current.taint | current.terms, current.graph.oldest

    def returned(self, current: Pass, results: Any) -> None:
        """Reports the None results of an `autograd.grad` that cannot be meant."""
        alone = all(result is None for result in results)
        for tensor, result in zip(current.inputs, results):
            if result is None and current.direct and isinstance(tensor, Tensor):
                self._run.sender.send(self._hidden(current, tensor, alone))

    def attribute_read(self, site: CallSite, leaf: LeafRecord) -> None:
        """Notes a read of `.grad` in `w = w - lr * w.grad`, which leaves the name without a `.grad`."""
        if site not in self._reads:
            self._reads.add(site)
            store, name = site.statement, syntax.name_of(syntax.receiver(site.node))
            if _rebinds(store, name):
                fact = FactMessage(
                    "ReboundLeaf", store, "the leaf itself never changed", name=name, leaf=leaf.site
                )
                self._rebound[store] = fact, leaf

    def rebound_at(self, site: CallSite | None) -> FactMessage | None:
        return self._rebound[site.statement][0] if site and site.statement in self._rebound else None

    def latest_rebinding(self) -> FactMessage | None:
        return next((fact for fact, leaf in reversed(self._rebound.values()) if not leaf.updated), None)

    def _cut_between(self, site: CallSite | None, taint: int, tensor: Tensor) -> Disconnection | None:
        sources = self._run.leaves(graphs.variables_under(tensor))
        is_cut = any(not cut.leaves.isdisjoint(sources) for cut in self._cuts.among(taint))
        inner = taint & self._cuts.raw_gradients  # a derivative of a derivative
        return Disconnection(site, taint if is_cut else inner, sources) if is_cut or inner else None

    def _hidden(self, current: Pass, tensor: Tensor, alone: bool) -> Message | None:
        """The cause of a None under `allow_unused`, unless it is just an unused parameter."""
        latest = max((stamp.clock for stamp in current.graph.stamps.values()), default=0)
        leaf = self._run.registry.known(tensor)
        made = max(graphs.stamp_of(tensor.grad_fn).clock, leaf.marked_when if leaf else 0)
        is_cut = alone and self._cut_between(current.site, current.taint, tensor) is not None
        is_wrong = made > latest > 0 or is_cut or _is_copy_of_input(current, tensor)
        return self.unused(current, tensor, hidden=True) if is_wrong else None

    def unused(self, current: Pass, tensor: Tensor, hidden: bool = False) -> Message:
        """Why the output does not depend on this input."""
        site = current.site
        assert site is not None
        index = next(i for i, other in enumerate(current.inputs) if other is tensor)
        name = _input_name(site.node, index)
        fact = self._absent(site, tensor, name, current.taint | current.terms, current.graph.oldest)
        if isinstance(fact, FactMessage) and fact.kind == "NotInGraph":
            fact.fields["hidden"] = hidden
        return fact

    def _absent(self, site: CallSite, tensor: Tensor, name: str, taint: int, start: int) -> Message:
        run, measured = self._run, "its gradient was None"
        leaf = run.registry.known(tensor)
        if not tensor.requires_grad:
            note = run.notes.get(tensor)
            return FactMessage(
                "NotInGraph", site, measured, why="unmarked", name=name, made=note and note.made, call=site
            )
        if cut := self._cut_between(site, taint, tensor):
            return cut
        if leaf is not None and leaf.marked_at and (leaf.marked_when > start or not start):
            node = leaf.marked_at.node
            used = _earlier_use(node, syntax.name_of(syntax.receiver(node)))
            if used is not None:
                return FactMessage("NotInGraph", node, measured, why="late", name=name, made=used, call=site)
        why = "unused" if tensor.grad_fn is None else "derived"
        made = leaf.site if leaf else graphs.stamp_of(tensor.grad_fn).site
        sources = graphs.variables_under(tensor)
        of_weights = why == "derived" and (
            all(isinstance(source, torch.nn.Parameter) for source in sources)
            and any(source.shape == tensor.shape for source in sources)
        )
        return FactMessage(
            "NotInGraph", site, measured, why=why, name=name, made=made, call=site, of_weights=of_weights
        )

    def missing(self, site: CallSite, tensor: Tensor) -> None:
        """Notes why a leaf's `.grad` was None, to be reported only if the program then fails on it."""
        leaf = self._run.registry.known(tensor)
        if leaf is None or not leaf.reached:
            name = syntax.name_of(syntax.receiver(site.node))
            absent = self._absent(site, tensor, name, self._last_taint, self._last_start)
            self.none_cause = site, self.latest_rebinding() or absent

    def _jacobian(
        self, original: Any, frame: FrameType, outputs: Any, inputs: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        with self._run.shield():
            stack = self._run.locator.stack(frame)
            if stack and self._jacobians.get(stack, True) is not None:
                self._jacobians[stack] = self._ignored(
                    stack[0], tensors.tensors_in(outputs), tensors.tensors_in(inputs)
                )
        return original(outputs, inputs, *args, **kwargs)

    def _ignored(self, site: CallSite, outputs: list[Tensor], inputs: list[Tensor]) -> Message | None:
        graph = Graph(output.grad_fn for output in outputs)
        reached = {id(tensor) for tensor in (*graph.variables, *outputs)}
        if not inputs or any(id(tensor) in reached or tensor.grad_fn in graph.stamps for tensor in inputs):
            return None
        measured = "the output did not depend on the input, so the derivative was all zeros"
        taint = 0
        for output in outputs:
            taint |= self._run.notes.taint(output)
        return self._cut_between(site, taint, inputs[0]) or FactMessage(
            "NotInGraph", site, measured, why="ignored", name=_input_name(site.node, 0), call=site
        )

    def facts(self, _: bool) -> Iterator[Message | None]:
        yield from self._jacobians.values()
        for fact, leaf in self._rebound.values():
            if leaf.reached > 2 and not leaf.updated and not leaf.last_step and leaf.is_parameter:
                yield fact


def _is_copy_of_input(current: Pass, tensor: Tensor) -> bool:
    """Whether it is a slice or copy, never differentiated, of data that the output does depend on."""
    if tensor.grad_fn is None or graphs.stamp_of(tensor.grad_fn).differentiated:
        return False
    reached = set(map(id, current.graph.variables))
    return all(
        id(v) in reached and not isinstance(v, torch.nn.Parameter) for v in graphs.variables_under(tensor)
    )


def _rebinds(store: ast.AST, name: str) -> bool:
    if not isinstance(store, ast.Assign) or not isinstance(store.value, ast.BinOp):
        return False
    target = store.targets[0]
    return isinstance(target, ast.Name) and target.id == name == syntax.name_of(store.value.left)


def _input_name(call: ast.AST, index: int) -> str:
    if not isinstance(call, ast.Call):
        return ""
    given = [keyword.value for keyword in call.keywords if keyword.arg == "inputs"] or call.args[1:2]
    items = getattr(given[0], "elts", given) if given else []
    return syntax.name_of(items[min(index, len(items) - 1)]) if items else ""


def _earlier_use(node: ast.AST, name: str) -> ast.AST | None:
    """The first statement that computed with `name` between its last assignment and `node`."""
    key = name if name.isidentifier() else "." + name.rpartition(".")[2]
    marking, use = syntax.statement(node), None
    for mention in valueflow.mentions(syntax.scope(node), key):
        store = syntax.statement(mention)
        if syntax.start(mention) >= syntax.start(marking):
            break
        if any(syntax.name_of(target) == name for target in syntax.targets(store)):
            use = None
        elif use is None:
            use = store
    return use
