"""Stands in for the training loops of Lightning and of the Hugging Face Trainer."""

import ast

from gradsense.flow.choices import flag, settle
from gradsense.flow.graph import CONSTANT
from gradsense.flow.harness import call_for, exit_site, forget_state, new_instance, place_of
from gradsense.flow.language.definitions import find_member
from gradsense.flow.library import autograd, frameworks, optimizers
from gradsense.flow.reach import flatten, parameter_mask
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Class, Const, Data, Function, Instance, Map, Seq, Value

SETUP_HOOKS = ("setup", "configure_model", "configure_optimizers")
STEP_HOOKS = ("on_after_backward", "on_train_batch_end", "on_train_batch_start")


def _batch(run: Run, hook: Function) -> Call:
    """What a framework passes is data, which needs no gradient."""
    return call_for(run, hook, 1, CONSTANT)


def _run_hooks(run: Run, cls: Class, module: Instance, names: tuple[str, ...]) -> Value:
    """What the last of them returns."""
    result: Value = NONE
    for name in names:
        if type(hook := find_member(run, cls, name)) is Function:
            result = run.call(hook, _batch(run, hook).after(module))
    return result


def _train_on(run: Run, result: Value, hook: Function, stepping: list[Instance]) -> None:
    """What a framework does with the loss that a hook has just returned."""
    loss = settle(run, result)
    if type(loss) is Map:
        loss = settle(run, loss.entries.get("loss") or NONE)
    elif type(loss) is Instance:
        loss = settle(run, loss.attributes.get("loss") or NONE)
    elif type(loss) is Seq and loss.items:
        loss = settle(run, loss.items[0])
    if type(loss) is not Data:
        return
    site = exit_site(run, place_of(hook.node))
    returned = site.node.value if type(site.node) is ast.Return else None
    call = Call([], {}, returned or place_of(hook.node))
    frame, run.frame = run.frame, site.frame
    for optimizer in stepping:
        optimizers.method(run, optimizer, "zero_grad", call)
    autograd.backward(run, call.after(loss))
    for optimizer in stepping:
        optimizers.step(run, optimizer, call)
    run.frame = frame
    run.log.hidden_loop = True
    run.log.stepped_by_framework |= 0 if stepping else loss.node.live


def run_training_step(run: Run, cls: Class) -> None:
    fit(run, cls, new_instance(run, cls))


def fit(run: Run, cls: Class, module: Value) -> None:
    step = find_member(run, cls, "training_step")
    if type(module) is not Instance or type(step) is not Function:
        return
    configured = _run_hooks(run, cls, module, SETUP_HOOKS)
    option = "automatic_optimization"
    is_set = option in module.attributes or find_member(run, cls, option)
    automatic = flag(run, run.attribute(module, option, place_of(step.node))) if is_set else True
    listed = [o for o in flatten(configured) if type(o) is Instance and o.role == "optimizer"]
    if run.notes and automatic and len(listed) > 1 and len(step.node.args.args) > 3:
        _take_turns(run, module, step, listed)
        return
    # Several take turns, each with the parameters of the others frozen, which we do not follow.
    stepping = [o for o in run.log.optimizers if o.builtin != "LBFGS"] if len(run.log.optimizers) == 1 else []
    if automatic and not stepping:
        run.log.surrendered |= parameter_mask(module)
    for _ in run.two_passes():
        result = run.call(step, _batch(run, step).after(module))
        if automatic:
            _train_on(run, result, step, stepping)
        _run_hooks(run, cls, module, STEP_HOOKS)


def _take_turns(run: Run, module: Instance, step: Function, listed: list[Instance]) -> None:
    """Lightning 1 calls the step with each optimizer's index, and the parameters of the others frozen."""
    for index, optimizer in enumerate(listed):
        call = _batch(run, step)
        call.args[2] = Const(index)
        if not optimizer.incomplete:
            frameworks.module_method(run, module, "toggle_optimizer", call.having(optimizer))
        _train_on(run, run.call(step, call.after(module)), step, [optimizer])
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
