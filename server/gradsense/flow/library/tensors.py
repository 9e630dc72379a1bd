"""Builds graph nodes for operations, views and indexing."""

import ast
from collections.abc import Sequence

from gradsense.facts import Observation
from gradsense.facts.basis import INVENTED_CALLER, UNKNOWN_OBJECT
from gradsense.facts.modes import InferenceTensorSaved
from gradsense.flow.choices import constant, settle
from gradsense.flow.graph import CONSTANT, OPAQUE, Node, blend, join, part_of
from gradsense.flow.library import forms
from gradsense.flow.library.operations import LOSSES, OPERATIONS
from gradsense.flow.places import Site, span_of
from gradsense.flow.reach import children
from gradsense.flow.run import Run
from gradsense.flow.values import Call, Choice, Const, Data, Instance, Kind, Map, Seq, Value
from gradsense.source.text import Located

STRONGEST_KIND_FIRST: tuple[Kind, ...] = ("tensor", "likely", "array", "unknown", "plain")
SMALL = 0.1  # a threshold up to this size is there to tell zero from the rest


def node_of(run: Run, data: Data) -> Node:
    node = data.node
    return node.under(run.guard) if node.condition else node


def is_trained(run: Run, data: Data) -> bool:
    """Whether it certainly requires grad, or is taken to in a reading of code that has no caller in sight."""
    node = node_of(run, data)
    return node.sure or (run.log.seeks_writes and node.live > OPAQUE)


def set_node(run: Run, data: Data, node: Node) -> None:
    old = data.node
    run.changes += (old.live | node.live) > OPAQUE
    guard = run.since(data.born)
    for depth in reversed(range(len(guard))):
        node = join(guard[depth], node, old.under((*guard[:depth], -guard[depth])))
    data.node = node


def inputs_of(run: Run, values: Sequence[Value], depth: int = 0) -> list[Data]:
    inputs: list[Data] = []
    for value in values:
        if type(value) is Choice:
            value = settle(run, value)
        if type(value) is Data:
            inputs.append(value)
        elif (type(value) is Seq or type(value) is Map) and depth < 4:
            inputs += inputs_of(run, list(children(value)), depth + 1)
        elif type(value) is Instance and value.role == "distribution":
            inputs += inputs_of(run, list(value.attributes.values()), depth + 1)
    return inputs


def derive(run: Run, op: str, parents: Sequence[Node], where: Located) -> Node:
    """The node of an operation, under the current grad mode."""
    live = cuts = 0
    sure = holds = from_model = False
    relevant = []
    for parent in parents:
        if parent.condition:
            parent = parent.under(run.guard)
        if parent.live or parent.cuts:
            relevant.append(parent)
            live |= parent.live
            cuts |= parent.cuts
            sure = sure or parent.sure
            holds = holds or parent.holds
            from_model = from_model or parent.from_model
    if not relevant:
        return CONSTANT
    mode, site = run.mode, run.here(where)
    if live and mode.enabled is False:
        node = Node("no-grad", relevant, 0, cuts, False)
        if mode.cut is None:
            mode.cut = run.new_cut("no-grad", mode.site or site, node)
            mode.cut.mode = mode
        mode.cut.lost |= live
        mode.cut.of_activation |= any(parent.live > OPAQUE and parent.is_activation for parent in relevant)
        node.cut = mode.cut
        node.cuts |= mode.cut.bit
    else:
        node = Node(op, relevant, live, cuts, sure and mode.enabled is True)
        if holds and live:
            node.holds = True
        if from_model:
            node.from_model = True
    node.site = site
    return node


def unreadable_result(run: Run, parents: Sequence[Node], live: int, where: Located) -> Node:
    node = blend(parents, live)
    if node.live and run.mode.enabled is False:
        return derive(run, "unknown", [node], where)
    if node is not CONSTANT:
        node.site = run.here(where)
    return node


def aside(node: Node, op: str = "selector") -> Node:
    """The node for a value that only picks elements, or that a prediction is compared with."""
    if not node.cuts and not (op == "target" and node.live > OPAQUE):
        return node if op == "target" else CONSTANT
    if op != "target":
        return Node(op, (node,), 0, node.cuts, False)
    marked = Node(op, (node,), node.live, node.cuts, node.sure)
    marked.holds = node.holds
    return marked


def save(run: Run, node: Node, saved: Sequence[Data]) -> None:
    node.saved = tuple(data for data in saved if data.is_tensor)
    node.holds = True
    for data in node.saved:
        data.note_use()
        if data.inference and data.inference.site and node.site and not run.muted:
            fact = InferenceTensorSaved(data.inference.site.span, span_of(data.made), node.site.span)
            _refuse(run, node, data, fact)


def _refuse(run: Run, node: Node, data: Data, fact: InferenceTensorSaved) -> None:
    log = run.log
    if node.sure and (data.kind == "tensor" or not data.gap):
        run.facts.append(fact)
    elif node.sure:  # unreadable code may have returned an older one
        proviso = f"when {f'`{data.name}`' if data.name else 'the result'} is a new tensor"
        log.observations.append(Observation(fact, "", UNKNOWN_OBJECT._replace(proviso=proviso)))
    elif run.mode.enabled and log.kind == "forward" and node.live > OPAQUE:
        log.observations.append(Observation(fact, "", INVENTED_CALLER._replace(proviso=log.proviso)))


def keep(run: Run, node: Node, form: forms.Form, inputs: Sequence[Data], **results: Data) -> None:
    """Have a node keep what its operation does for backward."""
    if form.row.saves:
        form.arguments.update(results)
        saved = [data for data in forms.saved_by(run, form, inputs) if data.is_tensor]
        if saved:
            save(run, node, saved)
    if form.row.holds and not node.holds:
        node.holds = forms.holds(run, form)


def compute(run: Run, op: str, operands: Sequence[Value], where: Located, kind: Kind | None = None) -> Data:
    return compute_as(run, op, forms.positional(op, operands), operands, where, kind)


def compute_as(
    run: Run, op: str, form: forms.Form | None, operands: Sequence[Value], where: Located, kind: Kind | None
) -> Data:
    inputs = inputs_of(run, operands)
    parents = [data.node for data in inputs]
    if len(parents) > 1:
        if op in LOSSES:
            parents[1] = aside(node_of(run, inputs[1]), "target")
        elif op in ("gather", "index_select"):
            parents[1:] = [aside(parent) for parent in parents[1:]]
    node = derive(run, op, parents, where)
    result = make(run, kind or kind_of(inputs), node)
    if run.notes:
        run.notes.computed(result, node, op, operands, where)
    if not node.live and run.frame.is_initialiser:  # operands are on one device
        result.unplaced = any(data.unplaced or (data.made and not data.placed) for data in inputs)
    if node is CONSTANT:
        return result
    node.operands = operands
    if node.live and result.is_tensor:
        if form is None or form.row.effect == "several":
            node.sure = False  # it may not be differentiable
        if form:
            keep(run, node, form, inputs, result=result)
    return result


def make(run: Run, kind: Kind, node: Node) -> Data:
    return run.tensor(node) if kind == "tensor" else Data(kind, node, run.guard)


def kind_of(inputs: Sequence[Data]) -> Kind:
    if len(inputs) == 1:
        return inputs[0].kind
    kinds = [data.kind for data in inputs]
    return next((kind for kind in STRONGEST_KIND_FIRST if kind in kinds), "plain")


def generic(run: Run, op: str, call: Call, kind: Kind) -> Data:
    return compute(run, op, call.everything, call.node, kind)


def arithmetic(run: Run, op: str, left: Value, right: Value, where: ast.expr) -> Data:
    is_inert = _is_inert(left) and _is_inert(right)
    result = run.plain() if is_inert else compute(run, op, (left, right), where)
    if op == "mul" and not result.is_tensor:
        result.small = is_small(run, left) or is_small(run, right)
    if is_inert:
        return result
    operands = [operand for operand in (left, right) if type(operand) is Data]
    result.scalar = any(o.scalar for o in operands) and all(o.scalar or not o.is_tensor for o in operands)
    if any(operand.scaled for operand in operands):
        result.scaled = True
    if op == "bitwise":
        result.integral = True
    return result


def is_small(run: Run, value: Value) -> bool:
    """Whether a number is near zero, as far as the text shows."""
    number = constant(run, value)
    return abs(number) <= SMALL if isinstance(number, int | float) else type(value) is Data and value.small


def _is_inert(value: Value) -> bool:
    return type(value) is Const or (type(value) is Data and value.kind == "plain" and value.node is CONSTANT)


def alias(run: Run, source: Data, node: Node) -> Data:
    """Another tensor on the same memory."""
    data = Data(source.kind, node, run.guard)
    data.owner = source.owner or source
    data.through_data, data.grad_of, data.inference = source.through_data, source.grad_of, source.inference
    data.integral, data.strided, data.scalar = source.integral, source.strided, source.scalar
    return data


def view(
    run: Run, op: str, source: Data, where: Located, strided: bool = False, has_axes: bool = False
) -> Data:
    node = derive(run, op, (source.node,), where)
    is_one_tensor = source.is_tensor and (has_axes or op != "index" or source.node.op in OPERATIONS)
    if source.kind != "tensor" and not source.through_data and not is_one_tensor:
        return Data(source.kind, node, run.guard)  # it may be a tuple or a dict, whose items share nothing
    data = alias(run, source, node)
    data.base = source.base or source
    data.strided = strided or source.strided
    data.sealed = source.sealed
    return data


def is_basic_index(index: Value) -> bool:
    if type(index) is Seq:
        return index.kind == "tuple" and all(map(is_basic_index, index.items))
    return type(index) is Const or (type(index) is Data and index.kind == "plain")


def _may_be_lookup(run: Run, source: Data, selector: Value) -> bool:
    """Whether it may index a dict or a tuple, whose item keeps its graph whatever the grad mode."""
    is_key = type(selector) is Const and isinstance(selector.value, str)
    return is_key or (source.kind == "unknown" and run.mode.enabled is False and is_basic_index(selector))


def entry(run: Run, settings: Value, key: object) -> Data | None:
    """One of many settings: a test of it has the same answer each time, and says nothing of the others."""
    if type(settings) is not Data or settings.is_tensor or settings.node.parents or settings.presumed:
        return None
    item = run.derived.setdefault((settings, "item", key), Data(settings.kind, settings.node, settings.born))
    item.gap, item.setting = settings.gap, (settings, str(key))
    return item


def index(run: Run, source: Data, selector: Value, where: ast.expr) -> Data:
    if source.hides:
        run.reveal(source)
    if source.kind == "plain":
        return run.plain(source.node)
    if source.kind != "tensor" and _may_be_lookup(run, source, selector):
        key = selector.value if type(selector) is Const else None
        return (isinstance(key, str) and entry(run, source, key)) or element(run, source, where)
    picks = [aside(data.node) for data in inputs_of(run, [selector]) if data.node.cuts]
    if is_basic_index(selector) and not picks:
        data = view(run, "index", source, where, strided=True, has_axes=type(selector) is Seq)
        data.has_uneven_rows = _cuts_a_middle_axis(selector)
        return data
    data = make(run, source.kind, derive(run, "index", [source.node, *picks], where))
    data.integral = source.integral
    if data.node.live and data.kind == "tensor" and (saved := selectors(run, selector)):
        save(run, data.node, saved)
    return data


def _cuts_a_middle_axis(selector: Value) -> bool:
    """Whether it is like `[:, :n, :]`."""
    parts = [item.value for item in children(selector) if type(item) is Const]
    is_all_slices = len(parts) == len(list(children(selector))) and all(type(p) is slice for p in parts)
    return is_all_slices and any(part != slice(None) for part in parts[1:-1])


def selectors(run: Run, index: Value) -> list[Data]:
    """The masks and indices in a subscript, which are saved for backward."""
    return [data for data in inputs_of(run, [index]) if data.kind == "tensor"]


def _is_one_tensor(node: Node, data: Data) -> bool:
    """False for what may be a tuple: the result of an operation without a row, or of a pooling layer."""
    return (node.sure and node.op in OPERATIONS and "pool" not in node.op) or data.made is not None


def element(run: Run, source: Data, where: ast.expr) -> Data:
    """One of the things that iterating or unpacking yields."""
    if source.kind == "tensor":
        data = run.tensor(derive(run, "index", (source.node,), where))
        data.integral = source.integral
        data.sealed = "multi-view" if _is_one_tensor(node_of(run, source), source) else None  # as by `unbind`
        return data
    node = node_of(run, source)
    if node.op == "layer":
        return Data("likely", derive(run, "layer", (node,), where), run.guard)
    kind = "unknown" if source.kind == "likely" else source.kind
    item = Data(kind, part_of(node), run.guard)
    item.gap, item.hides, item.is_neutral = source.gap, source.hides, source.is_neutral
    item.present = source.present
    return item


def computed_at(node: Node) -> Site | None:
    """Where a value was last computed."""
    while node.site is None and node.parents:
        node = node.parents[0]
    return node.site
