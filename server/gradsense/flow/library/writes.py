"""In-place writes, through autograd or behind its back."""

import ast
from collections.abc import Sequence
from typing import Literal

from gradsense.facts.graph import ForbiddenWrite
from gradsense.flow.choices import settle
from gradsense.flow.graph import OPAQUE, UNREADABLE, Loss, Node, join, union
from gradsense.flow.library import aliases, cuts, forms, leaves, tensors
from gradsense.flow.log import DataRead, LoggedWrite, Mode, WriteKind
from gradsense.flow.places import Site, callee_name, span_of
from gradsense.flow.run import Run
from gradsense.flow.stores import remember, spelling
from gradsense.flow.values import NONE, Call, Data, Seal, Value
from gradsense.source.text import Located


def target_expression(where: Located) -> ast.expr | None:
    """The expression written to, in `x += y`, `x[i] = y`, `x.add_(y)` or `F.relu(x, inplace=True)`."""
    if isinstance(where, ast.AugAssign):
        return where.target
    if isinstance(where, ast.Assign):
        return where.targets[0]
    if type(where) is ast.Call:
        callee = where.func
        is_method = type(callee) is ast.Attribute and callee.attr.endswith("_")
        return callee.value if is_method and type(callee) is ast.Attribute else next(iter(where.args), None)
    return None


def name_at(site: Site, data: Data) -> str:
    expression = target_expression(site.node)
    return (expression and spelling(expression)) or data.name


def write(
    run: Run,
    target: Data,
    op: str,
    operands: Sequence[Value],
    where: Located,
    how: WriteKind = "method",
    blamed: Site | None = None,
    form: forms.Form | None = None,
) -> None:
    site = run.here(where)
    inputs = tensors.inputs_of(run, operands)
    read = target.through_data
    unseen: Literal["", "data", "numpy"] = "numpy" if target.kind == "array" else "data" if read else ""
    record = LoggedWrite(site, how, unseen, read.site if read else blamed or site, _is_idempotent(op, inputs))
    for guard, memory in target.memories(site.guard):
        memory.writes += (record._replace(site=site.under(guard)),)
    run.log.writes_in_place |= how != "layer" and target.is_tensor
    # An activation in place follows nearly every unread part, and one seldom follows another.
    run.log.may_overwrite |= (
        target.memory.was_used if how == "layer" and op != "dropout" else _may_be_saved(target)
    )
    if target.grad_of:
        kind: Literal["clear", "clip", "assign"] = "clip" if op.startswith(("clamp", "clip")) else "assign"
        run.event("clear" if op in ("zero", "fill") else kind, where, target.grad_of)
        if op in ("add", "sub", "copy") and any(data.node.cuts for data in inputs):
            run.log.escaped |= target.grad_of  # it is handed a gradient that was worked out elsewhere
    elif read is not None:
        write_past_autograd(run, read, inputs, "data-write")
    elif unseen or run.mode.enabled is False:
        _write_unrecorded(run, target, inputs, site)
    else:
        form = form or forms.positional(f"{op}_", [target, *operands])
        _write_recorded(run, target, op, form, operands, site, how, blamed or site)


def _may_be_saved(data: Data) -> bool:
    """Whether an operation, or a part that was left unread, may have kept it. Or else it is a sealed view."""
    memory = data.memory
    is_unread = memory.node.op in ("unknown", "layer", "join") and memory.node.live > OPAQUE
    return data.is_tensor and (memory.was_used or is_unread or bool(data.sealed or memory.conversion))


def count_as_written(run: Run, target: Data, where: Located, how: WriteKind) -> None:
    """Bumps the tensor's version, now."""
    site = run.here(where)
    run.log.may_overwrite |= _may_be_saved(target)
    target.memory.writes += (LoggedWrite(site, how, "", site),)


def _is_idempotent(op: str, inputs: list[Data]) -> bool:
    is_mask = op == "mul" and bool(inputs) and all(data.is_buffer for data in inputs)
    return is_mask or op.startswith(("clamp", "clip", "masked_fill"))


def _check_allowed(run: Run, target: Data, inputs: list[Data], site: Site, blamed: Site) -> bool:
    base = target.base or target
    into: Literal["leaf", "leaf-view"] | Seal
    if base.leaf and (node := tensors.node_of(run, base.leaf.data)).sure and node.live & base.leaf.bit:
        if base is not target and not tensors.node_of(run, target).live:
            return True  # the view was taken with grad mode off
        into, made = "leaf" if base is target else "leaf-view", span_of(base.leaf.site)
    elif target.sealed and (
        tensors.is_trained(run, target) or any(tensors.node_of(run, data).sure for data in inputs)
    ):  # an argument that is copied into a blank batch is most likely data, as in DETR's padding
        into, made = target.sealed, span_of(target.node.site)
    else:
        return True
    if run.mode.enabled and (base.leaf or not run.is_guessing(run.guard)):
        has_graph = any(data.node.live & ~leaves.mask_of(base) > OPAQUE for data in inputs)
        run.facts.append(ForbiddenWrite(blamed.span, into, name_at(site, target), made, has_graph))
    return False


def _write_recorded(
    run: Run,
    target: Data,
    op: str,
    form: forms.Form | None,
    operands: Sequence[Value],
    site: Site,
    how: WriteKind,
    blamed: Site,
) -> None:
    inputs = tensors.inputs_of(run, operands)
    if not _check_allowed(run, target, inputs, site, blamed):
        if union(data.node.cuts for data in inputs) & run.gradient_cuts:
            run.event("update", site.statement, leaves.mask_of(target.base or target))
        if run.mode.enabled:
            run.log.explained |= union(data.node.live for data in inputs)
        return
    if form and form.row.effect == "step":
        node = cuts.sever(run, "discrete", [target, *inputs], site.node)
    else:
        node = tensors.derive(run, op, [tensors.node_of(run, target), *(d.node for d in inputs)], site.node)
    if run.notes:
        run.notes.computed(target, node, op, [target, *operands], site.node)
    if not node.live and not node.cuts:
        return
    node.operands, node.in_place = [target, *inputs], True
    if target.leaf and run.mode.enabled and any(data.node.live > OPAQUE for data in inputs):
        node.sure = node.holds = True  # nobody copies into a weight, with grad mode on, to lose the gradient
    if node.live and form:
        tensors.keep(run, node, form, [target, *inputs], result=target)
        if any(data.memory is target.memory and data in node.saved for data in inputs):
            count_as_written(run, target, site.node, how)  # `x[0] /= x[1]` overwrites what it has just saved
    tensors.set_node(run, target, node)
    base = target.base
    if base is not None:
        whole = tensors.derive(run, "index", [base.node, node], site.node)
        whole.in_place = True
        tensors.set_node(run, base, whole)
    for part in target.parts:
        part.node = join(run.fresh_condition(), node, part.node) if part.leaf is None else part.node
    expression = target_expression(site.node)
    if expression is not None and how != "layer" and (how != "operator" or base is not None):
        remember(run, "write", expression, target.memory, base or target)


def _write_unrecorded(run: Run, target: Data, inputs: list[Data], site: Site) -> None:
    base = target.base or target
    history = union(data.node.cuts for data in inputs)
    lost = union(data.node.live for data in inputs)
    mode_cut = run.mode.cut
    if base.leaf is None and not base.is_buffer and run.mode.enabled is False:
        _mix_in(run, base, tensors.derive(run, "copy", [data.node for data in inputs], site.node))
        return
    if mode_cut and history & mode_cut.bit:
        history, lost = history & ~mode_cut.bit, lost | mode_cut.lost
    _land(run, base, inputs, "no-grad-write", site, lost, history)


def write_past_autograd(run: Run, read: DataRead, inputs: list[Data], how: Loss) -> None:
    base = read.tensor.base or read.tensor
    history = union(data.node.cuts for data in inputs)
    lost = union(data.node.live for data in inputs if data.is_tensor or data.node.parents)
    _land(run, base, inputs, how, read.site, lost, history)


def load_into(run: Run, targets: list[Data], values: list[Data], site: Site) -> None:
    """Copy values into several parameters, as `load_state_dict` does."""
    arrived = cuts.sever(run, "copy", values, site.node, site)
    for target in targets:
        if target.leaf:
            target.leaf.written = target.leaf.loaded = True
            target.leaf.rewritten |= bool(run.log.backwards)
            target.leaf.pretrained |= not (run.log.backwards or run.since(target.leaf.site.guard))
        _mix_in(run, target, arrived)


def _mix_in(run: Run, base: Data, arrived: Node) -> None:
    if arrived.cuts:
        old = tensors.node_of(run, base)
        node = Node("overwritten", (old, arrived), old.live, old.cuts | arrived.cuts, old.sure)
        node.holds = old.holds
        tensors.set_node(run, base, node)


def _land(run: Run, base: Data, inputs: list[Data], how: Loss, site: Site, lost: int, history: int) -> None:
    """Writes new values into `base` without their gradient."""
    own = leaves.mask_of(base)
    if history & run.gradient_cuts:
        run.event("update", site.statement, own)
        return
    if base.leaf:
        aliases.check_write(run, base.leaf, site)
        base.leaf.written |= any(data.is_tensor or data.kind == "unknown" for data in inputs)
        base.leaf.rewritten |= bool(run.log.backwards)
        base = base.leaf.data
    for earlier in run.cuts_in(history):
        if not earlier.lost & ~own:
            history &= ~earlier.bit
    arrived = Node("cut", [data.node for data in inputs], 0, history, False)
    if lost & ~own:
        cut = arrived.cut = run.new_cut(how, site, inputs[0].node if len(inputs) == 1 else arrived)
        cut.lost, cut.target = lost & ~own, base.made
        cut.hidden_by = next((leaf.site for leaf in leaves.leaves_of(base) if leaf.kind == "tensor"), None)
        arrived.cuts |= cut.bit
    arrived.site = site
    _mix_in(run, base, arrived)


def set_item(
    run: Run, target: Data, index: Value, value: Value, where: ast.Subscript, op: str = "copy"
) -> None:
    statement = run.frame.statement
    if target.is_tensor or (target.kind == "array" and target.owner):
        picks = [Data("plain", tensors.aside(d.node), run.guard) for d in tensors.inputs_of(run, [index])]
        how: WriteKind = "setitem" if op == "copy" else "operator"
        form = forms.positional(f"{op}_", [target, value])
        form = form if form and form.row.effect == "compute" else None  # the rest of it keeps its gradient
        before = target.node
        write(run, target, "copy", [value, *picks], statement, how, form=form)
        node = tensors.node_of(run, target)
        if (
            target.node is not before
            and node.in_place
            and node.live
            and (selectors := tensors.selectors(run, index))
        ):
            tensors.save(run, node, [*node.saved, *selectors])
        return
    # An array, or perhaps a dict.
    inputs = tensors.inputs_of(run, [value])
    if target.kind == "array":
        arrived = cuts.sever(run, "numpy", inputs, where)
        target.node = tensors.derive(run, "copy", [target.node, arrived], where)
    elif any(cut.lost & target.node.live > OPAQUE for data in inputs for cut in run.cuts_in(data.node.cuts)):
        run.log.escaped |= union(data.node.live for data in (target, *inputs))
        target.node = UNREADABLE  # a detached copy may have replaced the item that had the graph
    elif any(data.node.parents for data in inputs):
        nodes = [target.node, *(data.node for data in inputs)]
        target.node = tensors.unreadable_result(run, nodes, 0, where)
        run.log.escaped |= target.node.live if target.parent or target.node.live & OPAQUE else 0


def initialise(run: Run, call: Call) -> Value:
    """Runs `nn.init.*`, which switches grad mode off by itself."""
    target = settle(run, call.get(0, "tensor") or NONE)
    if type(target) is not Data or callee_name(call.node) == "calculate_gain":
        return run.plain()
    mode, run.mode = run.mode, Mode(False)
    write(run, target, "fill", [], call.node)
    run.mode = mode
    return target
