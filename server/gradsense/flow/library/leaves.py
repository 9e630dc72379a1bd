"""Making leaves, and switching `requires_grad`."""

import ast

from gradsense.facts.modes import LegacyUse
from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import CONSTANT, OPAQUE, Leaf, LeafKind, Node, union
from gradsense.flow.library import cuts, tensors
from gradsense.flow.log import LoggedSwitch
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Handler, Value


def make_leaf(run: Run, data: Data, kind: LeafKind, where: ast.expr, trainable: bool | None = True) -> Leaf:
    leaf = data.leaf = run.new_leaf(kind, data, run.here(where))
    data.conversion = None
    old = tensors.node_of(run, data)
    if trainable is not False:
        leaf.rewraps = old.cuts
        if old.cuts and (leaf.site.recurs or data.scalar or data.optional):
            run.log.rewrapped |= leaf.bit
        for cut in run.cuts_in(old.cuts):
            if cut.site.frame is run.frame:
                cut.hidden_by = cut.hidden_by or leaf.site
    _switch(run, leaf, trainable, where)
    return leaf


def new_parameter(
    run: Run, where: ast.expr, kind: LeafKind = "parameter", trainable: bool | None = True
) -> Data:
    data = Data("tensor", CONSTANT, run.guard)
    make_leaf(run, data, kind, where, trainable)
    return data


def _switch(run: Run, leaf: Leaf, trainable: bool | None, where: ast.expr) -> None:
    old = tensors.node_of(run, leaf.data)
    history = old.cuts & ~leaf.frozen_cuts
    foreign = old.live & ~leaf.bit  # it may not have been a leaf after all
    parents = (old,) if history or foreign else ()
    if trainable is False:
        site = leaf.frozen_at = run.here(where)
        cut = run.new_cut("frozen", site, old)
        cut.lost = leaf.bit
        leaf.frozen_cuts |= cut.bit
        node = Node("leaf", parents, 0, history | cut.bit, False)
        node.cut = cut
    else:
        node = Node("leaf", parents, leaf.bit | foreign, history, bool(trainable) and leaf.kind != "presumed")
    node.site = leaf.site
    tensors.set_node(run, leaf.data, node)


def set_requires_grad(run: Run, data: Data, trainable: bool | None, where: ast.expr) -> None:
    if data.leaf is not None:
        # A layer's bias shares the leaf of its weight, so says nothing certain about it.
        leaf, trainable = data.leaf, trainable if data is data.leaf.data else None
        changes = bool(tensors.node_of(run, leaf.data).live) == (trainable is False)
        run.log.switches.append(LoggedSwitch(leaf, run.here(where), trainable, changes, run.log.last_forward))
        _switch(run, leaf, trainable, where)
    elif data.conversion and data.conversion.source.leaf:
        set_requires_grad(run, data.conversion.source, trainable, where)
    elif trainable is False:
        if not data.node.sure:
            tensors.set_node(run, data, cuts.sever(run, "detach", [data], where))
    elif not tensors.node_of(run, data).sure:
        make_leaf(run, data, "tensor", where, trainable)


def leaves_of(data: Data) -> list[Leaf]:
    if data.leaf is not None:
        return [data.leaf]
    if data.conversion:
        return leaves_of(data.conversion.source)
    return [part.leaf for part in data.parts if part.leaf is not None]


def mask_of(data: Data) -> int:
    return union(leaf.bit for leaf in leaves_of(data))


def presume_module(run: Run, data: Data, where: ast.expr) -> Leaf:
    """Gives parameters to an object of unknown class that is being used as a module."""
    run.reveal(data)
    if data.presumed is None:
        weights = Data("tensor", CONSTANT, data.born)
        guard, run.guard = run.guard, data.born
        data.presumed = make_leaf(run, weights, "presumed", where)
        run.guard = guard
        weights.name = data.name or "the model"
        data.presumed.gap = data.gap or run.gap("unknown-value", where)
        run.lose_track(data.presumed.gap, data.presumed.bit)
    return data.presumed


def _rewrap(run: Run, call: Call, keyword: str) -> Data:
    source = settle(run, call.get(0, keyword) or run.tensor())
    inputs = tensors.inputs_of(run, [source])
    data = Data("tensor", cuts.sever(run, "rewrap", inputs, call.node), run.guard)
    if type(source) is Data:
        data.made = source.made or (run.here(call.node) if source.unplaced else None)
        data.placed, data.integral, data.scalar = (
            source.placed or not data.made,
            source.integral,
            source.scalar,
        )
    return data


def _parameter(run: Run, call: Call) -> Value:
    data = _rewrap(run, call, "data")
    trainable = flag(run, call.get(1, "requires_grad"), default=True)
    make_leaf(run, data, "parameter", call.node, trainable)
    for source in tensors.inputs_of(run, [call.get(0, "data") or NONE]) if trainable else ():
        for leaf in run.leaves_in(source.node.live):
            if leaf.failed_thaw:
                run.excuse(leaf.failed_thaw, "but the tensor then becomes a Parameter, which does train")
    return data


def _variable(run: Run, call: Call) -> Value:
    run.facts.append(LegacyUse(run.here(call.node).span, "Variable"))
    for keyword in call.node.keywords if type(call.node) is ast.Call else ():
        if keyword.arg == "volatile":
            run.facts.append(LegacyUse(run.here(keyword).span, "volatile"))
    data = _rewrap(run, call, "data")
    trainable = flag(run, call.get(1, "requires_grad"))
    if trainable is not False:
        make_leaf(run, data, "tensor", call.node, trainable)
    return data


def note_rebinding(run: Run, old: Data, new: Data, target: ast.Name) -> None:
    """Notes that a name which meant a leaf is given to something computed from that leaf."""
    leaf = old.leaf
    if leaf is None or new.leaf is leaf or new.conversion or not leaf.data.node.live & ~OPAQUE:
        return
    node = tensors.node_of(run, new)
    cuts = node.cuts | (new.leaf.rewraps if new.leaf else 0)
    lost = union(cut.lost for cut in run.cuts_in(cuts) if cut.site.time > leaf.site.time)
    is_being_trained = leaf.gradient is not None or (leaf.kind == "parameter" and run.frame.loop)
    if is_being_trained and (node.live | lost) & leaf.bit:
        site = run.here(target)
        new.replaces = (leaf, site)
        run.log.rebindings.append((leaf, new, site, run.frame.loop))


HANDLERS: dict[str, Handler] = {
    "torch.nn.Parameter": _parameter,
    "torch.autograd.Variable": _variable,
}
