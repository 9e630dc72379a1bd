"""Operations that pass on a value but not its gradient."""

import ast
from collections.abc import Sequence

from gradsense.flow.choices import settle
from gradsense.flow.graph import CONSTANT, OPAQUE, Loss, Node, blend
from gradsense.flow.library import exits, tensors
from gradsense.flow.places import Site, callee_name
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Data, Kind, Value
from gradsense.source.text import Located

COPYING_CUTS = ("numpy", "number", "constructor", "rewrap")


def sever(run: Run, how: Loss, inputs: Sequence[Data], where: Located, site: Site | None = None) -> Node:
    """The node behind a cut. An object of unknown class that nothing computed is not taken for a tensor."""
    parents = [
        node
        for data in inputs
        if (node := tensors.node_of(run, data)).cuts
        or node.live > OPAQUE
        or (node.live and (data.is_tensor or node.parents))
    ]
    if not parents:
        return CONSTANT
    site = site or run.here(where)
    source = parents[0] if len(parents) == 1 else blend(parents)
    node = Node("cut", (source,), 0, source.cuts, False)
    node.site = site
    if source.live:
        node.cut = run.new_cut(how, site, source)
        node.cut.of_tensor = how not in COPYING_CUTS or any(data.is_tensor for data in inputs)
        node.cut.in_metric = run.mode.enabled is False and run.mode.how == "decorator"
        node.cuts |= node.cut.bit
    elif how in COPYING_CUTS:
        _take_over_detach(run, node, how, site)
    return node


def _take_over_detach(run: Run, node: Node, how: Loss, site: Site) -> None:
    """Makes one cut of `t.detach().numpy()`, where the detach is only there because torch demands it."""
    earlier = node.parents[0]
    while earlier.op == "clone":
        earlier = earlier.parents[0]
    cut = earlier.cut
    if (
        cut
        and cut.how in ("detach", "data-read")
        and cut.site.statement is site.statement
        and how != "rewrap"
    ):
        node.cut = run.new_cut(how, site, cut.source)
        node.cuts = node.cuts & ~cut.bit | node.cut.bit
        node.parents = earlier.parents
    elif how != "rewrap":
        node.op = "copy"  # no new cut, and no sign of one being wanted


def detach(run: Run, data: Data, where: ast.expr, how: Loss = "detach") -> Data:
    return tensors.alias(run, data, sever(run, how, [data], where))


def leave_torch(run: Run, call: Call, how: Loss, kind: Kind) -> Data:
    inputs = tensors.inputs_of(run, call.everything)
    if how == "numpy":
        exits.note(run, inputs, call.node)
    if any(data.is_tensor or data.node.live for data in inputs):
        node = sever(run, how, inputs, call.node)
    else:
        node = tensors.derive(run, callee_name(call.node), [data.node for data in inputs], call.node)
    result = Data(kind, node, run.guard)
    result.scalar = kind == "plain"
    return result


def discrete(run: Run, how: Loss, operands: Sequence[Value], where: ast.expr, integral: bool = True) -> Data:
    inputs = tensors.inputs_of(run, operands)
    data = tensors.make(run, tensors.kind_of(inputs), sever(run, how, inputs, where))
    data.integral = integral
    return data


def comparison(run: Run, operands: list[Value], where: ast.expr) -> Data:
    mask = discrete(run, "discrete", operands, where)
    for subject, bound in (operands, operands[::-1]):
        if type(subject) is Data and subject.is_tensor and not (type(bound) is Data and bound.is_tensor):
            inner = settle(run, subject.node.operands[0]) if subject.node.op == "abs" else subject
            mask.tests_for_zero = tensors.is_small(run, bound)
            mask.tested = inner if type(inner) is Data else subject
    return mask


def is_zeros(value: Value) -> bool:
    node = value.made.node if type(value) is Data and value.made else None
    return type(node) is ast.Call and "zeros" in callee_name(node)
