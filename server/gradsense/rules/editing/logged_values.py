"""A value that gets its history back must not break the code that only logs, plots or stores it."""

import ast

from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import carries_history, collector, final_users, sources, users
from gradsense.rules.editing.patch import Patch
from gradsense.rules.editing.syntax import is_container, last_name, mentions, number, path

_FOREIGN = ("cv2", "json", "matplotlib", "numpy", "pandas", "scipy", "seaborn", "sklearn", "statistics")


def detach_where_logged(patch: Patch, value: ast.expr, *, was_number: bool = False) -> None:
    """Adds `.detach()` or `.item()` where a reconnected value is only logged, plotted or collected."""
    # This must follow the edits that reconnect it, since what they have rewritten is left alone.
    code = patch.code
    numbers = dict(users(code, value, _stays_a_number)) if was_number else {}
    for use, user in users(code, value, lambda operation, operand: _stays_in_torch(code, operation, operand)):
        is_rewritten = isinstance(user, ast.expr) and patch.text(user) != code.text(user)
        if is_rewritten or patch.is_replaced(use) or code.holds(use, value):
            continue
        if use in numbers and (_is_foreign(code, user) or only_collects(code, user)):
            patch.append(use, ".item()")
        elif last_name(user) == "numpy" or (_is_foreign(code, user) and not _may_be_container(code, use)):
            patch.append(use, ".detach()")


def _stays_a_number(operation: ast.expr, operand: ast.expr) -> bool:
    sides = [side for side in ast.iter_child_nodes(operation) if isinstance(side, ast.expr)]
    is_arithmetic = isinstance(operation, ast.BinOp | ast.UnaryOp)
    return is_arithmetic and all(side is operand or number(side) is not None for side in sides)


def _stays_in_torch(code: Code, operation: ast.expr, operand: ast.expr) -> bool:
    return carries_history(operation, operand) and not _is_foreign(code, operation)


def _is_foreign(code: Code, user: ast.AST) -> bool:
    """Whether a call takes arrays or numbers, and refuses a tensor that requires grad."""
    library = code.qualified(user).partition(".")[0]
    return isinstance(user, ast.Call) and (library in _FOREIGN or path(user.func) == "round")


def only_collects(code: Code, user: ast.AST) -> bool:
    """Whether a sum or a list is read in plain sight, and never by a loss."""
    holder = collector(user)
    uses = mentions(code.tree, path(holder))
    ends = {end for use in uses for end in final_users(code, use)}
    return bool(holder) and not any(
        isinstance(end, ast.Return) or last_name(end) == "backward" for end in ends
    )


def _may_be_container(code: Code, use: ast.expr) -> bool:
    return any(map(is_container, sources(code, use)))
