"""The cuts of a run, as stops of its trace, and the routes from them to a loss."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from ...counting import SETTLED
from ..core import syntax
from ..core.cuts import CutRecord, Cuts, is_running_average, is_straight_through
from ..core.leaves import LeafRecord
from ..core.listener import Json
from ..core.recording import Recording
from ..core.sender import Place, plain, span
from .numbering import RunNumbering

_HOW = {
    "gradient": "constant-gradient",
    "inner": "constant-gradient",
    "hidden": "hidden-input",
    "checkpoint": "hidden-input",
    "dropped": "none-returned",
}


class StopExport:
    """Exports stops and routes. A stop gets its position when a route or an arrival first refers to it."""

    def __init__(self, run: Recording, cuts: Cuts, numbering: RunNumbering) -> None:
        self._run, self._cuts, self._numbering = run, cuts, numbering
        self._numbers: dict[tuple[Place, str], int] = {}
        self._records: dict[int, dict[CutRecord, None]] = {}

    def number(self, cut: CutRecord) -> int:
        number = self._numbers.setdefault(_key(cut), len(self._numbers))
        self._records.setdefault(number, {})[cut] = None
        return number

    def parameters(self, leaves: Iterable[LeafRecord]) -> list[int]:
        """The positions of these leaves, without inputs whose gradient nobody wants."""
        # A run may make any number of those.
        return self._numbering.of(
            leaf
            for leaf in list(leaves)
            if leaf.is_parameter or leaf.optimizers or leaf.missed or leaf in self._numbering.leaves
        )

    def among(self, taint: int) -> list[CutRecord]:
        return self._cuts.stops_among(taint)

    def route(self, cut: CutRecord, behind: Iterable[LeafRecord] | None = None, **seen: object) -> Json:
        run, leaves = self._run, set(cut.leaves if behind is None else behind)
        uses = [(leaf, site) for leaf, site in list(cut.computed_at.items()) if leaf and leaf in leaves]
        # One block may run a teacher before the model that is meant to learn.
        uses.sort(key=lambda use: (not (use[0].optimizers or use[0].missed), use[0].fed))
        sites = [site for _, site in uses]
        is_once = cut.site.last_run < run.first_backward and run.backwards >= SETTLED
        return {
            "stop": self.number(cut),
            "behind": self.parameters(leaves),
            "role": "target" if cut.as_target and not cut.as_prediction else "unknown",
            "recurs": not is_once or cut.kind in ("gradient", "inner", "dropped"),
            "computed_at": span(next(iter(sites or list(cut.computed_at.values())), None)),
            "is_estimated": cut.scored,
            **seen,
        }

    def route_in_term(
        self, cut: CutRecord, behind: Iterable[LeafRecord], is_shared: bool, is_bare: bool = False
    ) -> Json:
        return self.route(
            cut,
            behind,
            is_shared=is_shared,
            is_duplicate=is_straight_through(cut) or (is_bare and is_shared and cut.kind == "detach"),
            is_from_earlier_step=is_running_average(cut),
        )

    def outside_graphs(self) -> list[Json]:
        """Routes that no value shows: through a branch or a size, or through the backward of a Function."""
        return [
            self.route(cut, role="operand" if cut.kind == "dropped" else "condition")
            for cut in self._cuts
            if cut.leaves and (cut.kind == "dropped" or (cut.steers and not cut.sink))
        ]

    def export(self) -> Iterator[Json]:
        for (place, how), number in self._numbers.items():
            cuts = list(self._records[number])
            cut, bits, follows = cuts[0], 0, 0
            for one in cuts:
                bits, follows = bits | one.bit, follows | one.follows
            into = [cut.new_leaf] if cut.new_leaf else []
            if cut.into_leaves and cut.of_activation:
                into += [leaf for leaf in list(self._run.registry.leaves) if leaf.note.taint & bits]
            earlier = (self._numbers.get(_key(other)) for other in self.among(follows))
            fields = {
                "detail": cut.switch.place()[1] if cut.switch else "",
                "moment": cut.site.last_run,
                "follows": [other for other in earlier if other is not None],
                "behind": self.parameters({leaf for one in cuts for leaf in list(one.leaves)}),
                "direct": self.parameters(cut.own),
                "into": self._numbering.of(set(into)),
                "of_activation": cut.of_activation,
                "passes_zeros": cut.passes_zeros,
                "has_rsample": cut.has_rsample,
                "is_made_differentiable": any(c.kind == "higher" for c in self._cuts.among(follows))
                if how == "detach"
                else how.endswith(("-write", "-assign")) and _is_drawn_by_rsample(cut),
                "of_input": any(one.of_input for one in cuts),
                "retains_in_vain": any(one.retains_in_vain for one in cuts),
                "source": cut.source,
                "hidden_by": cut.hidden_by,
                "target": cut.target,
                "listed": (cut.how, how) == ("number", "constructor") or cut.listed,  # as `FloatTensor([t])`
                "read": next((one.read for one in cuts if one.read), None),
                **cut.details,
                "site": place,
                "how": how,
            }
            yield {name: plain(value) for name, value in fields.items()}


def _is_drawn_by_rsample(cut: CutRecord) -> bool:
    return cut.source is not None and syntax.called(cut.source.node) == "rsample"


def _is_conversion_of(call: ast.AST, value: ast.AST) -> bool:
    """Nothing is computed in between, as in `value.cpu().item()`."""
    inner = syntax.receiver(call)
    return inner is value or (syntax.called(inner) == "cpu" and _is_conversion_of(inner, value))


def _key(cut: CutRecord) -> tuple[Place, str]:
    """The place and kind as written. The mode sees `float` for `math.exp`, and `detach` before `numpy`."""
    node, how = cut.site.node, cut.kind
    if cut.switch:
        return cut.switch.place()[0], "no-grad"
    if how == "number" and isinstance(node, ast.Call):
        name = syntax.called(node)
        if name.endswith("Tensor"):
            return node, "constructor"
        if name not in ("item", "tolist", "float", "int", "complex"):
            return node, "numpy" if ast.unparse(node.func).startswith(("np.", "numpy.")) else "math"
    if how in ("detach", "data-read"):
        for outer in syntax.lineage(syntax.parent(node)):
            if syntax.called(outer) == "numpy":
                return outer, "numpy"
            if syntax.called(outer) in ("item", "tolist") and _is_conversion_of(outer, node):
                return outer, "number"
            if not isinstance(outer, ast.Attribute) and not syntax.called(outer):
                break
    return cut.details.get("site") or node, _HOW.get(how, how)
