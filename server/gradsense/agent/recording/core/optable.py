"""What each torch operation means to the recorder, by its name."""

from __future__ import annotations

from typing import Any, NamedTuple


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ROLES = {
    "ignored": words(
        """size dim ndimension numel nelement stride storage_offset element_size data_ptr untyped_storage
        len hash is_contiguous is_floating_point is_complex is_inference get_device set_grad_enabled
        isnan isinf isfinite backward grad device index dir reduce_ex setstate
        has_names record_function_enter_new record_function_exit has_compatible_shallow_copy_type
        record_function_exit._RecordFunction fix_weakref"""
    ),
    "hook": words("register_hook retain_grad"),
    "detach": words("detach"),
    "decision": words("bool"),
    "number": words("item float int complex tolist"),
    "numpy": words("numpy array"),
    "constructor": words("tensor as_tensor asarray new_tensor linspace logspace arange full scalar_tensor"),
    "factory": words(
        """zeros ones empty rand randn randint eye zeros_like ones_like empty_like rand_like randn_like
        full_like randint_like new_zeros new_ones new_empty new_full"""
    ),
    "cast": words("to type type_as long short char byte"),
    "flat": words("round floor ceil trunc fix sign sgn floor_divide floordiv heaviside"),
    "random": words("normal bernoulli poisson multinomial"),
    "deepcopy": words("deepcopy"),
}
_ROLE_OF = {name: role for role, names in _ROLES.items() for name in names}
_METHOD_ROLES = {"float": "compute", "int": "cast", "bool": "cast", "complex": "compute", "index": "compute"}
_OPERANDS = {
    "new_tensor": slice(1, None),
    **dict.fromkeys(words("to type_as view_as expand_as reshape_as"), slice(1)),
}
_VIEW_PROPERTIES = words("T mT H mH real imag")
_WATCHED_PROPERTIES = words("data grad requires_grad")
_AUGMENTED = words("setitem iadd isub imul idiv itruediv ifloordiv ipow imod iand ior ixor")
_KEEPS_VALUES = words("requires_grad detach share_memory rename")

ADDING = words("add radd iadd sub rsub isub stack")
SCALING = words("mul rmul imul div idiv truediv itruediv true_divide")
LINEAR = (
    ADDING | SCALING | words("neg mean sum to float double clone view reshape squeeze unsqueeze cpu cuda")
)
PENALISING = LINEAR | words("abs pow square norm dot")
LAYERS = words("linear conv1d conv2d conv3d embedding lstm gru layer_norm batch_norm sign sgn")
DENSITIES = words("log_prob entropy kl_divergence")
LOSSES = words(
    """cross_entropy binary_cross_entropy binary_cross_entropy_with_logits nll_loss kl_div mse_loss l1_loss
    smooth_l1_loss huber_loss cosine_similarity triplet_margin_loss"""
)
SATURATING = words("sigmoid tanh softmax cross_entropy")  # the last has a softmax inside
SINGULAR = words(
    """sqrt rsqrt log log2 log10 log1p exp expm1 pow rpow ipow div rdiv truediv rtruediv itruediv true_divide
    reciprocal acos asin arccos arcsin atanh arctanh acosh arccosh atan2 arctan2 hypot tan logit erfinv xlogy
    std var norm linalg_norm linalg_vector_norm cdist svd linalg_svd linalg_eigh linalg_eig logdet
    linalg_cholesky logsumexp softmax log_softmax kl_div lgamma cumprod sinh cosh angle ctc_loss
    linalg_inv inverse linalg_solve linalg_slogdet linalg_qr std_mean var_mean digamma"""
)


class OperationInfo(NamedTuple):
    name: str  # without underscores around it
    role: str
    writes: bool = False  # changes a tensor, or an attribute of one
    operands: slice = slice(None)  # the tensors among its arguments that lend more than a type or shape


def plain_name(name: str) -> str:
    """The name without its reflected or in-place form: `div` for `rtruediv`."""
    return name.lstrip("ri").replace("true", "") if name.endswith(("div", "pow", "mul", "sub")) else name


def classify(function: Any) -> OperationInfo:
    full = getattr(function, "__name__", "")
    if full in ("__get__", "__set__", "__delete__"):
        name = getattr(getattr(function, "__self__", None), "__name__", "")
        if full == "__get__" and name in _VIEW_PROPERTIES:
            return OperationInfo(name, "compute")
        access = "get" if full == "__get__" else "set"
        watched = name in _WATCHED_PROPERTIES and (name, access) != ("requires_grad", "get")
        return OperationInfo(name, f"{access} {name}" if watched else "ignored", writes=access == "set")
    name, special = full.strip("_"), full.startswith("__")
    if full == "requires_grad_":
        return OperationInfo(name, "set requires_grad", writes=True)
    writes = name in _AUGMENTED if special else full.endswith("_") and name not in _KEEPS_VALUES
    role = _ROLE_OF.get(name, "compute")
    if not special:
        role = _METHOD_ROLES.get(name, role)
    return OperationInfo(
        name, "compute" if writes and role != "flat" else role, writes, _OPERANDS.get(name, slice(None))
    )
