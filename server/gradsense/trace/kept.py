"""Graphs that pile up in one place, from one iteration to the next."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.trace.stores import Store


class KeptGraphs(NamedTuple):
    """The graphs in one store. A witness leaves out those that a backward may yet use through it."""

    store: Store
    parameters: tuple[int, ...] = ()  # those that the graphs lead to
    iterations: int = 0  # a count of those whose graphs it held at one time
    steps: int = 0  # a count of the training steps across which it has grown
    is_differentiated: bool = False  # each iteration's own backward runs through some of its graph
    # For those that are:
    keeps_activations: bool = False  # they have saved tensors that no backward frees
    is_restarted: bool = False  # it lets go of them at some point, and starts anew
    outlasts_loop: bool = False  # it goes on growing in the next pass of a loop further out
    # For the others:
    model_mode: Literal["", "training", "eval"] = ""  # of the model that made them, if one did
    steps_since: int = 0  # a count of those taken since, with still no backward through them
    is_rollout: bool = False  # a later loss is computed from detached values of that loop
    basis: Basis = OBSERVED
