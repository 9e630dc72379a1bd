"""torch.distributed, whose collectives move numbers and no graph."""

from gradsense.flow.choices import settle
from gradsense.flow.library import cuts, tensors, unreadable
from gradsense.flow.run import Run
from gradsense.flow.values import NONE, Call, Handler, Value


def _all_gather(run: Run, call: Call) -> Value:
    sent = tensors.inputs_of(run, [call.get(1, "tensor") or call.keywords.get("input_tensor") or NONE])
    arrived = cuts.sever(run, "collective", sent, call.node)
    for part in tensors.inputs_of(run, [settle(run, call.get(0, "tensor_list") or NONE)]):
        if not part.node.live:
            tensors.set_node(run, part, arrived)
    return run.plain()


HANDLERS: dict[str, Handler] = {
    "torch.distributed.all_gather": _all_gather,
    "torch.distributed.nn.all_gather": lambda run, call: unreadable.harmless(run, call, "unknown"),
    "torch.distributed.all_gather_into_tensor": _all_gather,
    "torch.distributed.all_gather_single": _all_gather,
}
