import ast
from collections.abc import Iterator

from gradsense.facts.parameters import LayerInForward
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code, defined_in, local_names
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    Comprehension,
    Loop,
    assignment,
    callee,
    calls,
    method,
    need,
    parameters,
    path,
    receiver,
    shaped,
    walk,
)
from gradsense.rules.rule import Rule


def check(fact: LayerInForward, context: Context) -> Iterator[Finding]:
    yield RULE.finding(
        fact.site,
        f"this {named(fact.layer, 'layer')} is made anew, with fresh weights, on every forward pass, "
        "so it never learns",
        fixes=[hoist(context.code(fact.site), fact.site)],
        advice="make it once in `__init__`, store it on `self`, and only call it here",
    )


@optional
def hoist(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    call = code.get(site, ast.Call, code.constructs)
    while callee(outer := code.parent(call)) in ("Sequential", "ModuleList"):
        call = shaped(outer, ast.Call)
    if isinstance(code.parent(call), ast.Return):  # a helper builds it, so the call of that helper moves
        callers = calls(code.tree, code.function_name(call))
        call = need([item for item in callers if code.function_name(item) == "forward"])[0]
    owner = code.enclosing(call, ast.ClassDef)
    init = need(method(owner, "__init__"))
    need(
        not code.within(call, (*Loop, *Comprehension)) and code.scope(call) is not init
    )  # one layer, or many?
    need(parameters(init)[:1] == ["self"] and not any(walk(init, ast.Return)))
    statement = code.statement(call)
    target = path(bound[0]) if (bound := assignment(statement)) and _is_moved(bound[1], call) else ""
    attribute = (
        target if target.startswith("self.") else _new_attribute(need(owner), target or callee(call).lower())
    )
    patch.insert_after(init.body[-1], f"{attribute} = {_construction(code, call, init)}")
    if attribute != target:
        patch.put(call, attribute)
    elif (
        isinstance(guard := code.parent(statement), ast.If) and guard.body == [statement] and not guard.orelse
    ):
        patch.delete(guard)
    else:
        patch.delete(statement)
    return patch.fix(f"Make it once, in `__init__`, as `{attribute}`")


def _is_moved(value: ast.expr, call: ast.Call) -> bool:
    return value is call or (callee(value) in ("to", "cuda") and receiver(value) is call)


def _new_attribute(owner: ast.ClassDef, wish: str) -> str:
    taken = {node.attr for node in walk(owner, ast.Attribute) if path(node.value) == "self"} | defined_in(
        owner
    )
    return next(
        f"self.{name}"
        for name in (wish + "_" * count for count in range(len(taken) + 1))
        if name not in taken
    )


def _construction(code: Code, call: ast.Call, init: ast.FunctionDef) -> str:
    """The constructor call, in terms that hold in `__init__`."""
    copy = Patch(code)
    for inner in reversed(list(walk(call, ast.Call))):
        copy.drop_keyword(inner, "device")
    need(_inline(copy, call, init))
    return copy.text(call)


def _inline(copy: Patch, node: ast.AST, init: ast.FunctionDef) -> bool:
    """Replaces local names by what they stand for. False if one depends on the input."""
    if isinstance(node, ast.keyword) and node.arg == "device":
        return True
    if not isinstance(node, ast.Name):
        return all(_inline(copy, child, init) for child in ast.iter_child_nodes(node))
    if copy.can_use(node, init.body[-1]):
        return True
    origin = copy.code.origin(node)
    if isinstance(origin, ast.List | ast.Dict) and not any(walk(origin, ast.Constant)):
        return False  # it is filled later
    if node.id not in local_names(copy.code.scope(node)) or origin is node or not _inline(copy, origin, init):
        return False
    copy.replace(node, copy.text(origin))
    return True


RULE = Rule(
    name="layer-in-forward",
    family="optimizer",
    severity="error",
    summary="A layer with weights is constructed inside `forward`.",
    explanation="""
Constructing a layer draws new random weights. Inside `forward` that happens on every call, after the
optimizer has collected its parameters, so the layer adds fresh noise each time and never learns. Layers
without weights, such as `nn.ReLU()`, are harmless there.

If a size is known only from the input, use a lazy layer such as `nn.LazyLinear`.
""",
    bad="""
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(4, 4)

    def forward(self, x):
        return nn.Linear(4, 1)(self.body(x))


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.randn(8, 4)).square().mean().backward()
optimizer.step()
""",
    corrections={
        "nn.Linear(4, 1)": "self.head",
        "nn.Linear(4, 4)": "nn.Linear(4, 4)\n        self.head = nn.Linear(4, 1)",
    },
    check=check,
)
