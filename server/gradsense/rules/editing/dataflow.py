"""Follows a value through the names, functions and attributes of one file, as far as the text shows."""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain

from gradsense.rules.editing.code import Code, statements_of
from gradsense.rules.editing.methods import METADATA
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    last_name,
    mentions,
    method,
    parameters,
    path,
    position,
    unindexed,
    walk,
)

RUN_BY_CALLING = ("forward", "__call__")
MOVES = ("to", "cuda", "double", "eval", "train")
_DEPTH = 6  # of calls and attributes, which also ends a recursion


def definition(code: Code, call: ast.AST | None, depth: int = _DEPTH) -> ast.FunctionDef | None:
    """The function of this file that a call runs. For a module or another object, that is its `forward`."""
    if not isinstance(call, ast.Call) or code.qualified(call):
        return None
    named = code.definitions(callee(call), ast.FunctionDef)
    if isinstance(call.func, ast.Name):
        named = [item for item in named if not isinstance(code.parent(item), ast.ClassDef)]
    elif isinstance(call.func, ast.Attribute) and path(call.func.value) == "self":
        named = [item for item in named if code.parent(item) is code.enclosing(call, ast.ClassDef)] or named
    if len(named) == 1:
        return named[0]
    for made in sources(code, call.func, depth - 1) if depth > 0 else ():
        owner = code.class_named(callee(_unmoved(made)))
        if found := method(owner, "forward") or method(owner, "__call__"):
            return found
    return None


def callers(code: Code, function: ast.AST) -> list[ast.Call]:
    if not isinstance(function, ast.FunctionDef):
        return []
    owner = code.parent(function)
    if function.name == "__init__" and isinstance(owner, ast.ClassDef):
        return code.calls_to(owner.name)
    if function.name in RUN_BY_CALLING:
        return _calls_of_instances(code, function)
    return [call for call in code.calls_to(function.name) if definition(code, call) is function]


def runs_from_one_place(code: Code, function: ast.AST, depth: int = _DEPTH) -> bool:
    """Whether one chain of calls in this file leads to a function."""
    if isinstance(function, ast.Module):
        return True
    found = callers(code, function)
    return len(found) == 1 and depth > 0 and runs_from_one_place(code, code.scope(found[0]), depth - 1)


def passed_names(code: Code, function: ast.AST) -> list[str]:
    """The parameters that a call fills, in order: not a method's `self`."""
    if not isinstance(function, ast.FunctionDef):
        return []
    is_static = "staticmethod" in map(last_name, function.decorator_list)
    return parameters(function)[isinstance(code.parent(function), ast.ClassDef) and not is_static :]


def passed_for(code: Code, use: ast.expr) -> list[tuple[ast.Call, ast.expr | None]]:
    """Each call in this file of the function whose parameter this is, with what it passes for it."""
    function = code.scope(use)
    names = passed_names(code, function)
    if path(use) not in names or code.binding(use):
        return []
    return [(call, argument(call, names.index(path(use)), path(use))) for call in callers(code, function)]


def returned(function: ast.FunctionDef) -> list[ast.expr]:
    return [end.value for end in statements_of(function) if isinstance(end, ast.Return) and end.value]


def sources(code: Code, value: ast.expr, depth: int = _DEPTH) -> list[ast.expr]:
    """The expressions that may have made a value, behind names, parameters and calls."""
    earlier: list[ast.expr] = []
    if depth > 0 and (origin := code.origin(value)) is not value:
        earlier = [origin]
    elif depth > 0 and (parts := _unpacked(code, value, depth - 1)):
        earlier = parts
    elif depth > 0 and isinstance(value, ast.Name):
        function = code.scope(value)
        if getattr(function, "name", "") not in RUN_BY_CALLING:  # finding those calls needs this
            earlier = [given for _, given in passed_for(code, value) if given]
    elif depth > 0 and (function_run := definition(code, value, depth - 1)):
        earlier = returned(function_run)
    return [source for item in earlier for source in sources(code, item, depth - 1)] or [value]


def _unpacked(code: Code, name: ast.expr, depth: int) -> list[ast.expr]:
    """The part that `a` takes of each tuple that `pair` may be, for `a, b = pair`."""
    target, value = assignment(code.binding(name)) or (None, None)
    names = [path(part) for part in getattr(target, "elts", ())]
    if not value or path(name) not in names:
        return []
    tuples = [source.elts for source in sources(code, value, depth) if isinstance(source, ast.Tuple)]
    return [parts[names.index(path(name))] for parts in tuples if len(parts) == len(names)]


def users(
    code: Code, value: ast.expr, keeps: Callable[[ast.expr, ast.expr], bool]
) -> Iterator[tuple[ast.expr, ast.AST]]:
    """Where a value ends up, as pairs of an expression that holds it and the node that takes that.

    It is followed through assignments, returns and arguments, and through each operation for which
    `keeps(operation, operand)` holds.
    """
    pending, seen = [value], {value}
    entries: dict[ast.AST, list[ast.expr]] = {}  # a function returns the value to the calls that gave it
    exits: set[ast.AST] = set()
    while pending:
        node = pending.pop()
        user = code.parent(node)
        onward = _handed_on(code, node, user)
        if isinstance(user, ast.Return) and code.scope(user) in entries:
            exits.add(code.scope(user))
            onward = entries[code.scope(user)]
        elif entered := _entered(code, node, user):
            call, function, onward = entered
            entries.setdefault(function, []).append(call)
            onward += [call] * (function in exits)
        if onward is None and isinstance(user, ast.expr) and keeps(user, node):
            onward = [user]
        if onward is None and user:
            yield node, user
        pending += [item for item in onward or () if item not in seen]
        seen.update(onward or ())


def backwards_reached(code: Code, value: ast.expr) -> set[ast.stmt]:
    """The `loss.backward()` statements that a gradient could come from."""
    return {code.statement(user) for user in final_users(code, value) if last_name(user) == "backward"}


def serves_several_routes(code: Code, node: ast.AST) -> bool:
    """Whether the function around a node is called twice for a loss, perhaps once for a fixed target."""
    runs = callers(code, code.scope(node))
    return len(runs) > 1 and sum(bool(backwards_reached(code, call)) for call in runs) > 1


def final_users(code: Code, value: ast.expr) -> set[ast.AST]:
    """The users of all that is computed from a value, also through the sums and lists that collect it."""
    found: set[ast.AST] = set()
    pending = [value]
    while pending:
        for _, user in users(code, pending.pop(), carries_history):
            if user not in found and (holder := collector(user)):
                pending += mentions(code.enclosing(user, ast.ClassDef) or code.scope(user), path(holder))
            found.add(user)
    return found


def collector(user: ast.AST) -> ast.expr | None:
    """What a value is collected in: `total`, for `total += x`, `total[i] = x` or `total.append(x)`."""
    match user:
        case ast.AugAssign(target) | ast.Assign([ast.Subscript() as target]):
            return unindexed(target)
        case ast.Call(ast.Attribute(target, "append" | "extend")):
            return unindexed(target)
    return None


def carries_history(operation: ast.expr, operand: ast.expr) -> bool:
    if isinstance(operation, ast.Attribute):
        return operation.attr not in ("requires_grad", "backward", "data", "detach", "numpy", *METADATA)
    is_number = path(getattr(operation, "func", None)) in ("float", "int", "len")
    ends = isinstance(operation, ast.Compare | ast.FormattedValue) or callee(operation).endswith("_like")
    return not (is_number or ends or collector(operation))


def _handed_on(code: Code, node: ast.expr, user: ast.AST | None) -> list[ast.expr] | None:
    """The places that get the very same value from this user, or None if it does something else."""
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return _reads_of(code, node)
    if (bound := assignment(user)) and bound[1] is node:
        targets = getattr(bound[0], "elts", [bound[0]])
        return targets if all(map(path, targets)) else None
    if isinstance(user, ast.Return):
        return list(callers(code, code.scope(user))) or None
    return None


def _entered(
    code: Code, node: ast.expr, user: ast.AST | None
) -> tuple[ast.Call, ast.AST, list[ast.expr]] | None:
    """The call that takes an argument, the function of this file that it runs, and the uses in there."""
    call = code.parent(user) if isinstance(user, ast.keyword) else user
    if isinstance(call, ast.Call) and (function := definition(code, call)):
        for index, name in enumerate(passed_names(code, function)):
            if argument(call, index, name) is node:
                return call, function, _until_rebound(code, function.body, name)
    return None


def later_reads(code: Code, statement: ast.stmt) -> list[ast.expr]:
    """The places after a statement that read a variable which it assigns."""
    targets = [name for name in walk(statement, ast.Name) if _is_stored(name)]
    uses = [use for target in targets for use in _reads_of(code, target)]
    return [use for use in uses if not code.holds(statement, use)]


def _reads_of(code: Code, target: ast.expr) -> list[ast.expr]:
    name = path(target)
    if name.startswith("self.") and (owner := code.enclosing(target, ast.ClassDef)):
        return mentions(owner, name)
    return _until_rebound(code, code.following(target), name)


def _until_rebound(code: Code, statements: list[ast.stmt], name: str) -> list[ast.expr]:
    """The places that may read what the name holds before these statements."""
    found: list[ast.expr] = []
    known = code.first_reads.setdefault(name, {})
    for statement in statements:
        if statement not in known:
            known[statement] = _first_reads(code, statement, name)
        reads, rebinds = known[statement]
        found += reads
        if rebinds:
            break
    return found


def _first_reads(code: Code, statement: ast.stmt, name: str) -> tuple[list[ast.expr], bool]:
    """Those places in one statement, and whether it is sure to give the name another value."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [], False
    if isinstance(statement, ast.For | ast.While | ast.If):
        head = statement.iter if isinstance(statement, ast.For) else statement.test
        blocks = (_until_rebound(code, block, name) for block in (statement.body, statement.orelse))
        return [*mentions(head, name), *chain.from_iterable(blocks)], False
    target, _ = assignment(statement) or (None, None)
    return mentions(statement, name), name in map(path, getattr(target, "elts", [target]))


def _unmoved(made: ast.expr) -> ast.expr:
    """The expression without its moves: `Net()` for `Net().to(device)`."""
    match made:
        case ast.Call(ast.Attribute(ast.Call() as inner, name)) if name in MOVES:
            return _unmoved(inner)
    return made


@lru_cache(maxsize=1)  # more would keep the trees of earlier keystrokes alive
def _calls_of_instances(code: Code, forward: ast.FunctionDef) -> list[ast.Call]:
    """The calls that run this `forward`."""
    # Found by following each instance from where it is built, so that no other call needs resolving.
    owner = code.parent(forward)
    candidates = set(code.calls_to("forward"))
    for built in code.calls_to(owner.name) if isinstance(owner, ast.ClassDef) else ():
        if code.function_name(built) in RUN_BY_CALLING:
            continue
        ends = users(code, built, lambda user, _: last_name(getattr(user, "func", user)) in MOVES)
        candidates.update(user for _, user in ends if isinstance(user, ast.Call))
        target, _ = assignment(code.statement(built)) or (None, None)
        if name := last_name(target):  # other functions may know it as a global, or as an attribute
            candidates.update(call for call in code.calls_to(name) if not _is_own(code, call.func))
    return sorted((call for call in candidates if definition(code, call) is forward), key=position)


def _is_own(code: Code, use: ast.expr) -> bool:
    """Whether it is a variable of the function that uses it."""
    scope = code.scope(use)
    if isinstance(scope, ast.Module) or not isinstance(use, ast.Name):
        return False
    return use.id in passed_names(code, scope) or bool(code.bindings(scope, use.id))


def _is_stored(node: ast.expr) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)
