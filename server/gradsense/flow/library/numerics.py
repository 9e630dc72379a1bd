"""Operations with a pole, where the source shows that values reach it."""

from gradsense.facts.graph import SingularGradient, ZeroGradient
from gradsense.findings import Span
from gradsense.flow.choices import constant, settle
from gradsense.flow.graph import OPAQUE, Node, ancestors
from gradsense.flow.library.cuts import is_zeros
from gradsense.flow.library.operations import having
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import span_of
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Data, Value

SINGULAR_AT_ZERO = having("pole")
DISTANCES = having("distance") | {"kl_divergence"}
POSITIVE = having("positive")
CLAMPS = frozenset({"clamp", "clamp_min"})


def _singular_operand(run: Run, node: Node) -> Value | None:
    operands = node.operands
    if node.op in SINGULAR_AT_ZERO and operands:
        return operands[0]
    if node.op == "div" and len(operands) > 1:
        return operands[1]
    exponent = constant(run, operands[1]) if node.op == "pow" and len(operands) > 1 else None
    return operands[0] if isinstance(exponent, int | float) and exponent < 1 and exponent != 0 else None


def _warn_on_backward(
    run: Run, node: Node, pole: Node, where: Span | None = None, bound: Span | None = None
) -> None:
    is_supposed = not node.sure and run.log.kind == "forward" and node.live > OPAQUE
    if (node.sure or is_supposed) and pole.site:
        fact = SingularGradient(pole.site.span, pole.op, where, bound)
        node.hazard = lambda backward: (
            _suppose(run, fact, backward) if is_supposed else run.facts.append(fact)
        )
        if _is_sine_from_cosine(pole):
            run.excuse(fact, "but only where the two unit vectors are exactly parallel")


def _suppose(run: Run, fact: SingularGradient, backward: LoggedBackward) -> None:
    """A loss or an activation is given what trains. Code with layers of its own may be given plain data."""
    if not any(node.is_layer for node in ancestors(backward.root, lambda _, parent: parent.live)):
        run.suppose(fact, run.log.proviso)


def check_distinct(run: Run, result: Data, call: Call) -> Data:
    """Has a backward report a distance between a value and itself, all of whose derivatives are zero."""
    node = result.node
    is_one_value = node.op in DISTANCES and len(call.args) > 1 and call.args[0] is call.args[1]
    if is_one_value and node.live > OPAQUE and node.site:
        fact = ZeroGradient(node.site.span, node.op, why="cancelled")
        node.hazard = lambda backward: run.facts.append(fact)
    return result


def check_where(run: Run, result: Data, mask: Value, branches: list[Value]) -> None:
    """Has a backward report a pole that `where` masks."""
    # `where` masks a branch's value, but its gradient is still computed, and 0 * inf is NaN.
    mask, site = settle(run, mask), result.node.site
    if type(mask) is not Data or mask.tested is None or site is None:
        return
    tested = mask.tested
    may_be_zero = mask.tests_for_zero and tested.node.op not in POSITIVE | CLAMPS
    roots = [branch.node for branch in branches if type(branch) is Data and branch.node.live]
    for root in roots:
        for node in ancestors(root, lambda _, parent: parent.live and parent is not tested.node):
            operand = _singular_operand(run, node)
            if (
                node.site
                and type(operand) is Data
                and (may_be_zero if operand is tested else _crosses_zero(operand, tested))
            ):
                _warn_on_backward(run, result.node, node, where=site.span)


def _crosses_zero(operand: Data, tested: Data) -> bool:
    """Whether it is like `1 - x**2` or `x - 1`, which leave the domain on the other side of the test."""
    inner = ancestors(operand.node, lambda child, _: child.op in ("sub", "pow", "square", "mul"))
    return operand.node.op == "sub" and len(operand.node.parents) == 1 and tested.node in inner


def note_bounds(run: Run, result: Data, name: str, call: Call) -> None:
    if name in ("maximum", "max") and any(map(is_zeros, call.args)):
        result.node.bounds = (0, None)
    elif name in CLAMPS:
        result.node.bounds = (constant(run, call.get(1, "min")), constant(run, call.get(2, "max")))


def check_pole(run: Run, result: Data) -> None:
    node = result.node
    if not node.live or node.site is None or not node.operands:
        return
    at_one = node.op in ("acos", "asin", "atanh")
    operand = node.operands[0] if at_one else _singular_operand(run, node)
    if type(operand) is not Data or node.op == "div":
        return
    inner = operand.node
    low, high = inner.bounds
    if (low == -1 or high == 1) if at_one else low == 0 and node.op in ("sqrt", "rsqrt", "pow"):
        _warn_on_backward(run, node, node, bound=span_of(inner.site))
    elif node.op in ("sqrt", "pow") and _is_distance_to_itself(inner):
        _warn_on_backward(run, node, node)


def _is_sine_from_cosine(node: Node) -> bool:
    """Whether it is `sqrt(1 - c**2)` for a product of unit vectors, as in the margin losses of embeddings."""
    between = {"sqrt", "sub", "pow", "square", "float", "to", "linear", "matmul", "mm", *CLAMPS}
    ops = {one.op for one in ancestors(node, lambda child, _: child.op in between)}
    return node.op == "sqrt" and {"sub", "normalize"} <= ops and bool(ops & {"linear", "matmul", "mm"})


def _is_distance_to_itself(node: Node) -> bool:
    """Whether it is `((x[:, None] - x[None]) ** 2).sum(-1)`, whose diagonal is zero."""
    for ops in (("sum", "mean"), ("pow", "square"), ("sub",)):
        if node.op not in ops:
            return False
        difference, node = node, node.parents[0]
    operands = [operand for operand in difference.operands if type(operand) is Data and operand.base]
    if len(operands) != 2 or operands[0].base is not operands[1].base:
        return False
    return all(_only_adds_a_dimension(operand) for operand in operands)


def _only_adds_a_dimension(data: Data) -> bool:
    site = data.node.site
    if data.node.op == "unsqueeze" or site is None:
        return data.node.op == "unsqueeze"
    selector = site.text(site.node).rpartition("[")[2].rstrip("]")
    return {part.strip() for part in selector.split(",")} <= {":", "None", "..."}
