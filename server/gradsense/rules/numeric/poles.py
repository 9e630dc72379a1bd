"""Keeps a gradient away from the points where a slope is infinite or undefined."""

import ast

from gradsense.facts.graph import SingularGradient
from gradsense.findings import Fix
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.passes import draws
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    callee,
    calls,
    feeding,
    need,
    number,
    reads,
    receiver,
    shaped,
    writes,
)
from gradsense.rules.editing.tensors import is_function, subject

_AT_ONE = ("acos", "asin", "arccos", "arcsin", "atanh", "arctanh")
_AT_ZERO = ("sqrt", "rsqrt", "log", "log2", "log10", "pow", "reciprocal")
_SINGULAR = (*_AT_ONE, *_AT_ZERO, "acosh", "arccosh")
_MARGIN = "1e-6"  # the least that float32 can tell from one
_LARGEST_EXPONENT = "80"  # beyond 88, float32 overflows
_TINY = "1e-12"


def repair(code: Code, fact: SingularGradient) -> Fix | None:
    return _mask_input(code, fact) or _keep_off_the_pole(code, fact)


def _operand(code: Code, fact: SingularGradient) -> tuple[str, ast.expr]:
    """The operation, and the input that must avoid its pole."""
    wanted = (*_SINGULAR, "div", "exp", "log1p", "expm1")
    node: ast.expr = code.get(
        fact.site,
        (ast.Call, ast.BinOp),
        lambda node: callee(node) in wanted or isinstance(getattr(node, "op", None), ast.Pow | ast.Div),
    )
    if isinstance(node, ast.BinOp):
        return (_power(node.right), node.left) if isinstance(node.op, ast.Pow) else ("div", node.right)
    call = shaped(node, ast.Call)
    if callee(call) in ("pow", "reciprocal"):
        return _power(need(call.args)[-1]) if callee(call) == "pow" else "div", subject(code, call)
    return callee(call), need(call.args)[-1] if callee(call) == "div" else subject(code, call)


def _power(exponent: ast.expr) -> str:
    """The kind of a power: "polynomial" or "div" for a whole exponent, and otherwise "pow"."""
    # A whole power takes negative numbers too, so a clamp would change it.
    value = number(exponent)
    if value is None or value != int(value):
        return "pow"
    return "div" if value < 0 else "polynomial"


@optional
def _mask_input(code: Code, fact: SingularGradient) -> Fix:
    patch = Patch(code)
    operation, operand = _operand(code, fact)
    where = code.call_at(fact.where, "where")
    need(len(where.args) == 2 + is_function(code, where))
    condition, chosen = (
        (where.args[0], where.args[1]) if is_function(code, where) else (where.args[0], receiver(where))
    )
    statement = code.statement(operand)

    def leads_to(branch: ast.expr) -> bool:
        return code.holds(branch, operand) or statement in feeding(
            code.before(code.statement(where)), reads(branch)
        )

    need(operation != "polynomial" and leads_to(chosen) != leads_to(where.args[-1]))
    if statement is not code.statement(where):
        since = [statement, *code.between(statement, code.statement(where))]
        if reads(condition) & writes(since):
            condition = code.origin(condition)
        need(not reads(condition) & writes(since))
    need(not draws(code, condition))
    need(all(len(calls(code.origin(branch), *_SINGULAR)) < 2 for branch in (chosen, where.args[-1])))
    harmless = "0.0" if operation in (*_AT_ONE, "exp", "log1p", "expm1") else "1.0"
    branches = [patch.text(operand), harmless][:: 1 if leads_to(chosen) else -1]
    patch.put(
        operand, f"{patch.spell('torch.where', operand)}({code.text(condition)}, {', '.join(branches)})"
    )
    return patch.fix("Mask the input too, so that the unused branch gets a harmless value")


@optional
def _keep_off_the_pole(code: Code, fact: SingularGradient) -> Fix:
    patch = Patch(code)
    need(not fact.where)  # a clamp would change the values that `where` keeps
    operation, operand = _operand(code, fact)
    bounds = []
    if isinstance(operand, ast.Call) and callee(operand) in ("clamp", "clip", "clamp_min"):
        bounds = [*operand.args, *(given.value for given in operand.keywords)]
    if operation in _AT_ONE:
        edges = [given for given in bounds if number(given) in (-1, 1)]
        for edge in edges if len(edges) == 2 else ():
            patch.put(edge, f"{patch.text(edge)} {'+' if number(edge) == -1 else '-'} {_MARGIN}")
        if len(edges) != 2:
            patch.append(operand, f".clamp(-1 + {_MARGIN}, 1 - {_MARGIN})")
    elif operation == "exp":
        patch.append(operand, f".clamp(max={_LARGEST_EXPONENT})")
    elif operation == "log1p":
        patch.append(operand, f".clamp(min=-1 + {_MARGIN})")
    elif operation == "div":
        need(
            calls(code.origin(operand), "norm", "vector_norm", "sum", "std", "var", "sqrt", "abs")
        )  # never negative
        patch.append(operand, f".clamp(min={_TINY})")
    else:
        need(operation in _AT_ZERO)
        if zeros := [given for given in bounds if number(given) == 0]:
            patch.put(zeros[0], _TINY)
        else:
            patch.append(operand, f".clamp(min={_TINY})")
    return patch.fix("Keep the input a little away from where the slope is infinite")
