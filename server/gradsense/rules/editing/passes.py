"""The statements of a forward pass, as opposed to those that fetch its data."""

import ast
import re
from collections import Counter

from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import definition, sources
from gradsense.rules.editing.methods import is_tensor_method
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    is_in_place,
    last_name,
    mentions,
    path,
    reads,
    receiver,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import DIFFERENTIATING

_RANDOM = """
    bernoulli bernoulli_ multinomial normal normal_ rand rand_like randint randint_like randn randn_like
    random_ randperm uniform_
""".split()  # noqa: SIM905
_REDUCING = re.compile(r"\w+Loss|\w+_loss|\w*cross_entropy\w*|kl_div|mean|sum|norm")  # of torch's own names
_BUILTINS = ("enumerate", "float", "int", "iter", "len", "list", "max", "min", "range", "sum", "tuple", "zip")


def computing(code: Code, statement: ast.stmt, loss: ast.expr) -> list[ast.stmt]:
    """The statements before this one that compute a loss, without those that draw its data."""
    data = _data_statements(code, code.preceding(statement))
    found: list[ast.stmt] = []
    wanted = _with_history(code, loss)
    for earlier in reversed(code.preceding(statement)):
        if writes(earlier) & wanted and not isinstance(earlier, ast.Expr) and earlier not in data:
            found.append(earlier)
            wanted |= _with_history(code, earlier)
    return found[::-1]


def _with_history(code: Code, node: ast.AST) -> set[str]:
    """The names through which a gradient can pass."""
    return {
        name
        for name in reads(node)
        if not (uses := mentions(node, name)) or not all(_is_constant_use(code, use) for use in uses)
    }


def _is_constant_use(code: Code, use: ast.expr) -> bool:
    user = code.parent(use)
    return last_name(user) in ("detach", "device", "item", "shape", "size") or callee(user) == "len"


def draws(code: Code, node: ast.AST) -> bool:
    """Whether this code gives another value each time that it runs: random numbers, or the next batch."""
    return any(_is_draw(code, call) for call in _all_calls(code, node))


def trains(code: Code, node: ast.AST) -> bool:
    """Whether this code needs autograd, itself or in a function of this file that it calls."""
    signs = (*DIFFERENTIATING, "requires_grad_", "train", "zero_grad")
    return any(code.called(call) in signs for call in _all_calls(code, node))


def stepped_models(code: Code, backward: ast.stmt) -> set[str]:
    """All that the first step after a backward trains, if its optimizer is plainly given whole models."""
    steps = [
        step.func.value
        for step in calls(code.following(backward), "step")
        if isinstance(step.func, ast.Attribute)
    ]
    built = [source for optimizer in steps[:1] for source in sources(code, optimizer)]
    given = [argument(call, 0, "params") if isinstance(call, ast.Call) else None for call in built]
    if not all(callee(listed) == "parameters" for listed in given):
        return set()
    return {path(receiver(listed)) for listed in given}


def changes_weights(code: Code, statements: list[ast.stmt]) -> bool:
    """Whether this code may step an optimizer, or write to a tensor by hand."""
    names = {callee(call) for statement in statements for call in _all_calls(code, statement)}
    is_unrecorded = any(name.endswith(".data") for name in writes(statements)) or "no_grad" in names
    return is_unrecorded or "step" in names or any(map(is_in_place, names - {"zero_"}))


def runs_a_model(code: Code, node: ast.AST) -> bool:
    return any(_may_run_a_model(code, call) for call in _all_calls(code, node))


def reduces(code: Code, call: ast.Call, depth: int = 3) -> bool:
    """Whether a call gives a loss, or some other single number."""
    if function := definition(code, call):
        return depth > 0 and any(reduces(code, inner, depth - 1) for inner in walk(function, ast.Call))
    dotted = map(code.qualified, [call, *sources(code, call.func)])
    if any(name.startswith("torch.") and _REDUCING.fullmatch(name.rpartition(".")[2]) for name in dotted):
        return True
    is_method = isinstance(call.func, ast.Attribute) and path(call.func.value) != "self"
    return (is_method and callee(call) in ("mean", "sum", "norm")) or _is_read_as_number(code, call)


def _is_read_as_number(code: Code, call: ast.Call) -> bool:
    """Whether its result goes to a variable whose `item()` is taken."""
    # That shows it even of a function that is out of sight.
    statement = code.statement(call)
    bound = assignment(statement)
    if bound is None or bound[1] is not call or not path(bound[0]):
        return False
    return bool(mentions(code.following(statement), f"{path(bound[0])}.item"))


def _data_statements(code: Code, block: list[ast.stmt]) -> set[ast.stmt]:
    """The statements that draw a batch, move it, or only rearrange or measure what was drawn."""
    found: set[ast.stmt] = set()
    data: set[str] = set()
    computed: set[str] = set()
    stores = Counter(name for statement in block for name in writes(statement))
    for statement in block:
        made, names = _all_calls(code, statement), writes(statement)
        moves = bool(made) and all(_only_moves(code, call) for call in made)
        is_plain = not runs_a_model(code, statement) and not reads(statement) & computed
        # A constant that later statements add to is the start of a sum, and belongs to the pass.
        follows = _operands(code, statement) <= data and all(stores[name] == 1 for name in names)
        if (is_plain and (moves or follows or draws(code, statement))) or _has_no_history(statement):
            found.add(statement)
            data |= names
            computed -= names
        else:
            data -= names
            computed |= set() if is_plain else names
    return found


def _operands(code: Code, statement: ast.stmt) -> set[str]:
    """The variables through which a gradient can pass."""
    names = {name for name in _with_history(code, statement) if "." not in name}
    return {name for name in names if not code.imports.resolve(name)} - set(_BUILTINS)


def _all_calls(code: Code, node: ast.AST) -> list[ast.Call]:
    """The calls in some code, with the calls inside a function of this file in place of its own."""
    found: list[ast.Call] = []
    pending, entered = [node], set()
    while pending:
        for call in walk(pending.pop(), ast.Call):
            function = definition(code, call)
            if function is None or function.name in ("forward", "__call__"):
                found.append(call)
            elif function not in entered:
                entered.add(function)
                pending.append(function)
    return found


def _is_draw(code: Code, call: ast.Call) -> bool:
    if "random" in code.qualified(call).split(".") or path(call.func) == "next":
        return True
    return code.called(call) in (*_RANDOM, "sample")


def _only_moves(code: Code, call: ast.Call) -> bool:
    moves = ("to", "cuda", "float", "long", "type", "Variable", "Tensor", "FloatTensor", "LongTensor")
    return code.called(call) in (*moves, "size", "len")


def _may_run_a_model(code: Code, call: ast.Call) -> bool:
    if code.qualified(call):
        return not code.qualified(call).startswith(("torch.", "numpy.", "math.", "random."))
    if is_tensor_method(call) or _is_draw(code, call) or _only_moves(code, call):
        return False
    if isinstance(call.func, ast.Attribute):  # a method of a computed value belongs to an array or a tensor
        owner = code.origin(call.func.value)
        return not isinstance(owner, ast.BinOp | ast.Compare) and not code.qualified(owner).startswith(
            "numpy."
        )
    return path(call.func) not in _BUILTINS


def _has_no_history(statement: ast.stmt) -> bool:
    """Whether it gives a value without a graph: a sampled action, an environment's answer, or a target."""
    if isinstance(statement, ast.With):
        return bool(calls(statement.items, "no_grad"))
    return callee(getattr(statement, "value", None)) in (
        "argmax",
        "detach",
        "item",
        "numpy",
        "sample",
        "step",
    )
