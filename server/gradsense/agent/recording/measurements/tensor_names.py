"""What the running program calls a tensor."""

from __future__ import annotations

import ast
from functools import lru_cache
from types import FrameType
from typing import Any

from torch import Tensor

from ..core import syntax
from ..core.calls import is_torch
from ..core.recording import Recording
from ..core.sites import RECORDER_FOLDER, outwards
from ..core.variables import attributes_of, is_a, local_variables

_COMPREHENSIONS = ("<genexpr>", "<listcomp>", "<dictcomp>")
_WIDEST = 64  # a dictionary with more items holds no losses


def name_in(run: Recording, frame: FrameType, tensor: Tensor) -> str:
    """The tensor's name in the user's innermost function, or in its caller, or else in a running library."""
    library: FrameType | None = None
    name = ""
    for outer in outwards(frame):
        code = outer.f_code
        if run.locator.is_user(code):
            variables = local_variables(outer)
            if code.co_name in _COMPREHENSIONS and outer.f_back:
                variables = {**local_variables(outer.f_back), **variables}
            found = _best_name(variables, run.locator.site(outer).statement, tensor)
            name = found or name
            if found not in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
                break
        elif library is None and not (name or is_torch(code) or code.co_filename.startswith(RECORDER_FOLDER)):
            library = outer
    if name or library is None or library.f_code.co_name in ("backward", "scale"):
        return name
    return _best_name(local_variables(library), None, tensor)


def _best_name(variables: dict[str, Any], statement: ast.AST | None, tensor: Tensor) -> str:
    """A variable that the statement mentions, else a key or attribute, else any variable."""
    names = [name for name, value in variables.items() if value is tensor]
    mentioned, passing = _variables_of(statement)
    own = [name for name in names if name not in passing and not name.startswith("_")]
    if isinstance(statement, ast.AugAssign) and len(own) > 1:  # as after `loss = first`, in `loss += second`
        own = [name for name in own if name != syntax.name_of(statement.target)]
        return next((name for name in own if name in mentioned), own[0])
    chosen = next((name for name in own if name in mentioned), "")
    for name, value in () if chosen else variables.items():
        if is_a(value, dict) and dict.__len__(value) <= _WIDEST:
            keys = (key for key, item in dict.items(value) if item is tensor and type(key) is str)
            chosen = chosen or next(keys, "")
        elif name in mentioned and not is_a(value, Tensor):
            attributes = (key for key, item in attributes_of(value).items() if item is tensor)
            chosen = chosen or next((f"{name}.{key}" for key in attributes), "")
    return chosen or next(iter(own), "")


@lru_cache(maxsize=1024)
def _variables_of(statement: ast.AST | None) -> tuple[set[str], set[str]]:
    """The variables that a statement mentions, and those of its loops, which hold a value only in passing."""
    if statement is None or isinstance(statement, (ast.For, ast.While, ast.With, ast.If)):
        return set(), set()
    around = (*syntax.lineage(statement), *ast.walk(statement))
    loops = (node for node in around if isinstance(node, (ast.For, ast.comprehension)))
    passing = {syntax.name_of(target) for loop in loops for target in syntax.targets(loop)}
    return {node.id for node in syntax.within(statement, ast.Name)}, passing
