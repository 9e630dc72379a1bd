import ast
from collections.abc import Iterator

from gradsense.facts.graph import NotInGraph
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, listing, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_for, sources
from gradsense.rules.editing.functional import RUN_ON_WEIGHTS, functional_call
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    feeding,
    mentions,
    need,
    parameters,
    path,
    reads,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import differentiated, viewed
from gradsense.rules.rule import Rule

# why -> the cause, the note on where the tensor was made, and what to write where no repair fits
_KINDS = {
    "derived": (
        "it is a slice or copy that the output was not computed from",
        "it is made here, beside the graph",
        "differentiate with respect to the tensor that went into the model, and slice the gradient",
    ),
    "late": (
        "it is marked as requiring grad only after the output was computed",
        "it is used here, before it requires grad",
        "call `requires_grad_()` before the forward pass",
    ),
    "unmarked": (
        "it does not require grad",
        "it is made here",
        "call `requires_grad_()` on it before the forward pass",
    ),
    "ignored": (
        "the function does not use its argument",
        "it is made here",
        "compute the result from the argument; for weights, use `torch.func.functional_call`",
    ),
    "unused": (
        "the output was not computed from it",
        "it is made here",
        "differentiate with respect to the very tensor that went into the model",
    ),
}


def check(fact: NotInGraph, context: Context) -> Iterator[Finding]:
    cause, note, advice = _KINDS[fact.why]
    if fact.why == "derived" and fact.of_weights:
        cause = "the model ran on its own parameters, and not on these copies"
        advice = f"to differentiate with respect to copies of the weights, {RUN_ON_WEIGHTS}"
    code = context.code(fact.site)
    repair = {
        "derived": _slice_the_gradient,
        "late": _mark_earlier,
        "unmarked": _mark,
        "ignored": _use_argument,
        "unused": _mark_earlier,
    }[fact.why]
    asked = _asked_for(context, fact)
    # An item of a list is known by the last variable that held it, which may be another function's.
    name = asked if asked and fact.of_weights else named(fact.name, asked or "this input")
    hidden = ", and `allow_unused=True` hides the error" if fact.hidden else ""
    yield RULE.finding(
        fact.site,
        f"autograd finds no derivative with respect to {name}: {cause}{hidden}",
        related=[(fact.made, note), (fact.call, "the derivative is asked for here")],
        fixes=[repair(code, fact)],
        advice=advice,
    )


@optional
def _asked_for(context: Context, fact: NotInGraph) -> str:
    code = context.code(fact.site)
    call = code.call_at(fact.call or fact.site, "grad", "jacobian", "hessian")
    return context.quote(code.span(need(argument(call, 1, "inputs"))))


def _first_user(code: Code, name: str, statements: list[ast.stmt]) -> ast.stmt:
    """The first statement to use a tensor after the last one that rebinds its name."""
    rebound = [index for index, item in enumerate(statements) if name in writes(item)]
    return need(
        next((item for item in statements[rebound[-1] + 1 if rebound else 0 :] if name in reads(item)), None)
    )


@optional
def _mark_earlier(code: Code, fact: NotInGraph) -> Fix:
    patch = Patch(code)
    marking = code.statement_at(fact.site)
    if fact.why == "unused":
        flags = {f"{fact.name}.requires_grad", f"{fact.name}.requires_grad_"}
        marking = need([item for item in code.before(marking) if flags & (reads(item) | writes(item))])[-1]
    marked = calls(marking, "requires_grad_")
    tensor = receiver(marked[0]) if marked else shaped(need(assignment(marking))[0], ast.Attribute).value
    while callee(tensor) in ("detach", "clone"):
        tensor = receiver(tensor)
    if not mentions(code.before(marking), path(tensor)):
        return _mark_in_callers(patch, tensor)
    user = _first_user(code, need(path(tensor)), code.before(marking))
    if calls(marking, "grad"):  # `grad(y, x.requires_grad_())`
        patch.drop_suffix(marked[0])
        patch.insert_before(user, f"{path(tensor)}.requires_grad_()")
    else:
        patch.move_before(marking, user)
    return patch.fix(f"Mark `{path(tensor)}` before it is used")


def _mark_in_callers(patch: Patch, parameter: ast.expr) -> Fix:
    """Marks the input in each caller of a helper that is given both the output and the input."""
    code = patch.code
    marks = {
        (_first_user(code, name := need(path(given)), code.before(code.statement(call))), name): None
        for call, given in need(passed_for(code, parameter))
    }
    for user, name in marks:
        patch.insert_before(user, f"{name}.requires_grad_()")
    return patch.fix(f"Mark {listing((name for _, name in marks), '')} before the forward pass")


@optional
def _use_argument(code: Code, fact: NotInGraph) -> Fix:
    """Makes a function use its argument, where it reads the same tensor from the scope around it."""
    patch = Patch(code)
    call = code.get(fact.call or fact.site, ast.Call)
    while isinstance(outer := code.parent(call), ast.Call) and _applies(code, outer, call):
        call = outer
    if isinstance(transform := code.origin(call.func), ast.Call):  # `jacrev(f)(x)`
        given, point = need(transform.args)[0], need(call.args)[0]
        while isinstance(inner := code.origin(given), ast.Call):  # `vmap(grad(f))`
            given = need(inner.args)[0]
    else:
        given, point = need(argument(call, 0, "func")), need(argument(call, 1, "inputs"))
    function = code.function_for(given)
    name = need(parameters(function))[0]
    need(not mentions(function, name) and name not in writes(function))
    if listings := calls(sources(code, point), "named_parameters", "state_dict"):
        model = path(receiver(listings[0]))
        for run in need([call for call in walk(function, ast.Call) if path(call.func) == model]):
            patch.put(run, functional_call(patch, run, name))
        return patch.fix(f"Run `{model}` on `{name}` with `functional_call`")
    for use in need(mentions(function, path(point))):
        patch.put(use, name)
    return patch.fix(f"Compute the result from `{name}` instead of `{path(point)}`")


def _applies(code: Code, outer: ast.Call, transformed: ast.Call) -> bool:
    return outer.func is transformed or code.called(outer) == "vmap"


@optional
def _mark(code: Code, fact: NotInGraph) -> Fix:
    patch = Patch(code)
    call, output, given = _derivative(code, fact)
    inputs = getattr(given, "elts", [given])
    name = need(path(inputs[0]) if len(inputs) == 1 else fact.name if mentions(inputs, fact.name) else "")
    statement = code.statement(call)
    if any(name in reads(item) for item in feeding(code.before(statement), reads(output))):
        patch.insert_before(_first_user(code, name, code.before(statement)), f"{name}.requires_grad_()")
    elif name in reads(output):
        patch.insert_before(statement, f"{name}.requires_grad_()")
    elif passed_for(code, inputs[0]) and len(inputs) == 1 and passed_for(code, output):
        return _mark_in_callers(patch, inputs[0])
    else:
        target, value = need(assignment(code.statement_at(fact.made)))
        need(path(target))
        patch.append(value, ".requires_grad_()")
    return patch.fix(f"Make `{name}` require grad before it is used")


def _derivative(code: Code, fact: NotInGraph) -> tuple[ast.Call, ast.expr, ast.expr]:
    """The call, its output and its input, of `grad(y, x)`, or `y.backward()` and `x.grad`."""
    read = code.find(
        fact.call or fact.site, ast.Attribute, lambda node: node.attr == "grad" and not code.qualified(node)
    )
    if read:
        backward = need(calls(code.preceding(code.statement(read)), "backward"))[-1]
        return backward, differentiated(backward), read.value
    call = code.call_at(fact.call or fact.site, "grad")
    return call, need(argument(call, 0, "outputs")), need(argument(call, 1, "inputs"))


@optional
def _slice_the_gradient(code: Code, fact: NotInGraph) -> Fix:
    """Differentiates with respect to the whole input, and takes the slice of that gradient."""
    patch = Patch(code)
    call = code.call_at(fact.call or fact.site, "grad")
    given = need(argument(call, 1, "inputs"))
    pairs: list[tuple[ast.expr, ast.expr | None]]
    if passed := passed_for(code, given):  # a helper: its callers made the slices
        pairs = list(passed)
    else:
        result = shaped(code.parent(call), (ast.Subscript, ast.Assign))
        pairs = [(result if isinstance(result, ast.Subscript) else call, given)]
    for user, wrt in reversed(pairs):
        piece = code.origin(wrt) if wrt else None
        base = viewed(piece, "clone", "double", "float", "to") if piece else None
        if wrt and piece and base and path(base) and (piece is wrt or not _is_an_input(code, wrt)):
            suffix = code.text(piece)[len(code.text(base)) :]
            patch.put(wrt, code.text(base))
            if user is call:
                (target,) = need(getattr(need(assignment(code.statement(call)))[0], "elts", [])[:1])
                patch.put(need(assignment(code.statement(call)))[0], code.text(target))
                suffix = "[0]" + suffix
            patch.append(user, suffix)
    return patch.fix("Differentiate with respect to the whole input, and slice the gradient")


def _is_an_input(code: Code, name: ast.expr) -> bool:
    """Whether a named slice went into a computation before it was differentiated against."""
    made = need(code.binding(name))
    users = [item for item in code.after(made) if item.lineno < name.lineno and path(name) in reads(item)]
    return any(calls(item, "cat", "stack", "hstack") for item in users)


RULE = Rule(
    name="not-in-graph",
    family="higher_order",
    severity="error",
    summary="A derivative is taken with respect to a tensor that the output was not computed from.",
    explanation="""
`autograd.grad(y, x)` follows the record of how `y` was computed, so `x` must be the very tensor that went
in, and must have required grad at that moment. A slice such as `points[:, 0]`, taken afterwards, is a new
tensor that nothing was computed from. Torch raises "not have been used in the graph"; `allow_unused=True`
and `jacobian` give None or zeros instead.
""",
    bad="""
import torch

net = torch.nn.Linear(2, 1)
points = torch.rand(8, 2, requires_grad=True)
u = net(points).tanh()
u_x = torch.autograd.grad(u.sum(), points[:, 0], create_graph=True)[0]
u_x.square().mean().backward()
""",
    corrections={"points[:, 0], create_graph=True)[0]": "points, create_graph=True)[0][:, 0]"},
    check=check,
)
