"""What a gradcheck found, as plain data."""

from typing import Literal, NamedTuple

from gradsense.agent.gradcheck.orders import HeldKind, SuppliedKind
from gradsense.findings import Span

GradcheckVerdict = Literal["agrees", "differs", "undecided"]


class ModuleShare(NamedTuple):
    module: str
    share: float


class Departure(NamedTuple):
    """A place at which autograd departs from the slope of the loss, by mistake or on purpose."""

    kind: HeldKind | SuppliedKind
    site: Span | None
    name: str = ""  # of a Function
    share: float | None = None  # of the slope; None for a value that these weights had no part in
    modules: tuple[ModuleShare, ...] = ()  # the worst first
    is_flipped: bool = False


class CheckedBackward(NamedTuple):
    site: Span | None
    verdict: GradcheckVerdict
    reason: str = ""  # why it is undecided
    parameters: int = 0  # that were checked
    unseen: int = 0  # that get a gradient, and were used out of our sight
    difference: float | None = None  # as a share of the slope, with all departures held
    noise: float | None = None  # likewise
    faults: tuple[Departure, ...] = ()
    held: tuple[Departure, ...] = ()
    method: Literal["fork", "rerun"] = "fork"
    trials: int = 0


class Gradcheck(NamedTuple):
    backwards: tuple[CheckedBackward, ...] = ()
    reason: str = ""  # why some backward, or every one, was not checked

    @property
    def faults(self) -> list[Departure]:
        return [fault for backward in self.backwards for fault in backward.faults]

    @property
    def verdict(self) -> GradcheckVerdict:
        if self.faults:
            return "differs"
        is_whole = self.backwards and not self.reason
        return "agrees" if is_whole and all(b.verdict == "agrees" for b in self.backwards) else "undecided"


class Undecided(Exception):
    """The message says why the check cannot go on."""
