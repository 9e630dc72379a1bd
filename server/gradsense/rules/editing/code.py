"""Finding one's way around the syntax tree of one file."""

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TypeVar

from gradsense.findings import Span
from gradsense.rules.editing.imports import Imports
from gradsense.rules.editing.syntax import (
    Function,
    Loop,
    N,
    assignment,
    callee,
    calls,
    need,
    path,
    position,
    shaped,
    walk,
)
from gradsense.source.text import Located, Source

Scope = ast.FunctionDef | ast.AsyncFunctionDef | ast.Module
D = TypeVar("D", ast.FunctionDef, ast.ClassDef)
NEWLINE = re.compile(r"\r\n?|\n")


class Code:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.tree = source.tree
        self.span = source.span
        self.text = source.text_of
        self.first_reads: dict[str, dict[ast.stmt, tuple[list[ast.expr], bool]]] = {}  # kept by `dataflow`
        self._parents: dict[ast.AST, ast.AST] = {}
        self._places: dict[ast.stmt, tuple[list[ast.stmt], int]] = {}
        self._near: dict[str, list[ast.AST]] = {}
        self._bindings: dict[Scope, dict[str, list[ast.stmt]]] = {}

    @cached_property
    def imports(self) -> Imports:
        return Imports(self.tree)

    def near(self, pattern: str, kind: type[N]) -> list[N]:
        """The nodes of a kind in the statements whose text matches: far cheaper than a walk of the file."""
        if pattern not in self._near:
            text, line, counted = self.source.text, 1, 0
            found: dict[ast.AST, None] = {}
            for match in re.finditer(pattern, text):
                line, counted = line + len(NEWLINE.findall(text, counted, match.start())), match.start()
                found.update(dict.fromkeys(self._on_line(line)))
            self._near[pattern] = list(found)
        return [node for node in self._near[pattern] if isinstance(node, kind)]

    def _on_line(self, line: int, parent: ast.AST | None = None) -> Iterator[ast.AST]:
        parent = parent or self.tree
        for node in _children_near(parent, Span("", line, 1, line, 1)):
            self._parents[node] = parent
            yield node
            yield from self._on_line(line, node)

    def definitions(self, name: str, kind: type[D]) -> list[D]:
        found = self.near(rf"(?:def|class)\s+{re.escape(name)}\b", kind) if name else []
        return [item for item in found if item.name == name]

    def calls_to(self, name: str) -> list[ast.Call]:
        return [call for call in self.near(rf"{re.escape(name)}\s*\(", ast.Call) if callee(call) == name]

    def calls_of(self, *qualified: str) -> list[ast.Call]:
        """The calls of what has one of these full names, under whatever name it is imported."""
        names = {name.rpartition(".")[2] for name in qualified}
        names.update(alias.name for alias in self.imports.aliases if alias.meaning in qualified)
        return [
            call
            for name in sorted(names)
            for call in self.calls_to(name)
            if self.qualified(call) in qualified
        ]

    def find(
        self, site: Span | None, kind: type[N] | tuple[type[N], ...], accept: Callable[[N], object] = bool
    ) -> N | None:
        """The node that a site means. A probe may know only the line, or a neighbouring node."""
        if site is None or site.path != self.source.path or not 0 < site.line <= len(self.source.lines):
            return None
        start = site.line, max(site.column, len(self.indentation(site.line)) + 1)
        end = site.end_line, site.end_column
        around: list[tuple[N, Span]] = []  # outermost first
        inside: list[N] = []
        pending: list[ast.AST] = [self.tree]
        while pending:
            for node in _children_near(parent := pending.pop(), site):
                self._parents[node] = parent
                if isinstance(node, Located):
                    if first_line(node) > site.end_line or (node.end_lineno or 0) < site.line:
                        continue
                    span = self.span(node)
                    if isinstance(node, kind) and accept(node):
                        if span[1:3] <= start and end <= span[3:]:
                            around.append((node, span))
                        elif start <= span[1:3] and span[3:] <= end:
                            inside.append(node)
                            continue
                pending.append(node)
        if around and (around[-1][1][3:] == end or not inside):
            return around[-1][0]
        return inside[0] if len(inside) == 1 else None

    def get(
        self, site: Span | None, kind: type[N] | tuple[type[N], ...], accept: Callable[[N], object] = bool
    ) -> N:
        return need(self.find(site, kind, accept))

    def call_at(self, site: Span | None, *names: str) -> ast.Call:
        return self.get(site, ast.Call, lambda call: self.called(call) in names)

    def statement_at(self, site: Span | None) -> ast.stmt:
        return self.get(site, ast.stmt)

    def header(self, definition: Span) -> Span:
        """The first line of a definition: marking its whole body would hide the code."""
        line = definition.line
        return definition._replace(end_line=line, end_column=len(self.source.lines[line - 1]) + 1)

    def indentation(self, line: int) -> str:
        text = self.source.lines[line - 1]
        return text[: len(text) - len(text.lstrip())]

    def parent(self, node: ast.AST) -> ast.AST | None:
        if node not in self._parents and isinstance(node, Located):
            # Indexing only the top-level statements on this line keeps a large file cheap.
            line = Span("", node.lineno, 1, node.lineno, 1)
            for top in _children_near(self.tree, line):
                self._parents[top] = self.tree
                for above in ast.walk(top):
                    self._parents.update(dict.fromkeys(ast.iter_child_nodes(above), above))
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while above := self.parent(node):
            yield (node := above)

    def enclosing(self, node: ast.AST, kind: type[N] | tuple[type[N], ...]) -> N | None:
        return next((above for above in self.ancestors(node) if isinstance(above, kind)), None)

    def within(self, node: ast.AST, kind: type[N] | tuple[type[N], ...]) -> list[N]:
        """The enclosing nodes of this kind in the node's own function, innermost first."""
        found = []
        for above in self.ancestors(node):
            if isinstance(above, kind):
                found.append(above)
            if isinstance(above, Function):
                break
        return found

    def loops(self, node: ast.AST) -> list[ast.For | ast.While]:
        return self.within(node, Loop)

    def holds(self, outer: ast.AST, node: ast.AST) -> bool:
        return outer is node or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        return node if isinstance(node, ast.stmt) else need(self.enclosing(node, ast.stmt))

    def scope(self, node: ast.AST) -> Scope:
        function: Scope | None = self.enclosing(node, Function)
        return function or self.tree

    def function_name(self, node: ast.AST) -> str:
        return getattr(self.scope(node), "name", "")

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        return self._place(statement)[0]

    def before(self, statement: ast.stmt) -> list[ast.stmt]:
        block, index = self._place(statement)
        return block[:index]

    def after(self, statement: ast.stmt) -> list[ast.stmt]:
        block, index = self._place(statement)
        return block[index + 1 :]

    def _place(self, statement: ast.stmt) -> tuple[list[ast.stmt], int]:
        if statement not in self._places:
            for part in ("body", "orelse", "finalbody"):
                block = getattr(self.parent(statement), part, [])
                self._places.update({item: (block, index) for index, item in enumerate(block)})
        return self._places[statement]

    def between(self, first: ast.stmt, last: ast.stmt) -> list[ast.stmt]:
        later = self.after(first)
        need(last in later)
        return later[: later.index(last)]

    def preceding(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statements before this one in its block, and before the `if` and `with` blocks around it."""
        holder = self.parent(statement)
        outer = self.preceding(holder) if isinstance(holder, ast.If | ast.With) else []
        return [*outer, *self.before(statement)]

    def following(self, node: ast.AST) -> list[ast.stmt]:
        """The statements after this one in its block, and in the blocks around it in the function."""
        inner = self.statement(node)
        outer = [above for above in self.within(inner, ast.stmt) if not isinstance(above, Function)]
        return [later for statement in (inner, *outer) for later in self.after(statement)]

    def sibling(self, statement: ast.stmt, node: ast.AST) -> ast.stmt | None:
        """The statement that holds `node` in the block of `statement`, and in the same function."""
        if self.scope(statement) is not self.scope(node):
            return None
        block = self.block(statement)
        holders = (node, *self.ancestors(node))
        return next((above for above in holders if isinstance(above, ast.stmt) and above in block), None)

    def binding(self, use: ast.expr, name: str = "") -> ast.stmt | None:
        """The last statement before this use that assigns to the name."""
        name = name or path(use)
        if not name:
            return None
        scope = self.scope(use)
        found = self.bindings(scope, name)
        for index in reversed(range(bisect_left(found, position(use), key=position))):
            if not self.holds(found[index], use):
                return found[index]
        if isinstance(scope, ast.Module) or name in local_names(scope):
            return None
        if name.startswith("self.") and (owner := self.enclosing(use, ast.ClassDef)):
            methods = [item for item in owner.body if isinstance(item, Function)]
            return next((item for each in methods for item in self.bindings(each, name)), None)
        return next(reversed(self.bindings(self.scope(scope), name)), None)

    def bindings(self, scope: Scope, name: str) -> list[ast.stmt]:
        """The statements of a scope that assign to the name, in order."""
        if scope not in self._bindings:
            by_name = self._bindings[scope] = {}
            for statement in statements_of(scope):
                if isinstance(statement, ast.Assign | ast.AnnAssign):
                    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
                    for bound in {path(part) for one in targets for part in getattr(one, "elts", [one])}:
                        by_name.setdefault(bound, []).append(statement)
        return self._bindings[scope].get(name, [])

    def origin(self, use: ast.expr) -> ast.expr:
        """The expression that a name was last given; anything else is its own origin."""
        target, value = assignment(self.binding(use)) or (None, use)
        if (
            isinstance(target, ast.Tuple)
            and isinstance(value, ast.Tuple)
            and len(target.elts) == len(value.elts)
        ):
            return dict(zip(map(path, target.elts), value.elts, strict=True)).get(path(use), use)
        return value if path(target) else use

    def leading_to(self, statements: Iterable[ast.stmt], node: ast.AST) -> ast.stmt | None:
        """The first of the statements that holds a node, or calls by name a function that leads to it."""
        names = {self.function_name(node)} - {""}
        functions = list(walk(self.tree, ast.FunctionDef))
        while callers := {item.name for item in functions if calls(item, *names)} - names:
            names |= callers
        found = (item for item in statements if not isinstance(item, ast.FunctionDef | ast.ClassDef))
        return next((item for item in found if self.holds(item, node) or calls(item, *names)), None)

    def function_for(self, given: ast.expr) -> ast.FunctionDef | ast.Lambda:
        """The definition of a function that is passed as an argument."""
        for scope in (self.scope(given), self.tree):
            for item in reversed(list(statements_of(scope))):
                if isinstance(item, ast.FunctionDef) and item.name == path(given):
                    return item
        return shaped(self.origin(given), ast.Lambda)

    def decorated_at(self, site: Span) -> ast.FunctionDef:
        functions = [node for node in self._on_line(site.line) if isinstance(node, ast.FunctionDef)]
        return need([item for item in functions if first_line(item) <= site.line <= item.lineno])[0]

    def with_its_loops(self, statement: ast.stmt) -> ast.stmt:
        """The outermost `for` that does nothing but this, or else the statement."""
        loop = self.parent(statement)
        return (
            self.with_its_loops(loop) if isinstance(loop, ast.For) and loop.body == [statement] else statement
        )

    def class_named(self, name: str) -> ast.ClassDef | None:
        return next(iter(self.definitions(name, ast.ClassDef)), None)

    def called(self, node: ast.AST | None) -> str:
        """The last part of the name that a call calls, as it was before any `import ... as`."""
        return (self.qualified(node).rpartition(".")[2] or callee(node)) if isinstance(node, ast.Call) else ""

    def constructs(self, node: ast.AST | None) -> bool:
        """Whether this calls a class. A model that is called `G` or `self.D` only looks like one."""
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and self.class_named(callee(node)):
            return True
        if not isinstance(node, ast.Call) or not self.called(node)[:1].isupper():
            return False
        if self.qualified(node) or self.class_named(callee(node)):
            return True
        origin = self.origin(node.func)
        if origin is not node.func:
            return not isinstance(origin, ast.Call) or callee(origin).lower() == "namedtuple"
        return path(node.func).partition(".")[0] not in {"self", *local_names(self.scope(node))}

    def defining_scope(self, name: str, at: ast.AST) -> Scope:
        scope = self.scope(at)
        while not isinstance(scope, ast.Module) and name not in local_names(scope):
            scope = self.scope(scope)
        return scope

    def qualified(self, node: ast.AST | None) -> str:
        """The full name of what is imported, or of what a call calls: `torch.nn.functional.relu`."""
        return self.imports.resolve(path(node.func if isinstance(node, ast.Call) else node))


def _children_near(parent: ast.AST, site: Span) -> Iterator[ast.AST]:
    """A node's children; of a block, only those on the site's lines, so that a long file stays cheap."""
    for _, field in ast.iter_fields(parent):
        children = field if isinstance(field, list) else [field]
        if children and isinstance(children[0], ast.stmt):
            start = bisect_left(children, site.line, key=lambda statement: statement.end_lineno)
            children = children[start : bisect_right(children, site.end_line, key=first_line)]
        yield from (child for child in children if isinstance(child, ast.AST))


def first_line(node: Located) -> int:
    return min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])


def statements_of(scope: ast.AST) -> Iterator[ast.stmt]:
    """The statements of a scope in order, without those of nested functions and classes."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, (ast.expr, ast.ClassDef, *Function)):
            yield from statements_of(child)


@lru_cache(maxsize=2)
def local_names(scope: Scope) -> frozenset[str]:
    bound = defined_in(scope)
    for node in ast.walk(scope):
        if isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound.add(node.id)
    return frozenset(bound)


def defined_in(scope: ast.AST) -> set[str]:
    return {item.name for item in statements_of(scope) if isinstance(item, ast.FunctionDef | ast.ClassDef)}
