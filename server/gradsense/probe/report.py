"""What a probe saw, as plain data."""

from typing import Literal, NamedTuple

from gradsense.agent.flow import Status
from gradsense.facts import Evidence
from gradsense.findings import Span
from gradsense.probe.gradcheck.results import Gradcheck
from gradsense.trace import Disuse, Trace

# A finite gradient that is more than round-off arrives, to the end of the run; or one without values does.
ARRIVING: tuple[Status, ...] = (
    "healthy",
    "redundant",
    "spiking",
    "not-moving",
    "not-optimised",
    "unmeasured",
)
# stopped: it had seen enough. autograd-error: the program raised, and the evidence says why.
Ending = Literal["finished", "stopped", "autograd-error", "timeout", "cancelled", "crashed"]
Line = tuple[str, int]


class ParameterFlow(NamedTuple):
    name: str
    status: Status
    shape: tuple[int, ...] = ()
    device: str = ""
    norm: float | None = None
    optimised: bool = True
    since: int | None = None  # how many steps had been taken when it died, vanished or spiked
    reason: Disuse | Literal["cut"] | None = None  # why it has no gradient
    reason_at: Span | None = None


class Account(NamedTuple):
    """What became of one parameter that `gradsense.expect` was given."""

    flow: ParameterFlow
    position: int | None  # in the trace, if it is on the map
    has_gradient: bool  # of any size
    is_reached: bool  # by a backward or an assignment; otherwise a gradient may be from before the block
    is_zero_by_design: bool  # if it is zero: a shift that cancels, or behind weights that start at zero
    silenced_at: Span | None  # the operation that passed it zeros or round-off
    used_at: Span | None
    backward: Span | None  # the latest to reach it
    changed_at: Span | None
    home: Span | None  # where it was made, or else the `forward` that could use it


class ModuleFlow(NamedTuple):
    module: str
    type: str
    status: Status
    norm: float | None = None
    made: Span | None = None
    cut: Span | None = None
    parameters: tuple[ParameterFlow, ...] = ()
    has_layers: bool = False  # so its own parameters are bare

    @property
    def worst(self) -> ParameterFlow:
        """A parameter that gives the module its status."""
        alike = (parameter for parameter in self.parameters if parameter.status == self.status)
        return next(alike, ParameterFlow(self.module, self.status))

    @property
    def is_never_trained(self) -> bool:
        """Whether it has no gradient, optimizer or cut, like a target network or a model for shape checks."""
        return self.status == "none" and not self.cut and not any(p.optimised for p in self.parameters)


class TensorFlow(NamedTuple):
    """A leaf that belongs to no module."""

    name: str
    site: Span | None = None
    shape: tuple[int, ...] = ()
    device: str = ""
    norm: float | None = None
    status: Status = "healthy"
    cut: Span | None = None
    optimised: bool = False
    since: int | None = None
    reason: Disuse | Literal["cut"] | None = None
    reason_at: Span | None = None

    def as_module(self) -> ModuleFlow:
        parameter = ParameterFlow(self.name, self.status, self.shape, self.device, self.norm)
        parameter = parameter._replace(since=self.since, reason=self.reason, reason_at=self.reason_at)
        return ModuleFlow(self.name, "tensor", self.status, self.norm, self.site, self.cut, (parameter,))


class ShortDerivative(NamedTuple):
    """An `autograd.grad` with respect to a computed value, whose own input gets no gradient in the run."""

    site: Span
    end: Span  # computes that value
    marked: Span  # makes the input require grad


class Progress(NamedTuple):
    steps: int = 0
    backwards: int = 0
    at: Line | None = None
    trials: int | None = None  # of a gradcheck, once that has begun


class ModelGuess(NamedTuple):
    """How a model was built and called; or, if nothing worked, the try that came furthest."""

    init: str
    input: str
    failed_at: Line | None = None


class Report(NamedTuple):
    evidence: Evidence
    ending: Ending
    failure: str = ""  # why the probe could not do its job; empty if it could
    error: str = ""  # the exception that ended the program
    may_be_autograd: bool = False  # that exception speaks of gradients, but the run did not trace it
    last_line: Line | None = None  # where it raised, or was when time ran out
    steps: int = 0
    backwards: int = 0
    processes: int = 1  # that ran a backward
    flow: tuple[ModuleFlow, ...] = ()
    tensors: tuple[TensorFlow, ...] = ()
    reached: tuple[Span, ...] = ()  # the backward and step sites
    short_derivatives: tuple[ShortDerivative, ...] = ()
    redirected: tuple[str, ...] = ()  # the files that the program believes it wrote or deleted
    written: tuple[str, ...] = ()  # really, in the writable folders
    deleted: tuple[str, ...] = ()
    kernel_guard: bool | None = None  # None if nothing was run under a guard
    notes: tuple[str, ...] = ()
    python: str = ""
    trace: Trace = Trace()
    gradcheck: Gradcheck | None = None
    used: tuple[str, ...] = ()  # the user's modules that it imported, and the files of settings that it read
    guess: ModelGuess | None = None

    @property
    def parameters(self) -> list[ParameterFlow]:
        return [parameter for module in self.flow for parameter in module.parameters]

    @property
    def coverage(self) -> tuple[int, int]:
        """How many of the trainable parameters get a usable gradient, and how many there are."""
        modules = [module for module in self.flow if not (self.steps and module.is_never_trained)]
        statuses = [p.status for module in modules for p in module.parameters if p.status != "frozen"]
        return sum(status in ARRIVING for status in statuses), len(statuses)
