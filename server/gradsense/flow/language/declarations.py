"""Which top-level statements of an imported file give each name its value.

Running a whole file for the one name that is needed would cost most of an analysis.
"""

import ast
from weakref import WeakKeyDictionary

from gradsense.source.text import Source

# Each statement, and whether it sits in a branch. Star imports are listed under "*".
Declarations = dict[str, list[tuple[ast.stmt, bool]]]

_known: WeakKeyDictionary[Source, Declarations] = WeakKeyDictionary()


def declarations(source: Source) -> Declarations:
    found = _known.get(source)
    if found is None:
        found = {}
        _index(source.tree.body, found, conditional=False)
        _known[source] = found  # only now, since another thread may ask
    return found


def imported_name(source: Source, name: str) -> str:
    for statement, _ in declarations(source).get(name, ()):
        if isinstance(statement, ast.ImportFrom):
            return statement.names[0].name
    return name


def _index(body: list[ast.stmt], found: Declarations, conditional: bool) -> None:
    for statement in body:
        if isinstance(statement, ast.If):
            is_main = any(type(n) is ast.Constant and n.value == "__main__" for n in ast.walk(statement.test))
            _index(statement.orelse if is_main else statement.body + statement.orelse, found, True)
        elif isinstance(statement, ast.Try):
            handlers = [inner for handler in statement.handlers for inner in handler.body]
            _index(handlers + statement.body + statement.orelse, found, True)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            # One import each, so that a long list costs nothing until its names are used.
            for alias in statement.names:
                name = alias.asname or alias.name.partition(".")[0]
                found.setdefault(name, []).append((_importing(statement, alias), conditional))
        else:
            for name in _affected(statement):
                found.setdefault(name, []).append((statement, conditional))


def _importing(statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
    if len(statement.names) == 1:
        return statement
    single = (
        ast.Import([alias])
        if isinstance(statement, ast.Import)
        else ast.ImportFrom(statement.module, [alias], statement.level)
    )
    return ast.copy_location(single, statement)


def _affected(statement: ast.stmt) -> list[str]:
    """The names that it binds, or whose objects it may change."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        return [name for target in statement.targets for name in _roots(target)]
    if isinstance(statement, ast.AnnAssign | ast.AugAssign):
        return _roots(statement.target)
    if isinstance(statement, ast.For):
        return _roots(statement.iter) if _is_method_call(statement.iter) else []
    return (
        _roots(statement.value)
        if isinstance(statement, ast.Expr) and _is_method_call(statement.value)
        else []
    )


def _is_method_call(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute)


def _roots(node: ast.expr) -> list[str]:
    if isinstance(node, ast.Tuple | ast.List):
        return [name for element in node.elts for name in _roots(element)]
    if isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        return _roots(node.value)
    if isinstance(node, ast.Call):
        return _roots(node.func)
    return [node.id] if isinstance(node, ast.Name) else []
