"""States the harmless facts that only the text shows: `.data`, and evaluation with a graph."""

from gradsense.facts.graph import DataUse, EvaluationWithGraph
from gradsense.flow.graph import union
from gradsense.flow.run import Run


def report(run: Run) -> None:
    log = run.log
    # A derivative with respect to a model's output never enters its graph, and raises without one.
    needed = log.escaped | log.asked | union(b.wanted for b in log.backwards if not b.accumulates)
    for site, node in log.evaluations if log.kind == "program" and log.complete else ():
        if site.loops and not node.passes and not node.live & needed:
            run.facts.append(EvaluationWithGraph(site.span))
    for read in log.data_reads:
        if read.is_tensor or read.tensor.is_tensor:
            run.facts.append(DataUse(read.site.span, read.tensor.scalar))
