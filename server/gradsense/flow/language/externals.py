"""Finds what a call into an installed package does, by the dotted name of the callee."""

import sys
from functools import lru_cache

from gradsense.flow.language import builtins, iterators, lookups, reflection
from gradsense.flow.library import (
    autograd,
    checkpoints,
    collectives,
    custom,
    cuts,
    derivatives,
    distributions,
    exits,
    factories,
    frameworks,
    layers,
    leaves,
    loggers_and_schedulers,
    methods,
    modes,
    module_methods,
    numerics,
    optimizers,
    tensors,
    unreadable,
    weights,
    writes,
)
from gradsense.flow.reach import reach
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Data, Handler, Instance, Kind, Seq, Value

HANDLERS: dict[str, Handler] = {
    **builtins.HANDLERS,
    **iterators.HANDLERS,
    **reflection.HANDLERS,
    **lookups.HANDLERS,
    **checkpoints.HANDLERS,
    **collectives.HANDLERS,
    **derivatives.HANDLERS,
    **autograd.HANDLERS,
    **factories.HANDLERS,
    **frameworks.HANDLERS,
    **leaves.HANDLERS,
    **modes.HANDLERS,
    **weights.HANDLERS,
    **optimizers.HANDLERS,
}
MATH_NAMESPACES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")
# They neither differentiate nor keep what they are given, and return no graph of their own.
HARMLESS_PACKAGES = frozenset(
    {"scipy", "sklearn", "skimage", "cv2", "PIL", "pandas", "matplotlib", "seaborn", "yaml", "tqdm"}
    | {"gym", "gymnasium", "torch"}
    | sys.stdlib_module_names
) - {"pickle", "importlib", "threading", "multiprocessing", "concurrent", "queue", "operator", "asyncio"}
# Operations of torch that, like these, pass a gradient on and save none of their inputs.
EINOPS = {"rearrange": "clone", "repeat": "clone"}
# They keep a copy of a model's weights, and only read the model's own.
AVERAGES = ("ema_pytorch.", "torch_ema.", "timm.utils.ModelEma", "diffusers.training_utils.EMAModel")
RESEEDING = (
    *(".set_rng_state", ".set_rng_state_all", ".set_device_states", ".fork_rng"),
    *(".manual_seed", ".manual_seed_all", ".default_generator.set_state"),
)
RUN_THEIR_ARGUMENTS = (
    "torch.multiprocessing",
    "torch.load",
    "torch.hub",
    "torch.jit",
    "torch.ops",
    "torch.nn.utils",
)


def call(run: Run, dotted: str, call: Call) -> Value:
    if dotted.endswith(RESEEDING):
        run.log.reseeded = run.fresh_condition()
    return handler(dotted)(run, call)


@lru_cache(maxsize=4096)
def handler(dotted: str) -> Handler:
    namespace, _, name = dotted.rpartition(".")
    # Packages re-export: torch.nn.parameter.Parameter is torch.nn.Parameter.
    package = namespace
    while package:
        found = HANDLERS.get(f"{package}.{name}")
        if found and (package != "torch" or namespace == "torch" or name[0].isupper() or "grad" in name):
            return found
        package = package.rpartition(".")[0]
    return _torch_handler(namespace, name) or _foreign_handler(dotted)


def _torch_handler(namespace: str, name: str) -> Handler | None:
    if not namespace.startswith("torch"):
        return None
    if namespace == "torch.nn.init":
        return writes.initialise
    if namespace == "torch.Tensor":
        return lambda run, call: run.call_method(call.get(0) or NONE, name, call.without_first())
    if namespace.rpartition(".")[2][:1].isupper():  # nn.Module.__init__(self)
        return lambda run, call: _call_unbound(run, name, call)
    if name[0].isupper():
        if namespace.startswith("torch.nn"):
            return lambda run, call: layers.construct(run, name, call)
        if namespace.startswith("torch.optim") and "scheduler" not in namespace and "swa" not in namespace:
            return lambda run, call: optimizers.construct(run, name, call)
        if namespace.startswith("torch.distributions"):
            return lambda run, call: distributions.construct(run, name, call)
    elif namespace in MATH_NAMESPACES and not name.startswith(factories.NOT_OPERATIONS):
        return lambda run, call: methods.operate(run, name, call, "tensor", namespace.rpartition(".")[2])
    elif namespace.startswith(("torch.distributions", "torch.nn.utils.rnn")):
        kind: Kind = "tensor" if name.startswith(("pad_seq", "kl")) else "unknown"
        return lambda run, call: numerics.check_distinct(run, tensors.generic(run, name, call, kind), call)
    return None


def _foreign_handler(dotted: str) -> Handler:
    package, _, rest = dotted.partition(".")
    if optimizers.FOREIGN.fullmatch(dotted):
        return lambda run, call: optimizers.construct(run, dotted.rpartition(".")[2], call)
    if loggers_and_schedulers.is_logger_or_scheduler(dotted) or dotted.startswith(AVERAGES):
        return lambda run, call: unreadable.neutral_call(run, call, dotted)
    if package == "math":
        return lambda run, call: cuts.leave_torch(run, call, "math", "plain")
    if package == "numpy" and rest in ("squeeze", "swapaxes"):
        return lambda run, call: _own_method(run, call, rest)
    if package == "numpy":
        return lambda run, call: cuts.leave_torch(run, call, "numpy", "array")
    if package == "einops" and rest.islower():
        op = EINOPS.get(dotted.rpartition(".")[2], "rearrange")
        return lambda run, call: tensors.generic(run, op, call, "likely")
    if package in exits.TAKE_ARRAYS or package in exits.TAKE_NUMBERS:
        return lambda run, call: _hand_out(run, call, dotted)
    if package in HARMLESS_PACKAGES and not dotted.startswith(RUN_THEIR_ARGUMENTS):
        return lambda run, call: unreadable.harmless(run, call, "unknown", dotted)
    return lambda run, call: unreadable.call(run, call, origin=dotted)


def _own_method(run: Run, call: Call, name: str) -> Value:
    """These functions of NumPy call the method of what they are given, so a tensor keeps its graph."""
    if not call.args or not tensors.inputs_of(run, call.args[:1]) or type(call.args[0]) is Seq:
        return cuts.leave_torch(run, call, "numpy", "array")
    return run.call_method(call.args[0], name, call.without_first())


def _hand_out(run: Run, call: Call, dotted: str) -> Value:
    takes_numbers = dotted.partition(".")[0] in exits.TAKE_NUMBERS
    exits.note(run, reach(run, call.everything).tensors, call.node, any_tensor=takes_numbers)
    return unreadable.harmless(run, call, "unknown", dotted)


def _call_unbound(run: Run, name: str, call: Call) -> Value:
    receiver = call.get(0)
    if type(receiver) is Instance:
        return call_inherited(run, receiver, name, call.without_first())
    return run.call_method(receiver, name, call.without_first()) if type(receiver) is Data else run.unknown()


def call_inherited(run: Run, instance: Instance, name: str, call: Call) -> Value:
    """Runs a method that the instance has from a class that is not the user's."""
    result: Value | None = None
    if instance.role == "module":
        result = frameworks.module_method(run, instance, name, call) or module_methods.method(
            run, instance, name, call
        )
    elif instance.role == "optimizer":
        result = optimizers.method(run, instance, name, call)
    elif instance.role == "scaler":
        result = optimizers.scaler_method(run, instance, name, call)
    elif instance.role == "distribution":
        result = distributions.method(run, instance, name, call)
    elif instance.role == "context":
        result = custom.context_method(run, instance, name, call)
    elif name == "__init__" and not instance.incomplete:
        result = NONE
    elif unreadable.extends_logger_or_scheduler(instance):
        result = unreadable.neutral_call(run, call)
    return result or unreadable.call(run, call, instance)
