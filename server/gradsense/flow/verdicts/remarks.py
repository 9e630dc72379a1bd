"""What is harmless, and only the text shows."""

from gradsense.facts.graph import DataUse
from gradsense.flow.run import Run


def judge(run: Run) -> None:
    for read in run.log.data_reads:
        if read.is_tensor or read.tensor.is_tensor:
            run.facts.append(DataUse(read.site.span, read.tensor.scalar))
