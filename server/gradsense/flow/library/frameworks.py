"""Wrappers that change nothing about gradients, and the methods that Lightning gives a module."""

from gradsense.flow.choices import settle
from gradsense.flow.graph import union
from gradsense.flow.library import autograd, collectives, layers, leaves
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Handler, Instance, Native, Value


def _wrapped(run: Run, call: Call) -> Value:
    return call.get(0, "module") or call.keywords.get("model") or Native(_wrapped)


def module_method(run: Run, module: Instance, name: str, call: Call) -> Value | None:
    if name in ("log", "log_dict", "print", "save_hyperparameters", "lr_schedulers"):
        return run.plain()
    if name == "all_gather":
        return collectives.gathered(run, call)
    optimizers = run.log.optimizers
    if name == "optimizers":
        return (
            optimizers[0] if len(optimizers) == 1 else run.sequence(list(optimizers)) if optimizers else None
        )
    if name == "manual_backward":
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
}
