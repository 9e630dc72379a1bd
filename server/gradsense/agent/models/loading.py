"""Importing a model's file for its definitions."""

from __future__ import annotations
import __future__

import ast
import os
import sys
from types import ModuleType
from typing import NamedTuple

from ..failures import Refusal
from ..protocol import Request
from . import imports, needs


class Loaded(NamedTuple):
    module: ModuleType
    definition: ast.stmt
    note: str = ""  # on what was skipped


def parse(path: str) -> ast.Module:
    with open(path, "rb") as file:
        return ast.parse(file.read(), path)


def load(request: Request) -> Loaded:
    """Run what the model needs of its file, and skip what fails."""
    path, tree = request.target, parse(request.target)
    model = _find_definition(tree, request)
    folder, name = os.path.split(os.path.splitext(path)[0])
    package = ""
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder, parent = os.path.split(folder)
        package = f"{parent}.{package}".rstrip(".")
    if package:
        sys.path[0] = folder
    sys.path.append(os.getcwd())  # where the script that imports this file would lie
    module = ModuleType(f"{package}.{name}".lstrip("."))
    module.__file__, module.__package__ = path, package or imports.package_around(path)
    body = needs.statements(path, tree, model, f"{request.init} {request.input}")
    flags = _futures(tree)
    with imports.forgiving(path) as skipped:
        if package:
            imports.import_package(package)
        sys.modules[module.__name__ if package or name not in sys.modules else _rename(module)] = module
        for statement in body:
            code = compile(ast.Module([statement], []), path, "exec", flags, dont_inherit=True)
            try:
                exec(code, vars(module))
            except (Exception, SystemExit) as error:
                if statement is model:
                    raise Refusal(
                        f"Cannot define {request.model}: {error!r}.{imports.summary(skipped)}"
                    ) from error
                if statement.lineno < model.lineno:  # later ones may rely on what was left out
                    skipped.append(f"line {statement.lineno} ({error!r})")
    return Loaded(module, model, imports.summary(skipped).strip())


def _rename(module: ModuleType) -> str:
    """For a file that is called like a module which is loaded already."""
    module.__name__ += "_probed"
    return module.__name__


def _find_definition(tree: ast.Module, request: Request) -> ast.stmt:
    kinds = (ast.ClassDef, ast.FunctionDef)
    definitions = {node.name: node for node in tree.body if isinstance(node, kinds)}
    name = request.model.partition(".")[0]
    if name not in definitions:
        known = ", ".join(name for name, node in definitions.items() if isinstance(node, ast.ClassDef))
        raise Refusal(f"The file defines no class {name}. Its classes are: {known or 'none'}.")
    return definitions[name]


def _futures(tree: ast.Module) -> int:
    imported = (
        node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"
    )
    is_lazy = any(name.name == "annotations" for node in imported for name in node.names)
    return __future__.annotations.compiler_flag if is_lazy else 0
