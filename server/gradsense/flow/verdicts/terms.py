"""Gradients lost in one term or along one route of a loss, while every parameter still gets some."""

from collections.abc import Iterator

from gradsense.flow.graph import OPAQUE, CutPoint, Node, ancestors
from gradsense.flow.library.operations import OPERATIONS, REDUCTIONS
from gradsense.flow.log import LoggedBackward
from gradsense.flow.run import Run
from gradsense.flow.values import Data
from gradsense.flow.verdicts.blame import ACCIDENT, DELIBERATE, FROZEN, Suspect, likeliest, report, suspects
from gradsense.flow.verdicts.usage import Usage

SUMS = frozenset({"add", "sub", "stack", "cat", "outputs"})
SUMMING_UP = REDUCTIONS | {"cosine_similarity", "pairwise_distance"}
LINEAR = SUMS | {"neg", "sum", "mean", "clone", "join", "squeeze", "unsqueeze", "view", "reshape", "copy"}


def judge(run: Run, usage: Usage, backward: LoggedBackward) -> None:
    useful = (usage.consumed.get(backward) or backward.reached) | run.log.surrendered
    if useful & backward.reached:
        for term, averaged in _terms(backward.root, useful | OPAQUE):
            _judge_term(run, backward, term, averaged, useful)
    for cut in run.cuts_in(backward.root.cuts):
        if cut.explained:
            continue
        if (
            cut.how == "sample"
            and cut.reparameterisable
            and cut.lost & backward.reached & useful & ~usage.inputs
        ):
            _judge_sample(run, backward, cut)
        elif cut.how == "constant-gradient" and (
            cut.hidden_by or cut.lost & (useful | backward.reached & OPAQUE)
        ):
            _judge_gradient(run, usage, backward, cut)
        elif cut.how.endswith(("-write", "-assign")) and cut.site.recurs and _is_drawn_to_train(cut):
            run.log.explained |= backward.reached & usage.written
            report(run, Suspect(cut, cut.source, ""), "path", cut.lost, backward.site)
        elif cut.hidden_by or cut.target:
            _judge_rebuilt_value(run, usage, backward, cut)


def _is_drawn_to_train(cut: CutPoint) -> bool:
    """Weights that are drawn with `rsample`, whose only use is to pass a gradient."""
    return any(node.op == "rsample" for node in ancestors(cut.source, lambda child, _: child.condition))


def _carrying(node: Node) -> list[Node]:
    """The parents that a sum or a product by a constant hands its gradient to."""
    if node.op in LINEAR:
        return list(node.parents)
    if node.op in ("mul", "div"):
        live = [parent for parent in node.parents if parent.live > OPAQUE or parent.sure]
        live = live or [parent for parent in node.parents if parent.cuts] or list(node.parents)
        return live if len(live) == 1 else []
    return []


def _has_setting(node: Node) -> bool:
    """A product by a bare unknown, such as `args.weight`."""
    return node.op == "mul" and any(
        type(o) is Data and o.kind == "unknown" and not o.node.parents for o in node.operands
    )


def _terms(root: Node, useful: int) -> Iterator[tuple[Node, bool]]:
    """The summands that train nothing useful, and whether each is still to be averaged."""
    seen = {root}
    stack = [(root, False)]
    while stack:
        node, averaged = stack.pop()
        for parent in _carrying(node):
            if parent.cuts and parent not in seen:
                seen.add(parent)
                inside = averaged or (
                    node.op in REDUCTIONS and not all(p.op == "stack" for p in node.parents)
                )
                if parent.live & useful:
                    stack.append((parent, inside))
                elif (node.op in SUMS and node.op != "outputs") or (node is not root and _has_setting(node)):
                    yield parent, inside


def _is_reduced(term: Node, before_the_cut: bool = True) -> bool:
    """A loss term sums up a tensor; an offset added to one does not."""

    def follow(child: Node, parent: Node) -> bool:
        if child.cut and not before_the_cut:
            return False
        return (
            child.op in ("cut", "no-grad", "mul", "div", "sqrt", "pow", "abs", "leaf") or child.op in LINEAR
        )

    return any(node.op in SUMMING_UP or node.reduces for node in ancestors(term, follow))


def _judge_term(run: Run, backward: LoggedBackward, term: Node, averaged: bool, useful: int) -> None:
    lost = useful & (backward.reached | ~OPAQUE)
    found = [s for s in suspects(term, lost) if s.rank != FROZEN and s.aside != "target"]
    if any(
        s.cut.explained or (s.rank == ACCIDENT and s.cut.lost & run.log.explained & ~backward.reached)
        for s in found
    ):
        return  # with that cut mended the term trains, and its other factors may well be constants
    if run.log.kind == "program" and backward.reached > OPAQUE:
        found = [s for s in found if s.cut.lost > OPAQUE]  # beside known weights, the unknown is data
    found = [s for s in found if s.cut.lost & backward.reached & ~OPAQUE] or found  # the others are anchors
    this_step = backward.site.loops
    found = [s for s in found if s.cut.site.loops[: len(this_step)] == this_step] or found  # or snapshots
    is_number = not backward.assumed and any(suspect.cut.how in ("number", "math") for suspect in found)
    if not found or not (is_number or _is_reduced(term)):
        return
    for suspect in likeliest(found):
        is_value_of_the_loss = suspect.cut.source in backward.came_from and not _is_reduced(
            term, before_the_cut=False
        )
        if suspect.rank == ACCIDENT or suspect.cut.how == "constant-gradient":
            deliberate = averaged and _only_centres(suspect, backward)
        else:
            # `loss - loss.detach()` and baselines; and a model's output need not be a loss at all.
            is_offset = averaged and suspect.rank == DELIBERATE and not _was_built_to_train(suspect.cut)
            deliberate = is_value_of_the_loss or backward.assumed or is_offset
        if not deliberate and not _is_spent(suspect.cut) and (suspect.recurs or not backward.site.loops):
            report(run, suspect, "term", lost, backward.site, sure=suspect.rank != DELIBERATE)


def _was_built_to_train(cut: CutPoint) -> bool:
    """It comes from a derivative with create_graph, which has no other use."""
    own = ancestors(cut.source, lambda child, parent: parent.live and not child.is_model)
    return any(node.op == "gradient" and node.sure for node in own)


def _is_spent(cut: CutPoint) -> bool:
    """A running total that has had its own backward, and is only carried along."""
    return cut.how == "detach" and any(backward.root is cut.source for backward in cut.source.passes)


def _only_centres(suspect: Suspect, backward: LoggedBackward) -> bool:
    source = suspect.cut.source
    return source in backward.came_from or any(parent in backward.came_from for parent in source.parents)


def _node_of(root: Node, cut: CutPoint, blocked: frozenset[str], through_models: bool) -> Node | None:
    def follow(child: Node, parent: Node) -> bool:
        if not parent.cuts & cut.bit or (not through_models and child.is_model):
            return False
        if cut.of_input and _weighs(child, cut):
            return False
        if parent.cut is cut:  # unless an option chooses between the cut and the same with a gradient
            return not (child.condition and child.live)
        return parent.op not in blocked

    return next((node for node in ancestors(root, follow) if node.cut is cut), None)


def _weighs(node: Node, gradient: CutPoint) -> bool:
    """The gradient is the constant factor of something that trains, or the target of another model."""
    others = [other for other in node.parents if other.sure and not other.cuts & gradient.bit]
    is_target = node.op == "sub" and any(not other.live & gradient.lost for other in others)
    return is_target or (node.op in ("mul", "dot", "einsum") and bool(others))


INDIRECT = frozenset({"cut", "no-grad", "unknown", "target", "selector", "log_prob"})


def _judge_sample(run: Run, backward: LoggedBackward, cut: CutPoint) -> None:
    """A sample feeds a model whose loss trains the sampler too, and nothing makes up for the cut."""
    scores = [node for node in run.log.scores if node.cuts & cut.bit]
    added = set(
        ancestors(backward.root, lambda child, parent: parent in _carrying(child) and _is_plain_factor(child))
    )
    if any(score not in added for score in scores):
        return  # a score-function estimator
    for layer in ancestors(
        backward.root, lambda child, parent: parent.cuts & cut.bit and parent.op not in INDIRECT
    ):
        if layer.is_model and (node := _node_of(layer, cut, INDIRECT, through_models=True)):
            report(run, Suspect(cut, node, ""), "path", cut.lost, backward.site, sure=False)
            return


def _is_plain_factor(node: Node) -> bool:
    return node.op != "mul" or not all(
        type(operand) is Data and operand.is_tensor for operand in node.operands
    )


def _judge_gradient(run: Run, usage: Usage, backward: LoggedBackward, cut: CutPoint) -> None:
    inner = cut.backward
    if (
        inner is None
        or inner.site.loops[: len(backward.site.loops)] != backward.site.loops[: len(inner.site.loops)]
    ):
        return
    if cut.of_input and (backward.scalar or not backward.assumed):
        # The derivative of a model is itself in the loss, not just used to move an input.
        rebuilt = {"overwritten"} if _is_marked_gradient(run, cut) else {"leaf", "overwritten"}
        node = _node_of(backward.root, cut, INDIRECT | rebuilt, through_models=False)
    elif inner.retains and not inner.accumulates and not _is_used_again(run, inner):
        # retain_graph buys nothing here, so create_graph was meant.
        node = _node_of(backward.root, cut, INDIRECT, through_models=True)
    else:
        return
    if node:
        report(run, Suspect(cut, node, ""), "path", cut.lost, backward.site)


def _is_marked_gradient(run: Run, cut: CutPoint) -> bool:
    """`x.grad.requires_grad = True`, as against a new input that is made from a gradient."""
    return any(leaf.site is cut.hidden_by and leaf.data.optional for leaf in run.leaves_in(run.log.rewrapped))


def _is_used_again(run: Run, backward: LoggedBackward) -> bool:
    return any(first is backward for first, _ in run.log.revisits)


def _judge_rebuilt_value(run: Run, usage: Usage, backward: LoggedBackward, cut: CutPoint) -> None:
    """A value is moved into a new tensor which is then trained on, as if it still had its history."""
    marked = cut.hidden_by is not None and any(
        leaf.site is cut.hidden_by and not leaf.bit & usage.cared_for
        for leaf in run.leaves_in(backward.reached)
    )
    if cut.how in ("data-write", "data-assign"):
        fresh = cut.target is not None and cut.target.recurs
        wanted = (marked and (fresh or not backward.assumed)) or (fresh and cut.lost > OPAQUE)
    else:
        behind = ancestors(cut.source, lambda _, parent: parent.live)
        is_computed = cut.lost > OPAQUE and any(n.op in OPERATIONS and n.op != "clone" for n in behind)
        wanted = marked and backward.assumed and cut.site.recurs and is_computed
    if wanted:
        node = _node_of(backward.root, cut, INDIRECT - {"cut", "unknown"}, through_models=True)
        if node:
            report(run, Suspect(cut, node, ""), "path", cut.lost & ~usage.inputs, backward.site, sure=marked)
