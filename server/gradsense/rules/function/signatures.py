"""The parts of a custom Function."""

import ast

from gradsense.rules.editing.code import Code
from gradsense.rules.editing.syntax import (
    method,
    need,
    parameters,
    reads,
    shaped,
    writes,
)


def forward_of(code: Code, node: ast.AST) -> ast.FunctionDef:
    return need(method(code.enclosing(node, ast.ClassDef), "forward"))


def inputs_of(code: Code, node: ast.AST) -> list[str]:
    has_ctx = not method(code.enclosing(node, ast.ClassDef), "setup_context")
    return parameters(forward_of(code, node))[has_ctx:]


def gradients_in(statement: ast.stmt) -> list[ast.expr]:
    value = need(shaped(statement, ast.Return).value)
    return value.elts if isinstance(value, ast.Tuple) else [value]


def unreturned_gradient(code: Code, statement: ast.stmt, name: str) -> str:
    """A variable such as `grad_NAME` that `backward` computes and then never uses, or ""."""
    backward = code.scope(statement)
    spellings = {f"{prefix}{name}" for prefix in ("grad_", "grad", "d_", "d", "g_", "g")} | {f"{name}_grad"}
    return next(iter(sorted(spellings & (writes(backward) - reads(backward)))), "")
