"""The torch spelling of functions from `math` and NumPy."""

import ast

from gradsense.rules.editing.patch import Patch
from gradsense.rules.editing.syntax import callee, keyword, last_name, need, number, receiver

_SAME_NAME = """
    abs acos acosh angle arccos arcsin arctan arctan2 arctanh argmax argmin argsort asin asinh atan atan2
    atanh clip concatenate cos cosh cov cumprod cumsum deg2rad diag diff einsum erf erfc exp expm1 fft.fft
    fft.fft2 fft.ifft fft.ifft2 fft.irfft fft.rfft fft.rfft2 hstack hypot imag lgamma linalg.cholesky
    linalg.det linalg.eigh linalg.eigvalsh linalg.inv linalg.norm linalg.pinv linalg.slogdet linalg.solve
    linalg.svd log log10 log1p log2 logaddexp matmul mean nanmean nansum ones_like outer pow prod rad2deg
    real reshape sin sinh sqrt square squeeze stack std sum tan tanh tile trace var vstack where zeros_like
""".split()  # noqa: SIM905
_FUNCTIONS = {name: name for name in _SAME_NAME} | {
    "absolute": "abs",
    "average": "mean",
    "degrees": "rad2deg",
    "divide": "div",
    "dot": "matmul",
    "expand_dims": "unsqueeze",
    "fabs": "abs",
    "max": "amax",
    "maximum": "maximum",
    "min": "amin",
    "minimum": "minimum",
    "multiply": "mul",
    "power": "pow",
    "radians": "deg2rad",
    "subtract": "sub",
}
_KEYWORDS = {
    "axis": "dim",
    "keepdims": "keepdim",
    "ddof": "correction",
    "ord": "ord",
    "full_matrices": "full_matrices",
    "a_min": "min",
    "a_max": "max",
}

_CASTS = {"float": "float", "float32": "float", "float64": "double", "double": "double"}
TAKES_SEQUENCE = ("stack", "concatenate", "hstack", "vstack")
NDARRAY_METHODS = {
    "astype": "float",
    "copy": "clone",
    "dot": "matmul",
    "max": "amax",
    "min": "amin",
    "std": "std",
    "var": "var",
    "transpose": "permute",
    # These mean something else in torch, or do not exist.
    **dict.fromkeys(("argsort", "fill", "ptp", "repeat", "sort", "take", "view"), ""),
}


def function(patch: Patch, call: ast.Call, library: str) -> str:
    given = [patch.text(item) for item in call.args]
    if callee(call) == "corrcoef" and len(given) == 2 and not call.keywords:
        rows = f"{patch.spell('torch.vstack', call)}([{', '.join(given)}])"
        return f"{patch.spell('torch.corrcoef', call)}({rows})"
    if callee(call) == "sort" and len(given) == 1:
        return f"{patch.spell('torch.sort', call)}({', '.join(given + _keywords(patch, call))}).values"
    if callee(call) in ("transpose", "flip", "roll"):
        return _rearranged(patch, call)
    need(callee(call) != "cov" or (len(given) == 1 and not call.keywords))
    name = need(_FUNCTIONS.get(patch.code.qualified(call).removeprefix(f"{library}.")))
    constants = [item for item in call.args if number(item) is not None]
    if name == "log" and len(given) == 2:
        base = f"{patch.text(call.func)}({given[1]})"
        return f"{patch.spell('torch.log', call)}({given[0]}) / {base}"
    if name in ("maximum", "minimum") and constants:  # these two take no Python number
        (tensor,) = need([patch.text(item) for item in call.args if item not in constants])
        bound = "min" if name == "maximum" else "max"
        return f"{patch.spell('torch.clamp', call)}({tensor}, {bound}={patch.text(constants[0])})"
    need(not constants or name not in ("atan2", "arctan2", "hypot", "logaddexp"))
    return f"{patch.spell(f'torch.{name}', call)}({', '.join(given + _keywords(patch, call))})"


def _rearranged(patch: Patch, call: ast.Call) -> str:
    tensor = patch.operand(call.args[0])
    options = [patch.text(given) for given in (*call.args[1:], *(item.value for item in call.keywords))]
    if callee(call) == "transpose":
        return f"{tensor}.permute({options[0]})" if options else f"{tensor}.T"
    need(len(options) == (2 if callee(call) == "roll" else 1))  # without an axis, NumPy takes all of them
    return f"{tensor}.{callee(call)}({', '.join(options)})"


def buffer(patch: Patch, call: ast.Call) -> str:
    need(callee(call) in ("zeros", "ones", "empty") and len(call.args) == 1)
    need(all(given.arg == "dtype" and last_name(given.value) in _CASTS for given in call.keywords))
    return f"{patch.spell(f'torch.{callee(call)}', call)}({patch.text(call.args[0])})"


def ndarray_method(patch: Patch, call: ast.Call) -> str:
    name = need(NDARRAY_METHODS[callee(call)])
    if name == "permute" and not call.args:
        return f"{patch.operand(receiver(call))}.T"
    if name == "float":
        given_type = need(call.args)[0]
        spelled = str(given_type.value) if isinstance(given_type, ast.Constant) else last_name(given_type)
        return f"{patch.operand(receiver(call))}.{need(_CASTS.get(spelled))}()"
    given = [patch.text(item) for item in call.args] + _keywords(patch, call)
    return f"{patch.operand(receiver(call))}.{name}({', '.join(given)})"


def _keywords(patch: Patch, call: ast.Call) -> list[str]:
    named = [f"{need(_KEYWORDS.get(given.arg or ''))}={patch.text(given.value)}" for given in call.keywords]
    is_population = callee(call) in ("std", "var") and not keyword(call, "ddof")
    return [*named, "correction=0"] if is_population else named  # torch divides by n - 1
