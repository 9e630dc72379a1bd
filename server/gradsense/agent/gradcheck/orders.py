"""What gradsense asks of the runs of a gradcheck. Both sides import it, so it has no torch in it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..protocol import Scratch

Direction = Literal["gradient", "random"]
# What a trial holds at its value in the baseline, unless it is told to release it.
HeldKind = Literal[
    "detach",
    "no-grad",
    "carried",  # a stopped value from an earlier step
    "gradient",  # a gradient that is used as a value
    "separate-pass",  # a forward pass that leaves torch whole, as in acting or in a bootstrapped target
    "score-weight",  # a constant factor of a log-probability
    "loss-weight",  # the number of a term that is in the loss, which can only serve to balance the terms
    "rounded-write",
    "library",  # a trip or an overwrite that is not the user's
    "trip",
    "overwrite",
]
# Code that supplies a gradient of its own. A trial measures what it claims, and what it really does.
SuppliedKind = Literal["surrogate", "reversal", "library-backward", "backward", "hook"]


class Order(NamedTuple):
    """One trial: move some leaves, and read the loss."""

    step: float = 0.0  # as a share of each leaf's norm
    direction: Direction = "gradient"
    leaves: Sequence[int] = ()
    released: Sequence[int] = ()  # the stops that are not held
    fed: Sequence[int] = ()  # the stops whose operands are not held by a `detach` on their way


def tape_path(scratch: Scratch) -> str:
    return os.path.join(scratch.root, "tape")


def order_path(scratch: Scratch, number: int) -> str:
    """The file holds an order for a forked trial, or `null` to go on to the next backward."""
    return os.path.join(scratch.root, f"order-{number}")
