"""The attributes of tensors, and of objects whose class is unknown."""

import ast

from gradsense.facts.graph import AutogradError
from gradsense.facts.modes import LegacyUse
from gradsense.facts.parameters import IneffectiveFlag
from gradsense.flow.choices import Truth, boolean, flag, resolve, settle
from gradsense.flow.graph import CONSTANT, OPAQUE, Node, part_of
from gradsense.flow.library import cuts, leaves, non_leaves, tensors, writes
from gradsense.flow.library.operations import ATTRIBUTES, METHOD_OPERATIONS, TENSOR_ONLY_METHODS
from gradsense.flow.log import DataRead, LoggedBackward
from gradsense.flow.places import Site, callee_name
from gradsense.flow.reach import parameters
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Data, Instance, Method, Value

PARAMETER_NAMES = frozenset({"weight", "bias"})
MISSPELLED_FLAGS = frozenset(
    {"require_grad", "required_grad", "requires_grad_", "requires_grads", "require_grads", "require_grad_"}
    | {"requires_gradient", "requiresgrad", "requiresGrad", "requres_grad", "reqires_grad", "requires_gard"}
)


def read(run: Run, data: Data, name: str, where: ast.expr) -> Value:
    if data.attributes and name in data.attributes and name != "data":
        return resolve(data.attributes[name], run.guard)
    if name in ATTRIBUTES:
        return run.plain()
    if data.kind == "plain" or data.kind == "array":
        return Data(data.kind, data.node, run.guard)
    if name == "data":
        return _data(run, data, where)
    if name == "grad" or name == "_grad":
        return _grad(run, data, where)
    if name == "requires_grad":
        note_tensor(data)
        return boolean(run, _requires_grad(run, data))
    if data.is_tensor and name in ("T", "mT", "H", "mH", "real", "imag"):
        return tensors.view(run, "transpose", data, where, strided=True)
    if data.kind == "likely" and name in ("mean", "mode"):  # an unknown model may return a distribution
        return child(run, data, name)
    if data.is_tensor and (name in METHOD_OPERATIONS or name in TENSOR_ONLY_METHODS or name == "backward"):
        return Method(data, name)
    return child(run, data, name)


def _requires_grad(run: Run, data: Data) -> Truth:
    node = tensors.node_of(run, data)
    if tensors.is_trained(run, data):
        return True
    return False if data.kind == "tensor" and not node.live else run.condition("requires_grad", node, data)


def child(run: Run, data: Data, name: str) -> Data:
    node = tensors.node_of(run, data)
    made = Data("likely" if name in PARAMETER_NAMES else "unknown", part_of(node), data.born)
    made.parent, made.gap, made.setting = data, data.gap, (data, name)
    made.is_neutral = data.is_neutral and name != "optimizer"
    if data.hides:
        run.reveal(data)
    made.small = data.origin == "torch.finfo" and name in ("eps", "tiny")
    if data.attributes is None:
        data.attributes = {}
    data.attributes[name] = made
    return made


def note_tensor(data: Data) -> None:
    if data.kind == "unknown" and data.presumed is None:
        data.kind = "likely"


def _is_tensor_here(run: Run, data: Data) -> bool:
    return data.is_tensor or data.tensor_if in run.guard


def _data(run: Run, data: Data, where: ast.expr) -> Value:
    use = DataRead(run.here(where), data)
    if type(where) is ast.Attribute:
        run.log.data_reads.append(use)
    if not _is_tensor_here(run, data):
        return (data.attributes or {}).get("data") or child(run, data, "data")
    use.is_tensor = True
    alias = cuts.detach(run, data, where, "data-read")
    alias.through_data, alias.kind = use, "tensor"
    return alias


def _assign_data(run: Run, data: Data, value: Value, where: ast.expr) -> None:
    use = DataRead(run.here(where), data)
    use.is_tensor = _is_tensor_here(run, data)
    run.log.data_reads.append(use)
    inputs = tensors.inputs_of(run, [value])
    if data.grad_of:
        run.event("assign", where, data.grad_of)
    elif use.is_tensor:
        writes.write_past_autograd(run, use, inputs, "data-assign")


def _gradient_mask(run: Run, data: Data) -> int:
    node = tensors.node_of(run, data)
    return leaves.mask_of(data) or (0 if node.sure or node.parents else node.live)


def _grad(run: Run, data: Data, where: ast.expr) -> Value:
    note_tensor(data)
    site = run.here(where)
    non_leaves.check_grad(run, data, site)
    mask = _gradient_mask(run, data)
    run.log.asked |= mask
    if mask and (clear := _last_set_to_none(run, mask)) and _needs_a_tensor(run.frame.statement, where):
        run.facts.append(
            AutogradError(site.span, f"`.grad` is None since the `zero_grad()` on line {clear.span.line}")
        )
    if not _is_asserted_absent(run.frame.statement, where):
        run.event("read", where, mask)
    reaches = mask or data.node.live
    backward = next((b for b in reversed(run.log.backwards) if b.accumulates and b.reached & reaches), None)
    if data.gradient is None or data.gradient[0] is not backward:
        gradient = Data("tensor", gradient_node(run, backward, site, [data], True), run.guard)
        gradient.grad_of, gradient.optional = mask, True
        data.gradient = (backward, gradient)
    return data.gradient[1]


def _last_set_to_none(run: Run, mask: int) -> Site | None:
    """The plain `zero_grad()` that is the last thing to have happened to these gradients, on this branch."""
    last = next((e for e in reversed(run.log.events) if e.leaves & mask and e.kind != "read"), None)
    if last is None or last.kind != "clear" or mask & (~last.leaves | run.log.managed_elsewhere):
        return None
    call, owner = last.site.node, last.optimizer
    is_plain = (
        type(call) is ast.Call and callee_name(call) == "zero_grad" and not (call.args or call.keywords)
    )
    if (
        not is_plain
        or last.site.guard != run.guard
        or (owner and mask & owner.perhaps_held)
        or not run.log.complete
    ):
        return None
    if run.log.reseeded > last.site.time:  # unreadable code has been called for its effect
        return None
    later = (backward for backward in run.log.backwards if backward.site.time > last.site.time)
    return None if any(backward.accumulates for backward in later) else last.site


def _needs_a_tensor(statement: ast.stmt, gradient: ast.expr) -> bool:
    """Whether the `.grad` is added to or has an attribute read, in a statement that makes no test."""
    if type(statement) not in (ast.Expr, ast.Assign, ast.AugAssign):
        return False
    nodes = list(ast.walk(statement))
    if any(type(node) in (ast.IfExp, ast.BoolOp, ast.comprehension) for node in nodes):
        return False
    users = (node for node in nodes if type(node) in (ast.Attribute, ast.BinOp, ast.AugAssign))
    return any(gradient in ast.iter_child_nodes(user) for user in users)


def _is_asserted_absent(statement: ast.stmt, gradient: ast.expr) -> bool:
    return type(statement) is ast.Assert and any(
        type(node) is ast.Compare and node.left is gradient and type(node.ops[0]) is ast.Is
        for node in ast.walk(statement)
    )


def _is_input(run: Run, data: Data) -> bool:
    """Whether it is a point at which a model is evaluated, and no weight or activation."""
    sources = list(run.leaves_in(data.node.live))
    return bool(sources) and all(leaf.kind in ("tensor", "input") or leaf.bit == OPAQUE for leaf in sources)


def gradient_node(
    run: Run, backward: LoggedBackward | None, site: Site, points: list[Data], through_attribute: bool = False
) -> Node:
    """The history of a gradient: the graph that it came from, or with no create_graph, a cut."""
    if backward is not None and backward.creates is not False:
        root = backward.root
        node = Node("gradient", (root,), root.live, root.cuts, root.sure and bool(backward.creates))
        node.site, node.holds = site, root.holds
        return node
    source = backward.root if backward else CONSTANT
    cut = run.new_cut("constant-gradient", backward.site if backward else site, source)
    cut.backward, cut.read = backward, site if through_attribute else None
    cut.of_input = any(_is_input(run, point) for point in points)
    run.gradient_cuts |= cut.bit
    node = Node("cut", (source,), 0, cut.bit, False)
    node.site, node.cut = site, cut
    return node


def assign(run: Run, owner: Instance | Data, name: str, value: Value, where: ast.expr) -> bool:
    """Sets an attribute that torch gives a meaning, or that was meant to have one. False for others."""
    if type(owner) is Instance:
        if owner.role != "module" or name not in MISSPELLED_FLAGS | {"requires_grad"}:
            return False
        is_own_option = owner is run.frame.receiver or (owner.cls is not None and name in owner.attributes)
        if (
            not is_own_option
            and flag(run, value) is False
            and any(leaf.data.node.live for leaf in parameters(owner))
        ) or (
            not is_own_option
            and flag(run, value)
            and any(not leaf.data.node.live for leaf in parameters(owner))
        ):
            run.facts.append(IneffectiveFlag(run.here(where).span, on_module=True))
        return not is_own_option
    assert type(owner) is Data
    if name == "data" and type(where) is ast.Attribute:
        _assign_data(run, owner, value, where)
        return _is_tensor_here(run, owner)
    if name == "grad" or name == "_grad":
        note_tensor(owner)
        mask = _gradient_mask(run, owner)
        cleared = settle(run, value) is NONE or cuts.is_zeros(value)
        # An unknown model may have been run before it was seen to have parameters.
        unseen = OPAQUE if owner.leaf and owner.leaf.kind == "presumed" else 0
        run.event("clear" if cleared else "assign", run.frame.statement, mask | unseen)
        run.log.escaped |= 0 if cleared else mask
        owner.gradient = None
    elif name == "requires_grad":
        if (
            not _is_tensor_here(run, owner)
            and owner.origin
            and type(where) is ast.Attribute
            and is_module(run, owner)
        ):
            run.facts.append(IneffectiveFlag(run.here(where).span, on_module=True))
        else:
            note_tensor(owner)
            non_leaves.check_flag(run, owner, where)
            leaves.set_requires_grad(run, owner, flag(run, value), where)
    elif name in MISSPELLED_FLAGS and owner.is_tensor and type(where) is ast.Attribute:
        if flag(run, value) is not _requires_grad(run, owner):  # else it is as it was meant to be
            fact = IneffectiveFlag(run.here(where).span, on_module=False)
            run.facts.append(fact)
            leaves.set_requires_grad(run, owner, None, where)
            if owner.leaf and flag(run, value):
                owner.leaf.failed_thaw = fact
    elif name == "volatile" and owner.is_tensor:
        run.facts.append(LegacyUse(run.here(where).span, "volatile"))
    else:
        return False
    return True


def is_module(run: Run, data: Data) -> bool:
    """Whether an installed callable made a module; asked only when a finding depends on it."""
    is_class = data.origin.rpartition(".")[2][:1].isupper()
    if data.presumed is not None or not is_class:
        return data.presumed is not None
    answer = run.project.is_module_class(data.origin)
    # Packages that extend torch follow it in keeping their layers in `nn`.
    return ".nn." in data.origin and "torch" in data.origin.lower() if answer is None else answer
