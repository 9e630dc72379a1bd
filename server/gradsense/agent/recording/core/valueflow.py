"""Follows a value through the text, where the run cannot follow it.

A Python number or a NumPy array cannot carry a tag without changing its type, and a tensor does not
know which variable holds it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from . import syntax
from .sites import Stack
from .syntax import FUNCTIONS, called, name_of, parent

STORING_METHODS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "put"}
)
_FORGETFUL = frozenset(
    {"print", "len", "range", "isinstance", "str", "repr", "format", "type", "size", "dim"}
)
_BACK_TO_TORCH = ("tensor", "as_tensor", "from_numpy", "new_tensor")  # from here the run follows it again
_METADATA = frozenset({"shape", "dtype", "device", "ndim"})
_CONTAINERS = (ast.Tuple, ast.List, ast.Dict, ast.Starred, ast.ListComp, ast.GeneratorExp, ast.DictComp)
_COMPUTING = (ast.BinOp, ast.UnaryOp, ast.keyword, *_CONTAINERS)
_BUDGET = 400


def computed_from(stack: Stack) -> set[ast.AST]:
    """The expressions and statements that the value of `stack[0]` goes into."""
    seen: set[ast.AST] = set()
    pending = [stack[0].node]
    while pending and len(seen) < _BUDGET:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if node is stack[0].node or called(node) not in _BACK_TO_TORCH:
                pending.extend(_next_uses(node, stack))
    return seen


def _next_uses(node: ast.AST, stack: Stack) -> Iterator[ast.AST]:
    outer = parent(node)
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.For, ast.comprehension)):
        for target in syntax.targets(node):
            yield from reads_of(target)
    elif isinstance(outer, (ast.Return, ast.Yield)):
        yield from _callers(outer, stack)
    elif isinstance(outer, ast.Call):
        if called(outer) in STORING_METHODS and node is not outer.func:
            yield from reads_of(syntax.receiver(outer))
        if called(outer) not in _FORGETFUL:
            yield outer
            yield from _parameter_reads(outer, node)
    elif outer is not None and _passes_on(outer, node):
        yield outer


def _passes_on(outer: ast.AST, node: ast.AST) -> bool:
    if isinstance(outer, ast.Attribute):
        return outer.attr not in _METADATA
    if isinstance(outer, ast.IfExp):
        return node is not outer.test
    return isinstance(outer, _COMPUTING) or node in (
        getattr(outer, "value", None),
        getattr(outer, "iter", None),
    )


def steers(node: ast.AST) -> bool:
    """Whether a number sets a size, or decides a branch of a forward pass."""
    outer = parent(node)
    if isinstance(outer, ast.Slice) or called(outer) == "range":
        return True
    is_test = isinstance(outer, ast.Compare) and isinstance(parent(outer), (ast.If, ast.IfExp, ast.While))
    return is_test and getattr(syntax.scope(node), "name", "") == "forward"


def _callers(node: ast.AST, stack: Stack) -> list[ast.AST]:
    function = syntax.scope(node)
    callers = [caller for site, caller in zip(stack, stack[1:]) if syntax.scope(site.node) is function]
    calls = [
        call for caller in callers for call in caller.calls(getattr(function, "name", "")) or [caller.node]
    ]
    return [call for call in calls if function not in syntax.lineage(call)] or calls


def _parameter_reads(call: ast.Call, argument: ast.AST) -> Iterator[ast.AST]:
    for function in _functions(call).get(called(call), ()):
        names = [a.arg for a in function.args.args if a.arg not in ("self", "cls")]
        passed = dict(zip(call.args, names)).get(argument) or getattr(argument, "arg", None)  # type: ignore[call-overload]
        yield from (name for name in syntax.within(function, ast.Name) if name.id == passed)


def _functions(node: ast.AST) -> dict[str, list[ast.FunctionDef]]:
    root = syntax.module(node)
    if "functions" not in vars(root):
        index = vars(root)["functions"] = {}
        for function in syntax.within(root, ast.FunctionDef):
            index.setdefault(function.name, []).append(function)
    return vars(root)["functions"]  # type: ignore[no-any-return]


def mentions(area: ast.AST, name: str) -> list[ast.AST]:
    """The variables, or with a leading dot the attributes, of this name in a function or file."""
    if "mentions" not in vars(area):
        index = vars(area)["mentions"] = {}
        for node in syntax.within(area, ast.expr):
            if isinstance(node, (ast.Name, ast.Attribute)):
                index.setdefault(node.id if isinstance(node, ast.Name) else "." + node.attr, []).append(node)
    return vars(area)["mentions"].get(name, [])  # type: ignore[no-any-return]


def mentions_anywhere(paths: list[str], name: str) -> list[ast.AST]:
    return [node for path in paths for node in mentions(syntax.tree_of(path), name)]


def reads_of(target: ast.AST) -> list[ast.AST]:
    """Where what was stored in `target` may be read."""
    while isinstance(target, (ast.Subscript, ast.Starred)):
        target = target.value
    if isinstance(target, ast.Attribute):
        return [node for node in mentions(syntax.module(target), "." + target.attr) if _is_read(node)]
    if not isinstance(target, ast.Name):
        return []
    everywhere = mentions(syntax.scope(target), target.id)
    store = syntax.statement(target)
    if not isinstance(store, ast.Assign) or target not in syntax.targets(store):
        return [node for node in everywhere if _is_read(node)]
    later = [node for node in everywhere if syntax.start(node) >= syntax.end(store)]
    blocks = set(syntax.lineage(parent(store)))
    rebound = (syntax.statement(node) for node in later if not _is_read(node))
    limit = next((syntax.end(s) for s in rebound if parent(s) in blocks), None)
    return [node for node in later if _is_read(node) and (limit is None or syntax.start(node) < limit)]


def _is_read(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Load) or isinstance(parent(node), ast.AugAssign)


def storing_statement(stack: Stack) -> tuple[ast.AST, str]:
    """The statement that puts the result of `stack[0]` where it outlives its function, and that place."""
    best = stack[0].statement, ""
    seen: set[ast.AST] = set()
    pending = [stack[0].node]
    while pending and len(seen) < _BUDGET:
        node = pending.pop(0)
        if node in seen:
            continue
        seen.add(node)
        outer = node if isinstance(node, ast.AugAssign) else parent(node)
        if isinstance(outer, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
            places = [place for place in syntax.targets(outer) if name_of(place) != "_"] or syntax.targets(
                outer
            )
            lasting = [place for place in places if not isinstance(place, ast.Name)]
            if lasting:
                return outer, name_of(lasting[0])
            carried = [place for place in places if _is_also_read(place, outer)]
            if carried or not _reads_its_target(best[0]) or syntax.scope(outer) is not syntax.scope(best[0]):
                best = outer, name_of((carried or places)[-1])
            pending.extend(read for place in carried or places for read in reads_of(place))
        elif isinstance(outer, ast.Call) and called(outer) in STORING_METHODS and node in outer.args:
            return syntax.statement(outer), name_of(syntax.receiver(outer))
        elif isinstance(outer, ast.Call) and isinstance(parent(outer), ast.Expr):  # a setter
            pending.extend(_parameter_reads(outer, node))
        elif isinstance(outer, ast.Return) and isinstance(syntax.scope(outer), FUNCTIONS):
            pending.extend(_callers(outer, stack))
        elif outer is not None and _holds_its_parts(outer):
            pending.append(outer)
    return best


def _holds_its_parts(node: ast.AST) -> bool:
    """Whether it builds a container, or a record such as a named tuple."""
    return isinstance(node, (*_CONTAINERS, ast.IfExp, ast.keyword)) or called(node)[:1].isupper()


def _is_also_read(target: ast.AST, store: ast.AST) -> bool:
    reads = (node for node in syntax.within(store, ast.Name) if _is_read(node))
    return any(node.id == name_of(target) for node in reads)


def _reads_its_target(store: ast.AST) -> bool:
    return any(_is_also_read(target, store) for target in syntax.targets(store))


def last_assignment(read: ast.AST) -> ast.Assign | None:
    """The plain assignment that a variable or attribute most likely has its value from."""
    name = name_of(read)
    if isinstance(read, ast.Attribute):
        candidates = mentions(syntax.module(read), "." + read.attr)
    else:
        local = [
            node for node in mentions(syntax.scope(read), name) if syntax.start(node) < syntax.start(read)
        ]
        candidates = [*mentions(syntax.module(read), name), *local] if name else []
    stores = (parent(node) for node in reversed(candidates) if not _is_read(node))
    visible = (s for s in stores if isinstance(s, ast.Assign) and name_of(s.targets[0]) == name)
    scopes = set(syntax.lineage(read))
    return next((s for s in visible if isinstance(read, ast.Attribute) or syntax.scope(s) in scopes), None)
