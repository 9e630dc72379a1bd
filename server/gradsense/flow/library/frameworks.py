"""Wrappers that change nothing about gradients, and the methods that Lightning gives a module."""

import ast

from gradsense.flow.choices import boolean, constant, settle
from gradsense.flow.graph import union
from gradsense.flow.library import autograd, collectives, layers, leaves, tensors, unreadable
from gradsense.flow.run import Run
from gradsense.flow.values import (
    NONE,
    Call,
    Class,
    Data,
    External,
    Function,
    Handler,
    Instance,
    Native,
    Value,
)


def _wrapped(run: Run, call: Call) -> Value:
    return call.get(0, "module") or call.keywords.get("model") or Native(_wrapped)


def _accelerator(run: Run, call: Call) -> Value:
    accelerator = unreadable.call(run, call, origin="accelerate.Accelerator")
    word = "gradient_accumulation_steps"
    if word in call.keywords and constant(run, call.keywords[word]) != 1 and type(call.node) is ast.Call:
        written = [keyword.value for keyword in call.node.keywords if keyword.arg == word]
        accelerator.period = run.frame.source.text_of(written[0]) if written else word
    return accelerator


def open_window(run: Run, accelerator: Data) -> None:
    """Makes an accelerator's optimizers step and clear only if the batch ends an accumulation window."""
    # One that is made out of sight would not be asked to accumulate over a single batch.
    is_unseen = not accelerator.origin and type(run.frame.statement) is ast.With
    if accelerator.period or is_unseen:
        window = run.log.window = run.fresh_condition()
        run.periods[window] = accelerator.period or "gradient_accumulation_steps"
        accelerator.attributes = {**(accelerator.attributes or {}), "sync_gradients": boolean(run, window)}


def _spawn(run: Run, call: Call) -> Value:
    """One process stands for them all."""
    given = run.collect(call.get(1, "args") or run.sequence([]), call.node)
    run.call(call.get(0, "fn") or NONE, Call([run.plain(), *given.items], {}, call.node, not given.exact))
    return run.plain()


def _apex(run: Run, call: Call) -> Value:
    model, optimizer = call.get(0, "models") or run.unknown(), call.get(1, "optimizers")
    return run.sequence([model, optimizer], "tuple") if optimizer else model


def _einops_layer(run: Run, call: Call) -> Value:
    return Native(lambda run, use: tensors.generic(run, "clone", use, "likely"))


def module_method(run: Run, module: Instance, name: str, call: Call) -> Value | None:
    if name == "save_hyperparameters" and run.frame.is_initialiser and not call.args:
        # Its settings may be overridden, but what is code in them is run as it is.
        code = {
            n: v for n, v in run.frame.variables.items() if type(v) in (Class, External, Function, Native)
        }
        settings = module.attributes["hparams"] = unreadable.unseen_attribute(run, module, "hparams")
        settings.attributes = code
    if name in ("log", "log_dict", "print", "save_hyperparameters", "lr_schedulers"):
        return run.plain()
    if name == "all_gather":
        return collectives.gathered(run, call)
    optimizers = run.log.optimizers
    if name == "optimizers":
        return (
            optimizers[0] if len(optimizers) == 1 else run.sequence(list(optimizers)) if optimizers else None
        )
    if name in ("manual_backward", "backward"):
        return autograd.backward(run, call)
    optimizer = settle(run, call.get(0, "optimizer") or NONE)
    if type(optimizer) is not Instance:
        return None
    if name == "clip_gradients":
        run.event("clip", call.node, optimizer.held)
    elif name in ("toggle_optimizer", "untoggle_optimizer"):
        for leaf in run.leaves_in(union(other.held for other in optimizers) & ~optimizer.held):
            leaves.set_requires_grad(run, leaf.data, name == "untoggle_optimizer", call.node)
    else:
        return None
    return NONE


WRAPPERS = (
    *("nn.DataParallel", "nn.DistributedDataParallel", "distributed.FullyShardedDataParallel", "compile"),
    *(
        "jit.script",
        "nn.utils.weight_norm",
        "nn.utils.spectral_norm",
        "nn.SyncBatchNorm.convert_sync_batchnorm",
    ),
)
HANDLERS: dict[str, Handler] = {
    **{f"torch.{name}": _wrapped for name in WRAPPERS},
    "torch.nn.parallel.data_parallel": lambda run, call: run.call(
        call.get(0) or NONE, call.having(*call.args[1:2])
    ),
    "torch.nn.Embedding.from_pretrained": layers.from_pretrained,
    "accelerate.Accelerator": _accelerator,
    "apex.amp.initialize": _apex,
    "apex.amp.master_params": lambda run, call: unreadable.harmless(run, call, "unknown"),
    "apex.amp.scale_loss": lambda run, call: call.get(0, "loss") or run.unknown(),
    "apex.parallel.DistributedDataParallel": _wrapped,
    "torch.multiprocessing.spawn": _spawn,
    "einops.Rearrange": _einops_layer,
    "einops.Reduce": _einops_layer,
}
