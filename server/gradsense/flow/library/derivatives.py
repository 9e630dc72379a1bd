"""jacobian, torch.func and their kin, which differentiate a function."""

from gradsense.facts.graph import NotInGraph
from gradsense.flow.backward import differentiate
from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import CONSTANT, union
from gradsense.flow.library import fields, leaves, tensors, unreadable
from gradsense.flow.library.autograd import root_of
from gradsense.flow.log import GRAD_ON, LoggedBackward
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Handler, Map, Native, Seq, Value


def _with_fresh_leaves(run: Run, point: Value, call: Call, depth: int = 0) -> Value:
    point = settle(run, point)
    if type(point) is Data:
        fresh = leaves.new_parameter(run, call.node, "tensor")
        fresh.name, fresh.kind = point.name, "tensor" if point.is_tensor else "likely"
        return fresh
    if type(point) is Map and depth < 2:
        entries = {key: _with_fresh_leaves(run, item, call, depth + 1) for key, item in point.entries.items()}
        return Map(entries, run.guard, point.exact)
    if type(point) is Seq and depth < 2:
        items = [_with_fresh_leaves(run, item, call, depth + 1) for item in point.items]
        return run.sequence(items, point.kind, point.exact)
    return point


def _derivative(run: Run, function: Value, points: list[Value], varied: list[int], call: Call) -> Data:
    """Runs `function` on fresh leaves, to see whether its result depends on them."""
    originals = tensors.inputs_of(run, points)
    first_leaf = len(run.leaves)
    for position in varied:
        points[position] = _with_fresh_leaves(run, points[position], call)
    mask = union(leaf.bit for leaf in run.leaves[first_leaf:])
    if not mask:
        return unreadable.call(run, call.having(function, *points))
    mode, run.mode, first_cut = run.mode, GRAD_ON, len(run.cuts)
    result = run.call(function, call.having(*points))
    run.mode = mode
    root = root_of(run, result, call)
    run.log.asked |= mask
    record = LoggedBackward(run.here(call.node), root, True, flag(run, call.keywords.get("create_graph")))
    record.accumulates, record.wanted = False, mask
    record.explained = True
    differentiate(run, record, None)
    if not root.live & mask and type(function) is not Data:
        _explain_zero_derivative(run, record, first_cut, originals)
    else:
        _note_rewrapped(run, record, first_leaf)
    return run.tensor(tensors.derive(run, "gradient", [root, *(data.node for data in originals)], call.node))


def _explain_zero_derivative(run: Run, record: LoggedBackward, first_cut: int, points: list[Data]) -> None:
    cuts = union(cut.bit for cut in run.cuts[first_cut:] if cut.lost & record.wanted)
    if cuts:
        record.explained, record.wanted_in_vain, record.suspects = False, record.wanted, cuts
    elif not run.log.escaped & record.wanted and run.log.complete and record.root is not CONSTANT:
        run.facts.append(NotInGraph(record.site.span, "ignored", points[0].name if points else ""))


def _note_rewrapped(run: Run, record: LoggedBackward, first_leaf: int) -> None:
    """Makes a suspect of each new Parameter that cuts a route to what is asked for."""
    # A Parameter is made to be used, so its cut costs the derivative a route, whatever others are left.
    rewraps = union(leaf.rewraps for leaf in run.leaves[first_leaf:] if leaf.kind == "parameter")
    for cut in run.cuts_in(rewraps):
        if cut.how == "rewrap" and cut.lost & record.wanted:
            record.suspects |= cut.bit


def _name_as_written(run: Run, call: Call, position: int) -> None:
    """Names a point after its text, if it has no name of its own, as in a fragment."""
    point, written = call.get(position), getattr(call.node, "args", ())[position : position + 1]
    if type(point) is Data and written:
        point.name = point.name or run.frame.source.text_of(written[0])


def _functional(run: Run, call: Call) -> Value:
    _name_as_written(run, call, 1)
    given = settle(run, call.get(1, "inputs") or NONE)
    points = list(given.items) if type(given) is Seq and given.exact else [given]
    originals = tensors.inputs_of(run, points)
    result = _derivative(run, call.get(0, "func") or NONE, points, list(range(len(points))), call)
    record = run.log.backwards[-1] if run.log.backwards else None
    if record and record.site.node is call.node and record.creates is False:
        result.node = fields.gradient_node(run, record, record.site, [run.unknown()])
        if result.node.cut:  # the function ran on stand-ins for these
            result.node.cut.lost |= union(point.node.live for point in originals)
    result.kind = "likely"
    return result


def _transform(run: Run, given: Call) -> Value:
    def evaluate(run: Run, call: Call) -> Value:
        if "argnums" in given.keywords or len(given.args) > 1 or not call.args or call.open:
            return unreadable.call(run, call.after(given.args[0]))
        _name_as_written(run, call, 0)
        result = _derivative(run, given.args[0], list(call.args), [0], call)
        result.kind = "likely"
        return result

    return Native(evaluate) if given.args else run.unknown()


HANDLERS: dict[str, Handler] = {
    **{
        f"torch.autograd.functional.{name}": _functional
        for name in ("jacobian", "hessian", "vjp", "jvp", "hvp", "vhp")
    },
    **{
        f"torch.func.{name}": _transform for name in ("grad", "jacrev", "jacfwd", "hessian", "grad_and_value")
    },
    "torch.vmap": lambda run, call: call.get(0, "func") or run.unknown(),
    "torch.func.vmap": lambda run, call: call.get(0, "func") or run.unknown(),
}
