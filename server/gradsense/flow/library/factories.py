"""Calls that make a tensor from nothing, or from other values."""

from functools import partial

from gradsense.facts.modes import FactoryUnderNoGrad
from gradsense.flow.choices import constant, flag, settle
from gradsense.flow.graph import CONSTANT, Node
from gradsense.flow.library import cuts, leaves, tensors
from gradsense.flow.library.operations import FACTORIES, FLOAT_TYPES, INTEGER_TYPES, LIKE_FACTORIES
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Const, Data, External, Handler, Seq, Value

# Prefixes of names in `torch` that return no tensor.
NOT_OPERATIONS = (
    *("set_", "get_", "is_", "use_", "manual_seed", "seed", "initial_seed"),
    *("device", "finfo", "iinfo", "save", "load", "typename"),
)


def is_integer_type(run: Run, value: Value | None, by_example: bool = True) -> bool:
    """Whether it is an integer dtype, its name, or a tensor that has it."""
    value = value and settle(run, value)
    name = value.dotted if type(value) is External else constant(run, value)
    if isinstance(name, str):
        return name.rpartition(".")[2] in INTEGER_TYPES
    return by_example and type(value) is Data and value.integral and value.kind == "tensor"


def _are_integers(value: Value) -> bool:
    if type(value) is Seq:
        return value.exact and bool(value.items) and all(map(_are_integers, value.items))
    return type(value) is Const and type(value.value) is int


def _finish(run: Run, call: Call, node: Node, integral: bool = False) -> Data:
    data = run.tensor(node)
    site = data.made = run.here(call.node)
    data.placed = "device" in call.keywords or call.open
    data.integral = is_integer_type(run, call.keywords["dtype"]) if "dtype" in call.keywords else integral
    trainable = flag(run, call.keywords.get("requires_grad"))
    if trainable is not False:
        leaves.make_leaf(run, data, "tensor", call.node, trainable)
        if trainable and run.mode.enabled is False and run.mode.site and not run.frame.is_initialiser:
            run.facts.append(FactoryUnderNoGrad(site.span))
    return data


def fresh(name: str, run: Run, call: Call) -> Value:
    node = CONSTANT
    if name in ("linspace", "logspace", "arange"):
        node = cuts.sever(run, "constructor", tensors.inputs_of(run, call.args[:2]), call.node)
    elif name.endswith(("full", "full_like")):
        fill = call.get(2 if name == "new_full" else 1, "fill_value") or NONE
        node = cuts.sever(run, "constructor", tensors.inputs_of(run, [fill]), call.node)
    counts = name == "arange" and bool(call.args) and all(map(_are_integers, call.everything))
    data = _finish(run, call, node, integral=counts or name.startswith(("randint", "randperm")))
    data.placed |= name in LIKE_FACTORIES
    return data


def copied(run: Run, call: Call) -> Data:
    """The result of `torch.tensor(values)`, which keeps no history."""
    inputs = tensors.inputs_of(run, [call.get(0, "data") or NONE])
    data = _finish(run, call, cuts.sever(run, "constructor", inputs, call.node))
    if data.node.cuts and (cut := run.cuts[-1]).site.node is call.node:
        cut.listed = type(settle(run, call.get(0, "data") or NONE)) is Seq
    data.scalar = len(inputs) == 1 and inputs[0].scalar
    # The copy of a tensor stays on that tensor's device.
    source = settle(run, call.get(0, "data") or NONE)
    if data.leaf and type(source) is Data and (source.is_tensor or source.kind == "unknown"):
        data.placed |= source.placed or not source.made
    return data


def _tensor(run: Run, call: Call) -> Value:
    data = copied(run, call)
    if len(call.everything) == 1 and not call.open:
        data.integral |= _are_integers(call.everything[0])
    return data


def _adopted(name: str, run: Run, call: Call) -> Value:
    """The result of `as_tensor` or a legacy constructor, which keep a tensor's graph, but not a list's."""
    source = settle(run, call.get(0, "data") or NONE)
    if type(source) is Data and source.kind != "plain" and source.kind != "array":
        return (
            run.tensor(tensors.node_of(run, source))
            if source.node.live or source.node.cuts
            else copied(run, call)
        )
    data = copied(run, call if type(source) is not Const else call.without_first())
    data.integral |= name in INTEGER_TYPES
    return data


def _from_numpy(run: Run, call: Call) -> Value:
    inputs = tensors.inputs_of(run, call.args)
    return _finish(run, call, cuts.sever(run, "numpy", inputs, call.node))


HANDLERS: dict[str, Handler] = {
    **{f"torch.{name}": partial(fresh, name) for name in FACTORIES | LIKE_FACTORIES},
    **{
        f"torch.{name}": partial(_adopted, name)
        for name in FLOAT_TYPES | INTEGER_TYPES
        if name.endswith("Tensor")
    },
    **{f"torch.{name}": partial(_adopted, name) for name in ("Tensor", "as_tensor", "asarray")},
    "torch.tensor": _tensor,
    "torch.from_numpy": _from_numpy,
}
