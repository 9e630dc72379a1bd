"""Writes between a forward and its backward."""

from gradsense.facts.graph import DataUse, SavedOverwritten
from gradsense.flow.graph import Node, certainly_reaches
from gradsense.flow.library.writes import name_at
from gradsense.flow.log import LoggedBackward, LoggedWrite
from gradsense.flow.places import Site, repeating_loop, span_of
from gradsense.flow.run import Run
from gradsense.flow.values import Data


def judge(run: Run, told: set[LoggedBackward]) -> None:
    reported: set[tuple[LoggedBackward, Data]] = set()
    for backward, node, data, write, certain in run.log.overwrites:
        unseen = write.unseen or ("data" if data.through_data else "")
        if not certain or backward in told or (backward, data.memory) in reported:
            continue
        if unseen and (
            backward.assumed
            or data.through_data
            or _changes_nothing(data, write, backward, node.site.time if node.site else 0)
        ):
            continue
        if not _is_on_the_way(backward, node, write.site):
            continue
        reported.add((backward, data.memory))
        name = data.leaf.name if write.how == "step" and data.leaf else name_at(write.site, data)
        how = write.unseen or write.how
        run.facts.append(
            SavedOverwritten(
                write.blamed.span, how, name, span_of(node.site), node.op, backward.site.span, bool(unseen)
            )
        )
        if write.how == "step":
            told.add(backward)
    for read in run.log.data_reads:
        if read.is_tensor or read.tensor.is_tensor:
            run.facts.append(DataUse(read.site.span, read.tensor.scalar))


def _is_on_the_way(backward: LoggedBackward, saver: Node, write: Site) -> bool:
    assert saver.site is not None
    guard = (*backward.site.guard, *write.guard, *saver.site.guard)
    # Unreadable code between two iterations is likely to be what detaches.
    same_step = repeating_loop(saver.site.loops, backward.site.loops) is None
    return certainly_reaches(backward.root.under(guard), guard, lambda node: node is saver, same_step)


def _changes_nothing(data: Data, write: LoggedWrite, backward: LoggedBackward, saved_at: int) -> bool:
    """A mask that is applied again; or two unseen writes, which may be a change and its undoing."""
    sites = [other.site for other in data.memory.writes]
    if write.idempotent and any(site.node is write.site.node and site.time < saved_at for site in sites):
        return True
    return sum(saved_at < site.time < backward.site.time for site in sites) > 1
