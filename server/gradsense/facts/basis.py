"""How something is known."""

from typing import Literal, NamedTuple

_STRONGEST_FIRST = ("observed", "derived", "assumed")


class Basis(NamedTuple):
    """Seen in a run, worked out from the text, or taken to be so."""

    kind: Literal["observed", "derived", "assumed"] = "observed"
    reason: str = ""  # what is assumed
    # What must also hold for a fault to be real, as its message puts it: "when `x` requires grad".
    # An undecided branch needs none, since a fault on one arm is a fault.
    proviso: str = ""
    # Why a real fault does no harm as the project stands: "but nothing in the project uses `Block`".
    excuse: str = ""

    @property
    def is_assumed(self) -> bool:
        return self.kind == "assumed"

    @property
    def weakness(self) -> tuple[bool, int, bool]:
        return bool(self.excuse), _STRONGEST_FIRST.index(self.kind), bool(self.proviso)


OBSERVED, DERIVED = Basis("observed"), Basis("derived")
INVENTED_CALLER = Basis("assumed", "its caller is not in sight")
UNKNOWN_OBJECT = Basis("assumed", "it involves an object whose class cannot be read")
UNDECIDED_BRANCH = Basis("assumed", "it lies on a branch that the text does not decide")
EXHAUSTED_BUDGET = Basis(
    "assumed", "part of the program was too long to read", "judging by the part of the program that was read"
)


def weakest(*bases: Basis) -> Basis:
    """Of several that are as weak, the first."""
    return max(bases, key=lambda basis: basis.weakness)
