"""Facts about the graph: where it is cut, overwritten, reused or kept."""

from typing import Literal, NamedTuple

from gradsense.findings import Span

CutKind = Literal[
    "detach",
    "data-read",  # site: the `x.data` attribute, as for the next two
    "data-write",  # x.data[i] = v, x.data.copy_(v), x.data += v
    "data-assign",  # x.data = v
    "number",  # item, tolist, float, int
    "math",  # math.exp(t)
    "numpy",  # site: the call that leaves torch, `t.detach().numpy()` or `np.exp(t)`
    "constructor",  # torch.tensor(t), FloatTensor([t, u]), linspace(t, u)
    "rewrap",  # nn.Parameter(t), Variable(t)
    "integer-cast",
    "discrete",  # argmax, round, sign, a comparison
    "sample",  # dist.sample(), torch.normal, bernoulli
    "copy",  # load_state_dict, deepcopy, vector_to_parameters
    "no-grad-write",  # x.copy_(v) under no_grad
    "collective",  # dist.all_gather(parts, t)
]


# loss: all of it. parameters: `starved` get nothing. term: one term of the loss is constant.
# path: the gradient along this route is lost. derivative: a Jacobian or autograd.grad is zero.
Cost = Literal["loss", "parameters", "term", "path", "derivative"]


class Cut(NamedTuple):
    """A cut that costs a gradient which the code evidently wants."""

    site: Span
    how: CutKind
    cost: Cost
    starved: tuple[str, ...] = ()
    source: Span | None = None  # computes the value that is cut
    sink: Span | None = None  # the backward or return that the value reaches
    hidden_by: Span | None = None  # a later requires_grad_() or `.requires_grad = True` on the result
    target: Span | None = None  # for a write: the call that made the tensor written to
    sure: bool = True
    listed: bool | None = None  # the value that is cut is a Python list or tuple of tensors
    term: Span | None = None  # the constant term, if it is at fault while the cut rightly serves another
    may_be_meant: bool = False  # as a way to freeze what has been trained before


class UnrecordedAllReduce(NamedTuple):
    """A loss is not linear in the result of a plain all_reduce, and no layer lies between them."""

    site: Span  # the call
    sink: Span | None = None  # the backward or return that the result reaches


class DataUse(NamedTuple):
    """`.data` on a tensor. Reported for every use; a Cut or overwrite there outranks it."""

    site: Span  # the `x.data` attribute
    scalar: bool = False  # the tensor seems to have no dimensions, so `x.data[0]` raises


class ZeroGradient(NamedTuple):
    """An operation received a gradient and passed back zeros."""

    site: Span
    operation: str
    saturated: bool = False
    largest_input: float = 0.0
    starved: tuple[str, ...] = ()
    # flat: it has no slope at these values. constant: its result is the same for any input, as a softmax
    # over one element is. factor: it multiplies by zeros. underflow: the gradient is too small for its type.
    # cancelled: it compares a value with itself, or with its straight-through copy, and the two routes
    # cancel. seed: site is a backward or autograd.grad call whose incoming gradient is all zeros.
    # round-off: its result does not depend on its input, so only rounding errors come back.
    why: Literal["flat", "constant", "factor", "underflow", "cancelled", "seed", "round-off"] = "flat"
    faint: bool = False  # the gradient is negligible, and need not be exactly zero or so from the start
    term: str = ""  # the term of the loss whose route is dead, where others still arrive
    since: int | None = None  # how many steps had been taken when it died


class SavedOverwritten(NamedTuple):
    """A tensor was changed between the operation that saved it and that operation's backward."""

    # operator, setitem: the statement. method, step, backward: the call.
    # layer: the call that has `inplace=True`, be it a constructor or a function.
    site: Span
    how: Literal["operator", "setitem", "method", "layer", "step", "backward", "data", "numpy"]
    name: str
    saved_at: Span | None
    saved_by: str  # the operation, such as "relu"
    backward: Span | None = None
    silent: bool = False  # torch does not notice, and the gradient is wrong


class ForbiddenWrite(NamedTuple):
    """An in-place write that autograd refuses at once."""

    site: Span  # as for SavedOverwritten
    # multi-view: from chunk, split or unbind. function-view: a custom Function returned its input.
    into: Literal["leaf", "leaf-view", "multi-view", "function-view"]
    name: str
    made: Span | None = None  # the leaf's creation, or the view's
    value_has_graph: bool = False


class GraphReused(NamedTuple):
    """A backward runs through nodes that an earlier backward has been through."""

    # carried, running-loss: the statement that stores the value for the next iteration.
    # computed-once: the statement outside the loop. persistent-write: the in-place write.
    # undetached: the use, in one loss, of a tensor that only the other should train.
    # shared: the first backward call. uncleared: the statement that adds to a list never emptied.
    # second-route: the statement that stores a tensor for a loss which reaches its weights anyway.
    site: Span
    how: Literal[
        "carried", "running-loss", "computed-once", "persistent-write", "undetached", "shared", "uncleared",
        "second-route",
    ]  # fmt: skip
    name: str
    first: Span | None = None
    second: Span | None = None
    retained: bool = False  # retain_graph=True hides the error
    is_tuple: bool = False  # the carried value is a tuple of tensors, as an LSTM's state is
    holder: str = ""  # carried: an expression for the value, valid at `first`, such as `net.cell.state`
    only_route: bool | None = None  # computed-once: a stepped leaf gets its gradient through it alone
    use: Span | None = None  # second-route: where the second loss takes the tensor in


class GraphRetained(NamedTuple):
    """Graphs pile up across iterations, and no backward uses them through this holder."""

    site: Span  # the statement that stores
    how: Literal["sum", "container", "state"]  # state: a buffer, attribute or moving average
    name: str
    value: Span | None = None  # the expression that brings the graph
    evaluation: bool = False  # no backward ever runs through these graphs
    scalar: bool = False
    bounded: bool = False  # it is not known to grow for long, or it keeps only the nodes of freed graphs


class EvaluationWithGraph(NamedTuple):
    """A model in eval mode is run in a loop with autograd on, and no backward follows."""

    site: Span  # the call of the model


class ConstantGradient(NamedTuple):
    """A gradient computed without create_graph is differentiated, or is a term of a loss."""

    site: Span  # the autograd.grad, jacobian or backward call
    read: Span | None = None  # `x.grad`, when the gradient came through the attribute
    sink: Span | None = None
    raises: bool = False


class NotInGraph(NamedTuple):
    """A derivative is asked for with respect to a tensor that the output does not depend on."""

    site: Span  # the autograd.grad or jacobian call; for `late`, the requires_grad_ that came late
    # derived: a slice or copy made beside the graph. late: marked after the forward pass.
    # unmarked: does not require grad. ignored: the function does not use its argument.
    why: Literal["derived", "late", "unmarked", "ignored", "unused"]
    name: str
    made: Span | None = None  # where the tensor was made; for `late`, the statement that used it first
    call: Span | None = None
    hidden: bool = False  # allow_unused=True
    of_weights: bool = False  # derived: it is a copy or an update of a model's parameters


class SingularGradient(NamedTuple):
    """An operation whose slope is infinite or undefined at values that it receives."""

    site: Span
    operation: str  # "sqrt", "acos", "pow", "log", "div", ...
    where: Span | None = None  # the torch.where that was meant to mask those values
    bound: Span | None = None  # the clamp that lets the pole through
    # Probe only. discarded: its result is NaN or infinite, in elements that the loss leaves out.
    # masked-row: it takes the softmax of a row that is -inf throughout.
    why: Literal["pole", "discarded", "masked-row"] = "pole"
    mask: Span | None = None  # masked-row: the operation that puts a mask on its input


class AutogradError(NamedTuple):
    """torch raises an autograd error for which no better cause was found."""

    site: Span  # the user's line that raises
    message: str  # torch's own
    unused: tuple[str, ...] = ()  # the parameters that DDP waited for in vain; site is then the cause
    why: Literal["output-unused", "not-called"] | None = None
    sink: Span | None = None  # a backward that needs the value which the call would have returned


class ForgottenTerm(NamedTuple):
    """A loss term is computed in a training step, and no backward includes it."""

    site: Span  # the statement that computes it
    name: str
    starved: tuple[str, ...] = ()  # what only this term would train
    backward: Span | None = None
    create_graph: Span | None = None  # the autograd.grad call whose graph was built for it


class UndetachedTarget(NamedTuple):
    """A value that should be a constant is trained through."""

    # advantage: site is `returns - value`, which multiplies a log-probability.
    # bootstrap: site is `reward + gamma * value`, which the same network's output is regressed on.
    # teacher: site computes soft targets for a student, from a head that has a supervised loss of its own.
    site: Span
    role: Literal["advantage", "bootstrap", "teacher"]
    names: tuple[str, ...]  # the parameters that get a gradient through it
    used_at: Span | None = None


class SelfComparison(NamedTuple):
    """A loss on the margin over a reference, which the trained weights compute too. Probe only."""

    site: Span  # computes the reference, with grad mode off
    loss: Span | None = None  # the operation that takes the margin


class UnevenAccumulation(NamedTuple):
    """The backward calls of one step weigh the same, and are means over uneven counts. Probe only."""

    site: Span  # the division, or the mean


class DiscardedResult(NamedTuple):
    """A method that returns a new tensor stands as a statement, as if it worked in place."""

    site: Span  # the call
    method: str
    backward: Span | None = None  # for detach: the backward that meets the graph which was not dropped
    is_computed: bool = False  # the tensor is an activation or a loss, and no weight or gradient
