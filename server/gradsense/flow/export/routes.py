"""How the values of cuts go into a backward, and into its terms."""

from collections.abc import Iterator
from functools import cached_property

from gradsense.flow.cut_routes import CutRoute, nearest_cuts
from gradsense.flow.export import terms
from gradsense.flow.export.numbering import RootNumbering
from gradsense.flow.export.stops import is_write
from gradsense.flow.graph import OPAQUE, CutPoint, Node, ancestors, depends_on, union
from gradsense.flow.library.operations import LOSSES
from gradsense.flow.log import LoggedBackward, LoggedStore
from gradsense.flow.places import repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.values import Data
from gradsense.trace import Route

_INDIRECT = frozenset({"cut", "no-grad", "unknown", "target", "selector", "log_prob"})


class BackwardRoutes:
    """Finds the routes of one backward. It walks the graph only where the answers can matter."""

    def __init__(self, run: Run, numbering: RootNumbering, backward: LoggedBackward) -> None:
        self._run, self._numbering, self._backward = run, numbering, backward
        self._root = backward.root

    def to(self, leaves: int) -> Iterator[Route]:
        """The routes from the nearest stops before these leaves."""
        leaves &= union(cut.lost for cut in self._run.cuts_in(self._root.cuts))
        for found in nearest_cuts(self._root, leaves) if leaves else ():
            yield self._route(found)._replace(has_unused_loss=self._has_unused_loss(found))

    def suspected(self) -> Iterator[Route]:
        """The routes from the cuts whose values we lost track of."""
        for cut in self._run.cuts_in(self._backward.suspects):
            yield self._route(CutRoute(cut, cut.source, "operand", cut.lost))

    def in_term(self, term: Node, leaves: int, other_cuts: int) -> Iterator[Route]:
        """The routes into one term, from the nearest stops before these leaves."""
        passed = self._backward.came_from
        for found in nearest_cuts(term, leaves):
            cut, source = found.cut, found.cut.source
            if cut.how == "detach" and any(backward.root is source for backward in source.passes):
                continue  # a running total that has had its own backward, and is only carried along
            if cut.how == "discrete" and cut.in_metric:
                continue  # an error rate among the losses, which their weighted sum may well leave out
            is_shared = bool(cut.bit & other_cuts)
            yield self._route(found)._replace(
                is_shared=is_shared,
                is_duplicate=(source in passed or (is_shared and cut.how == "detach"))
                and not terms.is_reduced(term, before_the_cut=False),
                is_statistic=source in passed or any(parent in passed for parent in source.parents),
            )

    def followed(self) -> Iterator[Route]:
        """The routes of samples, derivatives, and values that are moved into a new tensor."""
        for cut in self._run.cuts_in(self._root.cuts):
            if cut.how == "constant-gradient":
                yield from self._of_derivative(cut)
            elif cut.how == "sample" and cut.reparameterisable:
                # A model that is fed its own samples trains through their likelihood.
                layers = (n for n in self._leading_to(cut) if n.is_model and not _is_behind(n, cut))
                feeds_layer = any(_comes_from(layer, cut, _INDIRECT) for layer in layers)
                is_direct = feeds_layer or _comes_from(self._root, cut, _INDIRECT)
                yield self._whole(cut)._replace(
                    is_direct=is_direct, feeds_layer=feeds_layer, is_estimated=self._is_estimated(cut)
                )
            elif cut.hidden_by or cut.target or is_write(cut):
                is_direct = _comes_from(self._root, cut, _INDIRECT - {"cut", "unknown"})
                yield self._whole(cut)._replace(is_direct=is_direct)
            elif cut.how == "math":
                yield self._whole(cut)._replace(is_direct=_comes_from(self._root, cut, _INDIRECT))

    def _route(self, found: CutRoute) -> Route:
        cut, first = found.cut, found.node.site or found.cut.site
        computed_at = first.span if found.node.op == "no-grad" else None
        if cut.detail == "in-function":
            computed_at = first.seen_from(self._backward.site).statement_span
        behind, loops = self._numbering.behind(found.lost), self._backward.site.loops
        is_earlier = cut.site.loops[: len(loops)] != loops
        return Route(self._numbering.stop(cut), behind, found.role, found.recurs, computed_at, is_earlier)

    def _whole(self, cut: CutPoint) -> Route:
        return Route(self._numbering.stop(cut), (), "operand", cut.site.recurs)

    def _leading_to(self, cut: CutPoint) -> Iterator[Node]:
        return ancestors(self._root, lambda _, parent: parent.cuts & cut.bit and parent.op not in _INDIRECT)

    def _has_unused_loss(self, found: CutRoute) -> bool:
        return found.lost > OPAQUE and any(
            store.node.live & found.lost
            and repeating_loop(store.site.loops, found.cut.site.loops) is None
            and not depends_on(found.cut.source, store.node)
            for store in self._unused_losses
        )

    @cached_property
    def _unused_losses(self) -> list[LoggedStore]:
        return [store for store in self._run.log.stores if store.node.op in LOSSES and not store.node.passes]

    def _is_estimated(self, sample: CutPoint) -> bool:
        """Whether the sample's `log_prob` is used other than as a summand of the loss."""
        scores = [node for node in self._run.log.scores if node.cuts & sample.bit]
        added = ancestors(
            self._root, lambda child, parent: parent in terms.carrying(child) and _scales(child)
        )
        return bool(scores) and not set(added).issuperset(scores)

    def _of_derivative(self, cut: CutPoint) -> Iterator[Route]:
        backward, inner = self._backward, cut.backward
        if inner is None or any(a != b for a, b in zip(inner.site.loops, backward.site.loops, strict=False)):
            return  # it is from another step
        is_penalised = is_direct = False
        if cut.of_input and (backward.scalar or not backward.assumed):
            # `x.grad.requires_grad = True` marks the derivative itself. Any other leaf is a new input.
            leaves = self._run.leaves_in(self._run.log.rewrapped)
            is_marked = any(leaf.site is cut.hidden_by and leaf.data.optional for leaf in leaves)
            blocked = _INDIRECT | ({"overwritten"} if is_marked else {"leaf", "overwritten"})
            is_penalised = _comes_from(self._root, cut, blocked, through_models=False)
        elif inner.retains:
            is_direct = _comes_from(self._root, cut, _INDIRECT)
        if is_penalised or is_direct:
            yield self._whole(cut)._replace(is_penalised=is_penalised, is_direct=is_direct)


def _is_behind(layer: Node, cut: CutPoint) -> bool:
    """Whether the layer's own weights are among those that the cut's value comes from."""
    weights = union(parent.live for parent in layer.parents if not parent.is_activation)
    return weights > OPAQUE and not weights & ~cut.lost


def _scales(node: Node) -> bool:
    """False for a product of two tensors."""
    return node.op != "mul" or not all(type(one) is Data and one.is_tensor for one in node.operands)


def _comes_from(root: Node, cut: CutPoint, blocked: frozenset[str], through_models: bool = True) -> bool:
    """Whether the cut's value reaches `root` through none of the `blocked` operations."""
    # What weighs something that trains also weighs the constant which that is compared with.
    products = ancestors(root, lambda _, parent: parent.cuts & cut.bit) if cut.of_input else ()
    weights = {one for n in products if n.op == "mul" and _is_weight_or_target(n, cut) for one in n.parents}

    def follow(child: Node, parent: Node) -> bool:
        if not parent.cuts & cut.bit or (not through_models and child.is_model):
            return False
        if cut.of_input and (_is_weight_or_target(child, cut) or (child.op == "mul" and parent in weights)):
            return False
        if parent.cut is cut:  # unless an option chooses between the cut and the same with a gradient
            return not (child.condition and child.live)
        return parent.op not in blocked

    return any(node.cut is cut for node in ancestors(root, follow))


def _is_weight_or_target(node: Node, gradient: CutPoint) -> bool:
    """Whether the gradient is the constant factor of something that trains, or another model's target."""
    others = [other for other in node.parents if other.sure and not other.cuts & gradient.bit]
    is_target = node.op == "sub" and any(not other.live & gradient.lost for other in others)
    return is_target or (node.op in ("mul", "dot", "einsum") and bool(others))
