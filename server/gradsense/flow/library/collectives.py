"""Collectives, which move numbers between processes and no graph."""

import ast

from gradsense.facts.graph import UnrecordedAllReduce
from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import Node
from gradsense.flow.library import cuts, tensors, unreadable
from gradsense.flow.library.operations import OPERATIONS
from gradsense.flow.log import LoggedBackward
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, External, Handler, Seq, Value

FILLING = (
    *("all_gather", "all_gather_into_tensor", "all_gather_single", "all_to_all", "all_to_all_single"),
    *("reduce_scatter", "reduce_scatter_tensor"),
)
OUTPUTS = ("tensor_list", "output_tensor", "output_tensor_list", "output")
INPUTS = ("tensor", "input_tensor", "input_tensor_list", "input", "input_list")


def _argument(call: Call, position: int, names: tuple[str, ...]) -> Value:
    return next(filter(None, (call.get(position, name) for name in names)), NONE)


def _fill(run: Run, call: Call) -> Value:
    arrived = cuts.sever(run, "collective", tensors.inputs_of(run, [_argument(call, 1, INPUTS)]), call.node)
    for part in tensors.inputs_of(run, [_argument(call, 0, OUTPUTS)]):
        if not part.node.live:
            tensors.set_node(run, part, arrived)
    return run.plain()


def gathered(run: Run, call: Call) -> Value:
    """The `all_gather` of Lightning and Fabric, and Accelerate's `gather`, on several devices."""
    keeps_graph = flag(run, call.get(2, "sync_grads"), None if call.open else False) is not False

    def gather(value: Value) -> Value:
        if type(value) is Seq:
            return run.sequence([gather(settle(run, item)) for item in value.items], value.kind, value.exact)
        if type(value) is not Data or not value.is_tensor:
            return unreadable.harmless(run, call.having(value), "unknown")
        if keeps_graph:
            return tensors.compute(run, "stack", [value], call.node)
        return tensors.make(run, value.kind, cuts.sever(run, "collective", [value], call.node))

    return gather(settle(run, _argument(call, 0, ("data", "tensor", "input_data"))))


def is_gather(owner: Data, name: str, call: Call) -> bool:
    """Whether an installed object's method is one of those. A Trainer holds an `accelerator`."""
    callee = call.node.func if type(call.node) is ast.Call else None
    receiver = getattr(getattr(callee, "value", None), "attr", "") if owner.of_instance else ""
    if name == "all_gather":
        return owner.origin.endswith(".Fabric")
    is_accelerator = owner.origin.endswith(".Accelerator") or receiver == "accelerator"
    return name in ("gather", "gather_for_metrics") and is_accelerator


def _all_reduce(run: Run, call: Call) -> Value:
    """The gradient passes as if the other processes had added constants."""
    total, how = settle(run, call.get(0, "tensor") or NONE), call.get(1, "op")
    adds = how is None or (type(how) is External and how.dotted.endswith((".SUM", ".AVG")))
    if type(total) is Data and total.node.parents and total.node.live and adds and run.mode.enabled:
        site = run.here(call.node)
        node = tensors.derive(run, "add", [total.node], call.node)

        def check(backward: LoggedBackward) -> None:
            if (backward.scalar or not backward.assumed) and _is_statistic(node, backward):
                run.facts.append(UnrecordedAllReduce(site.span, backward.site.span))

        node.hazard = check
        tensors.set_node(run, total, node)
    return run.plain()


def _is_statistic(total: Node, backward: LoggedBackward) -> bool:
    """Whether the total goes into a non-linear part of the loss, and into no layer."""
    # The root is linear in a sum of losses, and a sum of shards feeds a layer.
    route = [total]
    while route[-1] is not backward.root:
        route.append(backward.came_from[route[-1]])
    return not any(node.is_layer for node in route) and any(map(_is_curved, route))


def _is_curved(node: Node) -> bool:
    row = OPERATIONS.get(node.op)
    if row is None:
        return False
    if node.op == "div" or "product" in row.traits:
        return sum(bool(parent.live) for parent in node.parents) > 1
    return "loss" in row.traits or bool({"input", "result"} & set(row.saves.split()))


def _differentiable(run: Run, call: Call) -> Value:
    return unreadable.harmless(run, call, "unknown")


HANDLERS: dict[str, Handler] = {
    **{f"torch.distributed.{name}": _fill for name in FILLING},
    "torch.distributed.all_reduce": _all_reduce,
    **{
        f"torch.distributed.{package}.{name}": _differentiable
        for package in ("nn", "_functional_collectives")
        for name in (*FILLING, "all_reduce")
    },
}
