"""The parameters and sublayers of torch's layers, by their real names. Only the gradient map needs them."""

from gradsense.flow.choices import constant, flag
from gradsense.flow.library import leaves
from gradsense.flow.library.operations import LAYERS
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, External, Instance, Value

_ENCODER = {"self_attn": "MultiheadAttention", "linear1": "Linear", "linear2": "Linear"}
_ENCODER |= {"norm1": "LayerNorm", "norm2": "LayerNorm"}
SUBLAYERS = {
    "MultiheadAttention": {"out_proj": "Linear"},
    "TransformerEncoderLayer": _ENCODER,
    "TransformerDecoderLayer": {**_ENCODER, "multihead_attn": "MultiheadAttention", "norm3": "LayerNorm"},
}
# Of a recurrent layer, those of its first level stand for all.
PARAMETERS = {
    "MultiheadAttention": ("in_proj_weight", "in_proj_bias"),
    **dict.fromkeys(("RNN", "GRU", "LSTM"), ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")),
    **dict.fromkeys(("RNNCell", "GRUCell", "LSTMCell"), ("weight_ih", "weight_hh", "bias_ih", "bias_hh")),
    **dict.fromkeys(("Embedding", "EmbeddingBag", "RMSNorm", "PReLU"), ("weight",)),
    **dict.fromkeys(("TransformerEncoderLayer", "TransformerDecoderLayer"), ()),
}
STACKS = ("TransformerEncoder", "TransformerDecoder")


def assemble(run: Run, layer: Instance, call: Call) -> bool:
    """Gives a layer its parts. False if they are not known, so that one leaf has to stand for them all."""
    name = layer.builtin
    if name in STACKS:
        _stack(run, layer, call)
        return True
    known = LAYERS.get(name)
    if known is None or name == "Transformer":
        return False
    bias = call.get(2 if known.operation == "linear" else 7 if "conv" in known.operation else -1, "bias")
    for parameter in PARAMETERS.get(name, ("weight", "bias")):
        if "bias" in parameter and flag(run, bias, default=True) is False:
            layer.attributes[parameter] = NONE
        else:
            weights = layer.attributes[parameter] = leaves.new_parameter(run, call.node)
            assert weights.leaf is not None
            weights.leaf.layer = layer
    for attribute, kind in SUBLAYERS.get(name, {}).items():
        layer.attributes[attribute] = run.call(
            External(f"torch.nn.{kind}"), Call([], {"bias": bias or NONE}, call.node)
        )
    return True


def _stack(run: Run, layer: Instance, call: Call) -> None:
    pattern = call.get(0) or next(iter(call.keywords.values()), NONE)
    count = constant(run, call.get(1, "num_layers"))
    is_counted = type(count) is int and count <= run.most_unrolled
    copies: list[Value] = [
        run.call(External("copy.deepcopy"), call.having(pattern))
        for _ in range(count if is_counted and type(count) is int else 1)
    ]
    members = run.sequence(copies, exact=is_counted)
    layer.attributes["layers"] = run.call(External("torch.nn.ModuleList"), call.having(members))
    layer.attributes["norm"] = call.get(2, "norm") or NONE
