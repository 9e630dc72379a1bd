"""Which write is to blame for a saved tensor that has changed."""

from collections.abc import Iterator

from gradsense.facts.graph import SavedOverwritten
from gradsense.trace import Trace
from gradsense.trace.writes import SavedTensor, Write
from gradsense.verdicts.claims import Claim, Explained, claim


def overwritten(trace: Trace, explained: Explained) -> Iterator[Claim]:
    """Blames one write for each storage that a backward needs. After a step, it blames no other."""
    # A step changes many storages at once.
    failed = set(explained.backwards)
    told: set[tuple[int, int]] = set()
    for saved in trace.saved_tensors:
        backward, write = saved.backward, _culprit(saved)
        if write is None or backward.moment in failed or (backward.moment, saved.storage) in told:
            continue
        told.add((backward.moment, saved.storage))
        if write.how == "step":
            failed.add(backward.moment)
        silent = not write.bumps_version
        fact = SavedOverwritten(
            write.site, write.how, write.name, saved.site, saved.operation, backward.site, silent
        )
        measured = (
            "the backward used the changed values, and raised nothing"
            if silent
            else f"it was saved at version {saved.version}, and changed before the backward"
        )
        yield claim(trace, fact, measured, [saved, write, backward], is_final=True)


def _culprit(saved: SavedTensor) -> Write | None:
    """The first write that makes the backward raise; or else the first that changes what it computes."""
    certain = [write for write in saved.writes if not write.basis.is_assumed]
    if noticed := [write for write in certain if write.bumps_version]:
        return noticed[0]
    if saved.backward.basis.is_assumed:  # code that goes round autograd may know that no backward follows
        return None
    is_alone = len(saved.writes) == 1  # of several, one may undo another
    return next((w for w in certain if w.changes_values or (w.changes_values is None and is_alone)), None)
