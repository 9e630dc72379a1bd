import ast
from collections.abc import Iterator

from gradsense.facts.graph import SavedOverwritten
from gradsense.findings import Finding, Fix, Span
from gradsense.rules.context import Context, named
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.patch import Patch, optional
from gradsense.rules.editing.syntax import (
    assignment,
    calls,
    last_name,
    mentions,
    need,
    path,
    shaped,
    unindexed,
    walk,
)
from gradsense.rules.editing.tensors import is_grad_off, markings, viewed
from gradsense.rules.editing.writes import drop_inplace_flag, find_write, out_of_place, read_write, written_by
from gradsense.rules.inplace.recompute import recompute_after
from gradsense.rules.rule import Rule


def check(fact: SavedOverwritten, context: Context) -> Iterator[Finding]:
    unnamed = {"": "a later backward", "function": "the backward of a custom Function"}
    unnamed["copy"] = unnamed["setitem"] = "the backward of an indexed assignment"
    needed_by = unnamed.get(fact.saved_by, f"the backward of `{fact.saved_by}`")
    outcome = "the gradient is silently wrong" if fact.silent else "`backward()` raises"
    writer = {"step": "this step", "backward": "this backward", "layer": "`inplace=True`"}.get(
        fact.how, "this"
    )
    name = fact.name.removesuffix(".data")
    yield RULE.finding(
        fact.site,
        f"{writer} changes {named(name, 'a tensor')} in place, but {needed_by} needs its old value, "
        f"so {outcome}",
        related=[
            (fact.saved_at, "the old value is saved here"),
            (fact.backward, "and needed by this backward"),
        ],
        fixes=_repairs(context.code(fact.site), fact),
        advice={
            "step": (
                "run the forward pass of the later loss after this step, "
                "or add the losses and call backward once"
            ),
            "backward": "get the gradient from `torch.autograd.grad`, which does not write into `.grad`",
        }.get(fact.how, "compute a new tensor instead, or write into a `clone()`"),
    )


def _repairs(code: Code, fact: SavedOverwritten) -> list[Fix | None]:
    if fact.how == "step":
        return [recompute_after(code, fact.site, fact.backward)]
    if fact.how == "backward":
        return []
    if fact.how == "numpy":
        return [_unshare(code, fact.site)]
    if fact.how == "layer":
        return [drop_inplace_flag(code, fact.site)]
    if _is_meant_for_another_name(code, fact.site):
        return [_save_a_copy(code, fact)]
    return [_new_tensor(code, fact) or _save_a_copy(code, fact)]


@optional
def _is_meant_for_another_name(code: Code, site: Span) -> bool:
    """Whether the write goes through a view or an argument, so that rebinding the name would lose it."""
    write = find_write(code, site)
    statement = code.statement(write)
    target = shaped(read_write(statement).target, ast.Name)
    need(not is_grad_off(code, write) and "data" not in map(last_name, walk(statement, ast.Attribute)))
    if made := code.binding(target):
        base = path(viewed(need(assignment(made))[1]))
        return base not in ("", target.id) and bool(mentions(code.following(statement), base))
    again = code.before(statement) if code.loops(statement) else []
    return not mentions([*code.following(statement), *again], target.id)


@optional
def _new_tensor(code: Code, fact: SavedOverwritten) -> Fix:
    patch = Patch(code)
    write = find_write(code, fact.site)
    statement = code.statement(write)
    if fact.how == "data" or is_grad_off(code, write):
        # This write is meant to last, so only a local result can be given a new tensor.
        target = read_write(statement).target
        need(
            isinstance(target, ast.Name) and code.binding(target) and not markings(need(code.binding(target)))
        )
        need(not is_grad_off(code, write))
    out_of_place(patch, write)
    if isinstance(statement, ast.Assign | ast.AugAssign) and isinstance(written_by(statement), ast.Subscript):
        # The clone is at risk from its neighbours in the same way, and a probe sees only the first failure.
        name = path(read_write(statement).target)
        for later in code.after(statement):
            slot = written_by(later) if isinstance(later, ast.Assign | ast.AugAssign) else None
            if (
                isinstance(slot, ast.Subscript)
                and path(unindexed(slot)) == name
                and len(mentions(later, name)) > 1
            ):
                out_of_place(patch, later)
    return patch.fix("Compute a new tensor instead")


@optional
def _save_a_copy(code: Code, fact: SavedOverwritten) -> Fix:
    patch = Patch(code)
    name = path(read_write(code.statement_at(fact.site)).target)
    saver = code.statement_at(fact.saved_at)
    need(saver is not code.statement_at(fact.site) and not hasattr(saver, "body"))
    for use in need(mentions(saver, name)):
        if not isinstance(above := code.parent(use), ast.Attribute) or above.attr not in ("shape", "size"):
            patch.append(use, ".clone()")
    return patch.fix(f"Let the earlier operation keep a copy of `{name}`")


@optional
def _unshare(code: Code, site: Span) -> Fix:
    patch = Patch(code)
    statement = code.statement_at(site)
    outputs = [given.value for given in walk(statement, ast.keyword) if given.arg == "out"]
    array = outputs[0] if outputs else read_write(statement).target
    if exits := calls(code.origin(array), "numpy"):
        patch.append(exits[0], ".copy()")
        return patch.fix("Work on a copy of the array")
    entries = calls(code.scope(statement), "from_numpy", "as_tensor")
    if not entries and isinstance(array, ast.Name) and _is_returned(code, statement, array.id):
        patch.insert_before(statement, f"{array.id} = {array.id}.copy()")
        return patch.fix("Work on a copy of the array")
    for entry in need([call for call in entries if mentions(call.args, path(array))]):
        patch.append(entry, ".clone()")
    return patch.fix("Give the tensor its own copy of the array")


def _is_returned(code: Code, statement: ast.stmt, name: str) -> bool:
    """Whether the caller gets the changed array back, and so does not rely on the write itself."""
    return bool(mentions(list(walk(code.following(statement), ast.Return)), name))


RULE = Rule(
    name="saved-tensor-overwritten",
    family="inplace",
    severity="error",
    summary="A tensor is changed in place while a pending backward still needs its old value.",
    explanation="""
Many operations keep their input or their output to compute the gradient later: a product keeps both factors,
`relu` and `sigmoid` keep their result, a layer keeps its weight. Changing that tensor in place before the
backward makes torch raise "modified by an inplace operation". The change can be `+=`, an indexed assignment,
a method that ends in `_`, a layer with `inplace=True`, or an optimizer step.

Writes through `.data` or NumPy, and steps of a `fused=True` optimizer, escape torch's check. Nothing raises,
and the gradient is wrong.
""",
    bad="""
import torch

layer = torch.nn.Linear(4, 4)
x = torch.randn(8, 4)
hidden = torch.relu(layer(x))
hidden += x
hidden.square().mean().backward()
""",
    corrections={"hidden += x": "hidden = hidden + x"},
    check=check,
)
