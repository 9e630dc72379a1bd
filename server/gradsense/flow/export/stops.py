"""The cuts of a root, as stops of its trace."""

from collections.abc import Iterator

from gradsense.facts.basis import DERIVED
from gradsense.flow.export.numbering import RootNumbering
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import CutPoint, ancestors, union
from gradsense.flow.library.operations import OPERATIONS
from gradsense.flow.library.tensors import computed_at
from gradsense.flow.places import span_of
from gradsense.flow.run import Run
from gradsense.trace import Stop
from gradsense.trace.stops import Detail


def is_write(cut: CutPoint) -> bool:
    return cut.how.endswith(("-write", "-assign"))


def export(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[Stop]:
    """One stop for all the cuts that a place has made."""
    rewrapped = [leaf for leaf in usage.leaves if leaf.rewraps or leaf.written]
    for cuts in numbering.cuts:
        cut, bits, hidden_by = cuts[0], union(c.bit for c in cuts), [c.hidden_by for c in cuts if c.hidden_by]
        into = union(leaf.bit for leaf in rewrapped if leaf.rewraps & bits and leaf.bit & usage.dead_ends)
        into |= union(leaf.bit for leaf in usage.leaves if leaf.site in hidden_by) if hidden_by else 0
        is_made_differentiable, inner = _is_made_differentiable(cut), cut.backward
        if is_write(cut) and is_made_differentiable:
            into |= usage.written & usage.reached
        is_of_weights = cut.how == "copy" and not _is_computed(cut)
        is_retained = inner is not None and inner.retains and not inner.accumulates
        yield Stop(
            cut.site.span,
            cut.how,
            numbering.behind(union(c.lost for c in cuts)),
            DERIVED,
            _detail(cut),
            cuts[-1].site.time,
            numbering.known_stops(union(c.source.cuts for c in cuts)),
            direct=numbering.of(union(c.lost for c in cuts if is_of_weights or _is_of_a_leaf(c))),
            into=numbering.of(into),
            of_activation=_is_of_activation(cuts, bool(into)),
            may_be_data=not any(c.of_tensor for c in cuts),
            is_made_differentiable=is_made_differentiable,
            into_new_tensor=cut.target is not None and cut.target.recurs,
            has_rsample=cut.reparameterisable,
            is_scored=all(c.scored for c in cuts),
            of_input=cut.of_input,
            retains_in_vain=bool(is_retained) and all(first is not inner for first, _ in run.log.revisits),
            source=None if cut.how == "hidden-input" else span_of(computed_at(cut.source)),
            hidden_by=hidden_by[0].span if hidden_by else None,
            target=span_of(cut.target),
            listed=cut.listed,
            read=span_of(cut.read),
            input=cut.input,
        )


def _detail(cut: CutPoint) -> Detail:
    if cut.mode and cut.mode.site:
        return cut.mode.how
    return "never-marked" if cut.never_marked else cut.detail


def _is_of_a_leaf(cut: CutPoint) -> bool:
    return not cut.source.is_activation if cut.how == "data-read" else cut.source.op == "leaf"


def _is_of_activation(cuts: list[CutPoint], makes_leaves: bool) -> bool:
    first = cuts[0]
    if makes_leaves or first.how == "copy":
        return _is_computed(first)
    return any(cut.source.is_activation if cut.how == "detach" else cut.of_activation for cut in cuts)


def _is_computed(cut: CutPoint) -> bool:
    behind = ancestors(cut.source, lambda _, parent: parent.live)
    return any(node.op in OPERATIONS and node.op != "clone" for node in behind)


def _is_made_differentiable(cut: CutPoint) -> bool:
    if is_write(cut):
        return any(node.op == "rsample" for node in ancestors(cut.source, lambda child, _: child.condition))
    own = ancestors(cut.source, lambda child, parent: parent.live and not child.is_model)
    return cut.how == "detach" and any(node.op == "gradient" and node.sure for node in own)
