"""The places where a gradient ends, and how their values go on into a loss."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span

# For no-grad, what switches it: block, decorator, switch, yield; or torch, in-function.
# For hidden-input in a checkpoint: no-input, side-output. For a write in a Function: not-marked-dirty.
# For frozen: never-marked.
Detail = Literal[
    "", "block", "decorator", "switch", "yield", "in-function", "no-input", "side-output", "not-marked-dirty",
    "never-marked",
]  # fmt: skip
# operand: it is computed with. target: a prediction is compared with it. selector: it picks elements.
# condition: it decides a branch or a size. unknown: an operand, a target or a selector.
Role = Literal["operand", "target", "selector", "condition", "unknown"]


class Stop(NamedTuple):
    """An operation that passes a value on and no gradient back, whether or not that is meant."""

    site: Span
    # A `facts.graph.CutKind`, "no-grad", "frozen", or another key that cli/map/text.py has words for.
    how: str
    behind: tuple[int, ...] = ()  # the parameters that its input depends on
    basis: Basis = OBSERVED
    detail: Detail = ""
    moment: int = 0  # the latest
    follows: tuple[int, ...] = ()  # the stops that its input has come through
    direct: tuple[int, ...] = ()  # the parameters that are themselves its input
    into: tuple[int, ...] = ()  # the leaves that are made of its value, or that it is written into
    of_activation: bool = False  # its input is computed from parameters, and is no mere copy of one
    may_be_data: bool = False  # its input is not known to be a tensor
    passes_zeros: bool = False  # the graph goes on behind it, with a gradient of zero or None
    # Its input comes from `rsample` or from `create_graph=True`, which have no use but to pass a gradient.
    is_made_differentiable: bool = False
    into_new_tensor: bool = False  # a write, to a tensor that is made in each step
    has_rsample: bool = False  # a sample that could have been drawn with a gradient
    is_scored: bool = False  # a sample whose log-probability is taken
    of_input: bool = False  # a derivative with respect to what goes into a model
    retains_in_vain: bool = False  # a derivative with `retain_graph=True`, whose graph is never used again
    # For the wording, as in `facts.graph.Cut`:
    source: Span | None = None
    hidden_by: Span | None = None
    target: Span | None = None
    listed: bool | None = None
    read: Span | None = None  # for a derivative: the `.grad` that it came through
    input: str = ""  # for none-returned: the Function's input


class Route(NamedTuple):
    """One way in which the value of a stop goes into a loss, or into one term of it."""

    stop: int
    behind: tuple[int, ...] = ()  # the parameters that this stop, and no nearer one, keeps from the loss
    role: Role = "unknown"
    recurs: bool = True  # the value is computed in each training step, and not while setting up
    computed_at: Span | None = None  # where grad mode is off: the first operation that lost its graph
    is_from_earlier_step: bool = False  # as a snapshot or a running average is
    is_direct: bool = False  # it goes into the graph through no other stop, target or unread code
    feeds_layer: bool | None = None
    is_penalised: bool = False  # a derivative: it is in the loss itself, and no input, weight or target
    is_estimated: bool = False  # a sample: its log-probability, times a reward, is in the loss
    has_unused_loss: bool = False  # what is behind it also reaches a loss that no backward includes
    # In a term:
    is_shared: bool = False  # the value also goes into a term that has a gradient
    # It is added as it is, and it or the stop's input is in the rest of the loss too, as in `x - x.detach()`.
    is_duplicate: bool = False
    is_statistic: bool = False  # its input, or what that is directly computed from, is
