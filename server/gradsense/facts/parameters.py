"""Facts about leaves, and about which of them an optimizer holds."""

from typing import Literal, NamedTuple

from gradsense.findings import Span


class NonLeaf(NamedTuple):
    """A computed tensor is used where only a leaf works."""

    site: Span  # the operation that made it a non-leaf; or `x.grad`, for an ordinary activation
    use: Literal["optimizer", "grad", "flag"]  # flag: site is `x.requires_grad`, and assigning to it raises
    name: str
    used_at: Span | None = None
    leaf: Span | None = None  # the creation or requires_grad_() of the leaf that it comes from


class ConvertedParameter(NamedTuple):
    """`self.w = nn.Parameter(...).to(...)`, or any other operation: a plain tensor is stored."""

    site: Span  # the operation
    name: str
    always: bool  # False where the conversion may be a no-op, as `.to(device)` is on a CPU


class ReboundLeaf(NamedTuple):
    """`w = w - lr * w.grad`: the name moves to a new tensor, and the leaf stays as it was."""

    site: Span  # the assignment
    name: str
    leaf: Span | None = None


class IneffectiveFlag(NamedTuple):
    """An assignment meant to set requires_grad only makes a new attribute."""

    site: Span  # the attribute assigned to
    on_module: bool


class UnregisteredTensor(NamedTuple):
    """A module's attribute requires grad but is no Parameter, and no optimizer holds it."""

    site: Span  # the assignment
    name: str


class NothingToTrain(NamedTuple):
    """A loss is differentiated, but what it should train does not require grad."""

    site: Span  # what froze the tensors, or their creation
    names: tuple[str, ...]
    frozen: bool
    backward: Span | None = None


class UnregisteredLayers(NamedTuple):
    """Layers or parameters sit in a plain container, where `parameters()` does not look."""

    site: Span  # the assignment of the container to the module
    name: str
    container: Literal["list", "tuple", "dict"]
    holds: Literal["modules", "parameters"]


class UnusedParameter(NamedTuple):
    """A module's layers or parameters get no gradient, and none of its methods uses them. `--models` only."""

    site: Span  # the assignment of the first
    names: tuple[str, ...]
    sites: tuple[Span, ...]  # of each
    owner: str  # the class


class LayerInForward(NamedTuple):
    """A layer or Parameter is made anew on every forward pass."""

    site: Span  # the constructor call
    layer: str


class Unoptimized(NamedTuple):
    """Leaves receive gradients, but no optimizer steps them."""

    site: Span  # the optimizer's construction; for `replaced` and `unfrozen`, that change
    # never-stepped: the program ended without a step. Site is the condition that guards it, if there is one.
    why: Literal["left-out", "wrong-model", "replaced", "unfrozen", "never-stepped", "other-stepped"]
    names: tuple[str, ...]
    optimizer: Span | None = None
    owner: str = ""  # an expression for the module or tensor left out, valid at `optimizer`
    owner_is_module: bool = True


class FreezeUndone(NamedTuple):
    """Parameters that the code freezes are trained all the same."""

    # thawed: site sets requires_grad on a whole model, before the freeze has had any effect.
    # replaced: site puts a new, trainable layer or parameter in the place of all that was frozen.
    # stepped: site is the freeze. They keep a `.grad`, so momentum or weight decay goes on moving them.
    # eval: site is `eval()` on a part without dropout or running statistics, which can only mean a freeze.
    site: Span
    why: Literal["thawed", "replaced", "stepped", "eval"]
    names: tuple[str, ...]
    frozen_at: Span | None = None


class RebuiltOptimizer(NamedTuple):
    """An optimizer with state, such as Adam, is made anew for every step on the same parameters."""

    site: Span  # its construction
    optimizer: str  # the class
    names: tuple[str, ...] = ()


class StrayBackward(NamedTuple):
    """A backward for an input's gradient also adds to the parameters', and a step applies that."""

    site: Span  # the backward call
    names: tuple[str, ...]
    read: Span | None = None  # `x.grad`
    step: Span | None = None


class RepeatedParameters(NamedTuple):
    """One group of an optimizer lists parameters twice, so each step updates them twice. Probe only."""

    site: Span  # the optimizer's construction
    names: tuple[str, ...]


class ExhaustedParameters(NamedTuple):
    """A `parameters()` generator is used after it has run out."""

    site: Span  # the call that made the generator
    name: str
    first_use: Span | None = None
    second_use: Span | None = None


class Uncalled(NamedTuple):
    """`optimizer.step` or the like stands as a statement, without parentheses."""

    site: Span  # the attribute
    method: str


class BadClosure(NamedTuple):
    """An optimizer that re-evaluates the loss gets no closure, or one that cannot do so."""

    site: Span  # the step call; for the last two, the closure's `def`
    why: Literal["missing", "called", "no-return", "no-backward"]


class AliasedCopy(NamedTuple):
    """A trainable parameter is updated from another model's, which is the same parameter."""

    site: Span  # the statement that writes in a loop over both models, or that calls load_state_dict
    call: Span | None = None  # of the function that it is in
