"""The top of the graph of each backward of a root, with what then happens to its gradients."""

from collections.abc import Iterator, Sequence
from itertools import islice

from gradsense.agent.counting import MOST_EVENTS, MOST_OPERATIONS
from gradsense.facts.basis import DERIVED, UNKNOWN_OBJECT
from gradsense.flow.export.numbering import RootNumbering, basis_at
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import OPAQUE, Node
from gradsense.flow.library.operations import LOSSES
from gradsense.flow.log import LoggedBackward, LoggedEvent
from gradsense.flow.places import compatible, span_of
from gradsense.flow.run import Run
from gradsense.trace.operations import GradientEvent, GraphOperation, LossGraph

# Each node, and those that it is computed from; None where it is followed no further.
Top = dict[Node, list[Node] | None]
_COMPARING = LOSSES | {"mul", "sub"}
_NAMES = {"join": "either", "output": "index"}


def top_of(root: Node) -> Top:
    """The nodes from `root` down to the last layers, each with its operands."""
    top: Top = {root: None}
    queue = [root]
    for node in queue:
        if node.parents and not node.is_model and node.op != "unknown" and len(top) < MOST_OPERATIONS:
            top[node] = operands = [_unmarked(parent) for parent in node.parents if parent.live > OPAQUE]
            for operand in operands:
                if operand not in top:
                    top[operand] = None
                    queue.append(operand)
    return top


def _unmarked(node: Node) -> Node:
    return node.parents[0] if node.op == "target" else node


def operations(top: Top, numbering: RootNumbering, root: Node) -> tuple[GraphOperation, ...]:
    """The nodes of `top` as items. `root` is that of the step's backward."""
    positions = {node: position for position, node in enumerate(top)}
    return tuple(
        GraphOperation(
            _name(node, is_end=operands is None),
            span_of(node.site),
            tuple(positions[operand] for operand in operands or ()),
            numbering.of(node.live) if operands is None else (),
            node.site.time if node.site else 0,
            is_differentiated=bool(node.passes),
            is_root=node is root,
            basis=DERIVED if node.sure else UNKNOWN_OBJECT,
        )
        for node, operands in top.items()
    )


def _name(node: Node, is_end: bool) -> str:
    if node.is_model:
        return "layer"
    return "unknown" if is_end and node.op != "leaf" else _NAMES.get(node.op, node.op)


def loss_graphs(run: Run, usage: Usage, numbering: RootNumbering) -> Iterator[LossGraph]:
    """The graphs that compare two values, contain a gradient, or reach an input whose `.grad` is read."""
    events, seen = run.log.events, set()
    for index, event in enumerate(events):
        backward = event.backward
        if backward is None or (place := tuple(site.node for site in event.site.callers())[:2]) in seen:
            continue
        seen.add(place)
        top = top_of(backward.root)
        compares = any(node.op in _COMPARING and len(operands or ()) == 2 for node, operands in top.items())
        has_gradient = any(node.op == "gradient" for node in top)
        if compares or has_gradient or backward.reached & run.log.asked & ~usage.held:
            yield LossGraph(
                backward.site.span,
                operations(top, numbering, backward.root),
                numbering.of(backward.reached),
                tuple(islice(_following(backward, events[index + 1 :], numbering), MOST_EVENTS)),
                basis_at(backward.site),
            )


def _following(
    backward: LoggedBackward, events: Sequence[LoggedEvent], numbering: RootNumbering
) -> Iterator[GradientEvent]:
    waiting = backward.reached
    for event in events:
        if event.leaves & waiting and compatible(event.site.guard, backward.site.guard):
            yield GradientEvent(event.kind, event.site.span, numbering.of(event.leaves & waiting))
            waiting &= ~event.leaves if event.kind in ("step", "clear") else -1
