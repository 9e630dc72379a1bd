"""Leaves that receive gradients which nothing applies, and optimizers that have nothing to apply."""

from __future__ import annotations

from collections.abc import Iterator

from ..core import syntax
from ..core.leaves import LeafRecord, ModuleRecord, OptimizerRecord
from ..core.recording import Recording
from ..core.sender import FactMessage, counted, listing
from ..core.sites import CallSite, constructor_call

_SETTLED = 3


def unregistered(leaf: LeafRecord, measured: str) -> FactMessage | None:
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


def is_neglected(leaf: LeafRecord) -> bool:
    return leaf.nonzero and not (leaf.optimizers or leaf.updated or leaf.used)


def facts(run: Recording, complete: bool) -> Iterator[FactMessage]:
    return _Unoptimized(run, complete).facts()


class _Unoptimized:
    def __init__(self, run: Recording, complete: bool) -> None:
        self._run, self._complete = run, complete
        needed = 1 if complete else _SETTLED
        self._optimizers = [record for record in run.registry.optimizers if record.steps >= needed]
        held = [(leaf, record) for record in self._optimizers for leaf in record.leaves]
        self._by_root = {leaf.root: record for leaf, record in held}
        self._by_variable = {
            leaf.key: record
            for leaf, record in held
            if leaf.key and not leaf.layer and leaf.reached < record.steps
        }

    def facts(self) -> Iterator[FactMessage]:
        if not self._optimizers:
            return
        yield from self._frozen()
        neglected = [leaf for leaf in self._run.registry.leaves if is_neglected(leaf) and not leaf.blamed]
        rebuilt = _rebuilt(neglected)
        for site, leaves in rebuilt.items():
            measured = (
                f"{counted(len({leaf.born for leaf in leaves}), 'new parameter')} got a gradient and no step"
            )
            yield FactMessage("LayerInForward", site, measured, layer=syntax.called(site.node))
        groups: dict[tuple[str, object], list[LeafRecord]] = {}
        for leaf in neglected:
            is_lasting = (
                leaf.reached >= min(2, self._run.backwards) or leaf.installed_at or self._successor_in(leaf)
            )
            if is_lasting and constructor_call(leaf.made) not in rebuilt:
                groups.setdefault(self._cause(leaf), []).append(leaf)
        for (why, place), leaves in groups.items():
            fact = self._fact(why, place, leaves)
            if fact is not None:
                yield fact

    def _frozen(self) -> Iterator[FactMessage]:
        for record in self._optimizers:
            sites = [
                leaf.frozen_at or leaf.note.made for leaf in sorted(record.leaves, key=lambda leaf: leaf.born)
            ]
            always = record.idle_steps >= max(record.steps - 1, _SETTLED)
            if always and any(sites) and not any(leaf.assigned for leaf in record.leaves) and self._complete:
                measured = (
                    f"nothing that the optimizer holds required grad in {counted(record.idle_steps, 'step')}"
                )
                names, frozen = (
                    self._run.registry.names(record.leaves),
                    any(leaf.frozen_at for leaf in record.leaves),
                )
                yield FactMessage(
                    "NothingToTrain", next(filter(None, sites)), measured, names=names, frozen=frozen
                )

    def _cause(self, leaf: LeafRecord) -> tuple[str, object]:
        if leaf.container or (leaf.attribute and not leaf.is_parameter):
            return "unregistered", (leaf.container or leaf.attribute or [None])[0]
        if self._successor_in(leaf) is not None:
            return "replaced", leaf.site
        record = self._optimizer_near(leaf)
        if record is not None and leaf.installed_at and leaf.installed_when > record.born:
            return "replaced", leaf.installed_at
        if record is not None and leaf.marked_at and leaf.marked_when > record.born and leaf.is_parameter:
            return "unfrozen", leaf.marked_at
        return "left-out", leaf.root

    def _successor_in(self, leaf: LeafRecord) -> OptimizerRecord | None:
        """`w = w.clamp(0, 1).detach().requires_grad_()`: the optimizer still holds what `w` used to be."""
        record = self._by_variable.get(leaf.key) if leaf.layer is None else None
        return record if record is not None and leaf.site is not None and leaf.born > record.born else None

    def _optimizer_near(self, leaf: LeafRecord) -> OptimizerRecord | None:
        """The optimizer of the model that this leaf belongs to."""
        return self._by_root.get(leaf.root) if leaf.root else self._successor_in(leaf)

    def _fact(self, why: str, place: object, leaves: list[LeafRecord]) -> FactMessage | None:
        run = self._run
        names = run.registry.names(leaves)
        measured = (
            f"{listing(names)} got gradients in {counted(leaves[0].reached, 'backward call')}, and no step"
        )
        if why == "unregistered":
            return None if _is_set_aside(leaves) else unregistered(leaves[0], measured)
        record = self._optimizer_near(leaves[0])
        if why == "left-out":
            idle = next((h for h in self._optimizers if _is_idle(h)), None)
            if idle is not None and any(leaf.is_parameter and _could_be_meant(leaf, idle) for leaf in leaves):
                why, record = "wrong-model", idle
                made = leaves[0].site
                if idle.deliveries and made and made.calls("deepcopy"):  # of what it had trained
                    why, place = "replaced", made
            else:
                leaves = [leaf for leaf in leaves if leaf.is_parameter or _is_lone_number(leaf)]
                leaves = [leaf for leaf in leaves if not leaf.loaded] if record else leaves
                if not leaves or not self._is_forgotten(leaves, record):
                    return None
                names, record = run.registry.names(leaves), record or self._optimizers[-1]
        assert record is not None
        site = place if isinstance(place, CallSite) else record.site
        owner = _common_layer(leaves)
        expression = record.in_scope.get(owner, "") if owner else leaves[0].key if len(leaves) == 1 else ""
        fields = {"optimizer": record.site, "owner": expression, "owner_is_module": owner is not None}
        return FactMessage("Unoptimized", site, measured, why=why, names=names, **fields)

    def _is_forgotten(self, leaves: list[LeafRecord], near: OptimizerRecord | None) -> bool:
        """Backbones and loss networks are left out on purpose. A layer at its random start is not."""
        if _is_set_aside(leaves) or any(leaf.loaded or (leaf.layer and leaf.layer.loaded) for leaf in leaves):
            return False
        if any(leaf.by_library or leaf.site is None for leaf in leaves):
            return False  # the latter are older than the recording
        if (
            all(any(leaf.fed and not leaf.layer for leaf in h.leaves) for h in self._optimizers)
            and near is None
        ):
            return False  # it is an input that is optimised, through a network that only looks at it
        if near is None:
            return self._complete  # its own optimizer may be yet to come
        # `Adam(model.head.parameters())` says which part is to train, on top of a backbone.
        chosen = _common_layer([leaf for leaf in near.leaves if leaf.root is leaves[0].root])
        if chosen is None or not chosen.path or any(_is_under(leaf, chosen) for leaf in leaves):
            return True
        is_backbone = min(leaf.first_used for leaf in leaves) < min(leaf.first_used for leaf in near.leaves)
        return not is_backbone and self._complete


def _rebuilt(leaves: list[LeafRecord]) -> dict[CallSite, list[LeafRecord]]:
    """Layers made during a forward pass again and again, each of which is differentiated only once."""
    by_site: dict[CallSite, list[LeafRecord]] = {}
    for leaf in leaves:
        site = constructor_call(leaf.made)
        is_new = leaf.is_parameter and not leaf.loaded and not leaf.note.hollow and leaf.reached <= 2
        if site is not None and is_new and leaf.after_backward:
            by_site.setdefault(site, []).append(leaf)
    return {site: made for site, made in by_site.items() if len({leaf.after_backward for leaf in made}) >= 2}


def _is_idle(record: OptimizerRecord) -> bool:
    """Its leaves take no part in the loss, or no longer do."""
    is_empty = record.empty_steps >= min(record.steps, _SETTLED)
    return (
        is_empty and not record.idle_steps and not any(leaf.assigned or leaf.blamed for leaf in record.leaves)
    )


def _is_set_aside(leaves: list[LeafRecord]) -> bool:
    return all(leaf.layer is not None and not leaf.layer.training for leaf in leaves)


def _is_lone_number(leaf: LeafRecord) -> bool:
    """A temperature, say. A larger tensor that requires grad for no reason is usually just data."""
    return leaf.is_number and leaf.reached >= _SETTLED


def _is_under(leaf: LeafRecord, layer: ModuleRecord) -> bool:
    return leaf.layer is not None and (leaf.layer.path + ".").startswith(layer.path + ".")


def _common_layer(leaves: list[LeafRecord]) -> ModuleRecord | None:
    """The innermost module that holds all of these."""
    layer = leaves[0].layer if leaves and all(leaf.layer for leaf in leaves) else None
    while layer is not None and layer.path and not all(_is_under(leaf, layer) for leaf in leaves):
        layer = layer.parent
    return layer


def _could_be_meant(leaf: LeafRecord, idle: OptimizerRecord) -> bool:
    """An optimizer that once worked has been left behind only by what was made after it."""
    return not idle.deliveries or leaf.born > idle.born
