"""Where a tensor cannot simply take the place of a Python number, or the other way round."""

import ast

from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_names, runs_from_one_place
from gradsense.rules.editing.methods import is_tensor_method
from gradsense.rules.editing.syntax import argument, walk

_NUMERIC_OPTIONS = ("alpha", "beta", "delta", "eps", "label_smoothing", "margin", "p")
_FACTORIES = ("arange", "full", "full_like", "linspace", "logspace", "new_full")
_WITH_NUMERIC_OPTIONS = """
    celu dropout dropout2d elu hardshrink hardtanh leaky_relu softplus softshrink threshold
""".split()  # noqa: SIM905


def wants_a_number(code: Code, call: ast.Call, given: ast.expr) -> bool:
    """Whether this argument is one of torch's options that take no tensor, however small."""
    if code.called(call) in _FACTORIES:
        return code.called(call) != "full_like" or given is not argument(call, 0, "input")
    if not is_tensor_method(call) and not code.qualified(call).startswith("torch."):
        return False
    if code.called(call) in _WITH_NUMERIC_OPTIONS:
        return given is not argument(call, 0, "input")
    return any(option.value is given and option.arg in _NUMERIC_OPTIONS for option in call.keywords)


def may_be_a_number(code: Code, value: ast.expr) -> bool:
    """Whether it is computed from arguments alone, in a function that other code calls too."""
    names = [name for name in walk(value, ast.Name) if not code.qualified(name)]
    given = passed_names(code, code.scope(value))
    if not names or any(walk(value, ast.Call)) or any(name.id not in given for name in names):
        return False
    return not any(map(code.binding, names)) and not runs_from_one_place(code, code.scope(value))
