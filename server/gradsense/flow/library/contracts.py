"""The gradients that a custom Function's `backward` must take and return."""

import ast

from gradsense.facts.functions import (
    GradientCount,
    MisplacedGradient,
    UpstreamMisused,
)
from gradsense.flow.choices import settle
from gradsense.flow.graph import Node
from gradsense.flow.library import cuts, tensors
from gradsense.flow.library.application import Application, is_no_tensor
from gradsense.flow.library.operations import having
from gradsense.flow.places import Frame, Site, callee_name
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Data, Function, Seq, Value

PRODUCTS = having("product")


def check_upstream_count(run: Run, backward: Function, result: Value) -> None:
    """Reports a `backward` that does not take one gradient for each output, tensor or not."""
    arguments = backward.node.args
    is_tuple = type(result) is Seq and result.kind == "tuple" and result.exact
    if arguments.vararg or not (is_tuple or (type(result) is Data and result.kind == "tensor")):
        return
    outputs = len(result.items) if type(result) is Seq else 1
    most = len(arguments.posonlyargs + arguments.args) - 1
    if not most - len(arguments.defaults) <= outputs <= most:
        span = backward.scope.source.span(backward.node)
        run.facts.append(UpstreamMisused(span, "count", backward.name, outputs))


def check_backward(run: Run, use: Application, frame: Frame, upstream: list[Data]) -> None:
    returns = [(site, settle(run, value)) for site, value in frame.returns if type(site.node) is ast.Return]
    if not frame.returns and frame.function:  # it falls off its end
        returns = [(Site(frame, frame.function.node, run.guard, run.loops, 0), NONE)]
    slots: list[list[Value]] = []
    for site, value in returns:
        gradients = _gradients(value)
        if gradients is None:
            slots.append([])
        elif _check_count(run, use, site, gradients):
            _check_slots(run, use, site, gradients)
            if upstream:
                _check_order(run, use, site, gradients, upstream[0])
            slots.append(gradients)
    if slots and len(slots) == len(returns):
        for position in range(len(use.arguments)):
            if all(position < len(gradients) and gradients[position] is NONE for gradients in slots):
                use.always_none[position] = returns[-1][0]
    _check_upstream(run, frame, upstream, returns)


def _gradients(value: Value) -> list[Value] | None:
    if type(value) is Seq:
        return value.items if value.exact else None
    return [value] if value is NONE or (type(value) is Data and value.kind == "tensor") else None


def _check_count(run: Run, use: Application, site: Site, gradients: list[Value]) -> bool:
    expected = len(use.arguments)
    most = max(expected, len(use.names)) if use.open else expected
    too_many = any(gradient is not NONE for gradient in gradients[most:]) and (
        not use.open or bool(use.names)
    )
    if len(gradients) >= expected and (not too_many or use.open):
        return True
    constants = all(
        is_no_tensor(a) or (type(a) is Data and not a.node.live) for a in use.arguments[len(gradients) :]
    )
    inputs = tuple(map(use.name, range(expected)))
    run.facts.append(GradientCount(site.span, inputs, len(gradients), constants and not too_many))
    return False


def _check_slots(run: Run, use: Application, site: Site, gradients: list[Value]) -> None:
    for position, (argument, gradient) in enumerate(zip(use.arguments, gradients, strict=False)):
        if (
            is_no_tensor(argument)
            and argument is not NONE
            and type(gradient) is Data
            and gradient.kind == "tensor"
        ):
            empty = [use.name(i) for i, g in enumerate(gradients[: len(use.arguments)]) if g is NONE]
            other = empty[0] if len(empty) == 1 else ""
            run.facts.append(MisplacedGradient(site.span, "value-for-constant", use.name(position), other))
            gradients.clear()
            return


def _check_order(run: Run, use: Application, site: Site, gradients: list[Value], upstream: Data) -> None:
    """Reports swapped gradients of a product: each must be the upstream times the other factor."""
    inputs = [given.memory if type(given) is Data else None for given in use.arguments[: len(gradients)]]
    slots = [
        slot
        for slot, own in enumerate(inputs)
        if own in use.factors and factors_of(run, gradients[slot]) == {own, upstream}
    ]
    if len(slots) == len(use.factors) == 2:
        run.facts.append(MisplacedGradient(site.span, "swapped", use.name(slots[0]), use.name(slots[1])))


def factors_of(run: Run, value: Value) -> set[Data]:
    """The memory of the two tensors that a value is the product of; empty for any other value."""
    if type(value) is not Data or value.node.site is None:
        return set()
    written = value.node.site.node
    is_operator = type(written) is ast.BinOp and type(written.op) in (ast.Mult, ast.MatMult)
    factors = {data.memory for data in tensors.inputs_of(run, value.node.operands)}
    return factors if len(factors) == 2 and (is_operator or callee_name(written) in PRODUCTS) else set()


def through_slot(run: Run, use: Application, position: int, argument: Data) -> Node:
    """The node by which an input gets its gradient: a cut, if backward returns None for it."""
    site = use.always_none.get(position)
    if site is None:
        return argument.node
    node = cuts.sever(run, "none-returned", [argument], site.node, site)
    if node.cut:
        node.cut.input = use.name(position)
    return node


def _check_upstream(run: Run, frame: Frame, upstream: list[Data], returns: list[tuple[Site, Value]]) -> None:
    assert frame.function is not None
    function, definition = frame.function, frame.function.node
    names = [argument.arg for argument in definition.args.args[1:]]
    for name, gradient in zip(names, upstream, strict=False):
        for write in gradient.writes:
            if write.how != "step":
                run.facts.append(UpstreamMisused(write.site.span, "mutated", name))
    uses = (
        node
        for name in names
        for node in function.nodes_near(name)
        if type(node) is ast.Name and node.id == name
    )
    if names and not any(uses) and not definition.args.vararg:
        for site, value in returns:
            if any(data.node.cuts or data.node.live for data in tensors.inputs_of(run, [value])):
                run.facts.append(UpstreamMisused(site.span, "ignored", names[0]))
