"""Decides whether a function with no caller in sight is a whole training step, to be called again."""

import re

from gradsense.flow.export.order import optimizers_of
from gradsense.flow.language.definitions import lineage
from gradsense.flow.library.optimizers import CLEARING
from gradsense.flow.run import Run
from gradsense.flow.values import Function, Instance, Value


def is_whole_step(run: Run, function: Function) -> bool:
    """Whether it has stepped, outside any loop, optimizers that outlast it and that no caller clears."""
    log = run.log
    optimizers = optimizers_of(log)
    steps = [call for call in log.calls if call.kind == "step" and call.optimizer in optimizers]
    if not steps or any(step.site.loops for step in steps):
        return False
    if not all(any(site.frame.is_initialiser for site in o.site.callers()) for o in log.optimizers):
        return False
    cleared = {call.optimizer for call in log.calls if call.kind == "clear"}
    if cleared.issuperset(optimizers) or len(cleared) == len(optimizers) == 1:
        return any(step.site.guard for step in steps) or all(type(one) is Instance for one in optimizers)
    if _is_cleared_in_file(run, optimizers):
        return False
    return all(type(one) is Instance for one in optimizers) or not _is_cleared_by_caller(run, function)


def _is_cleared_in_file(run: Run, stepped: list[Value]) -> bool:
    """Whether the file has a clear that was not read, and may be of these optimizers."""
    log = run.log
    spans = [range(node.lineno, (node.end_lineno or 0) + 1) for node in log.entered if node in run.defined]
    others = {o.name for o in log.optimizers if o.name} - {optimizer.name for optimizer in stepped}
    return any(
        CLEARING.search(line)
        and not any(number in span for span in spans)
        and not any(f"{name}.zero_grad" in line for name in others)
        for number, line in enumerate(run.source.bare_lines, 1)
    )


def _is_cleared_by_caller(run: Run, function: Function) -> bool:
    """Whether another file clears gradients, and names the function or has a base of its class."""
    bases = lineage(run, function.owner) if function.owner else []
    if function.name == "__call__":  # its callers cannot be found by name
        return True
    callers = run.project.search(rf"(?<!def )\b{re.escape(function.name)}\b", run.source)
    sources = [*(base.scope.source for base in bases), *callers]
    return any(source.path != run.source.path and CLEARING.search(source.bare_text) for source in sources)
