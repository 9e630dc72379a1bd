"""Tensor methods, and the functions of `torch` that mirror them."""

from gradsense.agent.in_place import MEANT_IN_PLACE
from gradsense.facts.graph import DiscardedResult
from gradsense.flow.choices import constant, flag, settle
from gradsense.flow.graph import CONSTANT, OPAQUE
from gradsense.flow.library import (
    autograd,
    cuts,
    exits,
    factories,
    fields,
    forms,
    leaves,
    numerics,
    tensors,
    unreadable,
    untyped,
    writes,
)
from gradsense.flow.library.operation_table import SYNONYMS
from gradsense.flow.library.operations import (
    FLOAT_TYPES,
    LIKE_FACTORIES,
    OPERATIONS,
    TENSOR_ONLY_METHODS,
    Operation,
)
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Conversion, Data, External, Kind, Value

PLAIN_METHODS = frozenset(name for kind in (str, float, list, dict) for name in dir(kind))
CHANGING_SHAPE_ONLY = frozenset({"squeeze_", "unsqueeze_", "t_", "transpose_", "resize_", "share_memory_"})


def call(run: Run, data: Data, name: str, call: Call) -> Value:
    if data.attributes and name in data.attributes:
        member = data.attributes[name]
        if type(member) is not Data or member.parent is None:
            return run.call(member, call)
    if data.kind == "plain" and name not in PLAIN_METHODS and tensors.inputs_of(run, call.everything):
        return unreadable.call(run, call)  # it is more than we took it for
    if data.kind == "plain" or data.kind == "array":
        return _plain_method(run, data, name, call)
    if name in TENSOR_ONLY_METHODS:
        fields.note_tensor(data)
    if data.kind != "tensor" and (result := untyped.method(run, data, name, call)):
        return result
    if unreadable.is_discarded(run, call):
        _note_discarded(run, data, name, call)
    return _autograd_method(run, data, name, call) or operate(run, name, call.after(data), None, "Tensor")


def _note_discarded(run: Run, data: Data, name: str, call: Call) -> None:
    if name == "detach":
        run.log.idle_detaches.append((tensors.node_of(run, data), run.here(call.node)))
    elif name in MEANT_IN_PLACE and "out" not in call.keywords:
        is_weight = data.through_data is not None or (data.leaf is not None and run.mode.enabled is False)
        if data.grad_of or is_weight:
            run.facts.append(DiscardedResult(run.here(call.node).span, name))
            run.log.explained |= data.grad_of | leaves.mask_of(data.memory)
        elif _is_computed_in_a_step(run, data):
            run.facts.append(DiscardedResult(run.here(call.node).span, name, is_computed=True))


def _is_computed_in_a_step(run: Run, data: Data) -> bool:
    """Whether it has a graph, and is computed in a function or a loop."""
    # At the top of a notebook's cell, a statement shows its value.
    has_graph = data.kind == "tensor" and data.node.live > OPAQUE and bool(data.node.parents)
    return has_graph and (run.frame.function is not None or run.frame.loop is not None)


def _plain_method(run: Run, data: Data, name: str, call: Call) -> Value:
    if data.kind == "array" and data.owner and name in ("fill", "sort", "put"):
        writes.write(run, data, "fill", call.args, call.node)
    parents = [
        data.node,
        *(other.node for other in tensors.inputs_of(run, call.everything) if not other.node.live),
    ]
    return Data(data.kind, tensors.derive(run, name, parents, call.node), run.guard)


def _autograd_method(run: Run, data: Data, name: str, call: Call) -> Value | None:
    if name == "backward":
        return autograd.backward(run, call.after(data))
    if name == "detach":
        return cuts.detach(run, data, call.node)
    if name == "item" or name == "tolist":
        return cuts.leave_torch(run, call.having(data), "number", "plain")
    if name == "numpy":
        array = cuts.leave_torch(run, call.having(data), "numpy", "array")
        array.owner = data.memory
        may_detach = call.open or flag(run, call.keywords.get("force")) is not False
        if (
            array.node.cut
            and not may_detach
            and (fact := exits.refuse(run, [data], call.node, exits.NO_ARRAY))
        ):
            run.log.refused[array.node.cut] = fact
        return array
    if name in LIKE_FACTORIES:
        return factories.fresh(name, run, call.after(data))
    if name == "new_tensor":
        return factories.copied(run, call)
    if name == "detach_":
        if data.leaf and not data.node.in_place:
            leaves.set_requires_grad(run, data, False, call.node)
        else:
            tensors.set_node(run, data, cuts.sever(run, "detach", [data], call.node))
    elif name == "requires_grad_":
        leaves.set_requires_grad(run, data, flag(run, call.get(0, "requires_grad"), default=True), call.node)
    elif name == "retain_grad":
        data.retains_grad = True
    elif name.startswith("register_") and name.endswith("hook"):
        # The hook may do anything with the gradient, including stepping and clearing it.
        run.log.managed_elsewhere |= leaves.mask_of(data)
        run.log.explained |= leaves.mask_of(data)
        if data.node.parents:
            data.node.hooked = True
        return run.plain()
    elif name not in CHANGING_SHAPE_ONLY:
        return None
    elif data.node.live and data.node.parents and name != "share_memory_":
        writes.count_as_written(run, data, call.node, "method")
    return data


def operate(run: Run, name: str, call: Call, kind: Kind | None, namespace: str) -> Value:
    first = settle(run, call.args[0]) if call.args else settle(run, call.keywords.get("input") or NONE)
    if call.keywords and type(out := settle(run, call.keywords.get("out") or NONE)) is Data:
        form = forms.of_call(run, name, call, namespace)
        if form and form.row.effect == "compute":
            exits.refuse(run, tensors.inputs_of(run, call.everything), call.node, exits.NO_OUT)
        writes.write(run, out, "copy", call.args, call.node)
        return out
    if name == "detach" and type(first) is Data:
        return cuts.detach(run, first, call.node)
    op = name.rstrip("_")
    op = SYNONYMS.get(op, op)
    form = forms.of_call(run, name, call, namespace)
    by_flag = flag(run, (form.arguments if form else call.keywords).get("inplace"))
    if type(first) is Data and (by_flag or (name.endswith("_") and not name.endswith("__"))):
        form = forms.of_call(run, f"{name}_", call) if by_flag else form
        writes.write(
            run, first, op, call.everything[1:], call.node, "layer" if by_flag else "method", form=form
        )
        return first
    if form and form.row.effect == "sample":
        sample = cuts.discrete(run, "sample", call.everything, call.node, integral=op == "multinomial")
        sample.kind = "tensor"
        if sample.node.cut:
            sample.node.cut.reparameterisable = op == "normal"
        return sample
    if op in ("max", "min") and (result := _extreme_of_two(run, op, call)):
        return result
    if form is None or form.row.effect in ("compute", "several") or type(first) is not Data:
        return _compute(run, op, form, call, kind)
    if kind == "tensor":
        fields.note_tensor(first)
    return _special(run, op, form, first, call)


def _compute(run: Run, op: str, form: forms.Form | None, call: Call, kind: Kind | None) -> Data:
    first = call.get(0)
    if form and type(first) is Data and first.node.live:
        is_tensor = kind == "tensor" or first.node.live > OPAQUE or first.node.from_model
        if is_tensor:  # else it may be an array, which has methods of the same names
            fields.note_tensor(first)
    result = tensors.compute_as(run, op, form, call.everything, call.node, kind)
    if op == "clone" and result.node is CONSTANT and result.kind == "tensor":
        result.made, result.placed = run.here(call.node), True
    if form and ("reduction" in form.row.traits or form.row.option == "dim"):
        result.scalar = (
            "dim" not in form.arguments and constant(run, form.arguments.get("reduction")) != "none"
        )
    if result.node.live:
        numerics.note_bounds(run, result, op, call)
        numerics.check_pole(run, result)
        numerics.check_distinct(run, result, call)
        if op == "where" and len(call.args) == 3:
            is_method = kind is None
            mask, others = call.args[is_method], [call.args[not is_method], call.args[2]]
            numerics.check_where(run, result, mask, others)
    return result


def _special(run: Run, op: str, form: forms.Form, source: Data, call: Call) -> Value:
    where, effect = call.node, form.row.effect
    if effect == "describe":
        return run.plain()
    if (
        op == "view"
        and len(call.args) == 2
        and factories.is_integer_type(run, call.args[1], by_example=False)
    ):
        effect = "integer-cast"
    if effect == "view" or effect == "strided-view":
        return tensors.view(run, op, source, where, strided=effect == "strided-view")
    if effect == "reshape":
        if not source.strided:
            return tensors.view(run, op, source, where)
        return tensors.make(run, source.kind, tensors.derive(run, op, (source.node,), where))
    if effect == "views":
        return _pieces(run, op, source, call)
    if effect == "convert":
        return convert(run, op, source, call)
    if effect == "select":
        return _select(run, op, form, source, call)
    if effect == "integer-cast":
        return cuts.discrete(run, "integer-cast", [source], where)
    if effect == "discrete" and len(call.args) == 2 and op in ("eq", "ne", "lt", "le", "gt", "ge"):
        return cuts.comparison(run, [source, settle(run, call.args[1])], where)
    return cuts.discrete(run, "discrete", call.args, where, integral=effect == "discrete")


def _pieces(run: Run, op: str, source: Data, call: Call) -> Value:
    pieces: list[Value] = []
    for _ in range(2):
        piece = tensors.view(run, op, source, call.node, strided=True)
        piece.sealed = "multi-view" if source.is_tensor else None
        pieces.append(piece)
    sequence = run.sequence(pieces, "tuple", exact=False)
    sequence.alike = True
    return sequence


def _extreme_of_two(run: Run, op: str, call: Call) -> Data | None:
    """`max(a, b)`. Unless `b` is known to be a tensor, it may be a dimension, and the result a pair."""
    second = settle(run, call.get(1, "other") or call.keywords.get("dim") or NONE)
    if type(second) is not Data or second.kind == "plain":
        return None
    if second.is_tensor:
        return _compute(run, f"{op}imum", forms.of_call(run, f"{op}imum", call), call, None)
    return _compute(run, op, forms.Form(Operation("compute", holds="*"), {}), call, "likely")


def _select(run: Run, op: str, form: forms.Form, source: Data, call: Call) -> Value:
    values = tensors.make(run, source.kind, tensors.derive(run, op, (source.node,), call.node))
    indices = cuts.discrete(run, "discrete", [source], call.node)
    if values.node.live and values.is_tensor:
        tensors.keep(run, values.node, form, [source], result=values, indices=indices)
    pair = run.sequence([values, indices], "tuple")
    pair.fields = ("values", "indices")
    return pair


def convert(run: Run, op: str, source: Data, call: Call) -> Data:
    wanted = [settle(run, value) for value in call.everything[1:]]
    if any(factories.is_integer_type(run, value) for value in wanted):
        return cuts.discrete(run, "integer-cast", [source], call.node)
    to_float = op in FLOAT_TYPES or any(
        type(v) is External and v.dotted.rpartition(".")[2] in FLOAT_TYPES for v in wanted
    )
    data = tensors.make(run, source.kind, tensors.node_of(run, source))
    data.integral = (
        source.integral and not to_float and op not in ("type_as", "type") and not (op == "to" and wanted)
    )
    data.scalar, data.scaled, data.made, data.tested = (
        source.scalar,
        source.scaled,
        source.made,
        source.tested,
    )
    data.tests_for_zero = source.tests_for_zero
    data.through_data, data.inference = source.through_data, source.inference
    data.placed = source.placed or op in ("to", "cuda")
    if run.log.seeks_writes and source.node.op in OPERATIONS and _is_idle_in_float32(op, wanted):
        data.owner = source.memory
    data.conversion = Conversion(source, run.here(call.node), _copies(run, op, source, wanted))
    return data


def _is_idle_in_float32(op: str, wanted: list[Value]) -> bool:
    """Whether it returns the tensor itself, in a model that has the default type and is on one device."""
    return op in ("float", "type_as") or (op == "to" and all(type(value) is Data for value in wanted))


def _copies(run: Run, op: str, source: Data, wanted: list[Value]) -> bool | None:
    if (
        source.made is None
        or source.placed
        or run.mode.enabled is False  # then a copy is a leaf too
        or op in ("cpu", "float")
        or [constant(run, v) for v in wanted] == ["cpu"]
    ):
        return False
    return True if op == "cuda" else None
