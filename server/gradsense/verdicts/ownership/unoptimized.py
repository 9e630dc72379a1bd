"""Parameters that get a gradient ahead of a step, though no optimizer holds them."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from gradsense.facts.parameters import Unoptimized
from gradsense.findings import Span
from gradsense.trace import Optimizer, Parameter, Trace
from gradsense.trace.freezes import Thaw
from gradsense.trace.modules import Placement
from gradsense.verdicts.claims import Claim, Explained, Item, claim, labels
from gradsense.verdicts.ownership import holding


class _Cause(NamedTuple):
    why: Literal["left-out", "wrong-model", "replaced", "unfrozen"]
    site: Span
    optimizer: Optimizer
    change: Item | None = None  # what came too late for it


def unheld(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Reports parameters in no optimizer: one claim for each cause, and each part of a model to add."""
    neglected = holding.neglected(trace, explained)
    if not neglected or any(optimizer.may_hold_more for optimizer in trace.optimizers):
        return
    holdings = _Holdings(trace, explained)
    groups: dict[tuple[str, Span, int | None, int | None], tuple[_Cause, list[int]]] = {}
    for index, parameter in neglected.items():
        if cause := holdings.cause(index, parameter):
            module = holdings.missing_part(parameter)
            key = cause.why, cause.site, module, index if module is None and cause.why != "replaced" else None
            groups.setdefault(key, (cause, []))[1].append(index)
    for (_, _, module, _), ((why, site, optimizer, change), indices) in groups.items():
        wanted = (module, indices[0] if module is None else None)
        owner = next((text for text, *meant in optimizer.references if tuple(meant) == wanted), "")
        fact = Unoptimized(site, why, labels(trace, indices), optimizer.site, owner, module is not None)
        rests_on = [optimizer, change or optimizer, *(trace.parameters[index] for index in indices)]
        starved = optimizer.parameters if holding.is_idle(trace, optimizer, explained) else ()
        yield claim(trace, fact, holding.unstepped(trace, indices), rests_on, parameters=(*indices, *starved))


class _Holdings:
    """The optimizers of one trace, looked up by parameter and by module."""

    def __init__(self, trace: Trace, explained: Explained) -> None:
        self._trace = trace
        self._lineage = cache(lambda module: holding.lineage(trace, module))
        self._placed = {i: placement for placement in trace.placements for i in placement.parameters}
        self._thawed = {i: thaw for thaw in trace.thaws for i in thaw.parameters}
        self._stepping: dict[int, Optimizer] = {}  # by each parameter whose gradient its steps follow
        self._idle: dict[int, Optimizer] = {}  # likewise
        self._optimizer_by_parameter: dict[int, Optimizer] = {}
        self._within: dict[int, dict[int, Parameter]] = {}  # by module: the parameters in it that are held
        working = (optimizer for optimizer in holding.working(trace) if optimizer.site)
        # One that gets nothing from the backward before its step is the likeliest to be wrong.
        for optimizer in sorted(working, key=holding.misses_its_backward, reverse=True):
            self._stepping = dict.fromkeys(optimizer.follows, optimizer) | self._stepping
            if holding.is_idle(trace, optimizer, explained):
                self._idle = dict.fromkeys(optimizer.follows, optimizer) | self._idle
            self._optimizer_by_parameter |= dict.fromkeys(optimizer.parameters, optimizer)
        for index in self._optimizer_by_parameter:
            for module in self._lineage(trace.parameters[index].owner):
                self._within.setdefault(module, {})[index] = trace.parameters[index]

    def missing_part(self, parameter: Parameter) -> int | None:
        """The largest module around a parameter of which nothing is held."""
        return next((m for m in reversed(self._lineage(parameter.owner)) if m not in self._within), None)

    def cause(self, index: int, parameter: Parameter) -> _Cause | None:
        """Why no optimizer holds this parameter. None where leaving it untrained may be the intent."""
        placement, thaw, made = self._placed.get(index), self._thawed.get(index), parameter.creation
        if index not in self._stepping or (placement and placement.slot not in ("member", "variable")):
            return None
        if made.origin == "computed" and made.in_forward:
            return None  # fast weights
        own, idle = self._optimizer_of_model(parameter, placement), self._idle.get(index)
        if idle and idle.empty_steps < idle.steps and made.moment < idle.moment:
            idle = None  # one that once worked is left behind only by what is made after it
        optimizer = own or idle or self._stepping[index]
        assert optimizer.site
        late = self._late_change(optimizer, placement, thaw if parameter.kind == "parameter" else None)
        if late and late.why == "replaced" and (own or idle or (placement and placement.basis.is_assumed)):
            return late
        if not holding.is_lasting(self._trace, parameter) or not self._is_weight(parameter):
            return None
        if late and (own or idle):
            return late
        if idle and idle.site:
            if idle.empty_steps < idle.steps and made.callee == "deepcopy" and made.site:
                return _Cause("replaced", made.site, idle)
            return _Cause("wrong-model", idle.site, idle)
        if self._is_forgotten(parameter):
            return late or _Cause("left-out", optimizer.site, optimizer)
        return None

    def _held_of_same_model(self, parameter: Parameter) -> dict[int, Parameter]:
        """What the optimizers hold of its model."""
        modules = self._lineage(parameter.owner)
        return self._within.get(modules[-1], {}) if modules else {}

    def _optimizer_of_model(self, parameter: Parameter, placement: Placement | None) -> Optimizer | None:
        """The optimizer that holds the rest of the parameter's model, or what its variable used to mean."""
        for index in placement.predecessors if placement else ():
            holder = self._optimizer_by_parameter.get(index)
            if holder and self._trace.parameters[index].gradient.calls < holder.steps:
                return holder
        return next(
            (self._optimizer_by_parameter[index] for index in reversed(self._held_of_same_model(parameter))),
            None,
        )

    @staticmethod
    def _late_change(optimizer: Optimizer, placement: Placement | None, thaw: Thaw | None) -> _Cause | None:
        if placement and placement.moment > optimizer.moment:
            return _Cause("replaced", placement.site, optimizer, placement)
        if thaw and thaw.moment > optimizer.moment:
            return _Cause("unfrozen", thaw.site, optimizer, thaw)
        return None

    @staticmethod
    def _is_weight(parameter: Parameter) -> bool:
        """Whether a leaf is to be learnt: a Parameter, a single number, or a tensor that no layer takes."""
        # A plain tensor that requires grad is usually just data, unless it is a temperature or the like.
        return (
            parameter.kind == "parameter" or parameter.is_number or parameter.gradient.through_model is False
        )

    def _is_forgotten(self, parameter: Parameter) -> bool:
        """Whether it is a fresh layer left out by mistake, and no backbone or teacher left out on purpose."""
        trace = self._trace
        if parameter.creation.origin not in ("random", "given") or parameter.is_rewritten:
            return False
        if parameter.gradient.only_as_target or holding.is_in_eval_mode(trace, parameter):
            return False
        if held := self._held_of_same_model(parameter):
            return self._is_forgotten_part(parameter, list(held.values()))
        if parameter.owner is not None and not self._could_have_own_optimizer(parameter):
            return False
        return trace.complete  # or its own optimizer may be yet to come

    def _could_have_own_optimizer(self, parameter: Parameter) -> bool:
        """False if its model only looks at an input that is optimised, or may be a target network."""
        trace = self._trace
        held = [trace.parameters[index] for index in self._optimizer_by_parameter]
        if (
            not self._within
            and any(p.gradient.is_fed for p in held)
            and all(p.kind != "presumed" for p in held)
        ):
            return False  # it is an input that is optimised, through a network that only looks at it
        # Beside a trained model of its class, it may be a target that code out of sight updates.
        kind = trace.modules[self._lineage(parameter.owner)[-1]].kind
        models = (trace.modules[module] for module in self._within if trace.modules[module].parent is None)
        return not (trace.basis.is_assumed and kind and any(model.kind == kind for model in models))

    def _is_forgotten_part(self, parameter: Parameter, held: list[Parameter]) -> bool:
        """Whether it lies within the part of its model that the optimizer was given, or runs after that."""
        # `Adam(model.head.parameters())` says which part is to train: what comes before is a backbone.
        chosen = next(m for m in self._lineage(held[0].owner) if len(self._within[m]) == len(held))
        if chosen in self._lineage(parameter.owner):
            return True
        uses = [other.gradient.first_use for other in held if other.gradient.first_use is not None]
        first_use = parameter.gradient.first_use
        return (
            self._trace.is_whole and first_use is not None and first_use >= min(uses, default=first_use + 1)
        )
