"""Methods of objects whose class we do not know, told by torch's own protocols."""

import re

from gradsense.flow.choices import distribute, settle
from gradsense.flow.library import (
    autograd,
    collectives,
    factories,
    fields,
    frameworks,
    leaves,
    module_methods,
    optimizers,
    tensors,
    unreadable,
)
from gradsense.flow.library.loggers_and_schedulers import NEUTRAL_METHODS
from gradsense.flow.library.operations import FILLS, LIKE_FACTORIES, METHOD_OPERATIONS, TENSOR_ONLY_METHODS
from gradsense.flow.reach import flatten
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Instance, Value

MODULE_METHODS = frozenset(
    {"parameters", "named_parameters", "state_dict", "load_state_dict", "eval", "named_modules", "children"}
)
MOVES = frozenset({"to", "cuda", "cpu", "float", "double", "half", "bfloat16"})
LOGGING = frozenset(
    {"log", "info", "debug", "warning", "write", "set_description", "set_postfix", "format", "print"}
)
# The methods of TensorBoard's writers and of experiment trackers; and a density, which only computes.
TRACKING = re.compile(
    r"(add|log)_(scalar|metric|param|hparam|hyperparam|image|histogram|text|figure|audio|video|embedding|graph"
    r"|pr_curve|mesh|table|artifact|dict|prob)s?"
)
TENSOR_METHODS = frozenset({"backward", "item", "numpy", "tolist", "requires_grad_", "detach_"})
# Operations whose names are not also common for the layers or methods of a model.
TAKING_TENSORS = frozenset(
    {"mul", "div", "sub", "matmul", "mm", "bmm", "gather", "eq", "pow", "dot", "copy_"}
)
AMBIGUOUS = frozenset(
    {"split", "log", "add", "sort", "type", "put", "take", "mode", "inverse", "unique", "fix", "dist"}
)
TRAINER_METHODS = frozenset({"validate", "test", "predict", "save_checkpoint"})  # those that do not train
PREPARING = frozenset(
    {"prepare", "prepare_model", "setup", "setup_module", "setup_optimizers", "unwrap_model"}
)


def method(run: Run, data: Data, name: str, call: Call) -> Value | None:
    """Runs a method of an object of unknown class. None if it is a tensor's method."""
    if data.is_neutral:
        return unreadable.neutral_call(run, call)
    data.differentiates |= name == "backward" and bool(call.args)
    if data.kind == "unknown" and (
        result := _framework(run, data, name, call) or _module(run, data, name, call)
    ):
        return result
    run.log.has_backward_hooks |= name.startswith("register_") and "backward" in name
    if name in TENSOR_ONLY_METHODS or name in TENSOR_METHODS or name in FILLS:
        fields.note_tensor(data)
        return None
    takes_tensors = any(other.is_tensor for other in tensors.inputs_of(run, call.everything))
    if data.kind == "likely" and (name in METHOD_OPERATIONS or name.endswith("_") or name in LIKE_FACTORIES):
        return None
    is_operation = (
        name in METHOD_OPERATIONS and name not in AMBIGUOUS and name[-1] != "_" and not _is_model(data)
    )
    if is_operation and (not takes_tensors or name in TAKING_TENSORS or name in MOVES):
        return None
    if name in LOGGING or TRACKING.fullmatch(name):
        return unreadable.harmless(run, call.after(data), "unknown")
    if not data.node.live and not data.node.cuts and not takes_tensors and not _is_model(data):
        return unreadable.harmless(run, call, "unknown")
    member = (data.attributes or {}).get(name) or fields.child(run, data, name)
    return run.call(member, call)


def _is_model(data: Data | None) -> bool:
    return data is not None and (data.presumed is not None or _is_model(data.parent))


def _module(run: Run, data: Data, name: str, call: Call) -> Value | None:
    if name in MODULE_METHODS or (name == "train" and len(call.everything) < 2):
        leaves.presume_module(run, data, call.node)
        return module_methods.method(run, data, name, call)
    if name in NEUTRAL_METHODS or (name == "generate" and data.origin.startswith(("transformers.", "peft."))):
        return module_methods.method(run, data, name, call)
    if name in MOVES:
        data.present = data.placed = True
        return None if any(factories.is_integer_type(run, value) for value in call.everything) else data
    if name == "requires_grad_" and (data.presumed or data.origin):
        leaves.presume_module(run, data, call.node)
        return module_methods.method(run, data, name, call)
    return None


def _framework(run: Run, data: Data, name: str, call: Call) -> Value | None:
    """Runs a method of an optimizer, a scheduler, a GradScaler, Accelerate or Fabric. None for others."""
    first = settle(run, call.args[0]) if call.args else NONE
    if name == "zero_grad":
        if data.presumed:
            return module_methods.method(run, data, name, call)
        run.event("unknown", call.node, run.all_leaves)
    elif name == "step" and type(first) is Instance and first.role == "optimizer":
        optimizers.step(run, first, call.without_first())
    elif name == "step" and not call.everything:
        optimizers.step_unknown(run, data, call)
    elif name == "backward" and type(first) is Data and _may_be_loss(run, first) and _is_helper(data):
        if run.muted:
            return unreadable.call(run, call)  # in a Function, it is a kernel of a compiled extension
        autograd.backward(run, Call([first], call.keywords, call.node, call.open))
    elif name == "scale" and len(call.args) == 1 and type(first) is Data and first.node.live:
        return first
    elif collectives.is_gather(data, name, call):
        return collectives.gathered(run, call)
    elif name in ("clip_grad_norm_", "clip_grad_value_"):
        return optimizers.clip(run, call)
    elif name in PREPARING and any(type(v) is Instance for a in call.args for v in flatten(a)):
        for given in flatten(run.sequence(call.args)):
            if type(given) is Instance and given.role == "optimizer":
                given.prepared = data.origin.startswith("accelerate.")
        return call.args[0] if len(call.args) == 1 else run.sequence(list(call.args), "tuple", not call.open)
    elif name == "fit":
        model = call.get(0, "model") or NONE
        fitted = distribute(run, model, lambda arm: NONE if run.fit(arm) else arm)
        return NONE if fitted is NONE and model is not NONE else None
    elif name in TRAINER_METHODS and "lightning" in data.origin:
        return run.unknown(why="installed-code")
    elif name == "accumulate":
        frameworks.open_window(run, data)
    elif name not in ("unscale_", "no_sync", "autocast"):
        return None
    return run.plain()


def _may_be_loss(run: Run, data: Data) -> bool:
    """Whether it is a computed value, and no gradient that is handed on."""
    return bool(data.node.parents) and (data.scalar or not data.node.cuts & run.gradient_cuts)


def _is_helper(data: Data) -> bool:
    """Whether it is the `helper` of `helper.backward(loss)`, and no `output.backward(gradient)`."""
    return bool(data.origin) or not data.node.parents
