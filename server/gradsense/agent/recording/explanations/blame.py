"""Picks the cut to blame among several, and states it as a fact."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable

from ..core import syntax
from ..core.leaves import LeafRecord
from ..core.recording import Recording
from ..core.sender import FactMessage, Place
from ..core.sites import CallSite
from ..hooks.cuts import CutRecord

# Where several cuts lie on one path, the first of these is the likeliest mistake.
SUSPICION = (
    *("gradient", "dropped", "hidden", "checkpoint", "data-assign", "data-write", "constructor", "rewrap"),
    *("no-grad-write", "collective", "numpy", "number", "integer-cast", "copy", "data-read", "detach"),
    *("no-grad", "discrete", "sample", "inner"),
)


def likeliest(cuts: Iterable[CutRecord]) -> CutRecord | None:
    candidates = [cut for cut in cuts if cut.kind in SUSPICION]

    def order(cut: CutRecord) -> tuple[int, ...]:
        trains = cut.how == "gradient" or any(leaf.optimizers for leaf in cut.leaves)
        overtaken = any(other.follows & cut.bit for other in candidates if other is not cut)
        own_loss = any(cut.before_step_of in leaf.optimizers for leaf in cut.leaves)  # unlike a GAN's detach
        kind = SUSPICION.index(cut.kind)
        return not trains, not cut.sink, not own_loss, kind, overtaken, -cut.site.last_run

    return min(candidates, key=order, default=None)


def whole_loss(
    run: Recording, cut: CutRecord, backward: CallSite | None, cost: str, measured: str
) -> FactMessage:
    cut.sink = backward
    starved = [
        leaf for leaf in cut.leaves if (leaf.optimizers if run.registry.optimizers else leaf.is_parameter)
    ]
    for leaf in starved:
        leaf.cut, leaf.blamed = cut.site, True
    return fact(run, cut, cost, starved, measured)


def fact(
    run: Recording,
    cut: CutRecord,
    cost: str,
    starved: Collection[LeafRecord],
    measured: str,
    sure: bool = True,
) -> FactMessage:
    names = run.registry.names(starved)
    if cut.fact is not None:
        names_field = "names" if cut.kind == "checkpoint" else "starved"
        return FactMessage(cut.fact.kind, cut.fact.site, measured, **cut.fact.fields, **{names_field: names})
    if cut.switch is not None:
        sites = [site for leaf, site in cut.computed_at.items() if leaf in starved]
        computed_at = next(iter(sites or cut.computed_at.values()), None)
        return cut.switch.fact(measured, starved=names, computed_at=computed_at, backward=cut.sink)
    if cut.how in ("gradient", "inner"):
        raises = cost in ("loss", "derivative")
        return FactMessage(
            "ConstantGradient", cut.site, measured, read=cut.read, sink=cut.sink, raises=raises
        )
    site, how = as_written(cut)
    listed = (cut.how, how) == ("number", "constructor") or cut.listed  # FloatTensor(t) keeps the graph
    places = {"source": cut.source, "sink": cut.sink, "hidden_by": cut.hidden_by, "target": cut.target}
    return FactMessage(
        "Cut", site, measured, how=how, cost=cost, starved=names, sure=sure, listed=listed, **places
    )


def as_written(cut: CutRecord) -> tuple[Place, str]:
    """The mode sees `float` for `math.exp(t)`, and `detach` for `t.detach().numpy()`."""
    node, how = cut.site.node, cut.kind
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
            if not isinstance(outer, ast.Attribute) and not syntax.called(outer):
                break
    return node, how
