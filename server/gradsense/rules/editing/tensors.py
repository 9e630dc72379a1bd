"""Edits that several rules make to code about tensors."""

import ast
import re
from itertools import takewhile

from gradsense.findings import Span
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch
from gradsense.rules.editing.syntax import (
    Function,
    argument,
    assignment,
    callee,
    calls,
    is_constant,
    keyword,
    last_name,
    need,
    path,
    reads,
    receiver,
    walk,
)

DIFFERENTIATING = ("backward", "manual_backward", "grad", "jacobian", "hessian", "vjp")
_INFINITIES = ("math.inf", "numpy.inf", "numpy.Inf", "torch.inf", "torch._six.inf")
_LAYER_WEIGHT = re.compile(r"(\w+_proj_)?(weight|bias)(_(ih|hh|hr)\w*|_g|_v|_orig)?")
_VIEWS = ("view", "reshape", "unsqueeze", "squeeze", "flatten", "narrow", "diagonal")


def is_function(code: Code, call: ast.AST | None) -> bool:
    """Whether a call is `torch.exp(x)` rather than `x.exp()`."""
    return isinstance(call, ast.Call) and (isinstance(call.func, ast.Name) or bool(code.qualified(call)))


def subject(code: Code, call: ast.Call) -> ast.expr:
    """The tensor that `torch.exp(x)` or `x.exp()` works on."""
    return need(call.args)[0] if is_function(code, call) else receiver(call)


def viewed(piece: ast.expr, *also: str) -> ast.expr | None:
    """The tensor that an expression takes a view of, looking through these other methods too."""
    if isinstance(piece, ast.Subscript):
        return viewed(piece.value, *also) or piece.value
    if callee(piece) in (*_VIEWS, *also) and isinstance(getattr(piece, "func", None), ast.Attribute):
        return viewed(receiver(piece), *also) or receiver(piece)
    return None


def is_grad_off(code: Code, node: ast.AST) -> bool:
    """Whether a block or a decorator in plain sight has switched autograd off here."""
    for above in code.ancestors(node):
        if isinstance(above, ast.With):
            modes = [item.context_expr for item in reversed(above.items)]
        elif isinstance(above, (*Function, ast.Lambda)):
            modes = getattr(above, "decorator_list", [])
        else:
            continue
        for mode in modes:
            name = callee(mode) or last_name(mode)
            if name in ("no_grad", "enable_grad", "set_grad_enabled"):
                return name == "no_grad"
        if not isinstance(above, ast.With):
            break
    return False


def is_parameter(code: Code, target: ast.expr) -> bool:
    """Whether it is a Parameter: by how it is made, or else by the names that torch's layers use."""
    origin = code.origin(target)
    if origin is not target:
        return any(code.called(call) == "Parameter" for call in walk(origin, ast.Call))
    if not isinstance(target, ast.Attribute):
        return False
    for call in calls(code.tree, "register_buffer", "register_parameter"):
        if getattr(argument(call, 0, "name"), "value", None) == target.attr:
            return callee(call) == "register_parameter"
    return bool(_LAYER_WEIGHT.fullmatch(target.attr))


def is_assigned_again(code: Code, store: ast.stmt) -> bool:
    """Whether another function assigns to this attribute. A module refuses that once it is registered."""
    target, _ = assignment(store) or (None, None)
    if not isinstance(target, ast.Attribute):
        return False
    owner = code.enclosing(store, ast.ClassDef)
    return any(
        other.attr == target.attr
        and isinstance(other.ctx, ast.Store)
        and code.scope(other) is not code.scope(store)
        and (path(other.value) != "self" or code.enclosing(other, ast.ClassDef) is owner)
        for other in code.near(rf"\.{target.attr}\b", ast.Attribute)
    )


def builds_optimizer(code: Code, call: ast.Call) -> bool:
    parts = code.qualified(call).split(".")
    return "optim" in parts and "lr_scheduler" not in parts


def optimizers_in(code: Code, scope: ast.AST) -> list[ast.Call]:
    """The calls that build an optimizer in a function, or at the top level of a file."""
    return [
        call for call in walk(scope, ast.Call) if builds_optimizer(code, call) and code.scope(call) is scope
    ]


def drop_requires_grad(patch: Patch, node: ast.AST) -> bool:
    """Removes the marking of a tensor as requiring grad: a keyword, a method, a wrapper or a flag."""
    bound = assignment(node)
    if isinstance(node, ast.stmt) and bound and last_name(bound[0]) == "requires_grad":
        patch.delete(node)
    elif not isinstance(node, ast.Call):
        return False
    elif callee(node) == "requires_grad_":
        statement = patch.code.parent(node)
        if isinstance(statement, ast.Expr) and path(receiver(node)):
            patch.delete(statement)
        else:
            patch.drop_suffix(node)
    elif callee(node) in ("Variable", "Parameter") and node.args:
        patch.replace(node, patch.text(node.args[0]))
    else:
        return patch.drop_keyword(node, "requires_grad")
    return True


def markings(expression: ast.AST) -> list[ast.Call]:
    """The calls in an expression that make a tensor require grad, innermost first."""
    found = [
        call
        for call in walk(expression, ast.Call)
        if callee(call) in ("requires_grad_", "Parameter") or keyword(call, "requires_grad")
    ]
    return found[::-1]


def unmark(patch: Patch, creation: Span | None) -> None:
    """Makes the tensor that is created here an ordinary one, however it was marked."""
    code = patch.code
    statement = code.statement_at(creation)
    target, value = assignment(statement) or (None, statement)
    marks: list[ast.AST] = [*markings(value), statement]
    for later in code.after(statement) if path(target) else ():
        flag = assignment(later)
        if flag and path(flag[0]) == f"{path(target)}.requires_grad":
            marks.append(later)
        marks += [call for call in calls(later, "requires_grad_") if path(receiver(call)) == path(target)]
    need(sum(drop_requires_grad(patch, mark) for mark in marks))


def is_trained(code: Code, name: str, at: ast.stmt) -> bool:
    """Whether the function around a statement reads this tensor's `.grad`, or gives it to an optimizer."""
    scope = code.scope(at)
    return f"{name}.grad" in reads(scope) or name in reads(optimizers_in(code, scope))


def drop_retain_graph(patch: Patch, backward: Span | None) -> None:
    call = patch.code.find(backward, ast.Call, lambda call: patch.code.called(call) in DIFFERENTIATING)
    if call and (given := keyword(call, "retain_graph")) and is_constant(given.value, True):
        patch.drop_argument(call, given)


def differentiated(backward: ast.Call) -> ast.expr:
    """The loss in `loss.backward()` or `accelerator.backward(loss)`."""
    return backward.args[0] if backward.args else receiver(backward)


def end_of_step(code: Code, backward: ast.stmt) -> ast.stmt:
    """The optimizer step that follows a backward in its block, or else the backward itself."""
    rest = takewhile(lambda item: not calls(item, "backward"), code.after(backward))
    steps = [item for item in rest if isinstance(item, ast.Expr) and callee(item.value) in ("step", "update")]
    return steps[-1] if steps else backward


def is_infinite(code: Code, node: ast.AST | None) -> bool:
    """Whether it is `math.inf`, `float("inf")` or the like, with either sign."""
    match node:
        case ast.UnaryOp(operand=operand):
            return is_infinite(code, operand)
        case ast.Call(ast.Name("float"), [ast.Constant(str(text))]):
            return text.lower().lstrip("+-") in ("inf", "infinity")
    return isinstance(node, ast.Name | ast.Attribute) and code.qualified(node) in _INFINITIES
