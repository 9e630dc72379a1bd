import ast
from collections.abc import Iterator

from gradsense.facts.graph import UnrecordedAllReduce
from gradsense.findings import Finding
from gradsense.rules.context import Context
from gradsense.rules.editing.code import Code
from gradsense.rules.editing.dataflow import sources
from gradsense.rules.editing.syntax import calls, walk
from gradsense.rules.rule import Rule


def check(fact: UnrecordedAllReduce, context: Context) -> Iterator[Finding]:
    code = context.code(fact.site)
    statement = code.find(fact.site, ast.stmt)
    if statement and _is_made_up_for(code, statement, code.find(fact.sink, ast.stmt)):
        return
    yield RULE.finding(
        fact.site,
        "autograd does not see this sum, so each process gets only its own share of the gradient: "
        "if the processes average their gradients, as under DDP, it is too small by their number",
        related=[(fact.sink, "the result is differentiated from here")],
        advice="use the result of `torch.distributed.nn.functional.all_reduce`, which sums the gradients too",
    )


def _is_made_up_for(code: Code, reduction: ast.stmt, sink: ast.stmt | None) -> bool:
    """Whether something is multiplied by the number of processes on the way, other than a divisor."""
    later = [item for item in code.following(reduction) if not isinstance(item, ast.FunctionDef)]
    if sink and code.scope(sink) is code.scope(reduction):
        later = [statement for statement in later if statement.lineno <= sink.lineno]
    operations = [(node.op, node.left, node.right) for node in walk(later, ast.BinOp)]
    operations += [(node.op, node.target, node.value) for node in walk(later, ast.AugAssign)]
    divisors = {node for op, _, right in operations if isinstance(op, ast.Div) for node in ast.walk(right)}
    return any(
        calls(sources(code, factor), "get_world_size")
        for op, *factors in operations
        for factor in factors
        if isinstance(op, ast.Mult) and factor not in divisors and not isinstance(factor, ast.BinOp)
    )


RULE = Rule(
    name="unrecorded-all-reduce",
    family="cut",
    severity="warning",
    summary="A loss is computed from the result of a plain `all_reduce`, which autograd does not see.",
    explanation="""
`torch.distributed.all_reduce` overwrites its tensor and leaves the graph as it was. Every process then has
the same loss, but differentiates only its own share of it. DDP averages those shares where they should be
added, so this term's gradient is too small by the number of processes, and its weight against other terms
changes with the number of devices.

Three right uses are left alone: summing the loss itself, summing the outputs of a sharded layer on their way
to another layer, and multiplying the loss by the world size afterwards. A gather that loses the gradient
altogether is a `graph-cut`.

torch 2.13 deprecates `torch.distributed.nn.functional.all_reduce` for the one in
`torch.distributed._functional_collectives`. A `torch.autograd.Function` that sums in both directions works in
every version.
""",
    bad="""
import torch
import torch.distributed as dist
import torch.distributed.nn.functional

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)  # or several, by torchrun
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
centre = model(torch.randn(8, 4)).mean(0) / dist.get_world_size()
dist.all_reduce(centre)
centre.square().sum().backward()
dist.destroy_process_group()
""",
    corrections={"dist.all_reduce(centre)": "centre = dist.nn.functional.all_reduce(centre)"},
    check=check,
)
