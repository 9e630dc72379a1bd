"""backward and autograd.grad."""

import ast
from typing import Literal

from gradsense.facts.graph import NotInGraph, ZeroGradient
from gradsense.flow.backward import differentiate
from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import OPAQUE, Node, ancestors, depends_on, union
from gradsense.flow.library import cuts, fields, leaves, tensors
from gradsense.flow.library.operations import LOSSES
from gradsense.flow.log import GRAD_ON, LoggedBackward, LoggedCall, LoggedEvent
from gradsense.flow.places import Site, callee_name, compatible, span_of
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Handler, Seq, Value


def root_of(run: Run, outputs: Value, call: Call) -> Node:
    nodes = [tensors.node_of(run, data) for data in tensors.inputs_of(run, [outputs])]
    if len(nodes) == 1:
        return nodes[0]
    mode, run.mode = run.mode, GRAD_ON
    root = tensors.derive(run, "add", nodes, call.node) if nodes else run.unknown().node
    run.mode = mode
    return root


def _begin(run: Run, call: Call, first_option: int) -> LoggedBackward:
    unread = None if call.open else False
    creates = flag(run, call.get(first_option + 1, "create_graph"), unread)
    retains = flag(
        run, call.get(first_option, "retain_graph") or call.keywords.get("retain_variables"), creates
    )
    outputs = call.get(0) or call.keywords.get("outputs") or call.keywords.get("tensors") or run.unknown()
    backward = LoggedBackward(run.here(call.node), root_of(run, outputs, call), retains, creates)
    backward.inner, backward.mode = run.muted > 0, run.mode
    seed = call.get(first_option - 1, "gradient") or call.keywords.get("grad_outputs") or NONE
    if backward.root.sure and not backward.inner and _is_all_zeros(run, settle(run, seed)):
        run.facts.append(ZeroGradient(backward.site.span, callee_name(call.node), why="seed"))
    return backward


def _is_all_zeros(run: Run, seed: Value) -> bool:
    """Whether the seed is zeros that this function has made, without a graph or a write."""
    # One that is passed in may be where a solver starts; one with a graph, a double-backward trick.
    if type(seed) is not Data or seed.made is None or seed.made.frame is not run.frame:
        return False
    return cuts.is_zeros(seed) and not seed.memory.writes and not seed.node.live


def _wanted(run: Run, inputs: Value, call: Call) -> list[Data]:
    value = settle(run, inputs)
    return tensors.inputs_of(run, [value if type(value) is Data else run.collect(value, call.node)])


def _of_other_branches(run: Run, reached: int) -> int:
    """The leaves of a model that another branch builds in the place of this branch's."""
    found = list(run.leaves_in(reached))
    taken = tuple({literal for leaf in found for literal in leaf.data.born if literal in run.guard})
    return union(leaf.bit for leaf in found if not compatible(leaf.data.born, taken))


def backward(run: Run, call: Call) -> Value:
    record = _begin(run, call, first_option=2)
    record.reached &= ~_of_other_branches(run, record.reached) if run.guard else -1
    inputs = call.get(4, "inputs")
    wanted = _wanted(run, inputs, call) if inputs and inputs is not NONE else None
    if wanted is not None and all(map(leaves.mask_of, wanted)):
        record.reached &= union(map(leaves.mask_of, wanted))
    differentiate(run, record, [tensors.node_of(run, data) for data in wanted or ()])
    if (
        len(call.args) == 1
        and "gradient" not in call.keywords
        and type(call.args[0]) is Data
        and not call.open
    ):
        call.args[0].scalar = True  # or it would raise
    log = run.log
    if record.inner:
        log.escaped |= record.reached
        return NONE
    log.pending |= record.reached
    log.graded |= record.reached
    for leaf in run.leaves_in(record.reached):
        leaf.gradient = record
    scaled = any(data.scaled for data in tensors.inputs_of(run, call.args[:1]))
    log.events.append(LoggedEvent("backward", record.site, record.reached, None, scaled, record))
    log.calls.append(LoggedCall("backward", record.site))
    run.activity += 1
    is_hooked = any(node.hooked for node in record.came_from) or (log.has_backward_hooks and record.retains)
    if is_hooked and not any(node.op in LOSSES for node in record.came_from):
        run.event("unknown", call.node, record.reached)  # it may be run just for the hook
    return NONE


def _grad(run: Run, call: Call) -> Value:
    record = _begin(run, call, first_option=3)
    given = settle(run, call.get(1, "inputs") or run.unknown())
    listed = given if type(given) is Data else run.collect(given, call.node)
    wanted = tensors.inputs_of(run, [listed])
    nodes = [tensors.node_of(run, data) for data in wanted]
    record.accumulates, record.wanted = False, union(node.live for node in nodes)
    run.log.asked |= union(map(leaves.mask_of, wanted))
    for leaf in run.leaves_in(union(map(leaves.mask_of, wanted))):
        leaf.gradient = record
    _check_inputs(run, record, wanted, type(listed) is not Seq or listed.exact, call)
    differentiate(run, record, nodes)
    run.activity += 1
    node = fields.gradient_node(run, record, record.site, wanted)
    _watch_second_order(run, record, node)
    exact = given.is_tensor if type(given) is Data else type(listed) is Seq and listed.exact
    gradients = [run.tensor(node) for _ in range(len(wanted) or 1)]
    for gradient in gradients:
        gradient.optional = flag(run, call.get(6, "allow_unused")) is not False
    result = run.sequence([*gradients], "tuple", exact)
    result.alike = True
    return result


def _watch_second_order(run: Run, record: LoggedBackward, gradient: Node) -> None:
    faults = [node.second_order for node in record.came_from if node.second_order]
    if faults and record.creates:
        gradient.hazard = lambda later: run.facts.extend(filter(None, (f(record.site) for f in faults)))


def _check_inputs(
    run: Run, record: LoggedBackward, wanted: list[Data], each_matters: bool, call: Call
) -> None:
    root = record.root
    missing = [(data, why) for data in wanted if (why := _why_absent(run, root, data))]
    hidden = flag(run, call.get(6, "allow_unused")) is not False or "materialize_grads" in call.keywords
    if not missing or ((hidden or not each_matters) and len(missing) < len(wanted)):
        return
    data, why = missing[0]
    if why == "unused" and union(cut.lost for cut in run.cuts_in(root.cuts)) & data.node.live:
        record.wanted_in_vain = data.node.live  # a cut is the cause
        return
    if why == "unused" and ((hidden and data.leaf and data.leaf.layer) or run.log.escaped & data.node.live):
        return
    record.explained = True
    site, made = record.site, span_of(data.made or data.node.site)
    if why == "late" and data.leaf and (use := _use_before_marking(root, data)):
        site, made = data.leaf.site, use.statement_span
    of_weights = why == "derived" and _is_copy_of_weights(run, data.node)
    run.facts.append(NotInGraph(site.span, why, data.name, made, record.site.span, hidden, of_weights))


def _is_copy_of_weights(run: Run, node: Node) -> bool:
    """Whether it is made of whole parameters, by copying them or by a step along their gradient."""
    behind = ancestors(node, lambda child, parent: parent.live and child.op != "gradient")
    return all(leaf.kind == "parameter" for leaf in run.leaves_in(node.live)) and all(
        other.op in ("leaf", "clone", "gradient", "add", "sub", "mul", "neg") for other in behind
    )


def _use_before_marking(root: Node, data: Data) -> Site | None:
    assert data.leaf is not None
    marked = data.leaf.site.time
    uses = [
        n.site
        for n in ancestors(root, lambda *_: True)
        if n.site and n.site.time < marked and data in n.operands
    ]
    computed = tensors.computed_at(root)
    existed = computed and computed.time < marked and (data.made is None or data.made.time < computed.time)
    use = computed if existed else uses[0] if uses else None
    return use and use.seen_from(data.leaf.site)


def _why_absent(run: Run, root: Node, data: Data) -> Literal["derived", "late", "unmarked", "unused"] | None:
    node = tensors.node_of(run, data)
    if data.parts or node.condition or (data.conversion and not data.made):
        return None
    if not node.live:
        is_seen_whole = data.made or node.cut or data.leaf or run.log.kind == "program"
        return "unmarked" if data.kind == "tensor" and is_seen_whole else None
    if data.leaf:
        if root.live & data.leaf.bit or data.leaf.kind == "presumed":
            return None
        return "late" if _use_before_marking(root, data) else None if root.live & OPAQUE else "unused"
    if node.site is None or not node.sure or not root.live or depends_on(root, node):
        return None
    if _is_unpacked_with(root, node):
        return None  # what we took for one tensor may be several results, one computed from another
    is_lent = any(s.data is data and s.how == "attribute" for s in run.log.stores)
    if root.live & OPAQUE and (is_lent or node.live & run.log.escaped):
        return None  # a model that we cannot read may have fetched it from there
    return "derived" if root.live & node.live else None if root.live & OPAQUE else "unused"


def _is_unpacked_with(root: Node, node: Node) -> bool:
    """As in `image, latent = generator(noise)`, where the root comes from `image`."""
    targets = node.site.node if node.site else None
    behind = ancestors(root, lambda _, parent: parent.live)
    return type(targets) is ast.Tuple and any(other.site and other.site.node is targets for other in behind)


HANDLERS: dict[str, Handler] = {
    "torch.autograd.backward": backward,
    "torch.autograd.grad": _grad,
}
