"""Walks the graph as a backward would, and logs what it meets."""

from gradsense.flow.graph import OPAQUE, Node, ancestors
from gradsense.flow.log import LoggedBackward, LoggedOverwrite, LoggedWrite
from gradsense.flow.places import Site, compatible, nested
from gradsense.flow.run import Run
from gradsense.flow.values import Data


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
    for earlier_backward, step in log.unknown_steps:
        _check_stepped_models(run, backward, earlier_backward, step)
    log.revisits += [(earlier, backward) for earlier in sorted(revisited, key=lambda b: b.site.time)]


def _check_stepped_models(run: Run, backward: LoggedBackward, earlier: LoggedBackward, step: Site) -> None:
    """We cannot tell which model an unknown optimizer holds, so all that it may have stepped must be met."""
    guard = backward.site.guard
    if step.loops != backward.site.loops or not nested(step.guard, guard) or run.is_guessing(guard):
        return
    models = {node.called for node in earlier.came_from if node.called}
    old = [n for n in backward.came_from if n.called in models and n.site and n.site.time < step.time]
    # The heads of a single model may each have an optimizer of their own.
    has_others = len({node.called for node in backward.came_from if node.called}) > 1
    if old and has_others and {node.called for node in old} == models and type(old[0].called) is Data:
        write = LoggedWrite(step, "step", "", step)
        run.log.overwrites.append(LoggedOverwrite(backward, old[0], old[0].called, write, True))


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
    if write.guard and not run.log.opens_parts:
        return False  # a later reading, which gives the options their values, will tell
    if node.from_model or node.live <= OPAQUE:
        return node.from_model
    if not backward.assumed:  # the branch that gives it a graph may exclude the one that writes
        return not write.guard
    # A module that writes before the first of its layers may be a whole model, which is given plain data.
    graph = ancestors(backward.root, lambda *_: True)
    layers = [n.site for n in graph if n.site and (n.is_layer or n.called)]
    return not layers or any(site.time < write.time for site in layers)


def _check_saved(run: Run, backward: LoggedBackward, node: Node) -> None:
    saved_at = node.site
    if saved_at is None:
        return
    for data in node.saved:
        for guard, memory in data.memories(saved_at.guard):
            for write in memory.writes:
                site = write.site
                if site.time <= max(saved_at.time, run.log.began) or not compatible(site.guard, guard):
                    continue
                if compatible(site.guard, backward.site.guard) and compatible(guard, backward.site.guard):
                    certain = nested(site.guard, guard) and not run.is_guessing(site.guard + guard)
                    certain = certain and (node.sure or _is_meant_to_train(run, backward, node, site))
                    run.log.overwrites.append(LoggedOverwrite(backward, node, data, write, certain))
