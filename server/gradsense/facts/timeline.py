"""What happened to the `.grad` of each leaf, in order."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span

EventKind = Literal[
    "forward",  # a loss (site: its statement) was computed from the leaves; static only
    "backward",  # adds to their .grad
    "assign",  # .grad set or edited by hand
    "clear",  # zero_grad(), .grad = None, .grad.zero_()
    "clip",
    "read",  # .grad read by the user's code
    "update",  # the leaves' values changed by hand, using their .grad
    "step",  # an optimizer's step, over the leaves that it holds; after its closure, if any
    "unscale",  # GradScaler.unscale_, also the one inside GradScaler.step
    "rescale",  # GradScaler.update
    "unknown",  # code that we cannot read may have done any of these
]


class Event(NamedTuple):
    kind: EventKind
    site: Span  # the call, or the statement where there is none
    leaves: int  # bit i stands for Timeline.names[i]
    optimizer: int | None = None  # tells optimizers apart, for a step, clear or unscale through one
    scaled: bool = False  # a backward of GradScaler.scale(loss), or a step through GradScaler.step
    # Static only: the undecided branches that lead here, as +n (condition n held) or -n.
    # Events with opposite entries never happen in one run.
    guard: tuple[int, ...] = ()
    # Static only: the enclosing loops, outermost first, as (loop, pass). A body is read twice.
    loops: tuple[tuple[int, int], ...] = ()
    period: str = ""  # static only: n as written, if the innermost of those branches is taken every n-th time


class Timeline(NamedTuple):
    events: Sequence[Event]
    names: Sequence[str]
    whole: bool  # covers a program from start to end, so what is absent never happens
    basis: Basis = OBSERVED
    # Static only: each leaf is all that one optimizer holds, and a backward is taken to reach those that step
    # after it. So it shows faults of order, but not which loss trains what.
    of_optimizers: bool = False
