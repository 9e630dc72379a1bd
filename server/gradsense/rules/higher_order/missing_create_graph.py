import ast
from collections.abc import Iterator
from itertools import takewhile

from gradsense.facts.graph import ConstantGradient
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import passed_for, serves_several_routes
from gradsense.rules.editing.patch import Patch, as_choice, optional
from gradsense.rules.editing.syntax import (
    argument,
    assignment,
    callee,
    calls,
    is_constant,
    keyword,
    last_name,
    mentions,
    need,
    only,
    path,
    position,
    receiver,
    shaped,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import DIFFERENTIATING, is_function
from gradsense.rules.rule import Rule


def check(fact: ConstantGradient, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    gradient = (
        context.quote(fact.read) if fact.read else named(_result_name(code, fact) or "", "this gradient")
    )
    outcome = "differentiating it raises" if fact.raises else "the loss term that uses it trains nothing"
    fix = use_autograd_grad(code, fact) or _create_graph(code, fact)
    statement = code.find(fact.site, ast.stmt)
    yield RULE.finding(
        fact.site,
        f"{gradient} is computed without `create_graph=True`, so autograd sees a constant, and {outcome}",
        related=[(fact.read, "the gradient is read here"), (fact.sink, "and differentiated here")],
        fixes=[as_choice(fix) if statement and serves_several_routes(code, statement) else fix],
        advice="get it from `torch.autograd.grad(output, input, create_graph=True)`",
    )


@optional
def _result_name(code: Code, fact: ConstantGradient) -> str:
    target, _ = need(assignment(code.statement_at(fact.site)))
    return path(getattr(target, "elts", [target])[0])


@optional
def _create_graph(code: Code, fact: ConstantGradient) -> Fix:
    patch = Patch(code)
    call = code.call_at(fact.site, *DIFFERENTIATING, "jvp", "hvp", "vhp")
    read = code.find(fact.read, ast.Attribute, lambda node: node.attr == "grad")
    need(not read or _is_each_parameter(code, read))  # the `.grad` of an input would go on accumulating
    create, retain = keyword(call, "create_graph"), keyword(call, "retain_graph")
    if create:
        _switch_on(patch, create.value)
        if retain and is_constant(retain.value, False):
            patch.drop_argument(call, retain)
    elif retain:
        switch = "True" if isinstance(retain.value, ast.Constant) else patch.text(retain.value)
        patch.put(retain, f"create_graph={switch}")
    else:
        patch.add_argument(call, "create_graph=True")
    return patch.fix("Pass `create_graph`, so that the gradient has a graph of its own")


def _switch_on(patch: Patch, switch: ast.expr) -> None:
    """Sets the switch to True; if it is a parameter, in the caller."""
    # `self.training` says nothing about whether a loss follows.
    if isinstance(switch, ast.Constant) or last_name(switch) == "training":
        patch.put(switch, "True")
        return
    call, given = only(passed_for(patch.code, switch))
    if given:
        patch.put(shaped(given, ast.Constant), "True")
    else:
        patch.add_argument(call, f"{path(switch)}=True")


def _is_each_parameter(code: Code, read: ast.Attribute) -> bool:
    loops: list[ast.For | ast.comprehension] = list(walk(code.scope(read), (ast.For, ast.comprehension)))
    return any(path(read.value) in writes(loop.target) for loop in loops)


@optional
def use_autograd_grad(code: Code, fact: ConstantGradient) -> Fix:
    patch = Patch(code)
    call = code.call_at(fact.site, "backward")
    statement = shaped(code.parent(call), ast.Expr)
    read = code.get(fact.read, ast.Attribute, lambda node: node.attr == "grad")
    need(not _is_each_parameter(code, read) and not is_function(code, call))
    later = list(
        takewhile(lambda item: not calls(item, "backward") or code.holds(item, read), code.after(statement))
    )
    need(any(code.holds(item, read) for item in later))
    grads = [node for node in walk(later, ast.Attribute) if node.attr == "grad" and not code.qualified(node)]
    names = {
        leaf: patch.new_name(f"{leaf.rpartition('.')[2]}_grad", call)
        for leaf in dict.fromkeys(need(path(node.value)) for node in sorted(grads, key=position))
    }
    need(not all(_only_manages(code.statement(node), path(node)) for node in grads))  # a helper reads it
    for node in grads:
        user = code.statement(node)
        if _only_manages(user, path(node)):
            patch.delete(user)
        elif not isinstance(user, ast.If):
            patch.put(node, names[path(node.value)])
    seed = argument(call, 0, "gradient")
    inputs = ", ".join(names) if len(names) == 1 else f"({', '.join(names)})"
    given = [patch.text(receiver(call)), inputs, *([patch.text(seed)] if seed else []), "create_graph=True"]
    results = ", ".join(names.values()) if len(names) > 1 else f"({names[path(read.value)]},)"
    line = f"{results} = {patch.spell('torch.autograd.grad', call)}({', '.join(given)})"
    if _also_trains(code, call, later):
        patch.set_keyword(call, "retain_graph", "True")
        patch.insert_before(statement, line)
    else:
        patch.put(statement, line)
    return patch.fix("Get the gradient from `autograd.grad`, with `create_graph=True`")


def _only_manages(statement: ast.stmt, grad: str) -> bool:
    """Whether the statement clears `.grad` or marks it, which a returned gradient does not need."""
    bound = assignment(statement)
    if bound:
        return path(bound[0]) in (grad, f"{grad}.requires_grad")
    return isinstance(statement, ast.Expr) and callee(statement.value) in ("zero_", "requires_grad_")


def _also_trains(code: Code, call: ast.Call, later: list[ast.stmt]) -> bool:
    """Whether this is the backward of a loss of its own, which the next step uses too."""
    statement = code.statement(call)
    loss = path(receiver(call))
    cleared_before = bool(calls(code.before(statement), "zero_grad")) and not calls(later, "zero_grad")
    is_reused = any(isinstance(code.parent(use), ast.BinOp) for use in mentions(code.after(statement), loss))
    return bool(loss) and cleared_before and not is_reused and not call.args and not keyword(call, "inputs")


RULE = Rule(
    name="missing-create-graph",
    family="higher_order",
    severity="error",
    summary="A gradient is used in a loss, but was computed without `create_graph=True`.",
    explanation="""
By default a gradient is just numbers, with no record of how they depend on the weights. A gradient penalty, a
physics residual or a meta-learning loss that is built from it changes the printed loss and not the training.
`retain_graph=True` does not help: it keeps the old graph, and builds no new one.

Use `torch.autograd.grad(output, input, create_graph=True)` rather than `backward()` and `input.grad`. The
next backward adds into `.grad` in place, and no optimizer clears the `.grad` of an input.

Gradients that are used as data, as in adversarial examples and saliency maps, are not reported.
""",
    bad="""
import torch
from torch import nn

critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
x = torch.randn(8, 4, requires_grad=True)
(slope,) = torch.autograd.grad(critic(x).sum(), x)
loss = critic(x).mean() + (slope.norm(dim=1) - 1).square().mean()
loss.backward()
optimizer.step()
""",
    corrections={"sum(), x)": "sum(), x, create_graph=True)"},
    check=check,
)
