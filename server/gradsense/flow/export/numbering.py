"""What the exports of one root share: the positions of items, their bases, and counts."""

from collections.abc import Iterable
from functools import cached_property

from gradsense.facts.basis import DERIVED, EXHAUSTED_BUDGET, INVENTED_CALLER, UNDECIDED_BRANCH, Basis
from gradsense.flow.graph import OPAQUE, CutPoint, Leaf, union
from gradsense.flow.log import Log, LoggedBackward
from gradsense.flow.places import Loops, Site
from gradsense.flow.run import Run
from gradsense.flow.values import Data, Instance
from gradsense.trace import SETTLED
from gradsense.trace.revisits import BackwardCall


class RootNumbering:
    """Gives a leaf, module or cut its position when an item first refers to it. The trace has no others."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.leaves: dict[Leaf, int] = {}
        self.modules: dict[Instance, int] = {}
        self.cuts: list[list[CutPoint]] = []  # by the position of their stop
        self._stops: dict[object, int] = {}
        self._numbered_cuts = 0

    def of(self, mask: int) -> tuple[int, ...]:
        """The positions of the leaves in a mask."""
        return self.including_unread(mask & ~OPAQUE)

    def including_unread(self, mask: int) -> tuple[int, ...]:
        """Like `of`, with the item that stands for whatever unread code may bring."""
        leaves = self.leaves
        return tuple([leaves.setdefault(leaf, len(leaves)) for leaf in self._run.leaves_in(mask)])

    def behind(self, lost: int) -> tuple[int, ...]:
        """Like `including_unread`, without the weights of what may be no module at all."""
        return self.including_unread(
            lost & ~union(leaf.bit for leaf in self._run.leaves_in(lost) if leaf.may_be_setting)
        )

    def stop(self, cut: CutPoint) -> int:
        number = self._stops.setdefault((cut.site.node, cut.how, cut.detail), len(self._stops))
        if number == len(self.cuts):
            self.cuts.append([])
        if not cut.bit & self._numbered_cuts:
            self._numbered_cuts |= cut.bit
            self.cuts[number].append(cut)
        return number

    def known_stops(self, mask: int) -> tuple[int, ...]:
        return tuple({self.stop(cut): None for cut in self._run.cuts_in(mask & self._numbered_cuts)})

    def known(self, mask: int) -> tuple[int, ...]:
        """Like `of`, but only for the leaves that have a position already."""
        return tuple([index for leaf, index in self.leaves.items() if leaf.bit & mask])

    def module(self, module: Instance | None) -> int | None:
        if module is not None and module not in self.modules:
            self.module(module.parent)
            self.modules[module] = len(self.modules)
        return None if module is None else self.modules[module]

    def owner(self, leaf: Leaf) -> int | None:
        return self.module(leaf.layer or self._holders.get(leaf.data)) if leaf.kind == "parameter" else None

    @cached_property
    def _holders(self) -> dict[Data, Instance]:
        attachments = reversed(self._run.log.attachments)
        return {v: module for module, _, v, _ in attachments if type(module) is Instance and type(v) is Data}


def basis_of_root(log: Log) -> Basis:
    reading = DERIVED if log.complete else EXHAUSTED_BUDGET
    if log.kind == "program":
        return reading
    return INVENTED_CALLER._replace(proviso=log.proviso or reading.proviso)


def basis_at(site: Site) -> Basis:
    return UNDECIDED_BRANCH if site.guard else DERIVED


def backward_call(backward: LoggedBackward) -> BackwardCall:
    site, basis = backward.site, INVENTED_CALLER if backward.assumed else DERIVED
    return BackwardCall(site.span, site.time, bool(backward.retains), backward.accumulates, basis=basis)


def count(sites: Iterable[Site], outside: Loops = ()) -> int:
    """How often something happens. A loop is taken to go on, unless it is one of those `outside`."""
    loops = [site.loops for site in sites]
    around = {loop for loop, _ in outside}
    is_repeated = any(passes and passes[-1][0] not in around for passes in loops)
    return max(len(loops), SETTLED) if is_repeated else len(loops)
