"""Facts about grad mode, autocast, checkpointing and retired API."""

from typing import Literal, NamedTuple

from gradsense.findings import Span


class TrainingWithoutGrad(NamedTuple):
    """What a loss should train was computed with grad mode off."""

    site: Span  # the no_grad, inference_mode or set_grad_enabled expression; for `yield`, the yield
    how: Literal["block", "decorator", "switch", "yield"]
    starved: tuple[str, ...] = ()
    computed_at: Span | None = None
    backward: Span | None = None
    sure: bool = True
    may_be_meant: bool = False  # as a way to freeze what has been trained before


class IneffectiveMode(NamedTuple):
    site: Span  # bare: the call that stands as a statement. and: the `a and b` of a with
    how: Literal["bare", "and"]


class InferenceTensorSaved(NamedTuple):
    """A tensor made under inference_mode takes part in training."""

    site: Span  # the inference_mode expression
    made: Span | None = None
    used_at: Span | None = None


class FactoryUnderNoGrad(NamedTuple):
    site: Span  # the factory call that has requires_grad=True


class StaleAutocast(NamedTuple):
    """One autocast region spans an optimizer step and a later forward pass."""

    site: Span  # the autocast expression of the with statement
    step: Span | None = None


class BadCheckpoint(NamedTuple):
    # no-input: reentrant, and no input requires grad. late-binding: the function reads a loop
    # variable that has moved on when backward reruns it. differs: the rerun computed other values.
    # side-output: reentrant, and the loss uses a value made in it that is not among the tensors returned.
    site: Span  # the checkpoint call
    why: Literal["no-input", "late-binding", "differs", "side-output"]
    names: tuple[str, ...] = ()  # the starved parameters, or the loop variables


class LegacyUse(NamedTuple):
    site: Span  # the Variable call, the `volatile` keyword or attribute, or `ctx.saved_variables`
    # import: the site is the statement that imports Variable, which nothing can still need.
    what: Literal["Variable", "volatile", "saved_variables", "import"]


# modern: the modern form behaves the same. For `.data` and `Variable` that is `.detach()`. Beyond that:
# bare: the tensor itself will do, in place of `Variable(x)`, or of `x.data` as the argument of a call.
# block: nothing else in the statement minds no_grad. grad-off: grad mode is off already.
# scalar: the tensor has no dimensions.
Claim = Literal["modern", "bare", "block", "grad-off", "scalar"]


class Proof(NamedTuple):
    """What one file's analysis proves of an old form. A claim stands if it is in every Proof of the site."""

    site: Span  # as for DataUse and LegacyUse, but for the keyword `volatile` it is the call
    claims: frozenset[Claim]
