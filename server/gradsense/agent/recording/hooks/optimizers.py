"""What each optimizer holds, and why it refuses what it is given."""

from __future__ import annotations

import ast
import inspect
import weakref
from collections import Counter
from collections.abc import Iterator, Sized
from types import FrameType
from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from ..core import graphs, syntax, valueflow
from ..core.leaves import LeafRecord, OptimizerRecord
from ..core.recording import Recording, Schedule
from ..core.sender import FactMessage
from ..core.sites import CallSite
from ..measurements.leaf_names import LeafNames
from .freezes import frozen_by


class Optimizers:
    def __init__(self, run: Recording, leaf_names: LeafNames) -> None:
        self._run, self._leaf_names = run, leaf_names
        self._optimizers: weakref.WeakKeyDictionary[Any, OptimizerRecord] = weakref.WeakKeyDictionary()
        self._first_uses: dict[ast.AST, CallSite | None] = {}  # of the iterator that each assignment makes
        self._surveys = Schedule(first=8)
        self._count = 0

    def install(self) -> None:
        run = self._run
        run.around(Optimizer, "__init__", self._construct)
        run.around(Optimizer, "add_param_group", self._add_group)
        run.after(Optimizer, "__setstate__", self._restored)

    def record(self, optimizer: Any, frame: FrameType) -> OptimizerRecord:
        """The record of an optimizer, brought up to date with its groups."""
        run = self._run
        record = self._optimizers.get(optimizer)
        if record is None:
            record = self._optimizers[optimizer] = OptimizerRecord(self._count, None, 0)
            record.type = type(optimizer).__name__
            self._count += 1
            run.registry.optimizers.append(record)
        groups = [run.leaves(group["params"]) for group in optimizer.param_groups]
        if groups != record.groups:
            record.groups, record.leaves = groups, frozenset(leaf for group in groups for leaf in group)
            for leaf in record.leaves:
                leaf.optimizers[:] = [*(h for h in leaf.optimizers[-3:] if h is not record), record]
                leaf.note.is_dead_end = False
            self._leaf_names.ensure(list(record.leaves), frame)
        return record

    def _construct(
        self, original: Any, frame: FrameType, optimizer: Any, /, *args: Any, **kwargs: Any
    ) -> None:
        run, given = self._run, args[0] if args else kwargs.get("params")
        was_spent = is_spent(given)
        try:
            with run.pause():
                original(optimizer, *args, **kwargs)
        except ValueError as error:
            with run.shield():
                if "empty parameter list" in str(error):
                    run.diagnose(
                        error, self.consumed(given, (), frame, was_spent) or self._nothing_to_hold(frame)
                    )
            raise
        with run.shield():
            record = self.record(optimizer, frame)
            self.consumed(given, record.leaves, frame)
            stack = run.locator.stack(frame)
            is_subclass = run.locator.is_user(frame.f_code) and frame.f_code.co_name == "__init__"
            is_subclass = is_subclass and len(stack) > 1
            record.site, record.born = stack[is_subclass] if stack else None, run.tick()
            if self._surveys.due(record.site):
                record.in_scope = self._leaf_names.in_scope(frame)

    def _restored(self, frame: FrameType, _: None, optimizer: Any, *__: Any) -> None:
        """Notes an optimizer's state from `load_state_dict`, or a new one from `deepcopy` or a pickle."""
        record = self.record(optimizer, frame)
        record.restored = True
        if not record.born:
            record.site, record.born = self._run.locator.innermost(frame), self._run.tick()

    def _nothing_to_hold(self, frame: FrameType) -> FactMessage:
        run = self._run
        self._leaf_names.survey(frame)
        for leaf in reversed(run.registry.leaves):
            fact = _unregistered(leaf, "the optimizer got no parameters")
            if fact is not None:
                return fact
        frozen = [leaf for leaf in run.registry.leaves if leaf.frozen_at and not leaf.trainable]
        site = frozen[-1].frozen_at if frozen else run.locator.innermost(frame)
        names = run.registry.names(frozen_by(site, frozen))
        return FactMessage(
            "NothingToTrain", site, "the optimizer got no parameters", names=names, frozen=bool(frozen)
        )

    def _add_group(self, original: Any, frame: FrameType, optimizer: Any, param_group: Any) -> None:
        run, given = self._run, param_group.get("params") if type(param_group) is dict else None
        was_spent = is_spent(given)
        try:
            original(optimizer, param_group)
        except ValueError as error:
            with run.shield():
                run.diagnose(error, self._non_leaf(param_group["params"], frame))
            raise
        with run.shield():
            run.sender.send(self._non_leaf(param_group["params"], frame))  # accepted after retain_grad()
            run.sender.send(self.consumed(given, param_group["params"], frame, was_spent))
            run.sender.send(self._repeated(param_group["params"], frame))
            if optimizer in self._optimizers:
                self.record(optimizer, frame)

    def _repeated(self, parameters: list[Tensor], frame: FrameType) -> FactMessage | None:
        run = self._run
        counts = Counter(run.leaves(p for p in parameters if p.requires_grad))
        repeated = [leaf for leaf, count in counts.items() if count > 1]
        if not repeated:
            return None
        self._leaf_names.ensure(repeated, frame)
        site = run.locator.innermost(frame)
        return FactMessage(
            "RepeatedParameters", site, "one group listed them twice", names=run.registry.names(repeated)
        )

    def _non_leaf(self, parameters: Any, frame: FrameType) -> FactMessage | None:
        run = self._run
        tensor = next((p for p in parameters if isinstance(p, Tensor) and not p.is_leaf), None)
        if tensor is None:
            return None
        used_at = run.locator.innermost(frame)
        made = graphs.stamp_of(tensor.grad_fn).site
        assigned = syntax.targets(made.statement) if made else []
        sources = run.leaves(graphs.variables_under(tensor))
        return FactMessage(
            "NonLeaf",
            made or used_at,
            f"its grad_fn was {type(tensor.grad_fn).__name__}",
            use="optimizer",
            name=syntax.name_of(assigned[0]) if assigned else "",
            used_at=used_at,
            leaf=sources[0].site if len(sources) == 1 else None,
        )

    def consumed(
        self, given: object, yielded: Sized, frame: FrameType, was_spent: bool = False
    ) -> FactMessage | None:
        """Notes that an iterator over parameters was drained. Returns the fact if it had been already."""
        use = self._run.locator.innermost(frame)
        store = _assignment_of_argument(use) if use and isinstance(given, Iterator) else None
        if was_spent and not isinstance(store and store.value, (ast.Call, ast.GeneratorExp)):
            return FactMessage("ExhaustedParameters", use, "it yielded nothing", name=_argument(use))
        if store is None:
            return None
        if len(yielded):
            self._first_uses[store] = use
            return None
        name, first_use = syntax.name_of(store.targets[0]), self._first_uses.get(store)
        was_read = syntax.called(store.value) == "parameters" and _is_read_between(store, use)
        if not (first_use or was_spent or was_read):
            return None  # it may have been empty from the start
        return FactMessage(
            "ExhaustedParameters",
            store.value,
            "it yielded nothing",
            name=name,
            first_use=first_use,
            second_use=use,
        )


def _unregistered(leaf: LeafRecord, measured: str) -> FactMessage | None:
    """Why `parameters()` misses this leaf, if it does."""
    if leaf.container is not None:
        site, name, kind, holds = leaf.container
        return FactMessage(
            "UnregisteredLayers", site.statement, measured, name=f"self.{name}", container=kind, holds=holds
        )
    if leaf.attribute is not None and not leaf.is_parameter:
        site, name = leaf.attribute
        return FactMessage("UnregisteredTensor", site.statement, measured, name=f"self.{name}")
    return None


def is_spent(given: object) -> bool:
    """Whether it is a generator that has run to its end, unlike one that has nothing to yield."""
    return inspect.isgenerator(given) and inspect.getgeneratorstate(given) == inspect.GEN_CLOSED


def _argument(call: CallSite | None) -> str:
    return syntax.name_of(syntax.receiver(call.node)) if call else ""


def _assignment_of_argument(call: CallSite) -> ast.Assign | None:
    """Where the first argument of a call, or the `params` of a group in it, was made."""
    arguments = [*getattr(call.node, "args", ()), *(k.value for k in getattr(call.node, "keywords", ()))][:1]
    pending = [v for a in arguments for d in syntax.within(a, ast.Dict) for v in d.values] or arguments
    store = None
    for _ in range(4):  # through variables that only copy another
        found = next(filter(None, (valueflow.last_assignment(node) for node in pending)), None)
        if found is None:
            break
        store, pending = found, [found.value]
    return store


def _is_read_between(store: ast.Assign, use: CallSite | None) -> bool:
    return use is not None and any(
        read not in ast.walk(use.node) for read in valueflow.reads_of(store.targets[0])
    )
