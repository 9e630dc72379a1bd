"""The writes of a root that come between a forward and its backward."""

import ast
from collections.abc import Iterable, Iterator

from gradsense.facts.basis import DERIVED, INVENTED_CALLER, UNDECIDED_BRANCH, UNKNOWN_OBJECT, Basis
from gradsense.flow import manifests
from gradsense.flow.export.numbering import backward_call
from gradsense.flow.graph import OPAQUE, Node, ancestors, certainly_reached
from gradsense.flow.library.writes import name_at
from gradsense.flow.log import LoggedBackward, LoggedWrite
from gradsense.flow.places import Site, repeating_loop
from gradsense.flow.run import Run
from gradsense.flow.values import Data
from gradsense.trace.writes import SavedTensor, Write

# The versions of torch. Before them, `relu` saved its input, and optimizers wrote through `.data`.
RELU_SAVES_RESULT, STEPS_ARE_CHECKED = (1, 10), (1, 5)


def saved_tensors(run: Run) -> Iterator[SavedTensor]:
    met: dict[tuple[LoggedBackward, Node, Data], dict[LoggedWrite, bool]] = {}
    for backward, saver, data, write, certain in run.log.overwrites:
        # What `.data` returns has a version counter of its own.
        if not data.through_data and not _is_marked_gradient(run, data):
            met.setdefault((backward, saver, data), {})[write] = certain
    storages: dict[Data, int] = {}
    ways = _Ways(saver for _, saver, _ in met)
    for (backward, saver, data), writes in met.items():
        if saver.site and any(writes.values()):
            yield SavedTensor(
                tuple(
                    _write(
                        run, write, data, saver.site, certain and ways.leads_to(backward, saver, write.site)
                    )
                    for write, certain in writes.items()
                ),
                backward_call(backward),
                saver.site.span,
                "" if saver.op == "unknown" else saver.op,
                storages.setdefault(data.memory, len(storages)),
                basis=_basis_of_saving(run, saver, data),
            )


def _basis_of_saving(run: Run, saver: Node, data: Data) -> Basis:
    if (
        saver.op == "relu"
        and not saver.in_place
        and (excuse := manifests.excuse_before(run, RELU_SAVES_RESULT))
    ):
        return DERIVED._replace(excuse=excuse)
    if data.leaf and data.leaf.kind == "presumed":
        return UNKNOWN_OBJECT._replace(proviso=f"when `{data.leaf.name}` has layers such as `nn.Linear`")
    if saver.called:
        return UNKNOWN_OBJECT._replace(proviso=f"when `{_callee(saver)}` has layers such as `nn.Linear`")
    sources = list(run.leaves_in(saver.live & ~OPAQUE))
    if all(leaf.kind == "input" for leaf in sources) and sources and not saver.sure:
        return INVENTED_CALLER._replace(proviso=f"when `{sources[0].name}` requires grad")
    # An operand is saved for the sake of another, which an unknown model may have computed.
    doubtful = ancestors(saver, lambda _, parent: parent.from_model and not parent.sure)
    if model := next((node for node in doubtful if node.called), None):
        return UNKNOWN_OBJECT._replace(proviso=f"when the result of `{_callee(model)}` requires grad")
    return DERIVED


def _callee(node: Node) -> str:
    assert node.site is not None
    call = node.site.node
    return node.site.text(call.func if type(call) is ast.Call else call)


def _is_marked_gradient(run: Run, data: Data) -> bool:
    """Whether it is a `.grad` that was made to require grad. Its fault is the missing `create_graph`."""
    cuts = run.cuts_in(data.leaf.rewraps if data.leaf else 0)
    return any(cut.how == "constant-gradient" and cut.read for cut in cuts)


def _write(run: Run, write: LoggedWrite, data: Data, saved_at: Site, is_met: bool) -> Write:
    masks_again = write.idempotent and any(
        other.site.node is write.site.node and other.site.time < saved_at.time for other in data.memory.writes
    )
    is_checked_step = write.how == "step" and is_met and not write.unseen
    excuse = manifests.excuse_before(run, STEPS_ARE_CHECKED) if is_checked_step else ""
    return Write(
        write.blamed.span,
        write.unseen or write.how,
        data.leaf.name if write.how == "step" and data.leaf else name_at(write.site, data),
        bumps_version=not write.unseen,
        changes_values=False if masks_again else None,
        basis=DERIVED._replace(excuse=excuse) if is_met else UNDECIDED_BRANCH,
    )


class _Ways:
    """Which savers a backward is certain to come through. One walk of its graph answers for them all."""

    def __init__(self, savers: Iterable[Node]) -> None:
        self._bits = {saver: 1 << index for index, saver in enumerate(dict.fromkeys(savers))}
        self._reached: dict[tuple[Node, frozenset[int], bool], int] = {}

    def leads_to(self, backward: LoggedBackward, saver: Node, write: Site) -> bool:
        assert saver.site is not None
        guard = (*backward.site.guard, *write.guard, *saver.site.guard)
        # Unreadable code between two iterations is likely to be what detaches.
        same_step = repeating_loop(saver.site.loops, backward.site.loops) is None
        root = backward.root.under(guard)
        if (key := (root, frozenset(guard), same_step)) not in self._reached:
            self._reached[key] = certainly_reached(root, guard, lambda n: self._bits.get(n, 0), same_step)
        return bool(self._reached[key] & self._bits[saver])
