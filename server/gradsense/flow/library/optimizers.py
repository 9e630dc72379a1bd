"""Optimizers, gradient clipping and GradScaler."""

import ast
import re
from typing import Literal

from gradsense.facts.parameters import BadClosure, ExhaustedParameters, NonLeaf
from gradsense.flow.choices import constant, flag, settle
from gradsense.flow.graph import OPAQUE, union
from gradsense.flow.library import leaves, non_leaves, tensors
from gradsense.flow.log import GRAD_ON, LoggedWrite
from gradsense.flow.places import Guard, nested, span_of
from gradsense.flow.reach import flatten, reach
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Choice,
    Class,
    Data,
    Function,
    Handler,
    Instance,
    Map,
    Seq,
    Value,
)

CLEARING = re.compile(r"\b(?:zero|clear)_grad(?:ients)?\b")


# Those of other packages that take their parameters first, and step and clear as torch's do.
FOREIGN = re.compile(
    r"(?:(?:bitsandbytes|timm)\.optim|apex\.optimizers|deepspeed\.ops|transformers|torch_optimizer"
    r"|lion_pytorch|prodigyopt|madgrad|adabelief_pytorch|adamp)\.(?:\w+\.)*"
    r"(?=[A-Z])\w*(?:Ada(?:m|factor|grad|Belief)|L(?:amb|AMB|ars|ARS|ion)|SGD|RMS[pP]rop|Prodigy|MADGRAD)(?!\w*Conf)\w*"
)


def is_optimizer_class(cls: Class) -> bool:
    return any(base.startswith("torch.optim") and "scheduler" not in base.lower() for base in cls.foreign)


def spend(run: Run, generator: Seq, where: ast.expr) -> None:
    site, first = run.here(where), generator.spent
    assert generator.generator is not None
    if first is None:
        generator.spent = site
    elif nested(first.guard, site.guard):
        run.facts.append(ExhaustedParameters(generator.generator.span, generator.name, first.span, site.span))


def construct(run: Run, name: str, call: Call) -> Instance:
    optimizer = Instance(None, "optimizer", run.here(call.node))
    optimizer.builtin = name
    # L-BFGS gathers its history within one step.
    optimizer.has_state = bool(constant(run, call.get(2, "momentum"))) if name == "SGD" else name != "LBFGS"
    _initialise(run, optimizer, call)
    return optimizer


def _initialise(run: Run, optimizer: Instance, call: Call) -> None:
    optimizer.attributes["param_groups"] = run.sequence([], exact=False)
    run.log.optimizers.append(optimizer)
    _add(run, optimizer, call.get(0, "params") or run.unknown(), call)


def _add(run: Run, optimizer: Instance, given: Value, call: Call) -> None:
    members = run.sequence([], exact=False)
    conditions = _gather(run, given, members, call)
    for item in members.items:
        for member in tensors.inputs_of(run, [item]):
            mask = _hold(run, optimizer, member, call)
            optimizer.held |= mask
            # A weight that exists only on one arm of an option is held whenever it exists.
            is_certain = all(literal in member.born for literal in conditions[item])
            optimizer.perhaps_held |= 0 if is_certain else mask
    groups = optimizer.attributes.get("param_groups")
    if type(groups) is Seq:
        groups.items.append(Map({"params": members, run.plain(): run.plain()}, run.guard, exact=False))


def _gather(run: Run, given: Value, members: Seq, call: Call) -> dict[Value, Guard]:
    """Fills `members`. Returns, for each, the conditions under which it is one."""
    conditions: dict[Value, Guard] = {}

    def add(value: Value, depth: int, alike: Guard) -> None:
        if type(value) is Choice:
            # Where we cannot tell which of two models is meant, it is the same one that is run.
            is_guess = value.condition in run.guesses and _are_disjoint(run, value)
            alike += (value.condition, -value.condition) if is_guess else ()
            outer = run.guard
            for literal, arm in ((value.condition, value.yes), (-value.condition, value.no)):
                if -literal not in outer and arm is not NONE:
                    run.guard = (*outer, literal) if literal not in outer else outer
                    add(arm, depth, alike)
            run.guard = outer
        elif type(value) is Map and "params" in value.entries:
            add(value.entries["params"], depth, alike)
        elif type(value) is Data or depth > 3:
            guard = tuple(literal for literal in run.since(members.born) if literal not in alike)
            if value not in conditions:
                run.add_item(members, value)
            conditions[value] = tuple(lit for lit in conditions.get(value, guard) if lit in guard)
        else:
            run.each(value, call.node, lambda item: add(item, depth + 1, alike))

    add(given, 0, ())
    return conditions


def _are_disjoint(run: Run, choice: Choice) -> bool:
    return not reach(run, [choice.yes]).parameters & reach(run, [choice.no]).parameters


def _hold(run: Run, optimizer: Instance, data: Data, call: Call) -> int:
    if origin := non_leaves.origin_of(run, data):
        operation, leaf = origin
        run.facts.append(
            NonLeaf(operation.span, "optimizer", data.name, run.here(call.node).span, span_of(leaf))
        )
        run.log.explained |= data.node.live
        return data.node.live
    if mask := leaves.mask_of(data):
        return mask
    if data.kind == "tensor" and not data.node.live and (origin_of_value := data.made or data.node.site):
        frozen = leaves.make_leaf(run, data, "tensor", call.node, trainable=False).frozen_cuts
        for cut in run.cuts_in(frozen):
            cut.site, cut.never_marked = origin_of_value, True
        return leaves.mask_of(data)
    optimizer.incomplete = True
    run.lose_track(data.gap, -1)
    return data.node.live


def method(run: Run, optimizer: Instance, name: str, call: Call) -> Value | None:
    outer, window = run.guard, run.log.window
    if optimizer.prepared and window and name in ("step", "zero_grad") and window not in outer:
        if -window in outer:
            return NONE
        run.guard = (*outer, window)
    result = _method(run, optimizer, name, call)
    run.guard = outer
    return result


def _method(run: Run, optimizer: Instance, name: str, call: Call) -> Value | None:
    if name == "__init__":
        _initialise(run, optimizer, call)
    elif name == "add_param_group":
        _add(run, optimizer, call.get(0, "param_group") or NONE, call)
    elif name == "zero_grad":
        run.event(
            "unknown" if optimizer.incomplete else "clear", call.node, _reach(run, optimizer), optimizer
        )
        run.log.graded &= ~optimizer.held
    elif name == "step":
        return step(run, optimizer, call)
    elif name == "load_state_dict":
        optimizer.pretrained = True
    elif name != "state_dict":
        return None
    return run.plain()


def _unclaimed(run: Run) -> int:
    return run.all_leaves & ~union(other.held for other in run.log.optimizers if not other.incomplete)


def _reach(run: Run, optimizer: Instance) -> int:
    return optimizer.held | _unclaimed(run) if optimizer.incomplete else optimizer.held


def step(run: Run, optimizer: Instance, call: Call, scaled: bool = False) -> Value:
    closure = settle(run, call.get(0, "closure") or NONE)
    reevaluates = optimizer.builtin == "LBFGS" and not run.is_guessing(optimizer.site.guard)
    if (
        reevaluates
        and not call.open
        and (closure is NONE or (type(closure) is Data and closure.kind == "tensor"))
    ):
        why: Literal["missing", "called"] = "missing" if closure is NONE else "called"
        run.facts.append(BadClosure(run.here(call.node).span, why))
    if closure is NONE or (type(closure) is Data and closure.kind == "tensor"):
        _update(run, optimizer, call, scaled)
        return NONE
    loop, loops, mode = run.fresh_condition(), run.loops, run.mode
    for turn in range(2 if reevaluates else 1):
        run.loops, run.mode = (*loops, (loop, turn)), GRAD_ON
        loss = _evaluate_closure(run, optimizer, closure, call)
        _update(run, optimizer, call, scaled)
    run.loops, run.mode = loops, mode
    return loss


def _evaluate_closure(run: Run, optimizer: Instance, closure: Value, call: Call) -> Value:
    backwards = len(run.log.backwards)
    loss = run.call(closure, call.having())
    if (
        optimizer.builtin == "LBFGS"
        and type(closure) is Function
        and isinstance(closure.node, ast.FunctionDef)
    ):
        span = closure.scope.source.span(closure.node)
        if loss is NONE:
            run.facts.append(BadClosure(span, "no-return"))
        elif (
            len(run.log.backwards) == backwards and not run.log.escaped & optimizer.held and run.log.complete
        ):
            run.facts.append(BadClosure(span, "no-backward"))
            run.log.explained |= optimizer.held
    return loss


def _update(run: Run, optimizer: Instance, call: Call, scaled: bool) -> None:
    log = run.log
    stepped = optimizer.held | (log.pending & _unclaimed(run) if optimizer.incomplete else 0)
    run.event("step", call.node, stepped, optimizer, scaled)
    log.pending &= ~stepped
    site = run.here(call.node)
    record = LoggedWrite(site, "step", "", site)
    for leaf in run.leaves_in(optimizer.held & ~optimizer.perhaps_held & log.graded):
        leaf.data.memory.writes += (record,)
    if run.autocast:
        run.autocast.stepped |= stepped & log.graded
        run.autocast.step = site


def begin_own_step(run: Run, optimizer: Instance, call: Call) -> None:
    """Counts the `step` of an optimizer that the project writes from scratch as a step."""
    bases = optimizer.cls.foreign if optimizer.cls and optimizer.role == "optimizer" else ()
    if not bases or optimizer.incomplete or not all(base.endswith(".Optimizer") for base in bases):
        return
    parts = (part for value in optimizer.attributes.values() for part in flatten(value))
    if not any(type(part) is Instance and part.role == "optimizer" for part in parts):  # it wraps no other
        run.event("step", call.node, optimizer.held, optimizer)


def step_unknown(run: Run, stepper: Data, call: Call) -> None:
    """Runs `step()` of an unknown object: it steps what no known optimizer holds, or is a scheduler's."""
    unclaimed = _unclaimed(run) & ~run.log.rewrapped
    pending = run.log.pending & unclaimed
    wraps = stepper.node.live & ~OPAQUE & ~_unclaimed(run) & run.log.pending
    run.log.managed_elsewhere |= unclaimed
    run.log.pending &= ~pending
    if pending and run.log.backwards and not any(leaf.kind != "presumed" for leaf in run.leaves_in(pending)):
        run.log.unknown_steps.append((run.log.backwards[-1], run.here(call.node)))
    run.lose_track(stepper.gap, -1 if pending & OPAQUE and not run.log.optimizers else pending | wraps)
    text = run.frame.source.bare_text
    if stepper.differentiates or wraps:
        run.event("unknown", call.node, run.all_leaves)
    elif run.log.optimizers or CLEARING.search(text):
        # We cannot tell whose gradients the file clears, so only their never being cleared is certain.
        # The backward that it steps on has a purpose, whatever else that backward reaches.
        run.event("unknown", call.node, pending and pending | run.log.pending)
    else:
        run.event("step", call.node, pending)
        run.log.presumed_steps |= pending


def clip(run: Run, call: Call) -> Value:
    members = run.sequence([])
    _gather(run, call.get(0, "parameters") or NONE, members, call)
    run.event("clip", call.node, union(map(leaves.mask_of, tensors.inputs_of(run, members.items))))
    return run.tensor()


def _timm_optimizer(run: Run, call: Call, position: int) -> Value:
    given = call.get(position, "model") or call.keywords.get("model_or_params") or run.unknown()
    is_model = any(type(part) is Instance for part in flatten(given)) or (
        type(given) is Data and not given.leaf
    )
    listed = run.call_method(given, "parameters", call.having()) if is_model else given
    return construct(run, "Unnamed", call.having(listed))


def _scaler(run: Run, call: Call) -> Value:
    scaler = Instance(None, "scaler", run.here(call.node))
    scaler.builtin = (
        "GradScaler" if flag(run, call.keywords.get("enabled"), default=True) is not False else ""
    )
    return scaler


def scaler_method(run: Run, scaler: Instance, name: str, call: Call) -> Value | None:
    enabled = bool(scaler.builtin)
    first = settle(run, call.get(0, "optimizer") or call.keywords.get("outputs") or NONE)
    if name == "scale" and type(first) is Data:
        scaled = run.tensor(tensors.derive(run, "clone", (first.node,), call.node))
        scaled.scalar, scaled.scaled = first.scalar, enabled
        return scaled
    if name == "update":
        scaler.held = 0
        run.event("rescale", call.node, run.all_leaves if enabled else 0)
    elif name in ("step", "unscale_") and type(first) is Instance and first.role == "optimizer":
        if enabled and (name == "unscale_" or not scaler.held & first.held):
            run.event("unscale", call.node, _reach(run, first), first)
        scaler.held |= first.held
        if name == "step":
            if first.cls:
                run.event("unknown", call.node, first.held)
            step(run, first, call.without_first(), scaled=enabled)
            scaler.held &= ~first.held
    elif name in ("step", "unscale_", "scale"):
        run.event("unknown", call.node, run.all_leaves)
        run.log.managed_elsewhere = run.all_leaves
        run.lose_track(first.gap if type(first) is Data else None, -1)
        return first
    return run.plain()


HANDLERS: dict[str, Handler] = {
    "torch.GradScaler": _scaler,
    "timm.create_optimizer": lambda run, call: _timm_optimizer(run, call, 1),
    "timm.create_optimizer_v2": lambda run, call: _timm_optimizer(run, call, 0),
    "torch.nn.utils.clip_grad_norm_": clip,
    "torch.nn.utils.clip_grad_norm": clip,
    "torch.nn.utils.clip_grad_value_": clip,
    "torch.nn.utils.clip_grads_with_norm_": clip,
    "torch.nn.utils.get_total_norm": lambda run, call: tensors.generic(run, "norm", call, "tensor"),
}
