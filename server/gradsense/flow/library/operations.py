"""What each torch operation does to the graph. `make operations` measures the table on real torch."""

from typing import Literal, NamedTuple

from gradsense.flow.library.operation_table import ROWS

Effect = Literal[
    "compute",  # differentiable
    "several",  # a tuple of results, of which some may have no gradient
    "view",
    "strided-view",  # a view that reshaping would copy
    "reshape",  # a view, unless its input is strided
    "views",  # several at once, which may not be written to
    "convert",  # returns its input or a copy, depending on device and dtype
    "select",  # values and indices
    "discrete",  # an integer or boolean result
    "step",  # a floating result whose gradient is zero, or does not exist
    "integer-cast",
    "sample",
    "describe",  # tells something about the tensor, not its values
    "unknown",  # this form shares nothing with others of its name
]
Trait = Literal[
    "method",  # tensors have it
    "fresh",  # its result never shares memory with an argument
    "may-write",  # an argument after the first can make it write to one
    "autocast",  # under autocast it may work on a cast copy, and save that
    "loss",  # it compares a prediction with a target
    "reduction",  # to one number, unless it is given a dimension or `reduction="none"`
    "layer",  # a value that goes through it is being fed to a model
    "product",  # of two tensors, and linear in each
    "distance",  # zero between a value and itself, as are its derivatives
    "positive",
    "pole",  # its derivative is infinite at zero
    "real-step",  # it passes a gradient for complex numbers only
]


class Operation(NamedTuple):
    """A row. Its key is a name, `namespace.name` where the namespaces differ, and `name_` in place."""

    effect: Effect
    # What may not be written to before backward: parameters, `result` or `indices`. `input:other` means
    # that `input` is saved if `other` requires grad.
    saves: str = ""
    holds: str = ""  # a second backward raises if one of these parameters requires grad; `*` for any
    parameters: str = ""
    traits: str = ""
    # The parameter whose value picks another row, if there is one: `name=text`, `name=number`, and
    # `name=?` for a value that is not known.
    option: str = ""


OPERATIONS = dict(zip(ROWS, map(Operation._make, ROWS.values()), strict=True))


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def having(trait: Trait) -> frozenset[str]:
    return frozenset(name for name, row in OPERATIONS.items() if trait in row.traits)


LOSSES = having("loss")
REDUCTIONS = having("reduction")
METHOD_OPERATIONS = having("method")
LAYER_OPERATIONS = having("layer") | {"layer"}

FACTORIES = words("zeros ones empty full rand randn randint randperm arange linspace logspace eye")
LIKE_FACTORIES = words(
    "zeros_like ones_like empty_like full_like rand_like randn_like randint_like "
    "new_zeros new_ones new_empty new_full new"
)
INTEGER_TYPES = words(
    "long int int8 int16 int32 int64 uint8 short bool LongTensor IntTensor ByteTensor BoolTensor"
)
FLOAT_TYPES = words("float float16 float32 float64 double half bfloat16 FloatTensor DoubleTensor")
FILLS = words("zero_ fill_ normal_ uniform_ bernoulli_ random_ exponential_")
ATTRIBUTES = words("shape dtype device ndim layout is_cuda is_leaf is_sparse is_meta grad_fn")
# No other common class has a method of these names.
TENSOR_ONLY_METHODS = words(
    "detach unsqueeze permute contiguous view_as expand_as type_as masked_fill retain_grad new_zeros numel "
    "register_hook"
)


class Layer(NamedTuple):
    operation: str  # the key of its row, or "layer" where no one row describes it
    trainable: bool


def _layers(trainable: bool, text: str) -> dict[str, Layer]:
    pairs = (entry.partition(":") for entry in text.split())
    return {name: Layer(operation or "layer", trainable) for name, _, operation in pairs}


LAYERS = {
    **_layers(
        True,
        "Linear:linear LazyLinear:linear Conv1d:conv1d Conv2d:conv2d Conv3d:conv3d "
        "ConvTranspose1d:conv_transpose1d ConvTranspose2d:conv_transpose2d ConvTranspose3d:conv_transpose3d "
        "BatchNorm1d:batch_norm BatchNorm2d:batch_norm BatchNorm3d:batch_norm LayerNorm:layer_norm "
        "GroupNorm:group_norm Embedding:embedding EmbeddingBag:embedding RMSNorm:rms_norm PReLU:prelu "
        "Bilinear:bilinear RNN GRU LSTM "
        "RNNCell GRUCell LSTMCell MultiheadAttention Transformer TransformerEncoderLayer "
        "TransformerDecoderLayer",
    ),
    **_layers(
        False,
        "ReLU:relu Sigmoid:sigmoid Tanh:tanh Softmax:softmax LogSoftmax:log_softmax GELU:gelu SiLU:silu "
        "Mish:mish LeakyReLU:leaky_relu ELU:elu SELU:selu CELU:celu Softplus:softplus Hardtanh:hardtanh "
        "Hardswish:hardswish Hardsigmoid:hardsigmoid ReLU6:relu6 LogSigmoid:logsigmoid GLU:glu "
        "Dropout:dropout Dropout1d:dropout Dropout2d:dropout Dropout3d:dropout Flatten:flatten "
        "Unflatten:unflatten Identity:identity Upsample:interpolate PixelShuffle:pixel_shuffle "
        "MaxPool1d:max_pool1d MaxPool2d:max_pool2d MaxPool3d:max_pool3d AvgPool1d:avg_pool1d "
        "AvgPool2d:avg_pool2d AvgPool3d:avg_pool3d AdaptiveAvgPool1d:adaptive_avg_pool1d "
        "AdaptiveAvgPool2d:adaptive_avg_pool2d AdaptiveAvgPool3d:adaptive_avg_pool3d "
        "AdaptiveMaxPool1d:adaptive_max_pool1d AdaptiveMaxPool2d:adaptive_max_pool2d ZeroPad2d:pad "
        "ReflectionPad1d:pad=reflect ReflectionPad2d:pad=reflect ReplicationPad1d:pad=replicate "
        "ReplicationPad2d:pad=replicate InstanceNorm1d InstanceNorm2d Softmin:softmin Softmax2d:softmax "
        "Softsign:softsign Softshrink:softshrink Hardshrink:hardshrink Tanhshrink:tanhshrink "
        "Threshold:threshold RReLU:rrelu PixelUnshuffle:pixel_unshuffle SoftMarginLoss:soft_margin_loss "
        "LocalResponseNorm:local_response_norm MultiMarginLoss:multi_margin_loss "
        "CosineSimilarity:cosine_similarity PairwiseDistance:pairwise_distance MSELoss:mse_loss "
        "L1Loss:l1_loss SmoothL1Loss:smooth_l1_loss HuberLoss:huber_loss BCELoss:binary_cross_entropy "
        "BCEWithLogitsLoss:binary_cross_entropy_with_logits NLLLoss:nll_loss "
        "CrossEntropyLoss:cross_entropy KLDivLoss:kl_div",
    ),
}
RECURRENT_LAYERS = words("RNN GRU LSTM")
LAYER_CONTAINERS = words("Sequential ModuleList ModuleDict ParameterList ParameterDict")
# Distributions whose rsample() passes a gradient.
REPARAMETERISABLE = words(
    "Normal MultivariateNormal LogNormal Laplace Uniform Beta Gamma Dirichlet Exponential StudentT Cauchy"
)

MODULE_MOVES = words("to cuda cpu float double half bfloat16 type share_memory to_empty")
# The methods that objects of each role have from torch, or from Lightning.
METHODS = {
    "object": words("__init__"),
    "module": MODULE_MOVES
    | words(
        "__init__ __call__ __getitem__ forward parameters named_parameters children named_children modules "
        "named_modules buffers named_buffers train eval zero_grad requires_grad_ apply state_dict "
        "load_state_dict add_module get_submodule flatten_parameters reset_parameters append extend insert "
        "keys values items update"
    ),
    "optimizer": words("__init__ step zero_grad add_param_group state_dict load_state_dict"),
    "scaler": words("scale step update unscale_ get_scale state_dict load_state_dict"),
    "context": words("save_for_backward mark_dirty mark_non_differentiable set_materialize_grads"),
}
LIGHTNING_METHODS = words(
    "log log_dict print save_hyperparameters optimizers lr_schedulers manual_backward toggle_optimizer "
    "untoggle_optimizer clip_gradients all_gather"
)
