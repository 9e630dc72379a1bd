"""The methods of a tensor, by what they do."""

import ast

from gradsense.rules.editing.syntax import callee, is_in_place, path

# Each of these has an in-place form, whose name ends in `_`.
HAS_IN_PLACE_FORM = """
    abs add addcdiv addcmul addmm clamp clamp_max clamp_min clip cos div dropout elu erf exp expm1 hardtanh
    index_add index_copy index_fill index_put leaky_relu lerp log log1p masked_fill masked_scatter mul
    nan_to_num neg pow reciprocal relu rsqrt scatter scatter_add scatter_reduce selu sigmoid sin sqrt square
    squeeze sub t tanh threshold transpose tril triu true_divide unsqueeze
""".split()  # noqa: SIM905
METADATA = """
    data_ptr device dim dtype element_size get_device is_contiguous is_cuda is_floating_point is_sparse item
    layout ndim ndimension nelement new_empty new_full new_ones new_zeros numel shape size stride tolist
""".split()  # noqa: SIM905
COPIES = ("clone", "numpy", "new", "argmax", "argmin", "eq", "ne", "gt", "lt", "ge", "le", "sum", "mean")
RESHAPES = """
    as_strided_ detach_ requires_grad_ resize_ resize_as_ set_ share_memory_ squeeze_ swapaxes_ t_ transpose_
    unsqueeze_
""".split()  # noqa: SIM905
VIEWS = """
    diagonal narrow permute select squeeze t transpose unsqueeze view view_as
""".split()  # noqa: SIM905
_OTHER_METHODS = """
    contiguous cpu cuda detach double expand expand_as flatten float half max min norm repeat reshape
    reshape_as sign std to type type_as var
""".split()  # noqa: SIM905


def is_tensor_method(call: ast.Call) -> bool:
    if not isinstance(call.func, ast.Attribute) or path(call.func.value) == "self":
        return False
    return callee(call) in (*HAS_IN_PLACE_FORM, *METADATA, *COPIES, *VIEWS, *_OTHER_METHODS) or is_in_place(
        callee(call)
    )
