"""Computed tensors that are treated as leaves."""

import ast

from gradsense.facts.parameters import NonLeaf, NothingToTrain, ReboundLeaf
from gradsense.flow.graph import CONSTANT, Leaf, ancestors
from gradsense.flow.library import tensors
from gradsense.flow.library.operations import OPERATIONS
from gradsense.flow.places import Site, span_of
from gradsense.flow.run import Run
from gradsense.flow.values import Data


def origin_of(run: Run, data: Data) -> tuple[Site, Site | None] | None:
    """The operation that certainly made `data` a non-leaf, and the leaf if it was made just before."""
    if data.leaf or data.retains_grad or data.parts:
        return None
    if data.conversion:
        source, site, copies = data.conversion
        if source.leaf is None:
            return origin_of(run, source)
        return (site, source.leaf.site) if copies is not False and source.node.sure else None
    node = tensors.node_of(run, data)
    if not node.sure or node.site is None or node.op == "leaf":
        return None
    origins = list(run.leaves_in(node.live))
    return node.site, origins[0].site if len(origins) == 1 and origins[0].kind != "presumed" and not origins[
        0
    ].layer else None


def check_grad(run: Run, data: Data, site: Site) -> None:
    if data.replaces and data.leaf is None and not data.retains_grad:
        leaf, rebinding = data.replaces
        _report_rebinding(run, data, rebinding, leaf)
        return
    last = run.log.backwards[-1] if run.log.backwards else None
    if last and last.root is CONSTANT and data.made and data.node is CONSTANT:
        run.facts.append(NothingToTrain(data.made.span, (data.name,), False, last.site.span))
    origin = origin_of(run, data)
    if origin is None or not any(backward.accumulates for backward in run.log.backwards):
        return
    if any(leaf.name == data.name for leaf in run.leaves_in(data.node.live & run.log.explained)):
        return  # the rebinding that made it a non-leaf has been reported
    operation, leaf_site = origin
    # `x = torch.ones(requires_grad=True) * 2` was meant as a leaf; an activation was not.
    is_only_reshaped = all(
        node.op in ("leaf", "clone", "join")
        or (node.op in OPERATIONS and OPERATIONS[node.op].effect not in ("compute", "several"))
        for node in ancestors(data.node, lambda _, parent: parent.live)
    )
    has_its_name = data.name == next(run.leaves_in(data.node.live)).name
    meant_as_leaf = leaf_site and (
        leaf_site.statement is operation.statement or has_its_name or is_only_reshaped
    )
    cause = operation if meant_as_leaf else site
    run.facts.append(NonLeaf(cause.span, "grad", data.name, site.span, span_of(leaf_site)))
    run.log.explained |= data.node.live
    data.retains_grad = True  # one finding is enough


def check_flag(run: Run, data: Data, where: ast.expr) -> None:
    origin = None if data.conversion or run.guard != data.born else origin_of(run, data)
    if origin:
        run.facts.append(NonLeaf(run.here(where).span, "flag", data.name, leaf=origin[0].span))
        data.retains_grad = True  # one finding is enough


def _report_rebinding(run: Run, data: Data, site: Site, leaf: Leaf) -> None:
    run.facts.append(ReboundLeaf(site.statement_span, site.text(site.node), leaf.site.span))
    run.log.explained |= leaf.bit
    run.log.rebindings = [rebinding for rebinding in run.log.rebindings if rebinding[0] is not leaf]
    for cut in run.cuts_in(data.node.cuts):
        cut.explained = True
