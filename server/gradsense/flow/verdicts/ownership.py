"""Parameters that get a gradient which no optimizer will use, and why."""

from typing import Literal

from gradsense.facts.parameters import Unoptimized
from gradsense.flow.graph import Leaf, ancestors
from gradsense.flow.log import LoggedBackward
from gradsense.flow.places import Site
from gradsense.flow.reach import parameter_mask, registered
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance, Value
from gradsense.flow.verdicts.usage import Usage, expression_for

Owner = Instance | Data  # a whole model, or a parameter that belongs to none


def judge(run: Run, usage: Usage) -> None:
    log = run.log
    if not log.complete or any(optimizer.incomplete for optimizer in log.optimizers):
        return
    # Only what a step follows: an attack or a saliency map leaves gradients without meaning to train.
    fed = {
        optimizer for backward, optimizer in usage.next_optimizer.items() if backward.reached & optimizer.held
    }
    # An optimizer that gets nothing from the backward before its step is the likeliest to be wrong.
    for backward, optimizer in sorted(
        usage.next_optimizer.items(), key=lambda pair: (pair[1] in fed, pair[0].site.time)
    ):
        is_idle = optimizer not in fed and not optimizer.held & (log.escaped | log.explained)
        if optimizer in fed and not backward.reached & optimizer.held and not backward.site.loops:
            continue  # it plots a slope, and the training that follows has nothing to do with it
        for leaf in run.leaves_in(backward.reached & usage.phantom & ~log.explained):
            is_told = any(cut.explained for cut in run.cuts_in(leaf.rewraps))
            if not is_told and not leaf.site.frame.in_forward and _replacement(run, leaf, optimizer.site):
                _explain(run, usage, leaf, optimizer, is_idle)
        for leaf in run.leaves_in(backward.reached & usage.neglected & ~usage.presumed):
            if not leaf.bit & log.explained and (leaf.kind == "parameter" or _is_coefficient(backward, leaf)):
                _explain(run, usage, leaf, optimizer, is_idle)


def _is_coefficient(backward: LoggedBackward, leaf: Leaf) -> bool:
    """A plain tensor that is marked for training; one that is fed to a model is merely its input."""
    if (
        leaf.kind != "tensor"
        or not leaf.data.made
        or leaf.data.made.recurs
        or leaf.rewraps
        or not leaf.data.name
    ):
        return False
    behind = ancestors(backward.root, lambda _, parent: parent.live & leaf.bit)
    return not any(node.is_model and node.live & leaf.bit for node in behind)


def _explain(run: Run, usage: Usage, leaf: Leaf, optimizer: Instance, is_idle: bool) -> None:
    log, built = run.log, optimizer.site
    owner = _owner_of(run, leaf)
    belongs = (
        is_idle or type(owner) is not Instance or bool(parameter_mask(owner) & usage.held) or not owner.cls
    )
    why: Literal["left-out", "wrong-model", "replaced", "unfrozen"]
    if belongs and leaf.unfrozen_at and leaf.unfrozen_at.time > built.time:
        why, site = "unfrozen", leaf.unfrozen_at.seen_from(built)
    elif belongs and (change := _replacement(run, leaf, built)):
        why, site = "replaced", change
    elif is_idle:
        why, site = "wrong-model", built
    elif part := _forgotten(run, usage, leaf, owner):
        why, site, owner = "left-out", built, part
    else:
        return
    mask = (_weights(owner) & usage.neglected) | leaf.bit
    log.explained |= mask | (optimizer.held if is_idle else 0)
    path = expression_for(built.frame, owner)
    run.facts.append(
        Unoptimized(site.span, why, run.names_of(mask), built.span, path, type(owner) is Instance)
    )


def _weights(value: Value) -> int:
    if type(value) is Instance:
        return parameter_mask(value)
    return value.leaf.bit if type(value) is Data and value.leaf else 0


def _owner_of(run: Run, leaf: Leaf) -> Owner:
    module = leaf.layer or next((a.module for a in run.log.attachments if a.value is leaf.data), None)
    return module.root if type(module) is Instance else leaf.data


def _replacement(run: Run, leaf: Leaf, built: Site) -> Site | None:
    """Where a model that was there before the optimizer was given this new parameter."""
    if leaf.site.time > built.time:
        for module, _, value, site in run.log.attachments:
            is_older = type(module) is not Instance or module.site.time < built.time
            if is_older and site.time > built.time and _weights(value) & leaf.bit:
                return site
    return None


def _forgotten(run: Run, usage: Usage, leaf: Leaf, owner: Owner) -> Owner | None:
    """The part to add to the optimizer, unless leaving it untrained looks like the intent."""
    trains_a_model = any(other.kind != "tensor" for other in run.leaves_in(usage.held))
    if leaf.written or leaf.frozen_at or leaf.site.recurs or not (trains_a_model or leaf.kind == "tensor"):
        return None
    if not _is_in_prediction(usage, leaf):
        return None
    if not isinstance(owner, Instance):
        return owner
    if not parameter_mask(owner) & usage.held:
        # Beside a trained model of its class, it is a target that a method which did not run updates.
        is_twin = run.log.kind != "program" and any(
            type(other := _owner_of(run, held)) is Instance and other.cls is owner.cls
            for held in run.leaves_in(usage.held)
        )
        return None if owner.pretrained or (owner.cls and is_twin) else owner
    # Several parts of one model are listed one by one, and one is missing.
    parts = [part for part in registered(owner) if isinstance(part, Instance | Data)]
    held = [part for part in parts if _weights(part) & usage.held]
    missing = [part for part in parts if _weights(part) & usage.reached & ~usage.held]
    if len(missing) != 1 or missing[0] in held:
        return None
    return missing[0] if len(held) >= 2 or _is_untrained_head(usage, leaf, missing[0]) else None


def _is_untrained_head(usage: Usage, leaf: Leaf, part: Owner) -> bool:
    """People leave a backbone as it is, but not a random layer that comes after what they train."""
    if usage.log.kind != "program" or (isinstance(part, Instance) and part.pretrained):
        return False
    layers = (node for backward in usage.consumed for node in backward.came_from if node.is_layer)
    return any(node.live & usage.held and leaf.data in node.operands for node in layers)


def _is_in_prediction(usage: Usage, leaf: Leaf) -> bool:
    """As against only making the targets, as a teacher does."""
    return any(
        node.op == "leaf" and node.live & leaf.bit
        for backward in usage.consumed
        if backward.reached & leaf.bit
        for node in ancestors(
            backward.root, lambda _, parent: parent.live & leaf.bit and parent.op != "target"
        )
    )
