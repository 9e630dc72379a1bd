"""What a custom Function keeps on its context for backward."""

import ast
from collections.abc import Callable
from typing import Literal

from gradsense.facts import Fact, Observation
from gradsense.facts.basis import Basis
from gradsense.facts.functions import NoDoubleBackward, SavedTensorsMisused
from gradsense.facts.graph import GraphRetained, SavedOverwritten
from gradsense.flow.graph import OPAQUE, CutPoint, Node, ancestors
from gradsense.flow.language.definitions import decorator_names
from gradsense.flow.library.application import Application, is_no_tensor
from gradsense.flow.library.writes import name_at
from gradsense.flow.places import Site, nested
from gradsense.flow.reach import tensors_in
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Function, Instance, Seq, Value

# Stands for an argument of `apply` that does not require grad.
CONSTANT_INPUT = Node("unknown", (), OPAQUE, 0, False)
_EXPECTS_OLD_VALUES = Basis(
    "assumed",
    "a derivative cannot be judged from its text",
    "unless `backward` is written for the new values",
)


def check_saving(run: Run, context: Instance, call: Call) -> None:
    site = run.here(call.node)
    if (
        context.saved_at
        and nested(context.saved_at.guard, site.guard)
        and context.saved_at.node is not call.node
    ):
        run.facts.append(SavedTensorsMisused(site.span, "overwritten", context.saved_at.span))
    nodes = call.node.args if type(call.node) is ast.Call and not call.open else []
    for node, argument in zip(nodes, call.args, strict=False) if len(nodes) == len(call.args) else ():
        if argument is not NONE and is_no_tensor(argument):
            run.facts.append(SavedTensorsMisused(run.here(node).span, "non-tensor"))


def check_inputs_kept(run: Run, use: Application, backward: Function) -> None:
    """Reports an input that `forward` saves and then overwrites, unless it says so with `mark_dirty`."""
    saved, saved_at = use.context.attributes.get("saved_tensors"), use.context.saved_at
    if type(saved) is not Seq or saved_at is None or "*dirty" in use.context.attributes:
        return
    for position, given in enumerate(use.stand_ins):
        # One that gets no gradient may be a running statistic, or a buffer for results.
        if type(given) is not Data or given not in saved.items or position in use.always_none:
            continue
        later = (w for w in given.memory.writes if saved_at.time < w.site.time < use.began)
        if write := next((w for w in later if nested(w.site.guard, saved_at.guard)), None):
            needed_at, name = backward.scope.source.span(backward.node), name_at(write.site, given)
            fact = SavedOverwritten(
                write.site.span, write.how, name, saved_at.span, "function", needed_at, True
            )
            run.log.observations.append(Observation(fact, "", _EXPECTS_OLD_VALUES))


def watch_saved_tensors(run: Run, use: Application, backward: Function) -> None:
    saved, saved_at = use.context.attributes.get("saved_tensors"), use.context.saved_at
    unpackings = [
        node
        for node in backward.nodes_near("saved_tensors")
        if type(node) is ast.Assign
        and type(node.value) is ast.Attribute
        and node.value.attr == "saved_tensors"
    ]
    if len(unpackings) != 1:
        return
    unpacking = unpackings[0]
    if use.never_saves and run.log.complete:
        run.facts.append(SavedTensorsMisused(backward.scope.source.span(unpacking), "count"))
    if type(saved) is not Seq or saved_at is None:
        return

    def report(how: Literal["count", "not-unpacked"]) -> None:
        run.facts.append(SavedTensorsMisused(backward.scope.source.span(unpacking), how, saved_at.span))

    saved.on_misuse = report


def _attributes(run: Run, use: Application) -> list[tuple[Site, Data]]:
    """The tensors set on the context, each with its assignment, that no other line sets or deletes."""
    found = []
    for name, site in use.context.assigned_at.items():
        value = use.context.attributes.get(name)
        changes = (n for n in ast.walk(use.cls.node) if type(n) is ast.Attribute and n.attr == name)
        if type(value) is Data and sum(type(node.ctx) is not ast.Load for node in changes) == 1:
            found.append((site, value))
    return found


def check_outputs(run: Run, use: Application, outputs: list[Value], is_certain: bool) -> None:
    """Reports an output that is kept on `ctx`."""
    # An output holds its node, and the node its context: a cycle that outlives the step.
    for site, data in _attributes(run, use):
        has_node = (
            data in outputs and data not in use.stand_ins and data.kind != "plain" and not data.integral
        )
        if has_node and "*constant" not in use.context.attributes and type(site.statement) is ast.Assign:
            name, value = site.text(site.node), site.frame.source.span(site.statement.value)
            fact = GraphRetained(site.statement_span, "state", name, value)
            if is_certain:
                run.facts.append(fact)
            else:
                run.suppose(fact, f"when `{use.cls.name}` is used in training")


def second_order_fault(
    run: Run, use: Application, backward: Function, hidden: CutPoint, outputs: list[Value]
) -> Callable[[Site], Fact | None]:
    """What goes wrong, if anything, should this backward itself be differentiated."""

    def fault(needed: Site) -> Fact | None:
        names, name = decorator_names(backward), use.cls.name
        if "once_differentiable" in names and not isinstance(backward.node, ast.Lambda):
            decorator = backward.node.decorator_list[names.index("once_differentiable")]
            return NoDoubleBackward(backward.scope.source.span(decorator), "once", name, needed.span)
        kept = _attributes(run, use)
        if saved_at := use.context.saved_at:
            kept += [(saved_at, data) for data in tensors_in(use.context.attributes["saved_tensors"])]
        for site, data in kept:
            has_slope = data.is_tensor and not data.integral and data.node.op != "cut"  # a mask has none
            origins = (
                node for node in ancestors(data.node, lambda *_: True) if node.live and not node.parents
            )
            varies = any(node is not CONSTANT_INPUT for node in origins)
            if has_slope and varies and data not in outputs and data.node.cuts & hidden.bit:
                return NoDoubleBackward(site.span, "intermediate", name, needed.span)
        return None

    return fault
