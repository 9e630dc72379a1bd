"""The ways in which `.data` is used, and the modern form of a write through it."""

import ast
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from gradsense.facts.modes import Claim
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.methods import COPIES, METADATA, RESHAPES, VIEWS, is_tensor_method
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    callee,
    calls,
    is_in_place,
    last_name,
    need,
    number,
    path,
    unindexed,
    walk,
)
from gradsense.rules.editing.tensors import DIFFERENTIATING, is_grad_off
from gradsense.rules.editing.writes import OPERATORS

# copy: a read whose result shares nothing with the tensor. reshape: changes the alias, not the values.
DataForm = Literal[
    "needless", "read", "copy", "element", "write", "initialise", "init-argument", "reshape", "swap"
]

_INITIALISERS = {"normal_": "normal_", "uniform_": "uniform_", "zero_": "zeros_", "fill_": "constant_"}
_TAKES_ONLY_THE_LAYOUT = ("empty_like", "ones_like", "rand_like", "randn_like", "type_as", "zeros_like")
_BUILTINS = ("abs", "float", "int", "len", "max", "min", "range", "sum")


def form_of(code: Code, node: ast.Attribute, *, scalar: bool = False) -> DataForm:
    parent = code.parent(node)
    if isinstance(parent, ast.AugAssign) and parent.target is node:
        return "write"
    if not isinstance(node.ctx, ast.Load):
        return "swap"
    if isinstance(parent, ast.Attribute):
        if parent.attr in METADATA:
            return "needless"
        if parent.attr in RESHAPES:
            return "reshape"
    if isinstance(parent, ast.Call) and parent.args[:1] == [node]:
        if code.qualified(parent).startswith("torch.nn.init."):
            return "init-argument" if isinstance(code.parent(parent), ast.Expr) else "write"
        if path(parent.func) == "len" or callee(parent) in _TAKES_ONLY_THE_LAYOUT:
            return "needless"
    if _is_written(code, node):
        return "initialise" if _initialiser(code, node) else "write"
    if scalar and isinstance(parent, ast.Subscript) and number(parent.slice) == 0:
        return "element"
    user = _user(code, node, ("cpu", "float", "double"))
    return "copy" if isinstance(user, ast.Attribute) and user.attr in (*COPIES, *METADATA) else "read"


def _user(code: Code, node: ast.AST, through: Collection[str]) -> ast.AST | None:
    """What is done with a tensor, looking through indexing and through these methods."""
    parent = code.parent(node)
    if isinstance(parent, ast.Subscript) and parent.value is node and isinstance(parent.ctx, ast.Load):
        return _user(code, parent, through)
    if isinstance(parent, ast.Attribute) and parent.attr in through and (call := code.parent(parent)):
        return _user(code, call, through)
    return parent


def _is_written(code: Code, node: ast.Attribute) -> bool:
    user = _user(code, node, VIEWS)
    if isinstance(user, ast.Subscript):
        return not isinstance(user.ctx, ast.Load) and code.holds(user.value, node)
    if isinstance(user, ast.keyword):
        return user.arg == "out"
    return isinstance(user, ast.Attribute) and is_in_place(user.attr)


def _initialiser(code: Code, node: ast.Attribute) -> ast.Call | None:
    method = code.parent(node)
    call = code.parent(method) if isinstance(method, ast.Attribute) else None
    if not isinstance(call, ast.Call) or callee(call) not in _INITIALISERS or last_name(node.value) == "grad":
        return None
    plain = all(given.arg in ("mean", "std") for given in call.keywords)
    return call if plain and isinstance(code.parent(call), ast.Expr) else None


def detach(patch: Patch, node: ast.Attribute) -> None:
    """`x.data` becomes `x.detach()`, unless a `detach()` stands next to it already."""
    if "detach" in (callee(node.value), last_name(patch.code.parent(node))):
        patch.drop_suffix(node)
    else:
        patch.rename(node, "detach()")


def rewrite_write(
    patch: Patch, statement: ast.stmt, uses: dict[ast.Attribute, DataForm], claims: frozenset[Claim]
) -> bool:
    """Removes `.data` from a statement that writes. Says whether it now needs a no_grad block.

    Where only `.detach()` is proven to behave the same, that is what it becomes.
    """
    code = patch.code
    is_off = is_grad_off(code, statement) and (not claims or "grad-off" in claims)
    is_bare = _keeps_nothing(statement) and ("block" in claims if claims else _is_arithmetic(code, statement))
    initialised = [node for node, form in uses.items() if form == "initialise"]
    initialised = initialised if initialised and _can_spell(code, "torch.nn.init.zeros_", statement) else []
    in_block = is_bare and not initialised and not is_off and bool(_fits_in_a_block(patch, statement))
    for node in uses:
        if node in initialised or in_block or (is_off and is_bare):
            patch.drop_suffix(node)
        else:
            detach(patch, node)
    if initialised and (call := _initialiser(code, initialised[0])):
        function = patch.spell(f"torch.nn.init.{_INITIALISERS[callee(call)]}", call)
        patch.put(call, f"{function}({', '.join([patch.text(initialised[0]), *patch.arguments(call)])})")
    if isinstance(statement, ast.AugAssign) and statement.target in uses:
        # A plain `p += d` would rebind `p`, which fails for a property, a global or a tuple's item.
        method = need(OPERATORS.get(type(statement.op)))[1]
        patch.put(statement, f"{patch.text(statement.target)}.{method}({patch.text(statement.value)})")
    return in_block


def _keeps_nothing(statement: ast.stmt) -> bool:
    """Whether the statement only writes. A result that it kept would be the tensor, not an alias."""
    if isinstance(statement, ast.Assign):
        return all(
            isinstance(target, ast.Subscript) and _is_through_data(target) for target in statement.targets
        )
    if isinstance(statement, ast.AugAssign):
        return _is_through_data(statement.target)
    return isinstance(statement, ast.Expr) and (
        is_in_place(callee(statement.value)) or "out" in _keywords(statement)
    )


def _is_through_data(target: ast.expr) -> bool:
    return last_name(unindexed(target)) == "data"


def _keywords(statement: ast.Expr) -> list[str | None]:
    return [given.arg for given in getattr(statement.value, "keywords", ())]


@optional
def _fits_in_a_block(patch: Patch, statement: ast.stmt) -> bool:
    patch.lines([statement])
    leaves = any(walk(statement, (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)))
    return not leaves and bool(_can_spell(patch.code, "torch.no_grad", statement))


@optional
def _can_spell(code: Code, dotted: str, at: ast.stmt) -> bool:
    """Whether the name that the new code would start with can only ever mean that import."""
    name = Patch(code).spell(dotted, at).partition(".")[0]
    aliases = [alias for alias in code.imports.aliases if alias.name == name]
    is_late = any(
        code.scope(a.statement) is code.scope(at) is not code.tree and a.statement.lineno > at.lineno
        for a in aliases
    )
    is_rebound = name in _assigned_names(code)
    return not is_late and not is_rebound and len({alias.meaning for alias in aliases}) < 2


@lru_cache(maxsize=1)
def _assigned_names(code: Code) -> set[str]:
    names = {"torch", *(alias.name for alias in code.imports.aliases if alias.meaning.startswith("torch"))}
    short = "|".join(map(re.escape, names))
    nodes = code.near(rf"(?<![\w.])(?:{short})\b(?!\.)", ast.AST)
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load)}
    named = (ast.FunctionDef, ast.ClassDef, ast.ExceptHandler)
    return (
        stored
        | {node.arg for node in nodes if isinstance(node, ast.arg)}
        | {node.name for node in nodes if isinstance(node, named) and node.name}
    )


def _is_arithmetic(code: Code, statement: ast.stmt) -> bool:
    """Whether the statement calls only torch, NumPy, `math` and builtins, and differentiates nothing."""
    # Code that we cannot see may need autograd, so it must not move under no_grad.

    def is_known(call: ast.Call) -> bool:
        if name := code.qualified(call):
            return name.startswith(("torch.", "math.", "numpy."))
        return path(call.func) in _BUILTINS or is_tensor_method(call)

    return all(map(is_known, walk(statement, ast.Call))) and not calls(statement, *DIFFERENTIATING)
