"""Finds a draw from `rsample` that earns a reward outside autograd, and is scored while still attached."""

from gradsense.facts.graph import ZeroGradient
from gradsense.flow.export.usage import Usage
from gradsense.flow.graph import Node, ancestors
from gradsense.flow.run import Run
from gradsense.verdicts.operations import LINEAR

_THROUGH = LINEAR - {"mul"} | {"join", "target"}


def report(run: Run, usage: Usage) -> None:
    for backward in usage.consumed:
        for node in backward.came_from if _cut_draws(run, backward.root) else ():
            if node.op == "mul" and len(node.parents) == 2:
                _report_product(run, *node.parents)
                _report_product(run, *node.parents[::-1])


def _cut_draws(run: Run, node: Node) -> set[Node]:
    """The draws from `rsample` whose values reach the node through a cut."""
    return {cut.source for cut in run.cuts_in(node.cuts) if cut.source.op == "rsample"}


def _report_product(run: Run, score: Node, reward: Node) -> None:
    if reward.live or not score.sure:
        return
    draws = _cut_draws(run, reward)
    for node in ancestors(score, lambda child, parent: child.op in _THROUGH and parent.live):
        if node.op == "log_prob" and node.site and not draws.isdisjoint(node.parents):
            run.facts.append(ZeroGradient(node.site.span, "log_prob", why="cancelled"))
