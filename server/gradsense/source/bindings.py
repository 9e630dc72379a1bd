"""Finds the names that a text may read before anything has bound them."""

import ast
import builtins
from collections.abc import Iterable

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_GIVEN = frozenset({*vars(builtins), "__file__", "__class__"})


def unbound_names(tree: ast.Module) -> set[tuple[str, str]]:
    """Pairs of a scope's dotted name and a variable. The scope is "*" if no scope binds the variable."""
    found: set[tuple[str, str]] = set()
    _Scope("", tree, _GIVEN, found).read(tree.body, set())
    return found


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            return [name]
        case ast.ClassDef(name) | ast.arg(name) | ast.ExceptHandler(name=str(name)):
            return [name]
        case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)) | ast.MatchMapping(rest=str(name)):
            return [name]
        case ast.alias(name, alias):
            return [alias or name.partition(".")[0]]
    return []


def _own_nodes(scope: ast.AST) -> Iterable[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, _Function | Comprehension | ast.ClassDef):
            yield from _own_nodes(child)


class _Scope:
    def __init__(self, name: str, node: ast.AST, outer: frozenset[str], found: set[tuple[str, str]]) -> None:
        nodes = list(_own_nodes(node))
        shared = {
            name for item in nodes if isinstance(item, ast.Global | ast.Nonlocal) for name in item.names
        }
        self._name, self._outer, self._found = name, outer | shared, found
        self._locals = {name for item in nodes for name in _bound_by(item)} - shared
        # Only a function's own variable hides an outer one before it is assigned.
        self._falls_back = not isinstance(node, _Function)
        self._visible = self._outer if isinstance(node, ast.ClassDef) else self._outer | self._locals

    def read(self, nodes: Iterable[ast.AST | None], bound: set[str]) -> set[str]:
        """Goes through them in the order in which they run, and returns what is bound afterwards."""
        for node in filter(None, nodes):
            bound = self._read(node, bound)
        return bound

    def _read(self, node: ast.AST, bound: set[str]) -> set[str]:
        match node:
            case ast.Name(name, ast.Load()):
                self._use(name, bound)
            case ast.Assign(targets, value):
                return self.read([value, *targets], bound)
            case ast.AnnAssign(target, _, value):
                return self.read([value, target], bound) if value else bound
            case ast.NamedExpr(target, value) | ast.AugAssign(target, _, value):
                if isinstance(node, ast.AugAssign) and isinstance(target, ast.Name):
                    self._use(target.id, bound)
                return self.read([value, target], bound)
            case ast.For(target, items, body, otherwise) | ast.AsyncFor(target, items, body, otherwise):
                return self.read([items, target, *body, *otherwise], bound)
            case ast.comprehension(target, items, tests):
                return self.read([items, target, *tests], bound)
            case ast.If(test, body, otherwise):
                bound = self._read(test, bound)
                return self.read(body, set(bound)) & self.read(otherwise, set(bound))
            case ast.Return() | ast.Raise() | ast.Continue() | ast.Break():
                self.read(ast.iter_child_nodes(node), bound)
                return set(self._locals)  # nothing follows, so this arm takes nothing from the other
            case _ if isinstance(node, _Function | Comprehension | ast.ClassDef):
                self._enter(node, bound)
            case _:
                bound.update(_bound_by(node))
                return self.read(ast.iter_child_nodes(node), bound)
        bound.update(_bound_by(node))
        return bound

    def _enter(self, node: _Function | Comprehension | ast.ClassDef, bound: set[str]) -> None:
        if isinstance(node, Comprehension):  # it runs at once, and sees what is bound now
            results = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
            self.read([*node.generators, *results], set(bound))
            return
        inner = _Scope(f"{self._name}.{getattr(node, 'name', '')}", node, self._visible, self._found)
        self.read(getattr(node, "decorator_list", ()), bound)
        if isinstance(node, ast.ClassDef):
            self.read(node.bases, bound)
            inner.read(node.body, set())
            return
        self.read([*node.args.defaults, *node.args.kw_defaults], bound)
        given = {item.arg for item in ast.iter_child_nodes(node.args) if isinstance(item, ast.arg)}
        inner.read([node.body] if isinstance(node, ast.Lambda) else node.body, given)

    def _use(self, name: str, bound: set[str]) -> None:
        is_local = name in self._locals
        if name not in bound and not (name in self._outer and (self._falls_back or not is_local)):
            self._found.add((self._name if is_local else "*", name))
