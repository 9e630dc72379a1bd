"""The leaves that can be trained: how each was made, and what became of its gradient."""

from typing import Literal, NamedTuple

from gradsense.facts.basis import OBSERVED, Basis
from gradsense.findings import Span

# Why no loss depends on a parameter. target: it is given its values by hand or from another model.
Disuse = Literal["never-called", "output-unused", "target", "frozen", "unknown"]
# parameter: an nn.Parameter. tensor: a plain one. presumed: whatever an object of unknown class may have.
ParameterKind = Literal["parameter", "tensor", "presumed"]
# Where its values came from. given: a constant, or data. computed: it was set on top of a value with a graph.
# copied: from other tensors. loaded: from a state dict, or with a model of another package.
Origin = Literal["random", "given", "computed", "copied", "loaded", "unknown"]


class Creation(NamedTuple):
    """Where and how a parameter was made."""

    site: Span | None = None  # the constructor call, outside any `__init__`
    moment: int = 0
    callee: str = ""  # the last word of what is called there
    origin: Origin = "unknown"
    in_forward: bool = False
    repeats: int = 1  # a count of the training steps in which this site has made one


class Gradient(NamedTuple):
    """What came to a parameter's `.grad`, and what was done with it."""

    calls: int = 0  # a count of the backward calls that reached it
    nonzero: bool = False  # in some of them, for all that is known
    assigned: bool = False  # by hand, or perhaps by code that cannot be read
    used: bool = False  # it was read or applied by hand, or perhaps by code that cannot be read
    stepped: bool = False  # an optimizer or the user's own code updated the parameter
    first_use: int | None = None  # the moment of the first operation that led a gradient to it
    only_as_target: bool = False  # every route to it leads through the target of a loss function
    through_model: bool | None = None  # it is, or goes into, the input of a layer
    step_condition: Span | None = None  # the test that guards a `step()` after its latest backward
    first_norm: float = 0.0  # of what its first step was given

    @property
    def is_fed(self) -> bool:
        return self.nonzero or self.assigned


class Parameter(NamedTuple):
    """A leaf that can be trained. In a module whose class cannot be read, one stands for them all.

    The first three fields are its address on the gradient map. One that has none is not shown there.
    """

    model: str = ""  # the user's name for the outermost module, unique in the trace; "" if there is none
    module: str = ""  # the dotted path from the model to the module that owns it; "" for the model itself
    name: str = ""  # in that module, or the variable's if it has none; "" for all of a module's
    disuse: Disuse | None = None  # where a term has an arrival for it, only "target" is read
    disuse_site: Span | None = None  # the call whose output is unused, the write, or the freeze
    basis: Basis = OBSERVED
    label: str = ""  # what a message calls it
    kind: ParameterKind = "parameter"
    owner: int | None = None  # the module that registers it
    stands_for_any: bool = False  # the one item for whatever unread code may bring into a graph
    is_argument: bool = False  # of a function whose caller is not in sight
    may_be_thawed: bool = False  # by unread code
    is_number: bool = False
    is_rewritten: bool = False  # it is given values by hand or from a state dict once training has begun
    may_be_fresh: bool = False  # it is loaded only on some branch, or only after training
    creation: Creation = Creation()
    gradient: Gradient = Gradient()
