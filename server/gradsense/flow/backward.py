"""Walks the graph as a backward would, and logs what it meets."""

from gradsense.flow.graph import OPAQUE, Node, ancestors
from gradsense.flow.log import LoggedBackward, LoggedOverwrite
from gradsense.flow.places import Site, compatible, nested
from gradsense.flow.run import Run


def differentiate(run: Run, backward: LoggedBackward, inputs: list[Node] | None) -> None:
    log = run.log
    log.backwards.append(backward)
    root = backward.root
    run.facts += [
        fact._replace(sink=backward.site.span) for cut, fact in log.refused.items() if cut.bit & root.cuts
    ]
    if not root.live or not root.parents or backward.inner:
        return
    if not backward.assumed:
        _confirm_requires_grad(root)
    on_the_way = _leading_to(root, inputs) if inputs else None
    guard = backward.site.guard
    came_from = backward.came_from = {root: root}
    revisited: set[LoggedBackward] = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if node.passes and node.holds and not node.condition:
            earlier = [b for b in node.passes if b.site.time > log.began and compatible(b.site.guard, guard)]
            revisited.update(earlier)
            if any(other.retains is False for other in earlier):
                continue
        if on_the_way is not None and node not in on_the_way:
            continue
        node.passes += (backward,)
        if node.saved:
            _check_saved(run, backward, node)
        if node.hazard:
            node.hazard(backward)
        for parent in node.parents:
            parent = parent.under(guard) if parent.condition else parent
            if parent.live and parent.parents and parent not in came_from:
                came_from[parent] = node
                stack.append(parent)
    log.revisits += [(earlier, backward) for earlier in sorted(revisited, key=lambda b: b.site.time)]


def _confirm_requires_grad(node: Node) -> None:
    """Marks the root of a backward, and its sole route, as sure to have a graph."""
    while node.parents and not node.sure:
        node.sure = True
        live = [parent for parent in node.parents if parent.live]
        if len(live) != 1 or node.op == "unknown":
            break
        node = live[0]


def _leading_to(root: Node, inputs: list[Node]) -> set[Node]:
    """The nodes that lie strictly between the root and these."""
    targets = set(inputs)
    children: dict[Node, list[Node]] = {}
    for node in ancestors(root, lambda child, parent: parent.live and child not in targets):
        for parent in node.parents:
            children.setdefault(parent, []).append(node)
    found: set[Node] = set()
    while inputs:
        inputs = [child for node in inputs for child in children.pop(node, ()) if child not in found]
        found.update(inputs)
    return found


def _is_meant_to_train(run: Run, backward: LoggedBackward, node: Node, write: Site) -> bool:
    """Whether an overwritten value is sure to matter, in a backward that may be only assumed."""
    # For a module's input that is only presumed, the write must happen whatever the arguments.
    has_weights = any(leaf.kind == "parameter" for leaf in run.leaves_in(node.live))
    if node.live <= OPAQUE or (
        write.guard and not (backward.assumed and run.log.opens_parts and has_weights)
    ):
        return False
    # One that has its own layers after the write may be a whole model, which is given plain data.
    is_input = backward.assumed and not any(
        n.is_layer for n in ancestors(node, lambda _, parent: parent.live)
    )
    return not is_input or not any(later.is_layer for later in ancestors(backward.root, lambda *_: True))


def _check_saved(run: Run, backward: LoggedBackward, node: Node) -> None:
    saved_at = node.site
    if saved_at is None:
        return
    for data in node.saved:
        for write in data.memory.writes:
            site = write.site
            if site.time <= max(saved_at.time, run.log.began) or not compatible(
                site.guard, backward.site.guard
            ):
                continue
            if compatible(site.guard, saved_at.guard):
                certain = nested(site.guard, saved_at.guard) and (
                    node.sure or _is_meant_to_train(run, backward, node, site)
                )
                certain &= not run.is_guessing(site.guard + saved_at.guard)
                run.log.overwrites.append(LoggedOverwrite(backward, node, data, write, certain))
