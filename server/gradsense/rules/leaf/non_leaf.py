import ast
import re
from collections.abc import Iterator

from gradsense.facts.parameters import NonLeaf
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_for
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    feeding,
    is_constant,
    last_name,
    mentions,
    need,
    only,
    parameters,
    path,
    reads,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import drop_requires_grad, is_trained, markings
from gradsense.rules.leaf.rebound_leaf import update_in_place
from gradsense.rules.rule import Rule


def check(fact: NonLeaf, context: Context) -> Iterator[Finding]:
    if fact.use == "optimizer" and fact.used_at and _is_from_getter(context.code(fact.site), fact):
        yield _on_getter(fact, fact.used_at, context)
    else:
        yield (_on_flag if fact.use == "flag" else _on_use)(fact, context)


@optional
def _is_from_getter(code: Code, fact: NonLeaf) -> bool:
    """Whether a function computes the tensor anew at each call, from a leaf that outlives the call."""
    statement = code.statement_at(fact.site)
    function = shaped(code.scope(statement), ast.FunctionDef)

    def is_inside(place: Span | None) -> bool:
        found = code.find(place, ast.stmt)
        return found is not None and code.holds(function, found)

    def is_stored(maker: ast.stmt) -> bool:
        bound = assignment(maker)
        return bound is not None and isinstance(bound[0], ast.Attribute | ast.Subscript)

    is_own_leaf = is_inside(fact.leaf) and not is_stored(code.statement_at(fact.leaf))
    is_returned = any(
        end is statement or statement in feeding(code.preceding(end), reads(end))
        for end in walk(function, ast.Return)
    )
    is_made_once = is_own_leaf or is_stored(statement) or markings(statement)
    return is_returned and not (is_inside(fact.used_at) or is_made_once or _is_of_argument(code, statement))


def _is_of_argument(code: Code, statement: ast.stmt) -> bool:
    """Whether a function computes this from what it is passed, other than `self` or a key."""
    steps = [statement, *feeding(code.preceding(statement), reads(statement))]
    keys = {name for item in walk(steps, ast.Subscript) for name in reads(item.slice)}
    used = (reads(steps) - keys) & set(parameters(shaped(code.scope(statement), ast.FunctionDef)))
    return bool(used) and not mentions(steps, "self")


def _on_getter(fact: NonLeaf, given_at: Span, context: Context) -> Finding:
    # The function is right. Making a leaf of its result would cut the stored one off from every loss.
    return RULE.finding(
        given_at,
        f"this optimizer is given the result of {context.quote(fact.site)}, which it cannot train: "
        "that is computed anew at each call from a leaf, and the gradient goes to the leaf",
        related=[(fact.site, "it is computed here"), (fact.leaf, "this is the leaf to train")],
        advice="give the optimizer the leaf itself, and go on computing the value from it in each step; "
        "a detached copy would stop the error and never train",
    )


def _on_flag(fact: NonLeaf, context: Context) -> Finding:
    return RULE.finding(
        fact.site,
        f"this raises an error: {named(fact.name)} is computed from a tensor that requires grad, "
        "and `requires_grad` can be set only on a leaf, a tensor without such a history",
        related=[(fact.leaf, "it is computed here")],
        fixes=[_detach_first(context.code(fact.site), fact.site)],
        advice="call `detach()` for a constant, or `detach().requires_grad_()` for a new leaf",
    )


@optional
def _detach_first(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    target, value = need(assignment(statement))
    tensor = shaped(target, ast.Attribute).value
    name = need(path(tensor))
    if is_constant(value, False):
        need(mentions(code.following(statement), name))
        patch.put(statement, f"{name} = {name}.detach()")
        return patch.fix(f"Use `{name}.detach()` from here on")
    need(is_constant(value, True))
    if not is_trained(code, name, statement):
        patch.delete(statement)
        return patch.fix("Remove this line: the tensor requires grad already")
    patch.put(statement, f"{name} = {name}.detach().requires_grad_()")
    return patch.fix(f"Make `{name}` a new leaf")


def _on_use(fact: NonLeaf, context: Context) -> Finding:
    name = named(fact.name, context.quote(fact.site))
    code = context.code(fact.site)
    read = code.find(fact.site, ast.expr)
    if fact.site == fact.used_at:  # of which a probe may know only the line
        read = code.find(fact.site, ast.Attribute, lambda node: node.attr == "grad") or read
    is_activation = isinstance(read, ast.Attribute) and read.attr == "grad"
    if is_activation:
        message = (
            f"{context.quote(fact.site)} is always None: {named(fact.name)} is computed, "
            "and a backward keeps gradients only for leaves, the tensors that you create"
        )
    else:
        effect = "an optimizer cannot train it" if fact.use == "optimizer" else "its `.grad` stays None"
        message = (
            f"{name} is not a leaf, so {effect}: "
            "it is computed from a tensor that already requires grad, and the gradient goes there"
        )
    return RULE.finding(
        fact.site,
        message,
        related=[
            (fact.leaf, "the gradient goes to this leaf instead"),
            (
                fact.used_at,
                "the optimizer gets it here" if fact.use == "optimizer" else "`.grad` is read here",
            ),
        ],
        fixes=[
            update_in_place(code, fact.site) if _steps_itself(code, fact) else None,
            None if is_activation else _make_leaf(code, fact),
            _retain(code, fact, read if is_activation else None) if fact.use == "grad" else None,
        ],
        advice="for a starting value, compute it first and call `.detach().requires_grad_()` on it last; "
        "otherwise give the optimizer the leaf, and compute the value from it in each step"
        if fact.use == "optimizer"
        else "call `retain_grad()` on the tensor before `backward()`",
    )


@optional
def _steps_itself(code: Code, fact: NonLeaf) -> bool:
    """Whether it is an update such as `weights[i] = weights[i] - lr * weights[i].grad`."""
    target, value = need(assignment(code.statement_at(fact.site)))
    return f"{code.text(target)}.grad" in map(code.text, walk(value, ast.Attribute))


@optional
def _make_leaf(code: Code, fact: NonLeaf) -> Fix | None:
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    need(fact.use == "grad" or statement is not code.find(fact.used_at, ast.stmt))  # nothing would use it
    bound = assignment(statement)
    value = code.find(fact.site, ast.expr) or need(bound)[1]
    while isinstance(above := code.parent(value), ast.BinOp | ast.UnaryOp | ast.Attribute) or (
        value in (getattr(above, "func", None), above.value if isinstance(above, ast.Subscript) else None)
    ):
        value = shaped(above, ast.expr)
    need(
        not isinstance(getattr(value, "ctx", None), ast.Store)
        and not isinstance(value, ast.Starred | ast.Tuple | ast.List | ast.ListComp)
        and last_name(value) != "grad"
    )
    marks = markings(value)
    for mark in marks:
        drop_requires_grad(patch, mark)
    # A tensor from elsewhere may require grad too, and a view would share its memory with the new leaf.
    made_here = marks and not any(callee(mark) == "requires_grad_" and path(receiver(mark)) for mark in marks)
    need(made_here or bound)  # each call of a getter would give another leaf
    if not made_here:
        patch.append(value, ".detach()" if isinstance(value, ast.BinOp) else ".detach().clone()")
    elif any(not code.qualified(part) for part in walk(value, ast.Name) if not _in_call(code, part, value)):
        patch.append(value, ".detach()")
    if any(callee(mark) == "Parameter" for mark in marks):
        patch.surround(value, patch.spell("torch.nn.Parameter", value))
    else:
        patch.append(value, ".requires_grad_()")
    fix = patch.fix("Compute the value first, and make it require grad last")
    # While the leaf behind it has a name of its own, that may be the one to train.
    return fix if marks or (bound and path(bound[0]) in reads(value)) else as_choice(fix)


def _in_call(code: Code, name: ast.Name, value: ast.expr) -> bool:
    return any(code.holds(value, call) for call in code.within(name, ast.Call))


@optional
def _retain(code: Code, fact: NonLeaf, read: ast.expr | None) -> Fix:
    if isinstance(read, ast.Attribute) and passed_for(code, read.value):  # its callers make it
        need(f"{path(read.value)}.requires_grad" not in writes(code.scope(read)))  # which raises on it
        patch = Patch(code)
        backward = need(calls(code.preceding(code.statement(read)), "backward"))[-1]
        patch.insert_before(code.statement(backward), f"{path(read.value)}.retain_grad()")
        return patch.fix(f"Keep the gradient of `{path(read.value)}` with `retain_grad()`")
    if isinstance(read, ast.Attribute):
        statement, name = _made(code, read.value)
        need(code.scope(statement) is code.scope(read) or name.startswith("self."))
    else:
        statement = code.statement_at(fact.site)
        name = need(path(need(assignment(statement))[0]))
    patch = Patch(code)
    keep = f"{name}.retain_grad()"
    if code.scope(statement) is not code.scope(read or statement):  # a method that may also run under no_grad
        keep = patch.under(f"if {name}.requires_grad:", keep, statement)
    patch.insert_after(statement, keep)
    return patch.fix(f"Keep the gradient of `{name}` with `retain_grad()`")


def _made(code: Code, tensor: ast.expr) -> tuple[ast.stmt, str]:
    """The statement that computes a tensor, and its name there. `net.hidden` is made as `self.hidden`."""
    statement = code.binding(tensor)
    if statement and (
        code.function_name(statement) != "__init__" or code.scope(statement) is code.scope(tensor)
    ):
        return statement, path(tensor)
    own = f"self.{shaped(tensor, ast.Attribute).attr}"
    stores = [item for item in code.near(re.escape(own), ast.Assign) if own in map(path, item.targets)]
    return only([item for item in stores if code.function_name(item) != "__init__"]), own


RULE = Rule(
    name="non-leaf",
    family="leaf",
    severity="error",
    summary="A computed tensor is given to an optimizer, asked for its `.grad`, or has `requires_grad` set.",
    explanation="""
A leaf is a tensor that you made, rather than one that an operation computed from a tensor that requires
grad. Only leaves keep a `.grad`, so only leaves can be trained. Scaling, slicing, reshaping or moving a leaf
gives a new tensor that is not one, and the gradient passes through it to the original.

Finish preparing the value first, and mark it with `requires_grad_()` last. To look at the gradient of an
intermediate value, call `retain_grad()` on it before `backward()`.

Where a function or property computes a constrained value from a stored leaf, the optimizer is marked: give
it that leaf.
""",
    bad="""
import torch

image = torch.randn(4, 4, requires_grad=True) * 0.1
optimizer = torch.optim.SGD([image], lr=0.1)
image.square().sum().backward()
optimizer.step()
""",
    corrections={"torch.randn(4, 4, requires_grad=True) * 0.1": "(torch.randn(4, 4) * 0.1).requires_grad_()"},
    check=check,
)
