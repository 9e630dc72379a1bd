"""Custom `torch.autograd.Function` classes: runs forward and backward, and builds their node."""

import ast

from gradsense.facts.functions import ForwardCalled
from gradsense.facts.modes import LegacyUse
from gradsense.flow import manifests
from gradsense.flow.choices import settle
from gradsense.flow.graph import CONSTANT, OPAQUE, UNREADABLE, CutPoint, Node, blend
from gradsense.flow.language.definitions import decorator_names, find_member, lineage
from gradsense.flow.library import contracts, fields, reruns, saving, tensors
from gradsense.flow.library.application import Application
from gradsense.flow.log import Mode
from gradsense.flow.places import Site
from gradsense.flow.reach import reach
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Class, Data, Function, Instance, Seq, Value

PLAIN_DECORATORS = {"staticmethod", "once_differentiable", "custom_fwd", "custom_bwd"}
NO_LEGACY_FUNCTIONS = (1, 5)  # the torch that stopped calling a Function as an object


def is_function(run: Run, cls: Class) -> bool:
    lineage(run, cls)
    return any(base.startswith("torch.autograd.") and base.endswith("Function") for base in cls.foreign)


def called_directly(run: Run, cls: Class, call: Call) -> Value:
    fact, forward = ForwardCalled(run.here(call.node).span, cls.name), find_member(run, cls, "forward")
    run.facts.append(fact)
    if type(forward) is Function and "staticmethod" not in decorator_names(forward):
        run.excuse(fact, manifests.excuse_before(run, NO_LEGACY_FUNCTIONS))
    return run.unknown(blend([data.node for data in tensors.inputs_of(run, call.everything)], OPAQUE))


def check_direct_forward(run: Run, cls: Class, call: Call) -> None:
    caller = run.frame.function
    # Inside a Function, or with grad mode off, it is only a way to share code.
    if run.muted or not run.mode.enabled or (caller and caller.owner is cls) or not is_function(run, cls):
        return
    if any(data.node.sure for data in tensors.inputs_of(run, call.everything)):
        run.facts.append(ForwardCalled(run.here(call.node).span, cls.name))


def context_method(run: Run, context: Instance, name: str, call: Call) -> Value:
    if name == "save_for_backward":
        saving.check_saving(run, context, call)
        for data in tensors.inputs_of(run, call.args):
            fields.note_tensor(data)
        saved = run.sequence(list(call.args), "tuple", exact=not call.open and not run.since(context.born))
        context.attributes["saved_tensors"] = context.attributes["saved_variables"] = saved
        context.saved_at = run.here(call.node)
    elif name == "mark_dirty":
        context.attributes["*dirty"] = NONE
    elif name == "mark_non_differentiable":
        context.attributes["*constant"] = NONE
    return NONE


def _without_grad(run: Run, site: Site, how: str) -> CutPoint:
    run.mode = Mode(False)
    cut = run.mode.cut = run.new_cut("hidden-input" if how == "forward" else "no-grad", site, CONSTANT)
    cut.detail = "in-function"
    return cut


def apply(run: Run, cls: Class, call: Call) -> Value:
    forward, backward = find_member(run, cls, "forward"), find_member(run, cls, "backward")
    arguments = [settle(run, argument) for argument in call.args]
    direct = [argument for argument in arguments if type(argument) is Data]
    if type(forward) is not Function or run.muted > 2 or "classmethod" in decorator_names(forward):
        return run.unknown(blend([data.node for data in direct], OPAQUE))
    run.applied.add(cls)
    site, mode, callees = run.here(call.node), run.mode, run.callees
    use = Application(cls, site, Instance(None, "context", site), arguments, call.open)
    run.muted += 1
    hidden = _without_grad(run, site, "forward")
    run.callees = use.forward_callees
    returned = _run_forward(run, use, forward, call)
    result = settle(run, returned)
    outputs = list(result.items) if type(result) is Seq else [result]
    if type(backward) is Function:
        use.factors = contracts.factors_of(run, returned)
        if returned is result and {*decorator_names(forward), *decorator_names(backward)} <= PLAIN_DECORATORS:
            contracts.check_upstream_count(run, backward, result)
        _without_grad(run, site, "backward")
        run.callees = use.backward_callees
        escaped, backwards = run.log.escaped, len(run.log.backwards)
        _run_backward(run, use, backward, len(outputs), call)
        if not call.open and not any(data.node.live for data in direct):
            run.log.escaped = escaped  # with no input that requires grad, that backward never runs
            del run.log.backwards[backwards:]
    run.mode, run.callees = mode, callees
    run.muted -= 1
    node = _node(run, use, hidden, outputs, call)
    if node.live and (run.loops or run.log.kind != "program"):
        saving.check_outputs(run, use, outputs, is_certain=node.sure and run.log.kind == "program")
    if type(backward) is Function and node.live:
        node.second_order = saving.second_order_fault(run, use, backward, hidden, outputs)
    results = [_output(run, use, output, node, call) for output in outputs]
    return run.sequence(results, "tuple", result.exact) if type(result) is Seq else results[0]


def _run_forward(run: Run, use: Application, forward: Function, call: Call) -> Value:
    # Stand-ins tell the inputs from trainable tensors that arrive any other way.
    for argument in use.arguments:
        if type(argument) is Data:
            is_constant = argument.kind == "tensor" and not argument.node.live
            argument = tensors.alias(run, argument, saving.CONSTANT_INPUT if is_constant else UNREADABLE)
        use.stand_ins.append(argument)
    setup = find_member(run, use.cls, "setup_context")
    first: list[Value] = [] if setup else [use.context]
    result = run.call(forward, Call([*first, *use.stand_ins], {}, call.node, call.open))
    if setup:
        run.call(setup, call.having(use.context, run.sequence(use.stand_ins, "tuple", not call.open), result))
    parameters = [*forward.node.args.posonlyargs, *forward.node.args.args][len(first) :]
    use.names = [parameter.arg for parameter in parameters]
    if first and forward.node.args.args and "saved_tensors" not in use.context.attributes:
        context = forward.node.args.args[0].arg
        calls = (node for node in forward.nodes_near(context) if type(node) is ast.Call)
        hands_over = any(type(a) is ast.Name and a.id == context for node in calls for a in node.args)
        # The run may have stopped short of the call, so its absence from the text decides.
        use.never_saves = not hands_over and not any(forward.nodes_near("save_for_backward"))
    use.open |= forward.node.args.vararg is not None and call.open
    return result


def _run_backward(run: Run, use: Application, backward: Function, count: int, call: Call) -> None:
    declared = len(backward.node.args.args) - 1
    upstream = [
        run.tensor(UNREADABLE) for _ in range(count if backward.node.args.vararg else max(declared, 0))
    ]
    saving.watch_saved_tensors(run, use, backward)
    use.began = run.fresh_condition()
    backwards = len(run.log.backwards)
    run.call(backward, call.having(use.context, *upstream))
    frame = run.finished
    if any(type(callee) is Data for callee, _ in use.backward_callees):
        # Code that we cannot read may give the modules that it kept their gradients.
        run.log.escaped |= reach(run, use.context.attributes.values()).parameters
    if frame.function and frame.function.node is backward.node:
        contracts.check_backward(run, use, frame, upstream)
        saving.check_inputs_kept(run, use, backward)
        if inner := run.log.backwards[backwards:]:
            reruns.check(run, use, inner)
    for node in backward.nodes_near("saved_variables"):
        if type(node) is ast.Attribute and node.attr == "saved_variables":
            run.facts.append(LegacyUse(backward.scope.source.span(node), "saved_variables"))


def _node(run: Run, use: Application, hidden: CutPoint, outputs: list[Value], call: Call) -> Node:
    parents: list[Node] = []
    for position, argument in enumerate(use.arguments):
        if type(argument) is Data:
            parents.append(contracts.through_slot(run, use, position, argument))
    hidden.lost &= ~OPAQUE
    if hidden.lost and any(data.node.cuts & hidden.bit for data in tensors.inputs_of(run, outputs)):
        hidden.detail = ""  # seen from outside, it hides an input
        parents.append(Node("cut", (), 0, hidden.bit, False))
        parents[-1].cut = hidden
    node = tensors.derive(run, "function", parents, call.node)
    saved = use.context.attributes.get("saved_tensors")
    if node.live and type(saved) is Seq:
        tensors.save(
            run, node, [data for data in saved.items if type(data) is Data and data in use.stand_ins]
        )
    return node


def _output(run: Run, use: Application, output: Value, node: Node, call: Call) -> Value:
    if type(output) is not Data or output.kind == "plain":
        return output
    if output.integral:
        return run.tensor()
    data = tensors.make(
        run,
        "tensor" if output.kind == "tensor" else "likely",
        tensors.derive(run, "output", (node,), call.node),
    )
    data.scalar = output.scalar
    saved = use.context.attributes.get("saved_tensors")
    if node.live and type(saved) is Seq and output in saved.items:
        node.saved += (data,)
        data.note_use()
    is_input = any(type(given) is Data and given.memory is output.memory for given in use.stand_ins)
    if is_input and output.is_tensor and "*dirty" not in use.context.attributes:
        data.sealed = "function-view"
    elif is_input and run.notes:  # it is marked dirty, so the caller's own tensor has the new history
        for argument in use.arguments:
            if type(argument) is Data and argument.memory is output.memory and not argument.leaf:
                tensors.set_node(run, argument, data.node)
    return data
