"""Stops that freeze part of a model on purpose."""

import ast
from collections.abc import Sequence

from gradsense.findings import Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.syntax import assignment, callee

FREEZE = (
    "if this is meant, say so with `requires_grad_(False)` on those parameters; otherwise remove the stop"
)


def is_optional(code: Code, site: Span) -> bool:
    """Whether a test chooses between this stop and the same code without it."""
    call = code.find(site, ast.Call, lambda call: callee(call) in ("detach", "no_grad", "inference_mode"))
    branch = next(iter(code.within(call, (ast.If, ast.IfExp))), None) if call else None
    if not call or not isinstance(branch, ast.If | ast.IfExp):
        return False
    statement = code.statement(call)
    stopped = statement.body if isinstance(statement, ast.With) else [getattr(call.func, "value", None)]
    if not branch.orelse:  # `if frozen: x = x.detach()`
        bound = assignment(statement)
        return bound is not None and _texts([bound[0]]) == _texts(stopped)
    arms = [arm if isinstance(arm, list) else [arm] for arm in (branch.body, branch.orelse)]
    others = [part for arm in arms if not any(code.holds(part, call) for part in arm) for part in arm]
    return bool(stopped[0]) and _texts(stopped) <= _texts(
        [node for part in others for node in ast.walk(part)]
    )


def _texts(nodes: Sequence[ast.AST | None]) -> set[str]:
    return {ast.unparse(node) for node in nodes if isinstance(node, ast.stmt | ast.expr)}
