"""The backward calls and stops of a trace, with all that the gradient map shows of them, in plain data."""

from __future__ import annotations

import math
import re
from collections import Counter

from ...counting import SETTLED
from ..core.cuts import CutRecord
from ..core.leaves import WRAPPED, LeafRecord, ModuleRecord, OptimizerRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import span
from ..core.sites import CallSite
from ..measurements.losses import Loss, Losses, TermRecord
from ..measurements.sinks import Sink, Sinks
from ..measurements.terms import Key
from . import statuses
from .backwards import BackwardExport
from .numbering import RunNumbering
from .stops import StopExport

_PARALLEL = ("DistributedDataParallel", "DataParallel")


class RunMapExport:
    def __init__(
        self, run: Recording, losses: Losses, sinks: Sinks, stops: StopExport, numbering: RunNumbering
    ) -> None:
        self._run, self._losses, self._sinks, self._stops = run, losses, sinks, stops
        self._judged = BackwardExport(run, numbering, stops)
        self._numbering, self._numbers = numbering, numbering.shown
        layers, leaves = numbering.layers, numbering.shown
        # `self` names a model only within its own methods.
        models = {
            layer.root: layer.root.type if layer.root.label == "self" else layer.root.label
            for layer in layers
        }
        self._names = _short_names({**models, **{leaf: leaf.key for leaf in leaves if leaf.layer is None}})  # type: ignore[dict-item]
        self._term_counts = losses.term_counts()

    def as_json(self) -> Json:
        merged: dict[object, tuple[CallSite, Loss]] = {}  # of callers with the same terms, the busiest
        unmapped = {caller: list(own.values()) for caller, own in list(self._sinks.by_caller.items())}
        sinks: dict[object, list[Sink]] = {}
        for caller, loss in list(self._losses.by_caller.items()):
            site = caller[0]
            reached = frozenset(leaf for term in list(loss.terms.values()) for leaf in list(term.reached))
            key = site, frozenset(loss.terms), reached, frozenset(h.site for h in list(loss.stepped_by))
            is_replaced = reached and reached.isdisjoint(self._numbers)  # by a later model of the same name
            if loss.terms and not is_replaced and (key not in merged or merged[key][1].calls < loss.calls):
                merged[key] = site, loss
            if key in merged and caller in unmapped:
                sinks.setdefault(key, []).extend(unmapped.pop(caller))
        backwards = [self._backward(site, loss, sinks.get(key, [])) for key, (site, loss) in merged.items()]
        for (site, *_), own in unmapped.items():
            if any(sink.taint | sink.terms for sink in own):
                backwards.append({"site": span(site), "terms": [], **self._judged.backward(site, own, None)})
        backwards += self._judged.disconnected(list(self._run.sender.incidents.values()))
        return {
            "backwards": backwards,
            "steps": list(self._judged.steps()),
            "stops": list(self._stops.export()),
        }

    def address(self, leaf: LeafRecord) -> Json:
        if leaf not in self._numbers:
            return {}
        reason, site = statuses.disuse(leaf)
        model, module = (self._names[leaf.layer.root], _path(leaf.layer)) if leaf.layer else ("", "")
        return {
            "model": model,
            "module": module,
            "name": self._names.get(leaf, leaf.key),
            "disuse": reason,
            "disuse_site": span(site),
        }

    def _backward(self, site: CallSite, loss: Loss, sinks: list[Sink]) -> Json:
        shown = (record for record in list(loss.stepped_by) if not record.leaves.isdisjoint(self._numbers))
        optimizers = dict.fromkeys(map(self._optimizer, shown))
        terms = [
            {**self._term(site, key, term), **self._judged.term(sinks, loss, key[1], term)}
            for key, term in list(loss.terms.items())
        ]
        return {
            "site": span(site),
            "terms": terms,
            "optimizers": list(optimizers),
            **self._judged.backward(site, sinks, loss),
        }

    def _optimizer(self, record: OptimizerRecord) -> int:
        key = self._numbering.optimizer(record)
        return list(self._numbering.optimizers).index(key)

    def _term(self, backward: CallSite, key: Key, term: TermRecord) -> Json:
        stops: dict[LeafRecord, dict[int, None]] = {}
        zeroed: set[LeafRecord] = set()
        for cut in term.stops:
            number = self._stops.number(cut)
            zeroed |= cut.leaves if cut.passes_zeros else set()
            for leaf in term.behind(cut):
                stops.setdefault(leaf, {})[number] = None
        left_out = CutRecord(backward, "inputs", 0)
        left_out.leaves = term.passed_over - term.reached.keys()
        for leaf in left_out.leaves:
            stops.setdefault(leaf, {})[self._stops.number(left_out)] = None
        states = {
            leaf: _state(leaf, term, leaf in zeroed, self._term_counts[leaf] == 1)
            for leaf in list(term.reached)
        }
        sound = {leaf.layer for leaf, state in states.items() if state == "reaches"}
        arrivals = []
        for leaf in (
            leaf for leaf in self._numbers if leaf in states or leaf in stops or leaf in term.frozen
        ):
            state = states.get(leaf) or ("frozen" if leaf in term.frozen else "stopped")
            if state == "reaches" and key[0] in leaf.dead_terms:
                state = "negligible"  # which shows even where the term cannot be measured
            elif state == "negligible" and leaf.layer in sound and statuses.may_be_redundant(leaf):
                state = "reaches"
            samples = term.reached.get(leaf, []) if state != "stopped" else []
            history = [{"step": step, "norm": _number(norm)} for step, norm, _ in samples]
            arrivals.append(
                {
                    "parameter": self._numbers[leaf],
                    "state": state,
                    "stops": list(stops.get(leaf, ())),
                    "frozen_at": span(leaf.frozen_at) if state == "frozen" else None,
                    "norm": history[-1]["norm"] if history else None,
                    "history": history,
                }
            )
        reason = (
            f"no norms, as a second backward could change the run: {term.unmeasured}"
            if term.unmeasured
            else ""
        )
        return {
            "name": key[0],
            "site": span(key[1]),
            "arrivals": arrivals,
            "weight": _weight(term.weight),
            "constant": term.is_constant,
            "basis": {"kind": "observed", "reason": "" if term.is_constant else reason},
        }


def _state(leaf: LeafRecord, term: TermRecord, is_zeroed: bool, is_sole: bool) -> str:
    """The state of a term's arrival at a leaf that its graph reaches.

    `is_sole`: no other term reaches the leaf.
    """
    # Idle batches prove nothing, and nor does the first step of what starts at zero.
    history = term.reached[leaf]
    if history and is_zeroed and not any(sample.norm for sample in history):
        return "stopped"  # as by `round`, which keeps the graph
    if leaf.health.is_waking and not leaf.is_explained and (not history or history[-1].norm):
        return "reaches"
    # The steps measure more often than the samples do, and may have seen an idle expert at work.
    is_idle = is_sole and leaf.health.sound and not any(sample.norm for sample in history[-SETTLED:])
    if history and all(sample.is_faint for sample in history[-SETTLED:]) and not is_idle:
        return "negligible"
    is_gone = leaf.health.has_stopped or leaf.health.is_always_faint
    return "negligible" if is_gone and (history[-1].is_faint if history else leaf.is_explained) else "reaches"


def _number(norm: float) -> float | str:
    """The norm, or its text if it is NaN or infinite, which JSON cannot hold."""
    return norm if math.isfinite(norm) else str(norm)


def _weight(weight: float | None) -> float | None:
    return float(f"{weight:.7g}") if weight is not None and math.isfinite(weight) else None


def _path(layer: ModuleRecord) -> str:
    parts = [part for part in layer.path.split(".") if part not in WRAPPED]
    return ".".join(parts[1:] if layer.root.type in _PARALLEL else parts)


def _short_names(labels: dict[object, str]) -> dict[object, str]:
    """The last part of each label, as `actor` for `self.actor`, if that is unique. Homonyms are numbered."""
    short = {key: re.sub(r"^(\w+\.)+", "", label) for key, label in labels.items()}
    counts = Counter(short.values())
    seen: Counter[str] = Counter()
    names = {}
    for key, name in short.items():
        name = labels[key] if counts[name] > 1 else name
        seen[name] += 1
        names[key] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return names
