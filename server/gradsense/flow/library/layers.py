"""The layers that torch.nn provides."""

from gradsense.facts.modes import StaleAutocast
from gradsense.flow.choices import constant, flag, settle
from gradsense.flow.graph import CONSTANT
from gradsense.flow.library import fields, forms, layer_parts, leaves, numerics, tensors, unreadable, writes
from gradsense.flow.library.operations import (
    LAYER_CONTAINERS,
    LAYERS,
    LOSSES,
    OPERATIONS,
    RECURRENT_LAYERS,
    Layer,
)
from gradsense.flow.places import Guard, compatible, span_of
from gradsense.flow.reach import children, parameter_mask, parameters, tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Const, Data, Instance, Map, Seq, Value

GRACE = 200  # a sequence is cheap, so it is still followed for a while after functions no longer are
AUTOCAST_CACHED = ("linear", "conv")


def construct(run: Run, name: str, call: Call) -> Instance:
    layer = Instance(None, "module", run.here(call.node))
    initialise(run, layer, name, call)
    return layer


def describe(name: str) -> Layer | None:
    return LAYERS.get(name) or (
        Layer("layer", False) if name.endswith("Loss") or "Pool" in name or "Pad" in name else None
    )


def initialise(run: Run, layer: Instance, name: str, call: Call) -> None:
    if name == "Module":
        return
    layer.builtin = name
    if name in LAYER_CONTAINERS:
        _fill(run, layer, call)
        return
    known = describe(name)
    affine = flag(run, call.keywords.get("affine") or call.keywords.get("elementwise_affine"), default=True)
    has_weights = known is None or (known.trainable and affine is not False)
    if has_weights and not (run.notes and affine and layer_parts.assemble(run, layer, call)):
        certain = known is not None and affine
        add_weight(run, layer, leaves.new_parameter(run, call.node, "parameter" if certain else "presumed"))
        for position, argument in enumerate(call.args):
            if type(argument) is Instance:  # TransformerEncoder(layer) trains copies of it
                layer.attributes[f"*{position}"] = argument
    in_place = flag(run, call.get(_inplace_position(known), "inplace"))
    layer.may_write_input = in_place is None
    if in_place:
        layer.writes_input = (
            layer.site if "Dropout" not in name or constant(run, call.get(0, "p")) != 0 else None
        )
    if "Dropout" in name:
        layer.attributes["p"] = call.get(0, "p") or Const(0.5)
    if constant(run, call.keywords.get("reduction")) == "none":
        layer.reduces = False
    if name.startswith("Conv") and _pads_a_copy(run, call):
        layer.variant = "=same"


def _inplace_position(known: Layer | None) -> int:
    """The position of `inplace` among a layer's arguments, or -1."""
    # A layer takes the arguments of its function, less the input and the mode.
    row = OPERATIONS.get(known.operation) if known else None
    options = [name for name in row.parameters.split()[1:] if name != "training"] if row else []
    return options.index("inplace") if "inplace" in options else -1


def _pads_a_copy(run: Run, call: Call) -> bool:
    """Whether a convolution pads a copy of its input, and so saves that and not the input."""
    size = constant(run, call.get(2, "kernel_size"))
    is_uneven = constant(run, call.get(4, "padding")) == "same" and not (type(size) is int and size % 2)
    return is_uneven or constant(run, call.get(8, "padding_mode")) == "circular"


def add_weight(run: Run, layer: Instance, weight: Data) -> None:
    """Gives a layer the one leaf that stands for all its parameters."""
    assert weight.leaf is not None
    weight.leaf.layer = layer
    layer.attributes["weight"] = weight


def from_pretrained(run: Run, call: Call) -> Value:
    layer = Instance(None, "module", run.here(call.node))
    layer.builtin, layer.pretrained = "Embedding", True
    frozen = flag(run, call.get(1, "freeze"), default=True)
    add_weight(
        run, layer, leaves.new_parameter(run, call.node, trainable=None if frozen is None else not frozen)
    )
    return layer


def _fill(run: Run, layer: Instance, call: Call) -> None:
    first = settle(run, call.get(0) or next(iter(call.keywords.values()), NONE))
    if layer.builtin.endswith("Dict"):
        layer.content = Map({}, run.guard)
        if first is not NONE:
            run.call_method(layer.content, "update", call.having(first))
    elif type(first) is Map:
        layer.content = run.sequence(list(first.entries.values()), exact=first.exact)
        layer.attributes.update({k: v for k, v in first.entries.items() if isinstance(k, str)})
    elif layer.builtin == "Sequential":
        layer.content = run.sequence(list(call.args), exact=not call.open)
    else:
        layer.content = run.sequence([]) if first is NONE else run.collect(first, call.node)
    adopt(layer, list(children(layer.content)))
    for data in tensors_in(layer.content) if layer.builtin.startswith("Parameter") else ():
        if data.leaf:  # these containers wrap a plain tensor themselves
            data.leaf.kind = "parameter"
        elif data.kind == "tensor" and not data.node.live:
            leaves.make_leaf(run, data, "parameter", call.node)


def adopt(parent: Instance, members: list[Value]) -> None:
    for member in members:
        if type(member) is Instance and member.parent is None and member is not parent.root:
            member.parent = parent


def forward(run: Run, layer: Instance, call: Call) -> Value:
    if layer.builtin == "Sequential" and type(layer.content) is Seq:
        run.fuel -= 1 + len(layer.content.items) // 4
        if run.fuel < -GRACE:
            run.run_out()
            return unreadable.call(run, call, layer, follow=False)
        value = call.get(0, "input") or run.unknown()
        previous: Guard = ()
        for member in layer.content.items[:]:
            # In a sequence of unknown length, any layer may be missing between two others.
            # Two that were made on different arms of a branch never follow each other.
            born = member.born if type(member) is Instance else ()
            is_apart = layer.content.partial or not compatible(previous, born)
            value, previous = (
                run.call(member, call.having(_unshared(run, value) if is_apart else value)),
                born,
            )
        return value
    known = describe(layer.builtin)
    if known is None or layer.builtin in LAYER_CONTAINERS:
        return _unknown_layer(run, layer, call)
    first = settle(run, call.args[0]) if call.args else NONE
    if known.operation == "identity":
        return first
    run.log.may_overwrite |= layer.may_write_input and type(first) is Data and first.memory.was_used
    if layer.writes_input and type(first) is Data:
        if known.operation != "dropout" or flag(run, layer.attributes.get("training"), default=True):
            writes.write(run, first, known.operation, [], call.node, "layer", layer.writes_input)
        return first
    if known.operation in ("flatten", "unflatten") and type(first) is Data:
        return tensors.make(run, "tensor", tensors.derive(run, known.operation, (first.node,), call.node))
    return _apply(run, layer, known, call, first)


def _unshared(run: Run, value: Value) -> Value:
    return Data(value.kind, value.node, run.guard) if type(value) is Data else value


def _unknown_layer(run: Run, layer: Instance, call: Call) -> Value:
    inputs = tensors.inputs_of(run, call.everything)
    nodes = [data.node for data in inputs] + unreadable.own_parameters(layer)
    # The user's own modules may cut what goes through them; torch's layers do not.
    is_torch = not layer.incomplete
    node = (
        tensors.derive(run, "layer", nodes, call.node)
        if is_torch
        else tensors.unreadable_result(run, nodes, 0, call.node)
    )
    if node is not CONSTANT:
        node.is_layer, node.holds = True, is_torch and bool(node.live)
        if node.live and layer.incomplete:
            unreadable.as_layer(run, node, layer, call)
    return Data("likely", node, run.guard)


def _apply(run: Run, layer: Instance, known: Layer, call: Call, first: Value) -> Value:
    if type(first) is Data and known.trainable and layer.builtin not in RECURRENT_LAYERS:
        fields.note_tensor(first)
    own = {name: value for name in ("weight", "bias") if (value := layer.attributes.get(name))}
    weights = list(own.values())
    if run.notes and known.operation == "layer":
        weights = [leaf.data for leaf in parameters(layer)]
    operands = [*call.args[:1], *weights, *call.everything[1:]]
    form = forms.positional(known.operation + layer.variant, call.args)
    if form:
        form.arguments.update(call.keywords | own)
    result = tensors.compute_as(run, known.operation.partition("=")[0], form, operands, call.node, "tensor")
    node = numerics.check_distinct(run, result, call).node
    if node is not CONSTANT:
        node.is_layer, node.reduces = known.trainable, layer.builtin.endswith("Loss")
        node.drops = bool(constant(run, layer.attributes.get("p"))) and not layer.pretrained
        if known.operation == "layer" and node.live:
            node.sure = run.mode.enabled is True and any(parent.sure for parent in node.parents)
            given = tensors.inputs_of(run, call.args)[:2] if layer.builtin.endswith("Cell") else []
            tensors.save(run, node, given)
    result.scalar = layer.reduces and (known.operation in LOSSES or layer.builtin.endswith("Loss"))
    region = run.autocast
    if region and known.operation.startswith(AUTOCAST_CACHED) and parameter_mask(layer) & region.stepped:
        run.facts.append(StaleAutocast(region.site.span, span_of(region.step)))
    if run.notes and layer.builtin == "MultiheadAttention":  # its scores come before its projection
        scores = [*call.args[:2], *call.keywords.values(), layer.attributes.get("in_proj_weight") or NONE]
        return run.sequence([result, tensors.compute(run, "layer", scores, call.node, "tensor")], "tuple")
    return _shaped(run, layer.builtin, result, first, call)


def _shaped(run: Run, name: str, result: Data, first: Value, call: Call) -> Value:
    """The result in the shape that the layer returns: several tensors, for recurrence and attention."""

    def output() -> Data:
        return run.tensor(tensors.derive(run, "output", (result.node,), call.node))

    if name in RECURRENT_LAYERS:
        sequence = output()
        if type(first) is not Data or not first.is_tensor:
            sequence.kind = "unknown"  # it may be a PackedSequence
        state = run.sequence([output(), output()], "tuple") if name == "LSTM" else output()
        return run.sequence([sequence, state], "tuple")
    return (
        run.sequence([output(), output()], "tuple") if name in ("LSTMCell", "MultiheadAttention") else result
    )
