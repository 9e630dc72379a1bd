import ast
from collections.abc import Iterator

from gradsense.facts.graph import ConstantGradient, GraphRetained
from gradsense.findings import Finding, Fix
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import returned, sources
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    callee,
    calls,
    is_container,
    mentions,
    need,
    number,
    path,
    reads,
    shaped,
    unindexed,
    walk,
    writes,
)
from gradsense.rules.editing.tensors import differentiated
from gradsense.rules.higher_order.missing_create_graph import use_autograd_grad
from gradsense.rules.retention.evaluation_with_graph import evaluate_without_grad
from gradsense.rules.rule import Rule

_GIVES_A_TENSOR = ("clone", "cpu", "entropy", "gather", "log_prob", "max", "mean", "squeeze", "sum", "view")


def check(fact: GraphRetained, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    if call := code.find(fact.site, ast.Call, lambda call: callee(call) == "backward"):
        yield _on_gradients(code, fact, call)
        return
    kept = ", with all its activations" if fact.evaluation else ""
    is_cheap = fact.bounded and fact.how != "state" and not fact.evaluation
    cost = "which costs a little memory for each" if is_cheap else "so memory grows as the loop runs"
    yield RULE.finding(
        fact.site,
        f"{named(fact.name, 'this')} holds on to the graph of every iteration{kept}, {cost}",
        related=[(fact.value, "this value has a graph")]
        if fact.value and fact.value.line != fact.site.line
        else [],
        fixes=[
            evaluate_without_grad(code, fact.site) if fact.evaluation else None,
            _store_value(code, fact, "detach"),
            _store_value(code, fact, "item") if fact.scalar else None,
        ],
        advice="keep a Function's output with `ctx.save_for_backward`, not as an attribute of the context"
        if _is_in_a_function(code, fact)
        else "store `value.detach()`, or `value.item()` for a single number",
        severity="info" if fact.bounded else "warning",
    )


def _on_gradients(code: Code, fact: GraphRetained, backward: ast.Call) -> Finding:
    grads = [
        node for node in walk(code.after(code.statement(backward)), ast.Attribute) if node.attr == "grad"
    ]
    read = next((code.span(node) for node in grads if not code.qualified(node)), None)
    return RULE.finding(
        fact.site,
        "with `create_graph=True` this leaves a graph on each `.grad`, which points back at its tensor, "
        "so neither is freed and memory grows as the loop runs",
        fixes=[use_autograd_grad(code, ConstantGradient(fact.site, read))],
        advice="get the gradient from `torch.autograd.grad`, or set `.grad = None` after using it",
    )


@optional
def _store_value(code: Code, fact: GraphRetained, method: str) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(fact.site)
    need(not any(walk(statement, ast.Lambda)))  # a hook stores it, and its argument is not in sight
    value = code.find(fact.value, ast.expr)
    if not value or not code.holds(statement, value) or isinstance(code.parent(value), ast.Expr):
        value = _stored(statement)
    need(number(value) is None and not isinstance(getattr(value, "ctx", None), ast.Store))
    scope = code.scope(statement)
    need(not isinstance(scope, ast.FunctionDef) or not writes(statement) & _returned_attributes(scope))
    need(callee(value) not in ("item", "detach", "float", "tolist"))
    if _makes_record(code, value):
        need(method == "detach")
        _detach_items(patch, value)
    elif kind := _record_behind(code, value):
        need(method == "detach")
        need(
            not any(_record_behind(code, part) for part in getattr(kind, "values", getattr(kind, "elts", [])))
        )
        each = _if_tensor(patch, value, "part")
        if isinstance(kind, ast.Dict | ast.DictComp) or callee(kind) == "dict":
            patch.put(value, f"{{key: {each} for key, part in {patch.operand(value)}.items()}}")
        else:
            shaped(kind, (ast.Tuple, ast.List, ast.ListComp))
            parts = f"{each} for part in {patch.operand(value)}"
            patch.put(value, f"tuple({parts})" if isinstance(kind, ast.Tuple) else f"[{parts}]")
    elif _may_be_no_tensor(code, value):
        patch.replace(value, _if_tensor(patch, value, need(path(value)), method))
    else:
        patch.append(_without_factors(value), f".{method}()")
        for start in _starting_values(code, statement, value):
            patch.append(start, f".{method}()")
    return patch.fix(f"Store it without its graph, with `.{method}()`")


def _may_be_no_tensor(code: Code, value: ast.expr) -> bool:
    """Whether the code itself tests the value's type, or it is each entry of a dict in turn."""
    entries = [
        loop.target for loop in walk(code.loops(value), ast.For) if callee(loop.iter) in ("items", "values")
    ]
    is_tested = mentions(calls(code.scope(value), "is_tensor", "isinstance"), path(value))
    values = {path(getattr(entry, "elts", [entry])[-1]) for entry in entries}
    return bool(is_tested or values & reads(value))


def _returned_attributes(function: ast.FunctionDef) -> set[str]:
    """The attributes that a `forward` returns."""
    # Detached, these would lose the history of the result, or get it back from a Function.
    return {name for name in map(path, returned(function)) if "." in name and function.name == "forward"}


def _is_in_a_function(code: Code, fact: GraphRetained) -> bool:
    owner = code.find(fact.site, ast.ClassDef)
    return "torch.autograd.Function" in map(code.qualified, owner.bases if owner else ())


def _if_tensor(patch: Patch, at: ast.expr, text: str, method: str = "detach") -> str:
    return f"{text}.{method}() if {patch.spell('torch.is_tensor', at)}({text}) else {text}"


def _makes_record(code: Code, value: ast.expr) -> bool:
    is_display = is_container(value)
    return is_display or code.constructs(value) or callee(value) == "dict"


def _record_behind(code: Code, value: ast.expr) -> ast.expr | None:
    """The tuple or dict that a name stands for, or that a function of this file returns."""
    return next((source for source in sources(code, value) if _makes_record(code, source)), None)


def _without_factors(value: ast.expr) -> ast.expr:
    """The value without its constant factors: `loss` for `0.1 * loss`."""
    if isinstance(value, ast.BinOp):
        sides = [side for side in (value.left, value.right) if number(side) is None]
        return _without_factors(sides[0]) if len(sides) == 1 else value
    return value


def _starting_values(code: Code, statement: ast.stmt, value: ast.expr) -> list[ast.expr]:
    """What a moving average starts from on the other branch of an `if`, if that is the value itself."""
    branch = code.parent(statement)
    stores = [assignment(item) for item in walk(branch, ast.Assign)] if isinstance(branch, ast.If) else []
    return [
        start
        for target, start in filter(None, stores)
        if path(target) in writes(statement) and path(start) in reads(value)
    ]


def _detach_items(patch: Patch, record: ast.expr) -> None:
    """Detaches those items of a record that may be tensors."""
    code = patch.code
    scope = code.scope(record)
    losses = {path(differentiated(call)) for call in calls(scope, "backward")}
    counters = {
        path(getattr(loop.target, "elts", [loop.target])[0])
        for loop in walk(scope, ast.For)
        if callee(loop.iter) in ("range", "enumerate", "trange")
    }
    if isinstance(record, ast.Call):
        items = [*record.args, *(given.value for given in record.keywords)]
    else:
        items = getattr(record, "elts", None) or getattr(record, "values", None) or []
    for item in items:
        name = path(_without_factors(item))
        if isinstance(item, ast.Dict | ast.List | ast.Tuple):
            _detach_items(patch, item)
        elif name in losses - {""}:
            patch.append(_without_factors(item), ".detach()")
        elif callee(item) in _GIVES_A_TENSOR and not code.qualified(item).startswith("numpy."):
            patch.append(item, ".detach()")
        elif name not in counters and path(unindexed(item)):
            patch.put(item, _if_tensor(patch, item, code.text(item)))


def _stored(statement: ast.stmt) -> ast.expr:
    value = shaped(getattr(statement, "value", None), ast.expr)
    if isinstance(statement, ast.Expr):
        given = [item for item in shaped(value, ast.Call).args if number(item) is None]
        return need(given)[-1 if callee(value) in ("append", "insert") else 0]
    return value


RULE = Rule(
    name="graph-retained",
    family="retention",
    severity="warning",
    summary="A sum, list or running average keeps each iteration's graph, so memory grows.",
    explanation="""
A computed tensor holds on to the graph that made it. Adding it to a total, appending it to a list or
folding it into a moving average keeps that graph for as long as the holder lives. In evaluation, where no
backward frees the activations, a few batches can fill the device.

It is a warning where the holder grows without bound, or keeps the activations of batch after batch.
These are shown as information, until a probe sees one hold 100 graphs:

- a sum or list of losses that starts anew each epoch, or whose end is out of sight, since it keeps only the
  nodes of freed graphs;
- the state of one sequence, as in a decoder or a solver;
- a list of results from a loop that neither trains nor runs a model in eval mode, as over a few candidates.

Store `value.item()` or `value.detach()`, and evaluate under `torch.no_grad()`. Values that are collected for
one later `backward()` are not reported.
""",
    bad="""
import torch

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0.0
for batch in torch.randn(8, 8, 4):
    loss = model(batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss
print(total / 8)
""",
    corrections={"total += loss": "total += loss.item()"},
    check=check,
)
