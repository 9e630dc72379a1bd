"""Facts about custom `torch.autograd.Function` classes."""

from typing import Literal, NamedTuple

from gradsense.findings import Span


class GradientCount(NamedTuple):
    """`backward` returns too few or too many gradients."""

    site: Span  # the return statement
    inputs: tuple[str, ...]  # the arguments of forward that were passed, after ctx
    returned: int
    missing_are_constants: bool = False  # every input without a slot is known to need no gradient


class MisplacedGradient(NamedTuple):
    """The gradients that `backward` returns do not line up with the inputs."""

    site: Span  # the return statement
    why: Literal["none-for-trainable", "value-for-constant", "swapped"]
    input: str
    other: str = ""  # the input whose slot it is confused with
    starved: tuple[str, ...] = ()


class ForwardCalled(NamedTuple):
    """A Function is instantiated and called, or its `forward` is called, instead of `apply`."""

    site: Span  # the call
    function: str


class UpstreamMisused(NamedTuple):
    # ignored: the return statement. mutated: the write.
    # count: the `def` of a backward that does not take one gradient for each of forward's `outputs`.
    site: Span
    how: Literal["ignored", "mutated", "count"]
    name: str
    outputs: int = 0


class SavedTensorsMisused(NamedTuple):
    # count: unpacked into the wrong number of names. not-unpacked: the tuple is used as a tensor.
    # order: unpacked in another order than saved. non-tensor: site is the argument saved.
    # overwritten: a second save_for_backward call replaces the first.
    # skipped: site is the condition under which forward did not store what backward reads.
    site: Span
    how: Literal["count", "not-unpacked", "non-tensor", "overwritten", "skipped"]
    saved_at: Span | None = None


class HiddenInput(NamedTuple):
    """A trainable tensor reaches `forward` other than as a direct argument of `apply`."""

    site: Span  # the apply call
    starved: tuple[str, ...]
    used_at: Span | None = None


class GradOffInBackward(NamedTuple):
    """`forward` or `backward` differentiates something that it computed with grad mode off."""

    site: Span  # the first statement that needed enable_grad
    call: Span | None = None  # the autograd.grad or backward call


class NoDoubleBackward(NamedTuple):
    """A loss differentiates through a `backward` that does not support it."""

    site: Span  # once: the decorator. intermediate: the save_for_backward call. cut: the cut
    why: Literal["once", "intermediate", "cut"]
    function: str
    needed_at: Span | None = None


class RebuiltModule(NamedTuple):
    """`backward` differentiates a newly initialised module."""

    site: Span  # the constructor call
    original: str = ""  # an expression for the module that forward ran, valid at `site`
    ran_at: Span | None = None


class WrongGradient(NamedTuple):
    """A gradient disagrees with finite differences on real inputs. Probe only."""

    site: Span  # for a `backward`, the return statement
    function: str
    input: str
    is_reversed: bool = False  # it points against the slope
    is_rescaled: bool = False  # it is the slope times one factor, which is not 1 or -1
    cause: str = "backward"  # a gradcheck also finds a "trip", an "overwrite" and a "hook"


class BackwardOnModule(NamedTuple):
    """An nn.Module defines `backward(self, grad_output)`, which autograd never calls."""

    site: Span  # the `def`
    module: str
