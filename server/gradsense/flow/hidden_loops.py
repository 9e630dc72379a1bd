"""Stands in for the training loops of Lightning and of the Hugging Face Trainer."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import combinations

from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import CONSTANT
from gradsense.flow.harness import call_for, exit_site, forget_state, new_instance, place_of
from gradsense.flow.language.definitions import find_member
from gradsense.flow.library import autograd, frameworks, optimizers
from gradsense.flow.places import compatible
from gradsense.flow.reach import flatten, parameter_mask
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Class, Const, Data, Function, Instance, Map, Seq, Value

# In the order in which Lightning calls them.
BEFORE_OPTIMIZERS = ("setup", "configure_model")
BEFORE_FITTING = ("on_fit_start", "on_train_start", "on_train_epoch_start")
BEFORE_BACKWARD = ("on_before_zero_grad", "on_before_backward")
BEFORE_STEP = ("on_after_backward", "on_before_optimizer_step")


def _batch(run: Run, hook: Function) -> Call:
    """What a framework passes is data, which needs no gradient."""
    return call_for(run, hook, 1, CONSTANT)


def hook_of(run: Run, owner: Value | None, name: str) -> Function | None:
    """The method of that name, if the project defines one for this object."""
    member = find_member(run, owner.cls, name) if type(owner) is Instance and owner.cls else None
    return member if type(member) is Function else None


@contextmanager
def in_scope_of(run: Run, hook: Function) -> Iterator[None]:
    """Runs a hidden loop or call in the file of its hook, where it is placed."""
    # A base class may have the hook in another file.
    caller, run.frame = run.frame, hook.scope
    yield
    run.frame = caller


def _run_hook(run: Run, hook: Function, call: Call) -> Value:
    with in_scope_of(run, hook):
        return run.call(hook, call)


def _run_hooks(run: Run, module: Instance | None, names: tuple[str, ...]) -> Value:
    """What the last of them returns."""
    result: Value = NONE
    for name in names:
        if module and (hook := hook_of(run, module, name)):
            result = _run_hook(run, hook, _batch(run, hook).after(module))
    return result


def _loss_of(run: Run, result: Value) -> Data | None:
    loss = settle(run, result)
    if type(loss) is Map:
        loss = settle(run, loss.entries.get("loss") or NONE)
    elif type(loss) is Instance:
        loss = settle(run, loss.attributes.get("loss") or NONE)
    elif type(loss) is Seq and loss.items:
        loss = settle(run, loss.items[0])
    return loss if type(loss) is Data else None


def _train_on(
    run: Run, result: Value, hook: Function, stepping: list[Instance], module: Instance | None = None
) -> None:
    """What a framework does with the loss that a hook has just returned. A Lightning module may take part."""
    if (loss := _loss_of(run, result)) is None:
        return
    site = exit_site(run, place_of(hook.node))
    returned = site.node.value if type(site.node) is ast.Return else None
    call = Call([], {}, returned or place_of(hook.node))
    frame, run.frame = run.frame, site.frame
    _with_each(run, stepping, lambda optimizer: optimizers.method(run, optimizer, "zero_grad", call))
    _run_hooks(run, module, BEFORE_BACKWARD)
    if own_backward := hook_of(run, module, "backward"):
        given = _batch(run, own_backward)
        given.args[:1] = [loss]
        _run_hook(run, own_backward, given.after(module or NONE))
    else:
        autograd.backward(run, call.after(loss))
    _run_hooks(run, module, BEFORE_STEP)
    _with_each(run, stepping, lambda optimizer: optimizers.step(run, optimizer, call))
    run.frame = frame
    run.log.hidden_loop = True
    run.log.stepped_by_framework |= 0 if stepping else loss.node.live


def _with_each(run: Run, stepping: list[Instance], action: Callable[[Instance], object]) -> None:
    """Applies an action to each optimizer, on only the branch that made it."""
    outer = run.guard
    for optimizer in stepping:
        run.guard = (*outer, *(literal for literal in optimizer.born if literal not in outer))
        action(optimizer)
    run.guard = outer


def run_training_step(run: Run, cls: Class) -> None:
    fit(run, new_instance(run, cls))


def fit(run: Run, module: Value) -> bool:
    """Runs Lightning's loop. False if this is no module of Lightning's."""
    if type(module) is not Instance or not (step := hook_of(run, module, "training_step")):
        return False
    with in_scope_of(run, step):
        _fit(run, module, step)
    return True


def _fit(run: Run, module: Instance, step: Function) -> None:
    built = len(run.log.optimizers)
    _run_hooks(run, module, BEFORE_OPTIMIZERS)
    configured = _run_hooks(run, module, ("configure_optimizers",))
    _run_hooks(run, module, BEFORE_FITTING)
    option = "automatic_optimization"
    is_set = option in module.attributes or (module.cls and find_member(run, module.cls, option))
    automatic = flag(run, run.attribute(module, option, place_of(step.node))) if is_set else True
    listed = [o for o in flatten(configured) if type(o) is Instance and o.role == "optimizer"]
    listed = [o for o in listed or run.log.optimizers[built:] if o.builtin != "LBFGS"]
    are_several = any(compatible(one.born, other.born) for one, other in combinations(listed, 2))
    takes_turns = automatic and are_several and len(step.node.args.args) > 3
    stepping = [] if are_several else listed
    if automatic and not (stepping or takes_turns):
        run.log.managed_elsewhere |= parameter_mask(module)
    for _ in run.two_passes():
        _run_hooks(run, module, ("on_train_batch_start",))
        if takes_turns:
            _take_turns(run, module, step, listed)
        else:
            result = run.call(step, _batch(run, step).after(module))
            if automatic:
                _train_on(run, result, step, stepping, module)
        _run_hooks(run, module, ("on_train_batch_end",))


def _take_turns(run: Run, module: Instance, step: Function, listed: list[Instance]) -> None:
    """Calls the step with each optimizer's index and the others' parameters frozen, as Lightning 1 does."""
    for index, optimizer in enumerate(listed):
        call = _batch(run, step)
        call.args[2] = Const(index)
        if not optimizer.incomplete:
            frameworks.module_method(run, module, "toggle_optimizer", call.having(optimizer))
        _train_on(run, run.call(step, call.after(module)), step, [optimizer], module)
        frameworks.module_method(run, module, "untoggle_optimizer", call.having(optimizer))


def run_compute_loss(run: Run, cls: Class) -> None:
    trainer, hook = new_instance(run, cls), cls.members["compute_loss"]
    if type(hook) is Function:
        forget_state(run, trainer, only_flags=False)
        train_with(run, trainer, hook)


def train_with(run: Run, trainer: Value, hook: Function, model: Value | None = None) -> None:
    """The Trainer's loop, around a `compute_loss` of the user's."""
    for _ in run.two_passes():
        call = _batch(run, hook)
        call.args, call.open = call.args[:2], False  # the defaults ask for the loss alone
        call.args[:1] = [model] if model else call.args[:1]
        _train_on(run, run.call(hook, call.after(trainer)), hook, [])


def train_model(run: Run, model: Instance, forward: Function) -> None:
    """The Trainer's loop, around a model that returns its loss."""
    for _ in run.two_passes():
        _train_on(run, run.call(model, _batch(run, forward)), forward, [])
