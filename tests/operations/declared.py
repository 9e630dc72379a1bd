"""What running an operation cannot show, and so is declared."""

from gradsense.flow.library.operations import words

# Effects that depend on a device, on a dtype or on chance.
EFFECTS = {
    **dict.fromkeys(words("to type type_as float double half bfloat16 cfloat cdouble cpu cuda"), "convert"),
    **dict.fromkeys(words("long int short char byte bool"), "integer-cast"),
    **dict.fromkeys(words("normal bernoulli poisson multinomial"), "sample"),
    **dict.fromkeys(
        words(
            "size dim ndimension numel nelement stride element_size is_contiguous is_floating_point "
            "is_complex data_ptr get_device equal allclose"
        ),
        "describe",
    ),
}
# Traits that say what an operation is for. `Trait` in flow/library/operations.py explains each.
TRAITS = {
    "reduction": words("sum mean nansum nanmean norm vector_norm std var prod trace dot vdot dist"),
    "layer": words(
        "linear bilinear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d embedding "
        "embedding_bag matmul mm bmm addmm baddbmm"
    ),
    "product": words("mul matmul mm bmm linear"),
    "distance": words("mse_loss l1_loss smooth_l1_loss huber_loss"),
    "positive": words("exp exp2 sigmoid softplus softmax softmin cosh"),
    "pole": words("sqrt rsqrt log log2 log10 reciprocal"),
    "real-step": words("sgn"),
}
# Compositions of other operations, none of whose short cuts returns the input. For an operation with a
# kernel of its own, torch's schema promises that.
FRESH_COMPOSITES = words(
    "concat concatenate hstack vstack tile pad interpolate square clip selu relu6 logsigmoid normalize "
    "layer_norm group_norm batch_norm instance_norm conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
    "conv_transpose3d max_pool2d adaptive_avg_pool2d matmul outer linear softmax log_softmax norm std var "
    "cdist where cosine_similarity pairwise_distance scaled_dot_product_attention max min one_hot argsort "
    "isfinite isclose"
)
# The argument whose value decides what an operation does. Each kind of value gets a row of its own.
OPTIONS = {
    **dict.fromkeys(words("pad interpolate embedding_bag"), "mode"),
    **dict.fromkeys(words("div divide"), "rounding_mode"),
    **dict.fromkeys(words("conv1d conv2d conv3d"), "padding"),
    **dict.fromkeys(words("scatter scatter_reduce index_reduce"), "reduce"),
    **dict.fromkeys(words("max min median nanmedian"), "dim"),
    **dict.fromkeys(words("Tensor.norm torch.norm"), "p"),
    "linalg.norm": "ord",
    "smooth_l1_loss": "beta",
    "gumbel_softmax": "hard",
    "tensordot": "dims",
}
# A GPU has other kernels for these, which save other tensors.
DEPEND_ON_THE_KERNEL = words("scaled_dot_product_attention ctc_loss")
# Steps whose backward raises, or that make no graph. Any other operation without a derivative gets no row.
STEPS_WITHOUT_DERIVATIVE = words("floor_divide heaviside histc bincount unique unique_consecutive")
# Signatures that torch does not publish.
PARAMETERS = {"Tensor.where": ["input", "condition", "other"], "torch.einsum": ["equation"]}
# flow has handlers for these, or they compute nothing from a tensor.
LEFT_OUT = words(
    "item T H mT mH real imag slice scalar_tensor empty_strided empty_permuted new_empty_strided cauchy "
    "exponential geometric log_normal uniform zero_ fill resize_ resize_as_ to_sparse chalf broadcast_shapes "
    "tril_indices triu_indices hash_tensor multi_head_attention_forward"
)
