import ast
from collections.abc import Iterator

from gradsense.facts.graph import ForbiddenWrite
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import callers
from gradsense.rules.editing.functional import use_directly
from gradsense.rules.editing.passes import trains
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import assignment, calls, mentions, need, path, reads, walk, writes
from gradsense.rules.editing.tensors import DIFFERENTIATING, is_trained, subject, unmark
from gradsense.rules.editing.writes import drop_inplace_flag, find_write, out_of_place, read_write
from gradsense.rules.rule import Rule

_BLANK = """
    empty empty_like eye FloatTensor new_zeros ones tensor Tensor zeros zeros_like
""".split()  # noqa: SIM905
_TARGETS = {
    "leaf": "a leaf, a tensor that you created to require grad",
    "leaf-view": "a view that shares memory with a trainable tensor",
    "multi-view": "one of several views from `chunk`, `split`, `unbind` or iterating over a tensor",
    "function-view": "a view that a custom Function or a backward hook has returned",
}


def check(fact: ForbiddenWrite, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    write = code.find(fact.site, ast.stmt)
    fixes = [_new_tensor(code, fact.site)]
    if write and fact.into == "multi-view" and _whole_is_used_later(code, write):
        fixes = []  # it would no longer get the new values
    elif write and not fixes[0] and (flag := drop_inplace_flag(code, fact.site)):
        fixes = [flag]
    elif fact.into in ("leaf", "leaf-view") and write:
        unrecorded = _without_grad(code, write)
        if _is_an_update(code, write):
            fixes = [unrecorded]
        elif fact.value_has_graph:
            fixes.insert(0, _plain_buffer(code, write) or (None if fixes[0] else _for_a_weight(code, write)))
        else:
            fixes.insert(code.function_name(write) == "forward", unrecorded)
    yield RULE.finding(
        fact.site,
        f"this raises an error: autograd cannot record an in-place write to {named(fact.name)}, "
        f"which is {_TARGETS[fact.into]}",
        related=[(fact.made, "it is made here")],
        fixes=fixes,
        advice="compute a new tensor; or, to initialise or update a weight, write under `torch.no_grad()`",
    )


@optional
def _whole_is_used_later(code: Code, write: ast.stmt) -> bool:
    """Whether the tensor that was taken apart is read after a write to one of its pieces."""
    piece = read_write(write).target
    loops = [loop for loop in code.within(write, ast.For) if path(piece) in writes(loop.target)]
    whole = loops[0].iter if loops else need(assignment(code.binding(piece)))[1]
    while isinstance(whole, ast.Call):
        whole = need(whole.args)[0] if isinstance(whole.func, ast.Name) else subject(code, whole)
    name = need(path(whole))
    need(name != path(piece))
    uses = (item for item in code.following(write) if name in reads(item) | writes(item))
    return bool(mentions(need(next(uses, None)), name))


def _is_an_update(code: Code, write: ast.stmt) -> bool:
    """Whether the write is meant to change the leaf for good, rather than to compute a value."""
    if any(node.attr == "grad" for node in walk(write, ast.Attribute)):
        return True
    if code.function_name(write) == "forward":
        return False
    over_parameters = any(
        calls(getattr(loop, "iter", []), "parameters", "named_parameters") for loop in code.loops(write)
    )
    earlier = [
        item for above in (write, *code.within(write, (ast.For, ast.If))) for item in code.before(above)
    ]
    after_a_step = bool(calls(earlier, "step", *DIFFERENTIATING))
    return over_parameters or after_a_step


def _for_a_weight(code: Code, write: ast.stmt) -> Fix | None:
    """The fix for a write to a weight: use the value in `forward`, or `no_grad` in a one-off conversion."""
    # In a forward pass a computed weight is meant to learn. In a one-off conversion it is not.
    function = code.scope(write)
    if code.function_name(write) == "forward":
        return use_directly(code, write)
    runs = callers(code, function)
    is_one_off = (
        runs
        and not trains(code, function)
        and not any(code.loops(run) or code.scope(run) is not code.tree for run in runs)
    )
    return _without_grad(code, write) if is_one_off else None


@optional
def _without_grad(code: Code, write: ast.stmt) -> Fix:
    patch = Patch(code)
    need(not hasattr(write, "body") and not isinstance(write, ast.Return))
    patch.without_grad([write])
    return patch.fix("Write under `torch.no_grad()`")


@optional
def _new_tensor(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    out_of_place(patch, find_write(code, site))
    return patch.fix("Compute a new tensor instead")


@optional
def _plain_buffer(code: Code, write: ast.stmt) -> Fix:
    """Removes `requires_grad` from a tensor that collects results, and so gets its gradient from them."""
    patch = Patch(code)
    target = read_write(write).target
    creation = need(code.binding(target))
    need(calls(creation, *_BLANK) and not calls(creation, "Parameter"))
    need(code.scope(creation) is code.scope(write) and not is_trained(code, path(target), write))
    unmark(patch, code.span(creation))
    return patch.fix(f"Let `{path(target)}` get its gradient from what is written into it")


RULE = Rule(
    name="forbidden-write",
    family="inplace",
    severity="error",
    summary="An in-place write goes into a leaf that requires grad, a view of one, or a `chunk`.",
    explanation="""
A leaf is where the gradient ends up, so autograd refuses to record a change to it, or to any view of it. To
initialise or update a weight, write under `torch.no_grad()`. A tensor that only collects computed values
needs no `requires_grad=True`: it gets its history from what is written into it.

Autograd also refuses writes to the results of `chunk`, `split` and `unbind`, to an input that a custom
Function returns, and to the output of a module with a full backward hook. Compute a new tensor there.
""",
    bad="""
import torch

w = torch.randn(4, requires_grad=True)
for batch in torch.randn(3, 8, 4):
    w.grad = None
    (batch @ w).square().mean().backward()
    w -= 0.1 * w.grad
""",
    corrections={"    w -= 0.1": "    with torch.no_grad():\n        w -= 0.1"},
    check=check,
)
